/* A graph's nodes in the order of their handles. Each node that an update has removed leaves a hole there. */
#pragma once

#include <pontis/pontis.h>

#include "common/base/buffer.h"

/* Zeroed has no holes. */
typedef struct {
    uint64_t count;
    pt_buffer holes; /* their handles, rising */
} pt_live_nodes;

/* It takes a pass over the nodes if there is a hole. Free *out even after a failure. */
pontis_error *pt_live_nodes_find(pontis_graph *graph, pt_live_nodes *out);
void pt_live_nodes_free(pt_live_nodes *nodes);

/* Gives the handles at `count` positions. */
void pt_live_nodes_read(const pt_live_nodes *nodes, uint64_t first, size_t count, uint64_t *out);
uint64_t pt_live_node_position(const pt_live_nodes *nodes, uint64_t node);
