/* What replies can say about an edge besides its target. */
#pragma once

#include "graph_engine/queries/query.h"

/* Fills item `item` of those of PT_EDGE_DETAILS that the reply has. */
static inline void pt_put_edge_details(const pt_out_edges *adjacency, uint64_t position, pt_reply *reply,
                                       uint64_t item) {
    uint64_t *edges = pt_reply_array(reply, PT_ARRAY_EDGES);
    uint32_t *types = pt_reply_array(reply, PT_ARRAY_TYPES);
    float *weights = pt_reply_array(reply, PT_ARRAY_WEIGHTS);
    int64_t *times = pt_reply_array(reply, PT_ARRAY_TIMES);
    if (edges) edges[item] = adjacency->first_edge + position;
    if (types) types[item] = adjacency->types ? adjacency->types[position] : 0;
    if (weights) weights[item] = adjacency->weights.weights ? adjacency->weights.weights[position] : 1;
    if (times) times[item] = adjacency->times ? adjacency->times[position] : PT_NO_TIME;
}
