/* What goes before and after cuBLAS's products. */
#pragma once

#include "trainer/nn/cuda/kernels/dialect.h"

#define PT_STRIP_ROWS 16

typedef struct __attribute__((aligned(8))) {
    uint16_t v[4];
} pt_narrow_quad;

/* To bfloat16, rounding to the nearest even. */
typedef struct {
    pt_row_view x;
    size_t cols;
    uint16_t *y;
    size_t stride; /* a multiple of 4 */
} pt_narrow_args;

PT_KERNEL(narrow) {
    PT_FOR_QUADS (c, a->cols) {
        const pt_quad quad = pt_quad_load(pt_source_row(&a->x, at.row) + c, a->cols - c);
        pt_narrow_quad narrow;
        PT_FOR_FOUR (i) {
            const float value = quad.v[i];
            uint32_t bits = 0;
            memcpy(&bits, &value, sizeof bits);
            narrow.v[i] = isnan(value) ? 0x7fc0 : (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
        }
        *(pt_narrow_quad *)(a->y + at.row * a->stride + c) = narrow;
    }
}

/* y = activation(y + bias + terms), where y has the products so far, if any. */
typedef struct {
    pt_target y;
    size_t cols;
    const float *bias; /* or NULL */
    pt_row_view terms[PT_MAX_TERMS];
    size_t term_count;
    pt_activation activation;
} pt_activate_args;

/* Written so that a NaN stays one, and reaches the loss. */
PT_KERNEL(activate) {
    PT_FOR_QUADS (c, a->cols) {
        const size_t left = a->cols - c;
        float *y = a->y.values + at.row * a->cols + c;
        pt_quad sum = {{0}};
        if (at.row < a->y.summed_rows) sum = pt_quad_load(y, left);
        if (a->bias) pt_quad_add(&sum, pt_quad_load(a->bias + c, left), 1);
        for (size_t t = 0; t < a->term_count; t++)
            pt_quad_add(&sum, pt_quad_load(pt_source_row(&a->terms[t], at.row) + c, left), 1);
        PT_FOR_FOUR (i)
            if (a->activation != PT_IDENTITY && sum.v[i] < 0)
                sum.v[i] = a->activation == PT_ELU ? expm1f(sum.v[i]) : 0;
        pt_quad_store(y, left, sum);
    }
}

/* For each strip of rows: takes `dy` back through the activation, in place, and sums it for the bias. */
typedef struct {
    float *dy;
    size_t rows, cols;
    pt_activation activation;
    const float *y;
    pt_target sums; /* without values if they are not needed */
} pt_sum_strips_args;

PT_KERNEL(sum_strips) {
    const size_t first = at.row * PT_STRIP_ROWS, end = PT_MIN(first + PT_STRIP_ROWS, a->rows);
    PT_FOR_QUADS (c, a->cols) {
        const size_t left = a->cols - c;
        pt_quad sum = {{0}};
        for (size_t place = first * a->cols + c; place < end * a->cols; place += a->cols) {
            pt_quad dy = pt_quad_load(a->dy + place, left);
            if (a->activation != PT_IDENTITY) {
                const pt_quad y = pt_quad_load(a->y + place, left);
                PT_FOR_FOUR (i)
                    dy.v[i] = y.v[i] > 0 ? dy.v[i] : a->activation == PT_ELU ? dy.v[i] * (y.v[i] + 1) : 0;
                pt_quad_store(a->dy + place, left, dy);
            }
            pt_quad_add(&sum, dy, 1);
        }
        if (a->sums.values) pt_target_add_quad(&a->sums, at.row, c, a->cols, sum);
    }
}
