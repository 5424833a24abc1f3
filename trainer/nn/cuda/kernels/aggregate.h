/* A sparse matrix times a dense one, whose rows are read where they lie: gathering and summing are one pass.
 *
 * A row's lanes sum its edges in turn, so a hub would keep the whole device waiting. Therefore the edges are
 * cut into segments, and those that lie within one row are summed first, all at once. */
#pragma once

#include "trainer/nn/cuda/kernels/edges.h"

#define PT_SEGMENT_EDGES 64

typedef struct {
    pt_sparse edges;
    pt_row_view x;
    size_t cols;
    float *segments; /* [edges / PT_SEGMENT_EDGES, cols] */
    pt_target y;
} pt_aggregate_args, pt_sum_segments_args;

PT_INLINE void pt_add_edges(const pt_aggregate_args *a, size_t first, size_t end, size_t col, pt_quad *sum) {
    const pt_sparse *edges = &a->edges;
    /* Four reads under way at once hide most of their latency. That needs a loop without branches. */
    if (a->cols % 4 == 0 && pt_is_aligned(a->x.values))
        for (; first + 4 <= end; first += 4) {
            const float *rows[4];
            pt_quad terms[4];
            PT_FOR_FOUR (i) rows[i] = pt_source_row(&a->x, edges->neighbors[first + i]);
            PT_FOR_FOUR (i) terms[i] = *(const pt_quad *)(rows[i] + col);
            PT_FOR_FOUR (i) pt_quad_add(sum, terms[i], edges->coefficients[first + i]);
        }
    for (; first < end; first++)
        pt_quad_add(sum, pt_quad_load(pt_source_row(&a->x, edges->neighbors[first]) + col, a->cols - col),
                    edges->coefficients[first]);
}

/* For each segment. */
PT_KERNEL(sum_segments) {
    const size_t first = at.row * PT_SEGMENT_EDGES, end = first + PT_SEGMENT_EDGES;
    if (a->edges.offsets[pt_row_of_edge(&a->edges, first) + 1] < end) return;
    PT_FOR_QUADS (c, a->cols) {
        pt_quad sum = {{0}};
        pt_add_edges(a, first, end, c, &sum);
        pt_quad_store(a->segments + at.row * a->cols + c, a->cols - c, sum);
    }
}

PT_KERNEL(aggregate) {
    const size_t first = a->edges.offsets[at.row], end = a->edges.offsets[at.row + 1];
    const size_t first_segment = (first + PT_SEGMENT_EDGES - 1) / PT_SEGMENT_EDGES,
                 end_segment = end / PT_SEGMENT_EDGES;
    const bool is_long = first_segment < end_segment;
    PT_FOR_QUADS (c, a->cols) {
        pt_quad sum = {{0}};
        if (at.row < a->edges.own_rows)
            pt_quad_add(&sum, pt_quad_load(pt_source_row(&a->x, at.row) + c, a->cols - c),
                        a->edges.self_coefficients[at.row]);
        pt_add_edges(a, first, is_long ? first_segment * PT_SEGMENT_EDGES : end, c, &sum);
        for (size_t s = first_segment; s < end_segment; s++)
            pt_quad_add(&sum, pt_quad_load(a->segments + s * a->cols + c, a->cols - c), 1);
        if (is_long) pt_add_edges(a, end_segment * PT_SEGMENT_EDGES, end, c, &sum);
        pt_target_add_quad(&a->y, at.row, c, a->cols, sum);
    }
}
