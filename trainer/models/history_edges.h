/* The graph that a step with history works on. All results are in the tape's memory, and are NULL or empty
 * if it has failed. */
#pragma once

#include "trainer/models/history.h"

/* The numbers below `count`: the first `fixed` in place, and the others by rising stamp. */
uint32_t *pt_order_by_stamp(pt_tape *tape, const uint64_t *stamps, size_t fixed, size_t count);

/* One hop with the rows of both. Its nodes are those of `first` in the given order, which keeps the rows of
 * `first` in place and puts those of `second` next, and then the nodes that only `second` has. */
pt_subgraph pt_hops_merge(pt_tape *tape, const pt_subgraph *first, const uint32_t *order,
                          const pt_subgraph *second);

/* `stamps` are those of the sources from `first_stored` on. Edges to those with none get no weight, and the
 * rest of a row weigh as if only they had been drawn. */
void pt_leave_out_unwritten(pt_tape *tape, pt_adjacency *edges, size_t first_stored, const uint64_t *stamps);
