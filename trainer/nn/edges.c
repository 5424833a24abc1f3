#include "trainer/nn/edges.h"

/* For a counting sort: result[key + 1] is where that key's items start. Placing each item at result[key +
 * 1]++ moves it to where they end, so the array finishes as the CSR offsets, and no cursors are needed. */
static uint64_t *late_offsets(pt_tape *tape, const uint32_t *keys, size_t count, size_t key_count) {
    uint64_t *offsets = pt_tape_alloc(tape, key_count + 2, sizeof *offsets);
    if (!offsets) return NULL;
    memset(offsets, 0, (key_count + 2) * sizeof *offsets);
    for (size_t i = 0; i < count; i++) offsets[(size_t)keys[i] + 2]++;
    for (size_t key = 0; key < key_count; key++) offsets[key + 2] += offsets[key + 1];
    return offsets;
}

pt_adjacency pt_transpose(pt_tape *tape, const pt_adjacency *edges, const uint64_t **origins) {
    const size_t count = pt_edge_count(edges);
    uint64_t *offsets = late_offsets(tape, edges->neighbors, count, edges->sources);
    uint32_t *rows = pt_tape_alloc(tape, count, sizeof *rows);
    float *coefficients = edges->coefficients ? pt_tape_alloc(tape, count, sizeof *coefficients) : NULL;
    uint64_t *places = origins ? pt_tape_alloc(tape, count, sizeof *places) : NULL;
    if (origins) *origins = places;
    if (tape->error) return (pt_adjacency){0};
    for (size_t i = 0; i < edges->rows; i++)
        for (size_t e = edges->offsets[i]; e < edges->offsets[i + 1]; e++) {
            const size_t at = offsets[(size_t)edges->neighbors[e] + 1]++;
            rows[at] = (uint32_t)i;
            if (coefficients) coefficients[at] = edges->coefficients[e];
            if (places) places[at] = e;
        }
    return (pt_adjacency){edges->sources, edges->rows,  offsets,
                          rows,           coefficients, .self_coefficients = edges->self_coefficients};
}

pt_adjacency pt_with_self_loops(pt_tape *tape, const pt_adjacency *edges) {
    uint64_t *offsets = pt_tape_alloc(tape, edges->rows + 1, sizeof *offsets);
    uint32_t *neighbors = pt_tape_alloc(tape, pt_edge_count(edges) + edges->rows, sizeof *neighbors);
    if (!neighbors) return (pt_adjacency){0};
    offsets[0] = 0;
    for (size_t i = 0, at = 0; i < edges->rows; offsets[++i] = at) {
        neighbors[at++] = (uint32_t)i;
        for (size_t e = edges->offsets[i]; e < edges->offsets[i + 1]; e++)
            if (edges->neighbors[e] != i) neighbors[at++] = edges->neighbors[e];
    }
    return (pt_adjacency){edges->rows, edges->sources, offsets, .neighbors = neighbors};
}

pt_adjacency pt_reweigh(pt_tape *tape, const pt_adjacency *edges,
                        pt_row_coefficients (*choose)(const pt_adjacency *edges, size_t row, size_t kept)) {
    float *coefficients = pt_tape_alloc(tape, pt_edge_count(edges), sizeof *coefficients);
    float *own = pt_tape_alloc(tape, edges->rows, sizeof *own);
    if (!own) return (pt_adjacency){0};
    for (size_t i = 0; i < edges->rows; i++) {
        const size_t first = edges->offsets[i], end = edges->offsets[i + 1];
        size_t kept = 0;
        for (size_t e = first; e < end; e++) kept += edges->coefficients[e] != 0;
        const pt_row_coefficients chosen = choose(edges, i, kept);
        own[i] = chosen.self;
        for (size_t e = first; e < end; e++)
            coefficients[e] = edges->coefficients[e] != 0 ? chosen.neighbor : 0;
    }
    return (pt_adjacency){edges->rows, edges->sources, edges->offsets, edges->neighbors, coefficients,
                          own,         edges->types};
}

/* [relations, rows]: for each relation, the row of each of its edges. */
static pt_adjacency sort_by_relation(pt_tape *tape, const pt_adjacency *edges, const pt_relations *relations,
                                     const uint64_t **origins) {
    const size_t count = pt_edge_count(edges);
    uint32_t *of_edge = pt_tape_alloc(tape, count, sizeof *of_edge);
    if (!of_edge) return (pt_adjacency){0};
    for (size_t e = 0; e < count; e++) {
        of_edge[e] = relations->of_type[edges->types[e]];
        if (of_edge[e] < relations->count) continue;
        pt_tape_fail(tape, PT_ERROR(PT_EINVAL, "the fan-outs name an edge type that --edge_types does not, "
                                               "so the model has no weights for it"));
        return (pt_adjacency){0};
    }
    return pt_transpose(
        tape, &(pt_adjacency){edges->rows, relations->count, edges->offsets, .neighbors = of_edge}, origins);
}

/* [rows, count]: each row adds up the items that it owns. */
static pt_adjacency sum_by_owner(pt_tape *tape, const uint32_t *owners, size_t count, size_t rows) {
    uint64_t *offsets = late_offsets(tape, owners, count, rows);
    uint32_t *items = pt_tape_alloc(tape, count, sizeof *items);
    float *ones = pt_tape_alloc(tape, count, sizeof *ones);
    if (!ones) return (pt_adjacency){0};
    for (size_t i = 0; i < count; i++) {
        items[offsets[(size_t)owners[i] + 1]++] = (uint32_t)i;
        ones[i] = 1;
    }
    return (pt_adjacency){rows, count, offsets, items, .coefficients = ones};
}

pt_bundles pt_bundle_by_relation(pt_tape *tape, const pt_adjacency *edges, const pt_relations *relations) {
    const size_t count = pt_edge_count(edges);
    const uint64_t *origins = NULL;
    const pt_adjacency sorted = sort_by_relation(tape, edges, relations, &origins);
    uint64_t *starts = pt_tape_alloc(tape, relations->count + 1, sizeof *starts);
    uint64_t *offsets = pt_tape_alloc(tape, count + 1, sizeof *offsets);
    uint32_t *owners = pt_tape_alloc(tape, count, sizeof *owners);
    uint32_t *neighbors = pt_tape_alloc(tape, count, sizeof *neighbors);
    float *shares = pt_tape_alloc(tape, count, sizeof *shares);
    if (!shares || !sorted.offsets) return (pt_bundles){0};
    size_t bundles = 0;
    starts[0] = offsets[0] = 0;
    for (size_t r = 0, end = 0; r < sorted.rows; starts[++r] = bundles)
        for (size_t first = end; first < sorted.offsets[r + 1]; first = end) {
            while (end < sorted.offsets[r + 1] && sorted.neighbors[end] == sorted.neighbors[first]) end++;
            for (size_t e = first; e < end; e++) {
                neighbors[e] = edges->neighbors[origins[e]];
                shares[e] = 1 / (float)(end - first);
            }
            owners[bundles] = sorted.neighbors[first];
            offsets[++bundles] = end;
        }
    return (pt_bundles){{bundles, edges->sources, offsets, neighbors, .coefficients = shares},
                        starts,
                        sum_by_owner(tape, owners, bundles, edges->rows)};
}
