/* y = x / sqrt(mean(x * x) + PT_RMS_FLOOR) for each row (Zhang and Sennrich, 2019). Unlike batch
 * normalisation, it leaves a node's output independent of the batch that it is in. */
#include "trainer/nn/cpu/ops.h"

typedef struct {
    pt_tensor *x, *y;
} norm_op;

PT_INLINE float scale_of(const float *x, size_t cols) {
    return 1 / sqrtf(pt_dot_of(x, x, cols) / (float)cols + PT_RMS_FLOOR);
}

PT_VECTORIZED static void forward_tile(const void *context, pt_tile tile) {
    const norm_op *op = context;
    const size_t cols = op->y->cols;
    for (size_t at = tile.first * cols; at < tile.end * cols; at += cols)
        pt_set_scaled(op->y->values + at, op->x->values + at, scale_of(op->x->values + at, cols), cols);
}

PT_VECTORIZED static void backward_tile(const void *context, pt_tile tile, float *dx) {
    const norm_op *op = context;
    const size_t cols = op->y->cols;
    for (size_t at = tile.first * cols; at < tile.end * cols; at += cols, dx += cols) {
        const float *y = op->y->values + at, *dy = op->y->gradient + at;
        const float scale = scale_of(op->x->values + at, cols);
        pt_add_scaled(dx, dy, scale, cols);
        pt_add_scaled(dx, y, -scale * pt_dot_of(y, dy, cols) / (float)cols, cols);
    }
}

pt_tensor *pt_cpu_rms_norm(pt_tape *tape, pt_tensor *x) {
    const norm_op op = {.x = x, .y = pt_tensor_new(tape, x->rows, x->cols)};
    pt_tape_tiles(tape, x->rows, pt_tile_rows(x->cols), forward_tile, &op);
    return pt_record_term(tape, op.y, x, x->rows, (pt_gradient_term){backward_tile, .op = &op}, sizeof op);
}
