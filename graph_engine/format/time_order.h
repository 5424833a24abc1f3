/* The time order of a partition whose file does not hold one, and the rule that any time order obeys. */
#pragma once

#include "graph_engine/format/partition.h"

/* Makes it in memory, if the edges have times and the file has no such sections. */
pontis_error *pt_time_order_ensure(const pt_schema *schema, pt_partition *partition);

/* Whether a slot with the edge at position `a` precedes one with `b`, both of one run. */
static inline bool pt_time_order_precedes(const int64_t *times, uint64_t a, uint64_t b) {
    return times[a] != times[b] ? times[a] < times[b] : a > b;
}

/* The end of the run that starts at `begin`, in a row that ends at `end`. */
static inline uint64_t pt_run_end(const pt_out_edges *edges, uint64_t begin, uint64_t end) {
    for (uint64_t at = begin; edges->types && at < end; at++)
        if (edges->types[at] != edges->types[begin]) return at;
    return end;
}
