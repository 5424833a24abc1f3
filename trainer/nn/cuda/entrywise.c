/* The ops that move, mask or scale single values. */
#include "trainer/nn/cuda/ops.h"

void pt_cuda_copy(pt_tape *tape, pt_row_view x, size_t rows, size_t cols, float scale, pt_target y) {
    if (y.values) PT_QUEUE(tape, copy, rows, cols, {x, cols, {.scale = scale}, y});
}

void pt_cuda_scale_rows(pt_tape *tape, const float *x, const float *factors, size_t rows, float scale,
                        pt_target y) {
    if (y.values)
        PT_QUEUE(tape, multiply, rows, y.stride,
                 {.x = x, .factors = factors, .by_row = true, .scale = scale, .cols = y.stride, .y = y});
}

typedef struct {
    pt_tensor *x, *other, *y;
    size_t corner; /* of a part among the values of y, or of a slice among those of x */
    pt_dropout_mask mask;
} entrywise_op;

static pt_tensor *record(pt_tape *tape, void (*backward)(pt_tape *tape, void *op), entrywise_op op) {
    return pt_tape_record(tape, op.y, op.x->needs_gradient || (op.other && op.other->needs_gradient),
                          backward, &op, sizeof op);
}

static void dropout_backward(pt_tape *tape, void *context) {
    const entrywise_op *op = context;
    PT_QUEUE(tape, copy, op->y->rows, op->y->cols,
             {pt_gradient_of(op->y), op->y->cols, op->mask, pt_cuda_target(tape, op->x, op->y->rows)});
}

pt_tensor *pt_cuda_dropout(pt_tape *tape, pt_tensor *x, pt_dropout_mask mask) {
    pt_tensor *y = pt_tensor_new(tape, x->rows, x->cols);
    PT_QUEUE(tape, copy, x->rows, x->cols, {pt_source_of(x), x->cols, mask, pt_output_of(y)});
    return record(tape, dropout_backward, (entrywise_op){.x = x, .y = y, .mask = mask});
}

static void slice_backward(pt_tape *tape, void *context) {
    const entrywise_op *op = context;
    pt_target dx = pt_cuda_zeroed_target(tape, op->x, op->y->rows);
    if (dx.values) dx.values += op->corner;
    pt_cuda_copy(tape, pt_gradient_of(op->y), op->y->rows, op->y->cols, op->mask.scale, dx);
}

pt_tensor *pt_cuda_slice(pt_tape *tape, pt_tensor *x, size_t rows, size_t first_col, size_t cols,
                         float scale) {
    pt_tensor *y = pt_tensor_new(tape, rows, cols);
    pt_cuda_copy(tape, pt_rows_at(x->values + first_col, x->cols), rows, cols, scale, pt_output_of(y));
    return record(tape, slice_backward,
                  (entrywise_op){.x = x, .y = y, .corner = first_col, .mask.scale = scale});
}

static void part_backward(pt_tape *tape, void *context) {
    const entrywise_op *op = context;
    pt_cuda_copy(tape, pt_rows_at(op->y->gradient + op->corner, op->y->cols), op->x->rows, op->x->cols, 1,
                 pt_cuda_target(tape, op->x, op->x->rows));
}

/* Each part has a record of its own. */
pt_tensor *pt_cuda_concatenate(pt_tape *tape, pt_tensor *const *parts, size_t count, pt_direction direction,
                               size_t rows, size_t cols) {
    pt_tensor *y = pt_tensor_new(tape, rows, cols);
    for (size_t p = 0, corner = 0; !tape->error && p < count; p++) {
        pt_tensor *part = parts[p];
        pt_cuda_copy(tape, pt_source_of(part), part->rows, part->cols, 1,
                     (pt_target){.values = y->values + corner, .stride = cols});
        y = record(tape, part_backward, (entrywise_op){.x = part, .y = y, .corner = corner});
        corner += direction == PT_ACROSS ? part->cols : part->rows * cols;
    }
    return y;
}

static void multiply(pt_tape *tape, const float *x, const pt_tensor *factors, pt_target y) {
    if (y.values)
        PT_QUEUE(tape, multiply, factors->rows, factors->cols,
                 {.x = x, .factors = factors->values, .scale = 1, .cols = factors->cols, .y = y});
}

static void product_backward(pt_tape *tape, void *context) {
    const entrywise_op *op = context;
    multiply(tape, op->y->gradient, op->other, pt_cuda_target(tape, op->x, op->y->rows));
    multiply(tape, op->y->gradient, op->x, pt_cuda_target(tape, op->other, op->y->rows));
}

pt_tensor *pt_cuda_entrywise_product(pt_tape *tape, pt_tensor *x, pt_tensor *y) {
    pt_tensor *product = pt_tensor_new(tape, x->rows, x->cols);
    multiply(tape, x->values, y, pt_output_of(product));
    return record(tape, product_backward, (entrywise_op){.x = x, .other = y, .y = product});
}

static void phasors_backward(pt_tape *tape, void *context) {
    const entrywise_op *op = context;
    PT_QUEUE(tape, phasors_backward, op->x->rows, op->x->cols,
             {op->y->values, op->y->gradient, op->x->cols, pt_cuda_target(tape, op->x, op->x->rows)});
}

pt_tensor *pt_cuda_phasors(pt_tape *tape, pt_tensor *angles) {
    pt_tensor *y = pt_tensor_new(tape, angles->rows, 2 * angles->cols);
    PT_QUEUE(tape, phasors, angles->rows, angles->cols, {angles->values, angles->cols, y->values});
    return record(tape, phasors_backward, (entrywise_op){.x = angles, .y = y});
}

static void block_diagonal_backward(pt_tape *tape, void *context) {
    const entrywise_op *op = context;
    PT_QUEUE(tape, block_diagonal_backward, op->y->rows, 1,
             {op->y->gradient, op->x->rows, op->x->cols, pt_cuda_target(tape, op->x, op->x->rows)});
}

pt_tensor *pt_cuda_block_diagonal(pt_tape *tape, pt_tensor *x) {
    pt_tensor *y = pt_tensor_new(tape, x->rows * x->cols, x->rows);
    PT_QUEUE(tape, block_diagonal, y->rows, y->cols, {x->values, x->rows, x->cols, pt_output_of(y)});
    return record(tape, block_diagonal_backward, (entrywise_op){.x = x, .y = y});
}
