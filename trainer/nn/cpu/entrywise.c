/* Two ops of the models of triples: the entrywise product, and the cubed norms of the N3 penalty. */
#include <math.h>

#include "trainer/nn/cpu/exponential.h"
#include "trainer/nn/cpu/ops.h"

typedef struct {
    pt_tensor *inputs[2], *y;
    float weight;
    const pt_tensor *other; /* of a product: the factor that `sink` is not for */
    pt_gradient_sink sink;
} entrywise_op;

PT_VECTORIZED static void multiply_tile(const void *context, pt_tile tile) {
    const entrywise_op *op = context;
    const float *a = op->inputs[0]->values, *b = op->inputs[1]->values;
    float *y = op->y->values;
    for (size_t i = tile.first * op->y->cols; i < tile.end * op->y->cols; i++) y[i] = a[i] * b[i];
}

PT_VECTORIZED static void multiply_back_tile(const void *context, pt_tile tile) {
    const entrywise_op *op = context;
    const size_t cols = op->y->cols;
    const float *dy = op->y->gradient + tile.first * cols, *other = op->other->values + tile.first * cols;
    float *dx = pt_sink_tile(&op->sink, tile);
    for (size_t i = 0; i < (tile.end - tile.first) * cols; i++) dx[i] += dy[i] * other[i];
}

static void multiply_backward(pt_tape *tape, void *context) {
    entrywise_op *op = context;
    for (size_t side = 0; side < 2; side++) {
        op->sink = pt_sink_open(tape, op->inputs[side], op->y->rows);
        op->other = op->inputs[!side];
        if (op->sink.values)
            pt_tape_tiles(tape, op->y->rows, pt_tile_rows(op->y->cols), multiply_back_tile, op);
    }
}

pt_tensor *pt_cpu_entrywise_product(pt_tape *tape, pt_tensor *x, pt_tensor *y) {
    const entrywise_op op = {{x, y}, .y = pt_tensor_new(tape, x->rows, x->cols)};
    pt_tape_tiles(tape, x->rows, pt_tile_rows(x->cols), multiply_tile, &op);
    return pt_tape_record(tape, op.y, x->needs_gradient || y->needs_gradient, multiply_backward, &op,
                          sizeof op);
}

PT_VECTORIZED static void cube_tile(const void *context, pt_tile tile) {
    const entrywise_op *op = context;
    const size_t cols = op->inputs[0]->cols;
    for (size_t i = tile.first; i < tile.end; i++) {
        const float *x = op->inputs[0]->values + i * cols;
        float cubes[256], sum = 0;
        for (size_t first = 0; first < cols; first += PT_COUNT(cubes), x += PT_COUNT(cubes)) {
            const size_t count = PT_MIN(cols - first, PT_COUNT(cubes));
            for (size_t j = 0; j < count; j++) cubes[j] = fabsf(x[j]) * x[j] * x[j];
            sum += pt_sum_of(cubes, count);
        }
        op->y->values[i] = op->weight * sum;
    }
}

PT_VECTORIZED static void cube_back_tile(const void *context, pt_tile tile) {
    const entrywise_op *op = context;
    const size_t cols = op->inputs[0]->cols;
    float *dx = pt_sink_tile(&op->sink, tile);
    for (size_t i = tile.first; i < tile.end; i++, dx += cols) {
        const float *x = op->inputs[0]->values + i * cols, scale = 3 * op->weight * op->y->gradient[i];
        for (size_t j = 0; j < cols; j++) dx[j] += scale * fabsf(x[j]) * x[j];
    }
}

static void cube_backward(pt_tape *tape, void *context) {
    entrywise_op *op = context;
    op->sink = pt_sink_open(tape, op->inputs[0], op->y->rows);
    pt_tape_tiles(tape, op->y->rows, pt_tile_rows(op->inputs[0]->cols), cube_back_tile, op);
}

pt_tensor *pt_cpu_cubed_norms(pt_tape *tape, pt_tensor *x, float weight) {
    const entrywise_op op = {{x}, pt_tensor_new(tape, x->rows, 1), .weight = weight};
    pt_tape_tiles(tape, x->rows, pt_tile_rows(x->cols), cube_tile, &op);
    return pt_tape_record(tape, op.y, x->needs_gradient, cube_backward, &op, sizeof op);
}
