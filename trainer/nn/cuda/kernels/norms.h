/* Kernels about the length of each row. */
#pragma once

#include "trainer/nn/cuda/kernels/dialect.h"

PT_INLINE float pt_lanes_dot(pt_lane at, const float *x, const float *y, size_t cols) {
    float sum = 0;
    PT_FOR_COLS (c, cols) sum += x[c] * y[c];
    return pt_lanes_sum(at, sum);
}

typedef struct {
    const float *x;
    size_t cols;
    float weight; /* of the cubes */
    float *y;
    const float *dy;
    pt_target dx;
} pt_rms_norm_args, pt_rms_norm_backward_args, pt_cubed_norms_args, pt_cubed_norms_backward_args,
    pt_squared_norms_args;

PT_INLINE float pt_rms_scale(pt_lane at, const float *x, size_t cols) {
    return 1 / sqrtf(pt_lanes_dot(at, x, x, cols) / (float)cols + PT_RMS_FLOOR);
}

PT_KERNEL(rms_norm) {
    const float *x = a->x + at.row * a->cols, scale = pt_rms_scale(at, x, a->cols);
    PT_FOR_COLS (c, a->cols) a->y[at.row * a->cols + c] = scale * x[c];
}

PT_KERNEL(rms_norm_backward) {
    const float *y = a->y + at.row * a->cols, *dy = a->dy + at.row * a->cols;
    const float scale = pt_rms_scale(at, a->x + at.row * a->cols, a->cols);
    const float along = pt_lanes_dot(at, y, dy, a->cols) / (float)a->cols;
    PT_FOR_COLS (c, a->cols) pt_target_add(&a->dx, at.row, c, scale * (dy[c] - along * y[c]));
}

PT_KERNEL(squared_norms) {
    const float *x = a->x + at.row * a->cols, square = pt_lanes_dot(at, x, x, a->cols);
    if (!at.lane) a->y[at.row] = square;
}

PT_KERNEL(cubed_norms) {
    const float *x = a->x + at.row * a->cols;
    float sum = 0;
    PT_FOR_COLS (c, a->cols) sum += fabsf(x[c]) * x[c] * x[c];
    sum = pt_lanes_sum(at, sum);
    if (!at.lane) a->y[at.row] = a->weight * sum;
}

PT_KERNEL(cubed_norms_backward) {
    const float *x = a->x + at.row * a->cols, scale = 3 * a->weight * a->dy[at.row];
    PT_FOR_COLS (c, a->cols) pt_target_add(&a->dx, at.row, c, scale * fabsf(x[c]) * x[c]);
}
