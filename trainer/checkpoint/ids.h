/* The ids of a graph's handles, kept beside the checkpoints of a model that has node tables, so that its rows
 * can be found again on another build or version. docs/internals/checkpoints.md has the format. */
#pragma once

#include <pontis/pontis.h>

#include "common/sort/sorter.h"
#include "trainer/checkpoint/index.h"

/* Unless `replace`, a file that is there is left as it is. */
pontis_error *pt_node_ids_write(const char *folder, pontis_graph *graph, bool replace);
/* Removes those that neither the run nor one of its checkpoints is on. */
pontis_error *pt_node_ids_prune(const pt_checkpoint_index *index);

/* Each surviving node's handle in a graph, and in that of a checkpoint. Beyond a fixed memory they are
 * in a temporary file. Zeroed is empty. */
typedef struct {
    bool keeps_lost; /* if set beforehand, an id that the graph lacks gets its pt_lost_node_key() */
    uint64_t survivors, saved_nodes;
    pt_scratch *scratch;
    pt_sorter *pairs; /* in a checkpoint's order: `key.low` is the handle, and the data the saved handle */
} pt_node_matches;

/* Too large for a handle. */
uint64_t pt_lost_node_key(const char *id);
/* `kept_key` is matched with itself. They are to be freed even after a failure. */
pontis_error *pt_node_matches_find(pt_node_matches *matches, const char *folder, uint64_t graph_key,
                                   pontis_graph *graph, uint64_t kept_key);
void pt_node_matches_free(pt_node_matches *matches);
