/* Updates from tables, as graph_update makes them. Link with -lpontis_tables -lpontis. The conventions of
 * <pontis/pontis.h> hold. */
#ifndef PONTIS_TABLES_H
#define PONTIS_TABLES_H

#include <pontis/pontis.h>

#ifdef __cplusplus
extern "C" {
#endif

/* `options` has names and values in turn, and then NULL: {"edges", "new.parquet", "batch_id", "b7", NULL}.
 * They are those of graph_update, but for "dry_run" and the ones that open a graph. A flag takes "true".
 * On success the update is durable, and *version (unless NULL) is the first that has all of it. An error
 * names the file and line of a bad row, and says so if anything may have been applied. */
PONTIS_API pontis_error *pontis_update_tables(pontis_graph *graph, const char *const *options,
                                              uint64_t *version);

#ifdef __cplusplus
}
#endif

#endif
