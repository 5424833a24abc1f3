#include "trainer/models/history_edges.h"

#include "trainer/nn/numbering.h"

/* A radix sort, a byte at a time from the lowest. Stamps count batches, so they have few bytes. */
uint32_t *pt_order_by_stamp(pt_tape *tape, const uint64_t *stamps, size_t fixed, size_t count) {
    uint32_t *order = pt_tape_alloc(tape, count, sizeof *order),
             *spare = pt_tape_alloc(tape, count, sizeof *order);
    if (!spare) return NULL;
    uint64_t bits = 0;
    for (size_t i = 0; i < count; i++) order[i] = spare[i] = (uint32_t)i, bits |= stamps[i];
    for (unsigned shift = 0; bits; bits >>= 8, shift += 8) {
        size_t starts[256 + 1] = {fixed};
        for (size_t i = fixed; i < count; i++) starts[(uint8_t)(stamps[i] >> shift) + 1]++;
        for (size_t digit = 0; digit < 256; digit++) starts[digit + 1] += starts[digit];
        for (size_t i = fixed; i < count; i++)
            spare[starts[(uint8_t)(stamps[order[i]] >> shift)]++] = order[i];
        uint32_t *sorted = spare;
        spare = order;
        order = sorted;
    }
    return order;
}

typedef struct {
    pt_numbering nodes;
    size_t rows;
    uint64_t *offsets;
    uint32_t *neighbors;
    float *coefficients, *self_coefficients;
} hop_builder;

static void append_rows(hop_builder *to, const pt_subgraph *from) {
    const pt_adjacency *edges = &from->edges;
    for (size_t i = 0; i < edges->rows; i++, to->rows++) {
        size_t at = to->offsets[to->rows];
        for (size_t e = edges->offsets[i]; e < edges->offsets[i + 1]; e++, at++) {
            to->neighbors[at] = pt_number_of(&to->nodes, from->nodes[edges->neighbors[e]]);
            to->coefficients[at] = edges->coefficients[e];
        }
        to->offsets[to->rows + 1] = at;
        if (to->self_coefficients) to->self_coefficients[to->rows] = edges->self_coefficients[i];
    }
}

pt_subgraph pt_hops_merge(pt_tape *tape, const pt_subgraph *first, const uint32_t *order,
                          const pt_subgraph *second) {
    const size_t rows = first->edges.rows + second->edges.rows;
    const size_t links = pt_edge_count(&first->edges) + pt_edge_count(&second->edges);
    hop_builder to = {.nodes = pt_numbering_new(tape, first->edges.sources + second->edges.sources)};
    to.offsets = pt_tape_alloc(tape, rows + 1, sizeof *to.offsets);
    to.neighbors = pt_tape_alloc(tape, links, sizeof *to.neighbors);
    to.coefficients = pt_tape_alloc(tape, links, sizeof *to.coefficients);
    if (first->edges.self_coefficients) to.self_coefficients = pt_tape_alloc(tape, rows, sizeof(float));
    if (tape->error) return (pt_subgraph){0};
    for (size_t i = 0; i < first->edges.sources; i++) pt_number_of(&to.nodes, first->nodes[order[i]]);
    to.offsets[0] = 0;
    append_rows(&to, first);
    append_rows(&to, second);
    return (pt_subgraph){.nodes = to.nodes.keys,
                         .edges = {.rows = rows,
                                   .sources = to.nodes.count,
                                   .offsets = to.offsets,
                                   .neighbors = to.neighbors,
                                   .coefficients = to.coefficients,
                                   .self_coefficients = to.self_coefficients}};
}

static bool has_row(uint32_t source, size_t first_stored, const uint64_t *stamps) {
    return source < first_stored || stamps[source - first_stored];
}

void pt_leave_out_unwritten(pt_tape *tape, pt_adjacency *edges, size_t first_stored, const uint64_t *stamps) {
    float *coefficients = pt_tape_alloc(tape, pt_edge_count(edges), sizeof *coefficients);
    if (!coefficients) return;
    for (size_t i = 0; i < edges->rows; i++) {
        const size_t first = edges->offsets[i], end = edges->offsets[i + 1];
        size_t kept = 0;
        for (size_t e = first; e < end; e++) kept += has_row(edges->neighbors[e], first_stored, stamps);
        const float scale = (float)(end - first) / (float)PT_MAX(kept, 1);
        for (size_t e = first; e < end; e++)
            coefficients[e] =
                has_row(edges->neighbors[e], first_stored, stamps) ? scale * edges->coefficients[e] : 0;
    }
    edges->coefficients = coefficients;
}
