/* y = activation(bias + the sum of x * weight), a tile of rows at a time.
 *
 * A weight's gradient is a sum over all rows. The rows are cut into strips, each strip sums into its own
 * copy, and the copies are added in order: no race, and the same bits on any number of threads. */
#include "sampler/gather.h"
#include "trainer/nn/cpu/ops.h"
#include "trainer/nn/cpu/sparse_product.h"

/* The gradient of a weight or the bias, and a copy for each strip. `copies` is NULL if none is needed. */
typedef struct {
    pt_gradient_sink sink;
    float *copies;
    size_t size, strips;
} strip_sum;

typedef struct {
    pt_term terms[PT_MAX_TERMS];
    pt_matmul *multiply[PT_MAX_TERMS]; /* for products with each x */
    size_t term_count;
    pt_tensor *bias, *y;
    pt_activation activation;
    pt_gradient_sink dx[PT_MAX_TERMS];
    strip_sum dweight[PT_MAX_TERMS], dbias;
    size_t tile_rows;
    float *gathered[PT_MAX_TERMS]; /* a tile of a scattered x for each lane */
    float *spare_dy;               /* and one of y's gradient */
} linear_op;

/* Written so that a NaN stays one, and reaches the loss. */
PT_INLINE void activate(pt_activation activation, float *y, size_t count) {
    if (activation == PT_RELU)
        for (size_t i = 0; i < count; i++) y[i] = y[i] < 0 ? 0 : y[i];
    if (activation == PT_ELU)
        for (size_t i = 0; i < count; i++) y[i] = PT_MAX(0, y[i]) + (pt_exp_negative(PT_MIN(0, y[i])) - 1);
}

PT_INLINE void activate_backward(pt_activation activation, float *restrict dy, const float *restrict y,
                                 size_t count) {
    if (activation == PT_RELU)
        for (size_t i = 0; i < count; i++) dy[i] = y[i] > 0 ? dy[i] : 0;
    if (activation == PT_ELU)
        for (size_t i = 0; i < count; i++) dy[i] *= PT_MIN(0, y[i]) + 1;
}

/* Scratch of so many floats for each lane (see pt_tile). */
static float *alloc_per_lane(pt_tape *tape, size_t floats) {
    return pt_tape_alloc(tape, tape->pool ? pt_pool_threads(tape->pool) : 1, floats * sizeof(float));
}

static const float *tile_of_x(const linear_op *op, size_t term, pt_tile tile) {
    const pt_tensor *x = op->terms[term].x;
    if (!x->scattered) return x->values + tile.first * x->cols;
    float *rows = op->gathered[term] + tile.lane * op->tile_rows * x->cols;
    pt_gather_floats(rows, x->scattered + tile.first, tile.end - tile.first, x->float_type, x->cols, 0);
    return rows;
}

PT_VECTORIZED static void forward_tile(const void *context, pt_tile tile) {
    const linear_op *op = context;
    const size_t rows = tile.end - tile.first, cols = op->y->cols;
    float *y = op->y->values + tile.first * cols;
    if (op->bias)
        for (size_t i = 0; i < rows; i++) memcpy(y + i * cols, op->bias->values, cols * sizeof *y);
    else
        memset(y, 0, rows * cols * sizeof *y);
    for (size_t t = 0; t < op->term_count; t++) {
        const pt_tensor *weight = op->terms[t].weight;
        const float *x = tile_of_x(op, t, tile);
        if (weight)
            op->multiply[t](y, x, weight->values, rows, cols, weight->rows, PT_A_B);
        else
            pt_add_scaled(y, x, 1, rows * cols);
    }
    activate(op->activation, y, rows * cols);
}

static float *strip_copy(const strip_sum *sum, size_t strip) {
    return sum->copies + strip * sum->size;
}

/* tile.index is the strip that the tile belongs to. */
PT_VECTORIZED static void backward_tile(const linear_op *op, pt_tile tile) {
    const size_t rows = tile.end - tile.first, cols = op->y->cols;
    float *dy = pt_gradient_tile(op->y, tile, op->spare_dy + tile.lane * op->tile_rows * cols);
    activate_backward(op->activation, dy, op->y->values + tile.first * cols, rows * cols);
    for (size_t i = 0; op->dbias.copies && i < rows; i++)
        pt_add_scaled(strip_copy(&op->dbias, tile.index), dy + i * cols, 1, cols);
    for (size_t t = 0; t < op->term_count; t++) {
        const pt_tensor *x = op->terms[t].x, *weight = op->terms[t].weight;
        if (op->dweight[t].copies)
            op->multiply[t](strip_copy(&op->dweight[t], tile.index), tile_of_x(op, t, tile), dy, x->cols,
                            cols, rows, PT_AT_B);
        if (!op->dx[t].values) continue;
        float *dx = pt_sink_tile(&op->dx[t], tile);
        if (weight)
            pt_matmul_add(dx, dy, weight->values, rows, x->cols, cols, PT_A_BT);
        else
            pt_add_scaled(dx, dy, 1, rows * cols);
    }
}

