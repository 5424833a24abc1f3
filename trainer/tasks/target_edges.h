/* The edges that a task predicts, split by split. No batch may see the edges that it predicts, nor a train
 * edge that repeats or reverses a held-out one (an overlap), or the model would read its answers off the
 * graph. */
#pragma once

#include "client/queries/overlaps.h"
#include "trainer/tasks/pairs.h"

/* Zeroed is empty. */
typedef struct {
    pontis_options *passes[PONTIS_SPLIT_TEST + 1];
    pontis_options *held_out; /* those of valid and test; NULL if there are none */
    pt_buffer overlaps;       /* pt_edge_key */
} pt_target_edges;

/* Selects edges of these types, and counts them as the objective's seeds. NULL is all but the added reverses.
 * With --temporal those are only the types that have held-out edges, if any has: the others' train edges may
 * lie in their future. */
pontis_error *pt_target_edges_select(pt_target_edges *edges, pt_model *model, const char *types);
pontis_error *pt_target_edges_find_overlaps(pt_target_edges *edges, const pt_model *model);
void pt_target_edges_free(pt_target_edges *edges);

/* Sorted pairs from the batch's part of the pass over its split's edges, which it hides from the sampling. In
 * training, overlaps give no pairs. */
pontis_error *pt_target_edges_read(const pt_target_edges *edges, pt_batch *batch);
/* Excludes the overlaps, and any edges that the scratch lists. It lists none after pt_pairs_begin(). */
pontis_error *pt_target_edges_exclude(const pt_target_edges *edges, pt_pair_batch *own,
                                      pontis_options *options);
