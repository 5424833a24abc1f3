#include "trainer/nn/edges.h"

pt_adjacency pt_diagonal(pt_tape *tape, const float *values, size_t rows) {
    const uint64_t *offsets = pt_tape_zeros(tape, rows + 1, sizeof *offsets);
    if (!offsets) return (pt_adjacency){0};
    return (pt_adjacency){.rows = rows, .sources = rows, .offsets = offsets, .self_coefficients = values};
}

pt_adjacency pt_row_picker(pt_tape *tape, const uint32_t *picks, size_t rows, size_t sources) {
    uint64_t *offsets = pt_tape_alloc(tape, rows + 1, sizeof *offsets);
    float *ones = pt_tape_alloc(tape, rows, sizeof *ones);
    if (!ones) return (pt_adjacency){0};
    for (size_t i = 0; i <= rows; i++) offsets[i] = i;
    for (size_t i = 0; i < rows; i++) ones[i] = 1;
    return (pt_adjacency){
        .rows = rows, .sources = sources, .offsets = offsets, .neighbors = picks, .coefficients = ones};
}

/* A counting sort. offsets[source + 1] is at first where that source's edges start. Placing them moves it to
 * where they end, so the array finishes as the CSR offsets, and no cursors are needed. */
pt_adjacency pt_transpose(pt_tape *tape, const pt_adjacency *edges, const uint64_t **origins) {
    const size_t count = pt_edge_count(edges);
    uint64_t *offsets = pt_tape_zeros(tape, edges->sources + 2, sizeof *offsets);
    uint32_t *rows = pt_tape_alloc(tape, count, sizeof *rows);
    float *coefficients = edges->coefficients ? pt_tape_alloc(tape, count, sizeof *coefficients) : NULL;
    uint64_t *places = origins ? pt_tape_alloc(tape, count, sizeof *places) : NULL;
    if (origins) *origins = places;
    if (tape->error) return (pt_adjacency){0};
    for (size_t e = 0; e < count; e++) offsets[(size_t)edges->neighbors[e] + 2]++;
    for (size_t source = 0; source < edges->sources; source++) offsets[source + 2] += offsets[source + 1];
    for (size_t i = 0; i < edges->rows; i++)
        for (size_t e = edges->offsets[i]; e < edges->offsets[i + 1]; e++) {
            const size_t at = offsets[(size_t)edges->neighbors[e] + 1]++;
            rows[at] = (uint32_t)i;
            if (coefficients) coefficients[at] = edges->coefficients[e];
            if (places) places[at] = e;
        }
    return (pt_adjacency){.rows = edges->sources,
                          .sources = edges->rows,
                          .offsets = offsets,
                          .neighbors = rows,
                          .coefficients = coefficients,
                          .self_coefficients = edges->self_coefficients};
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
    return (pt_adjacency){
        .rows = edges->rows, .sources = edges->sources, .offsets = offsets, .neighbors = neighbors};
}

pt_adjacency pt_reweigh(pt_tape *tape, const pt_adjacency *edges,
                        pt_row_coefficients (*choose)(const pt_adjacency *edges, size_t row, size_t kept)) {
    float *coefficients = pt_tape_alloc(tape, pt_edge_count(edges), sizeof *coefficients);
    float *own = pt_tape_alloc(tape, edges->rows, sizeof *own);
    if (!own) return (pt_adjacency){0};
    for (size_t i = 0; i < edges->rows; i++) {
        const size_t first = edges->offsets[i], end = edges->offsets[i + 1];
        size_t kept = 0;
        for (size_t e = first; e < end; e++) kept += !edges->coefficients || edges->coefficients[e] != 0;
        const pt_row_coefficients chosen = choose(edges, i, kept);
        own[i] = chosen.self;
        for (size_t e = first; e < end; e++)
            coefficients[e] = !edges->coefficients || edges->coefficients[e] != 0 ? chosen.neighbor : 0;
    }
    pt_adjacency reweighed = *edges;
    reweighed.coefficients = coefficients;
    reweighed.self_coefficients = own;
    return reweighed;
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
    const pt_adjacency by_row = {
        .rows = edges->rows, .sources = relations->count, .offsets = edges->offsets, .neighbors = of_edge};
    return pt_transpose(tape, &by_row, origins);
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
    const pt_adjacency means = {.rows = bundles,
                                .sources = edges->sources,
                                .offsets = offsets,
                                .neighbors = neighbors,
                                .coefficients = shares};
    const pt_adjacency owner_of = pt_row_picker(tape, owners, bundles, edges->rows);
    return (pt_bundles){.means = means, .starts = starts, .sums = pt_transpose(tape, &owner_of, NULL)};
}
