/* A scaled copy of some columns of the first rows. */
#include "trainer/nn/cpu/ops.h"

typedef struct {
    pt_tensor *x, *y;
    size_t first_col;
    float scale;
} slice_op;

PT_VECTORIZED static void forward_tile(const void *context, pt_tile tile) {
    const slice_op *op = context;
    const size_t cols = op->y->cols;
    for (size_t i = tile.first; i < tile.end; i++)
        pt_set_scaled(op->y->values + i * cols, op->x->values + i * op->x->cols + op->first_col, op->scale,
                      cols);
}

PT_VECTORIZED static void backward_tile(const void *context, pt_tile tile, float *dx) {
    const slice_op *op = context;
    for (size_t i = tile.first; i < tile.end; i++, dx += op->x->cols)
        pt_add_scaled(dx + op->first_col, op->y->gradient + i * op->y->cols, op->scale, op->y->cols);
}

pt_tensor *pt_cpu_slice(pt_tape *tape, pt_tensor *x, size_t rows, size_t first_col, size_t cols,
                        float scale) {
    const slice_op op = {
        .x = x, .y = pt_tensor_new(tape, rows, cols), .first_col = first_col, .scale = scale};
    pt_tape_tiles(tape, rows, pt_tile_rows(cols), forward_tile, &op);
    return pt_record_term(tape, op.y, x, rows, (pt_gradient_term){backward_tile, .op = &op}, sizeof op);
}
