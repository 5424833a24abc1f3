/* Dropout. The backward pass computes the mask again (see pt_dropout_mask), so none is stored. */
#include "trainer/nn/cpu/ops.h"

#define ROWS_AHEAD 8

typedef struct {
    pt_tensor *x, *y;
    pt_dropout_mask mask;
} dropout_op;

/* Sets `to`, which starts at the tile's first row, or adds to it, the masked rows of `source`. */
PT_INLINE void apply_mask(float *restrict to, const pt_tensor *source, const dropout_op *op, pt_tile tile,
                          bool add) {
    const size_t cols = op->y->cols;
    const uint32_t threshold = op->mask.threshold;
    const float scale = op->mask.scale;
    for (size_t i = tile.first; i < tile.end; i++, to += cols) {
        if (source->scattered && i + ROWS_AHEAD < tile.end)
            pt_prefetch_bytes(source->scattered[i + ROWS_AHEAD], cols * pt_float_size(source->float_type));
        const uint64_t row_key = pt_subkey(op->mask.key, i);
        if (!add && source->float_type != PT_F32) {
            pt_widen(to, pt_row_of(source, i), source->float_type, cols);
            for (size_t j = 0; j < cols; j++)
                to[j] *= pt_dropout_factor(row_key, (uint32_t)j, threshold, scale);
            continue;
        }
        const float *restrict from = pt_row_of(source, i);
        for (size_t j = 0; j < cols; j++) {
            const float kept = from[j] * pt_dropout_factor(row_key, (uint32_t)j, threshold, scale);
            to[j] = add ? to[j] + kept : kept;
        }
    }
}

PT_VECTORIZED static void forward_tile(const void *context, pt_tile tile) {
    const dropout_op *op = context;
    apply_mask(op->y->values + tile.first * op->y->cols, op->x, op, tile, false);
}

PT_VECTORIZED static void backward_tile(const void *context, pt_tile tile, float *dx) {
    const dropout_op *op = context;
    apply_mask(dx, &(pt_tensor){.cols = op->y->cols, .values = op->y->gradient}, op, tile, true);
}

pt_tensor *pt_cpu_dropout(pt_tape *tape, pt_tensor *x, pt_dropout_mask mask) {
    const dropout_op op = {.x = x, .y = pt_tensor_new(tape, x->rows, x->cols), .mask = mask};
    pt_tape_tiles(tape, x->rows, pt_tile_rows(x->cols), forward_tile, &op);
    if (!tape->error) op.y->constant_rows = x->constant_rows;
    return pt_record_term(tape, op.y, x, pt_variable_rows(x), (pt_gradient_term){backward_tile, .op = &op},
                          sizeof op);
}
