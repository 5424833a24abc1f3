/* What `nearest` needs of an export: how its rows are compared, and for an exact search the rows themselves.
 * They are matched to the graph by id, and spill to a temporary file when they are many. */
#pragma once

#include "client/core/selection.h"
#include "common/sort/spool.h"
#include "tools/query/command_context.h"
#include "trainer/export/manifest.h"
#include "trainer/models/query_vector.h"

typedef struct {
    pt_spool nodes, values;
    uint64_t count;
    pt_buffer read_nodes, read_values;
} pt_row_spool;

/* Zeroed is empty. */
typedef struct {
    pt_export_manifest manifest;
    pt_scoring_rule rule;
    pt_tape tape;         /* for making queries */
    const char *relation; /* the name of a knowledge graph's relation, or NULL */
    pt_edge_group query_types, candidate_types;
    pontis_options *condition; /* on candidates, or NULL */
    bool *is_exported;         /* of each id that was given; one that is not has a query of zeros */

    double longest; /* the greatest length of a candidate */
    pt_row_spool queries, candidates;
    pt_scratch *scratch;
} pt_embeddings;

/* It reads no embeddings. Free *out even after a failure. */
pontis_error *pt_embeddings_open(pt_command_context *cmd, pt_embeddings *out);
/* Reads the whole export, in place of any queries that there were. */
pontis_error *pt_embeddings_load(pt_command_context *cmd, pt_embeddings *out);
void pt_embeddings_free(pt_embeddings *embeddings);

typedef struct {
    uint64_t node; /* first, for pt_compare_handles(). PONTIS_NO_HANDLE if the graph lacks the id */
    uint32_t type;
} pt_typed_node;

/* Replaces the contents of `out` with a pt_typed_node for each id. It uses `cmd->more`. */
pontis_error *pt_find_typed_nodes(pt_command_context *cmd, const char *const *ids, size_t count,
                                  pt_buffer *out);

pontis_error *pt_row_spool_add(pt_row_spool *rows, uint64_t node, const float *values, size_t dim);
/* Up to `max_rows` rows, which last until the next read. */
pontis_error *pt_row_spool_read(pt_row_spool *rows, size_t dim, uint64_t first, size_t max_rows,
                                pt_node_rows *out);
