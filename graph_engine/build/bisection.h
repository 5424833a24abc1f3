/* Divides a small graph in memory by halving it again and again with METIS (Karypis and Kumar, 1998).
 *
 * The first halving decides a partition's lowest bit, the second the next, and so on. So the shards `p % 2`,
 * `p % 4` and so forth are as well cut as the partitions. */
#pragma once

#include "graph_engine/build/link_graph.h"

/* The memory that it takes for so many nodes and links. */
size_t pt_bisection_bytes(uint64_t nodes, uint64_t links);
/* Gives each node a partition. Of more than `max_links` links, it goes by a sample that favours the heavy. */
pontis_error *pt_bisect(const pt_link_graph *graph, uint64_t max_links, uint32_t partitions, uint32_t *out);
