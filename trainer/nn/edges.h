/* Sparse matrices, and those that ops and models derive from a batch's. All live in a tape's memory, and are
 * empty if the tape has failed. */
#pragma once

#include "trainer/nn/tape.h"

/* A sparse matrix [rows, sources] in CSR form. It may be one hop of a batch, where row i and source i are the
 * same node, or say which learned rows make up each node's input. */
typedef struct {
    size_t rows, sources;
    const uint64_t *offsets;
    const uint32_t *neighbors;
    const float *coefficients;      /* one an edge, or NULL for ones */
    const float *self_coefficients; /* one a row, or NULL */
    const uint32_t *types;          /* one an edge, if the model asked for them */
    const float *weights;           /* likewise. No op reads these, */
    const int64_t *times;           /* nor these */
} pt_adjacency;

static inline size_t pt_edge_count(const pt_adjacency *edges) {
    return edges->rows ? edges->offsets[edges->rows] : 0;
}

/* [rows, rows]: it multiplies row i by values[i]. */
pt_adjacency pt_diagonal(pt_tape *tape, const float *values, size_t rows);
/* [rows, sources]: its row i is a copy of source picks[i]. */
pt_adjacency pt_row_picker(pt_tape *tape, const uint32_t *picks, size_t rows, size_t sources);

/* Rows share sources, so scattering a gradient would race. A backward pass gathers along these instead, which
 * also fixes the order of every sum. Unless `origins` is NULL, it gets each edge's place in `edges`. */
pt_adjacency pt_transpose(pt_tape *tape, const pt_adjacency *edges, const uint64_t **origins);

/* Each row's first edge leads to itself, and no other does. It has no coefficients. */
pt_adjacency pt_with_self_loops(pt_tape *tape, const pt_adjacency *edges);

typedef struct {
    float self, neighbor;
} pt_row_coefficients;

/* The same edges with new coefficients, chosen a row at a time. An edge of coefficient 0 stays left out, and
 * `kept` counts the others. */
pt_adjacency pt_reweigh(pt_tape *tape, const pt_adjacency *edges,
                        pt_row_coefficients (*choose)(const pt_adjacency *edges, size_t row, size_t kept));

/* The edge types that a model has weights for. */
typedef struct {
    size_t count;
    const uint32_t *of_type; /* for each type of the graph: its relation, or `count` if it has none */
} pt_relations;

/* A bundle is a row's edges of one relation. There are never more bundles than edges. */
typedef struct {
    pt_adjacency means;     /* [bundles, sources], by relation and then by row */
    const uint64_t *starts; /* each relation's first bundle, and then their count */
    pt_adjacency sums;      /* [rows, bundles] */
} pt_bundles;

pt_bundles pt_bundle_by_relation(pt_tape *tape, const pt_adjacency *edges, const pt_relations *relations);
