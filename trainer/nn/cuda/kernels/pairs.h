/* Dot products of pairs of rows. Their backward pass is a sparse matrix with an edge for each end of each
 * pair: end 2s of score s is its anchor, and end 2s + 1 its partner. */
#pragma once

#include "trainer/nn/cuda/kernels/norms.h"

typedef struct {
    const float *x;
    size_t rows, cols;
    const uint32_t *picks;
    size_t width;
    float *y;

    uint32_t *ends; /* each one's row. Those of a pair that is not there have `rows`, and so sort last */
    const uint32_t *origins;
    const float *dy;
    uint32_t *neighbors;
    float *coefficients;
} pt_pair_scores_args, pt_list_ends_args, pt_link_ends_args;

PT_INLINE uint32_t pt_pair_end(const pt_pair_scores_args *a, size_t score, bool is_partner) {
    return a->picks[score / a->width * (1 + a->width) + (is_partner ? 1 + score % a->width : 0)];
}

/* For each score. */
PT_KERNEL(pair_scores) {
    const uint32_t anchor = pt_pair_end(a, at.row, false), partner = pt_pair_end(a, at.row, true);
    const float score = partner == PT_NO_ROW
                            ? -FLT_MAX
                            : pt_lanes_dot(at, a->x + anchor * a->cols, a->x + partner * a->cols, a->cols);
    if (!at.lane) a->y[at.row] = score;
}

/* For each end. */
PT_KERNEL(list_ends) {
    const bool is_there = pt_pair_end(a, at.row / 2, true) != PT_NO_ROW;
    a->ends[at.row] = is_there ? pt_pair_end(a, at.row / 2, at.row % 2) : (uint32_t)a->rows;
}

/* For each end, once they are sorted. */
PT_KERNEL(link_ends) {
    const uint32_t end = a->origins[at.row];
    a->neighbors[at.row] = a->ends[end ^ 1];
    a->coefficients[at.row] = a->dy[end / 2];
}
