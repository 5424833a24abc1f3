/* An undirected graph with weights on its nodes and links, for placement. It lies in a spool and is read only
 * from start to end, so it may be far larger than memory. Each link is in the rows of both its ends, and none
 * joins a node to itself. */
#pragma once

#include "graph_engine/build/context.h"

#define PT_LINKS_AT_ONCE 64

typedef struct {
    uint32_t nodes;
    uint64_t links; /* counting both directions */
    pt_spool rows;
} pt_link_graph;

/* Sums stop at the largest value. Unlike sums of floats, they come out the same in any order. */
PT_INLINE uint32_t pt_add_link_weights(uint32_t a, uint32_t b) {
    return a + b < a ? UINT32_MAX : a + b;
}

/* To make a graph, add each link in both directions. Links between the same two nodes add up. */
pontis_error *pt_link_sorter_new(const pt_build_context *build, pt_sorter **out);
pontis_error *pt_link_sorter_add(pt_sorter *links, size_t lane, uint32_t from, uint32_t to, uint32_t weight);
/* Finishes the sorter. Free `out->rows` even after a failure. */
pontis_error *pt_link_graph_make(const pt_build_context *build, pt_sorter *links, const uint32_t *weights,
                                 uint32_t nodes, pt_link_graph *out);

/* Start a row, and take its links for as long as `count` is PT_LINKS_AT_ONCE. Free `spool.window` at the end.
 */
typedef struct {
    pt_spool_reader spool;
    uint32_t rows, node_weight;
    size_t count;
    uint32_t neighbors[PT_LINKS_AT_ONCE], weights[PT_LINKS_AT_ONCE];
    uint64_t last_neighbor;
} pt_link_reader;

static inline pt_link_reader pt_link_reader_of(const pt_link_graph *graph) {
    return (pt_link_reader){.spool = {.spool = &graph->rows, .end = pt_spool_size(&graph->rows)}};
}

pontis_error *pt_link_reader_start_row(pt_link_reader *reader);
pontis_error *pt_link_reader_take(pt_link_reader *reader);
