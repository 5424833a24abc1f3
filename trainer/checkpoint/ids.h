/* The ids of a build's handles, kept beside the checkpoints of a model that has node tables, so that its rows
 * can be found again on another build. docs/internals/checkpoints.md has the format. */
#pragma once

#include <pontis/pontis.h>

#include "common/base/error.h"

/* Unless `replace`, a file that is there is left as it is. */
pontis_error *pt_node_ids_write(const char *folder, pontis_graph *graph, bool replace);
/* Removes those of every other build. */
pontis_error *pt_node_ids_prune(const char *folder, uint64_t build);

/* Each surviving node's handle in a graph, and in the build of a saved model. Beyond a fixed memory they are
 * in a temporary file. Zeroed is empty. */
typedef struct {
    uint64_t survivors, saved_nodes;
    struct pt_scratch *scratch;
    struct pt_sorter *pairs;
} pt_node_matches;

/* `kept_key` is matched with itself. They are to be freed even after a failure. */
pontis_error *pt_node_matches_find(pt_node_matches *matches, const char *folder, uint64_t saved_build,
                                   pontis_graph *graph, uint64_t kept_key);

typedef struct {
    pontis_error *(*visit)(void *context, uint64_t handle, uint64_t saved_handle);
    void *context;
} pt_match_visitor;

/* In a checkpoint's order of the present handles: by slice, and then by key. */
pontis_error *pt_node_matches_scan(const pt_node_matches *matches, pt_match_visitor visitor);
void pt_node_matches_free(pt_node_matches *matches);
