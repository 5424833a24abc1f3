/* Sparse matrices on the device, and the kernels that transpose one after its edges have been sorted. */
#pragma once

#include "trainer/nn/cuda/kernels/dialect.h"

typedef struct {
    size_t rows;
    const uint64_t *offsets;
    const uint32_t *neighbors;
    const float *coefficients;
    size_t own_rows; /* that have a self coefficient */
    const float *self_coefficients;
    const uint32_t *origins; /* of a transposed matrix: each edge's place in the original */
} pt_sparse;

/* The row that an edge is in. */
PT_INLINE size_t pt_row_of_edge(const pt_sparse *edges, size_t edge) {
    size_t low = 0, high = edges->rows;
    while (high - low > 1) {
        const size_t middle = (low + high) / 2;
        if (edges->offsets[middle] <= edge)
            low = middle;
        else
            high = middle;
    }
    return low;
}

typedef struct {
    uint32_t *numbers;
} pt_iota_args;

PT_KERNEL(iota) {
    a->numbers[at.row] = (uint32_t)at.row;
}

/* For each key: how many of the sorted ones are smaller. */
typedef struct {
    const uint32_t *sorted;
    size_t count;
    uint64_t *offsets;
} pt_find_offsets_args;

PT_KERNEL(find_offsets) {
    size_t low = 0, high = a->count;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (a->sorted[middle] < at.row)
            low = middle + 1;
        else
            high = middle;
    }
    a->offsets[at.row] = low;
}

/* For each edge of the transposed matrix. */
typedef struct {
    pt_sparse original;
    const uint32_t *origins;
    uint32_t *neighbors;
    float *coefficients; /* NULL if the original has none */
} pt_transpose_edges_args;

PT_KERNEL(transpose_edges) {
    const uint32_t origin = a->origins[at.row];
    a->neighbors[at.row] = (uint32_t)pt_row_of_edge(&a->original, origin);
    if (a->coefficients) a->coefficients[at.row] = a->original.coefficients[origin];
}
