/* Kernels in which each value of the output comes from one place in the input. */
#pragma once

#include "trainer/nn/cuda/kernels/dialect.h"

/* y += x * mask. A mask with no threshold only scales. */
typedef struct {
    pt_row_view x;
    size_t cols;
    pt_dropout_mask mask;
    pt_target y;
} pt_copy_args;

PT_KERNEL(copy) {
    const uint64_t row_key = a->mask.threshold ? pt_subkey(a->mask.key, at.row) : 0;
    PT_FOR_QUADS (c, a->cols) {
        pt_quad quad = pt_quad_load(pt_source_row(&a->x, at.row) + c, a->cols - c);
        PT_FOR_FOUR (i)
            quad.v[i] *= pt_dropout_factor(row_key, (uint32_t)(c + i), a->mask.threshold, a->mask.scale);
        pt_target_add_quad(&a->y, at.row, c, a->cols, quad);
    }
}

/* y += scale * x * factors, of which there is one for each value or for each row. */
typedef struct {
    const float *x, *factors;
    bool by_row;
    float scale;
    size_t cols;
    pt_target y;
} pt_multiply_args;

PT_KERNEL(multiply) {
    PT_FOR_COLS (c, a->cols) {
        const size_t place = at.row * a->cols + c;
        pt_target_add(&a->y, at.row, c, a->scale * a->x[place] * a->factors[a->by_row ? at.row : place]);
    }
}

typedef struct {
    const float *angles;
    size_t cols;
    float *y; /* [rows, 2 * cols] */
} pt_phasors_args;

PT_KERNEL(phasors) {
    float *y = a->y + 2 * at.row * a->cols;
    PT_FOR_COLS (c, a->cols) {
        y[c] = cosf(a->angles[at.row * a->cols + c]);
        y[a->cols + c] = sinf(a->angles[at.row * a->cols + c]);
    }
}

typedef struct {
    const float *y, *dy;
    size_t cols;
    pt_target dangles;
} pt_phasors_backward_args;

PT_KERNEL(phasors_backward) {
    const float *y = a->y + 2 * at.row * a->cols, *dy = a->dy + 2 * at.row * a->cols;
    PT_FOR_COLS (c, a->cols)
        pt_target_add(&a->dangles, at.row, c, dy[a->cols + c] * y[c] - dy[c] * y[a->cols + c]);
}

/* For each value of the vectors [heads, width]: its row of the block-diagonal matrix, or back from there. */
typedef struct {
    const float *x;
    size_t heads, width;
    pt_target y;
} pt_block_diagonal_args, pt_block_diagonal_backward_args;

PT_KERNEL(block_diagonal) {
    PT_FOR_COLS (h, a->heads) pt_target_add(&a->y, at.row, h, h == at.row / a->width ? a->x[at.row] : 0);
}

PT_KERNEL(block_diagonal_backward) {
    const size_t head = at.row / a->width;
    pt_target_add(&a->y, head, at.row % a->width, a->x[at.row * a->heads + head]);
}
