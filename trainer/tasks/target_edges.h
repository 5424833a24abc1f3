/* The edges that a task predicts, split by split. No batch may see the edges that it predicts, nor a train
 * edge that repeats or reverses a held-out one (an overlap), or the model would read its answers off the
 * graph. */
#pragma once

#include "trainer/tasks/pairs.h"

/* Sets the objective's passes to the edges of these types, and *held_out to those of valid and test, if there
 * are any. NULL is all types but the added reverses. With --temporal those are only the types that have
 * held-out edges, if any has: the others' train edges may lie in their future. */
pontis_error *pt_target_edges_select(pt_model *model, const char *types, pontis_options **held_out);
/* What is an overlap for this model: see overlaps.h. */
unsigned pt_overlap_flags(const pt_model *model);
/* Among the edges of the objective's valid and test passes, if `held_out` is NULL. */
pontis_error *pt_target_edges_find_overlaps(pt_model *model, const pontis_options *held_out);

/* Sorted pairs from the batch's part of the pass over its split's edges, which it hides from the sampling. In
 * training, overlaps give no pairs. */
pontis_error *pt_target_edges_read(pt_batch *batch);
/* The same for the edges that the batch's `read` describes already. */
pontis_error *pt_target_edges_take(pt_batch *batch);
/* Excludes the overlaps, and any edges that the scratch lists. It lists none after pt_pairs_begin(). */
pontis_error *pt_target_edges_exclude(const pt_model *model, pt_pair_batch *own, pontis_options *options);