static void clear_copy(const strip_sum *sum, size_t strip) {
    if (sum->copies) memset(strip_copy(sum, strip), 0, sum->size * sizeof(float));
}

static void backward_strip(const void *context, pt_tile strip) {
    const linear_op *op = context;
    clear_copy(&op->dbias, strip.index);
    for (size_t t = 0; t < op->term_count; t++) clear_copy(&op->dweight[t], strip.index);
    for (size_t first = strip.first; first < strip.end && pt_tile_is_wanted(strip); first += PT_PRODUCT_ROWS)
        backward_tile(op, (pt_tile){.index = strip.index,
                                    .first = first,
                                    .end = PT_MIN(first + PT_PRODUCT_ROWS, strip.end),
                                    .lane = strip.lane});
}

PT_VECTORIZED static void add_copies_tile(const void *context, pt_tile tile) {
    const strip_sum *sum = context;
    const size_t cols = sum->sink.cols;
    float *total = pt_sink_tile(&sum->sink, tile);
    for (size_t strip = 0; strip < sum->strips; strip++)
        pt_add_scaled(total, strip_copy(sum, strip) + tile.first * cols, 1, (tile.end - tile.first) * cols);
}

static strip_sum start_sum(pt_tape *tape, const pt_tensor *weight, size_t strips) {
    if (!weight || !weight->needs_gradient) return (strip_sum){0};
    const size_t size = weight->rows * weight->cols;
    return (strip_sum){
        .copies = pt_tape_alloc(tape, strips, size * sizeof(float)), .size = size, .strips = strips};
}

static void finish_sum(pt_tape *tape, strip_sum *sum, pt_tensor *weight) {
    if (!sum->copies) return;
    sum->sink = pt_sink_open(tape, weight, weight->rows);
    pt_tape_tiles(tape, weight->rows, pt_tile_rows(weight->cols), add_copies_tile, sum);
}

static void backward(pt_tape *tape, void *context) {
    linear_op *op = context;
    const size_t rows = op->y->rows;
    const size_t strip_rows = pt_strip_rows(rows);
    const size_t strips = pt_ceil_div(rows, strip_rows);
    op->spare_dy = alloc_per_lane(tape, op->tile_rows * op->y->cols);
    op->dbias = start_sum(tape, op->bias, strips);
    for (size_t t = 0; t < op->term_count; t++) {
        op->dx[t] = pt_sink_open_sparingly(tape, op->terms[t].x, rows);
        op->dweight[t] = start_sum(tape, op->terms[t].weight, strips);
    }
    pt_tape_tiles(tape, rows, strip_rows, backward_strip, op);
    finish_sum(tape, &op->dbias, op->bias);
    for (size_t t = 0; t < op->term_count; t++) finish_sum(tape, &op->dweight[t], op->terms[t].weight);
}

pt_tensor *pt_cpu_linear(pt_tape *tape, size_t rows, const pt_term *terms, size_t term_count, pt_tensor *bias,
                         pt_activation activation) {
    linear_op op = {.term_count = term_count,
                    .bias = bias,
                    .activation = activation,
                    .tile_rows = PT_MIN(rows, PT_PRODUCT_ROWS)};
    bool needs_gradient = bias && bias->needs_gradient;
    for (size_t t = 0; t < term_count; t++) {
        op.terms[t] = terms[t];
        if (terms[t].x->scattered) op.gathered[t] = alloc_per_lane(tape, op.tile_rows * terms[t].x->cols);
        const bool is_sparse = !tape->error && terms[t].weight && pt_is_mostly_zero(terms[t].x);
        op.multiply[t] = is_sparse ? pt_sparse_matmul_add : pt_matmul_add;
        needs_gradient |= terms[t].x->needs_gradient || (terms[t].weight && terms[t].weight->needs_gradient);
    }
    op.y = pt_tensor_new(tape, rows, pt_term_cols(terms));
    op.y->takes_gradient_by_tile = true;
    pt_tape_tiles(tape, rows, PT_PRODUCT_ROWS, forward_tile, &op);
    return pt_tape_record(tape, op.y, needs_gradient, backward, &op, sizeof op);
}
