/* Ops of the models of triples: the entrywise product, phasors, and the cubed norms of the N3 penalty. */
#include "trainer/nn/cpu/ops.h"

typedef struct {
    pt_tensor *x, *other, *y; /* `other` is a product's second factor */
    float weight;
} entrywise_op;

PT_VECTORIZED static void multiply_tile(const void *context, pt_tile tile) {
    const entrywise_op *op = context;
    const float *a = op->x->values, *b = op->other->values;
    float *y = op->y->values;
    for (size_t i = tile.first * op->y->cols; i < tile.end * op->y->cols; i++) y[i] = a[i] * b[i];
}

PT_VECTORIZED static void multiply_back_tile(const void *context, pt_tile tile, float *dx) {
    const entrywise_op *op = context;
    const size_t cols = op->y->cols;
    const float *dy = op->y->gradient + tile.first * cols, *other = op->other->values + tile.first * cols;
    for (size_t i = 0; i < (tile.end - tile.first) * cols; i++) dx[i] += dy[i] * other[i];
}

pt_tensor *pt_cpu_entrywise_product(pt_tape *tape, pt_tensor *x, pt_tensor *y) {
    const entrywise_op op = {.x = x, .other = y, .y = pt_tensor_new(tape, x->rows, x->cols)};
    const entrywise_op swapped = {.x = y, .other = x, .y = op.y};
    pt_tape_tiles(tape, x->rows, pt_tile_rows(x->cols), multiply_tile, &op);
    pt_record_term(tape, op.y, y, y->rows, (pt_gradient_term){multiply_back_tile, .op = &swapped},
                   sizeof swapped);
    return pt_record_term(tape, op.y, x, x->rows, (pt_gradient_term){multiply_back_tile, .op = &op},
                          sizeof op);
}

static void phasor_tile(const void *context, pt_tile tile) {
    const entrywise_op *op = context;
    const size_t cols = op->x->cols;
    for (size_t i = tile.first; i < tile.end; i++) {
        float *y = op->y->values + 2 * i * cols;
        for (size_t j = 0; j < cols; j++) {
            const float angle = op->x->values[i * cols + j];
            y[j] = cosf(angle);
            y[cols + j] = sinf(angle);
        }
    }
}

PT_VECTORIZED static void phasor_back_tile(const void *context, pt_tile tile, float *dx) {
    const entrywise_op *op = context;
    const size_t cols = op->x->cols;
    for (size_t i = tile.first; i < tile.end; i++, dx += cols) {
        const float *y = op->y->values + 2 * i * cols, *dy = op->y->gradient + 2 * i * cols;
        for (size_t j = 0; j < cols; j++) dx[j] += dy[cols + j] * y[j] - dy[j] * y[cols + j];
    }
}

pt_tensor *pt_cpu_phasors(pt_tape *tape, pt_tensor *angles) {
    const entrywise_op op = {.x = angles, .y = pt_tensor_new(tape, angles->rows, 2 * angles->cols)};
    pt_tape_tiles(tape, angles->rows, pt_tile_rows(op.y->cols), phasor_tile, &op);
    return pt_record_term(tape, op.y, angles, angles->rows, (pt_gradient_term){phasor_back_tile, .op = &op},
                          sizeof op);
}

PT_VECTORIZED static void cube_tile(const void *context, pt_tile tile) {
    const entrywise_op *op = context;
    const size_t cols = op->x->cols;
    for (size_t i = tile.first; i < tile.end; i++) {
        const float *x = op->x->values + i * cols;
        float cubes[256], sum = 0;
        for (size_t first = 0; first < cols; first += PT_COUNT(cubes), x += PT_COUNT(cubes)) {
            const size_t count = PT_MIN(cols - first, PT_COUNT(cubes));
            for (size_t j = 0; j < count; j++) cubes[j] = fabsf(x[j]) * x[j] * x[j];
            sum += pt_sum_of(cubes, count);
        }
        op->y->values[i] = op->weight * sum;
    }
}

PT_VECTORIZED static void cube_back_tile(const void *context, pt_tile tile, float *dx) {
    const entrywise_op *op = context;
    const size_t cols = op->x->cols;
    for (size_t i = tile.first; i < tile.end; i++, dx += cols) {
        const float *x = op->x->values + i * cols, scale = 3 * op->weight * op->y->gradient[i];
        for (size_t j = 0; j < cols; j++) dx[j] += scale * fabsf(x[j]) * x[j];
    }
}

pt_tensor *pt_cpu_cubed_norms(pt_tape *tape, pt_tensor *x, float weight) {
    const entrywise_op op = {.x = x, .y = pt_tensor_new(tape, x->rows, 1), .weight = weight};
    pt_tape_tiles(tape, x->rows, pt_tile_rows(x->cols), cube_tile, &op);
    return pt_record_term(tape, op.y, x, x->rows, (pt_gradient_term){cube_back_tile, .op = &op}, sizeof op);
}
