/* Divides a graph into partitions of about equal weight with few links between them.
 *
 * Label propagation gathers nodes into clusters of a bounded weight, which are the nodes of a smaller graph,
 * until that is small enough for METIS. On the way back, the same propagation moves single nodes to better
 * partitions at each level (Meyerhenke, Sanders and Schulz, 2014). Only a few numbers for each node are in
 * memory. One thread reads the rows in order, and no size depends on the memory limit, so the result depends
 * on the graph alone. */
#pragma once

#include "graph_engine/build/link_graph.h"

/* The memory that it takes. */
size_t pt_locality_bytes(uint64_t nodes, size_t partitions);
/* The sum of the nodes' weights has 32 bits. A node without links may weigh 0, and such nodes are dealt out
 * in turn. *out has a partition for each node; free() it. */
pontis_error *pt_place_by_locality(const pt_build_context *build, const pt_link_graph *graph,
                                   uint64_t total_weight, uint32_t **out);
