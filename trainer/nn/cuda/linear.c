/* The ops that are matrix products. cuBLAS does those, and one kernel then adds the rest and activates. */
#include "trainer/nn/cuda/ops.h"

#define NARROW_ALIGNMENT 8 /* values in 16 bytes, which tensor cores read at a time */

pt_operand pt_cuda_operand(pt_tape *tape, pt_row_view x, size_t rows, size_t cols, pt_precision precision) {
    pt_operand operand = {
        .values = x.values, .rows = rows, .cols = cols, .stride = cols, .precision = precision};
    if (precision == PT_BFLOAT16) {
        operand.stride = pt_round_up(cols, NARROW_ALIGNMENT);
        uint16_t *narrow = pt_cuda_alloc(tape, rows, operand.stride * sizeof *narrow);
        PT_QUEUE(tape, narrow, rows, cols, {x, cols, narrow, operand.stride});
        operand.values = narrow;
    } else if (x.slots) {
        float *gathered = pt_cuda_alloc(tape, rows, cols * sizeof *gathered);
        pt_cuda_copy(tape, x, rows, cols, 1, (pt_target){.values = gathered, .stride = cols});
        operand.values = gathered;
    }
    return operand;
}

static pt_operand operand_rows(pt_operand operand, size_t first, size_t end) {
    const size_t value_bytes = operand.precision == PT_BFLOAT16 ? sizeof(uint16_t) : sizeof(float);
    if (operand.values) operand.values = (const char *)operand.values + first * operand.stride * value_bytes;
    operand.rows = end - first;
    return operand;
}

void pt_cuda_multiply(pt_tape *tape, pt_operand a, pt_operand b, pt_transposition form, float *c, bool adds) {
    const pt_product_call call = {.a = a, .b = b, .form = form, .c = c, .adds = adds};
    if (!tape->error && c && a.rows) pt_device_driver(pt_device_of(tape))->multiply(&call);
}

/* Each round leaves a row for each strip, until there is one. */
void pt_cuda_sum_rows(pt_tape *tape, pt_sum_strips_args args) {
    const pt_target total = args.sums;
    for (size_t strips = 0; strips != 1 && args.rows && (total.values || args.activation != PT_IDENTITY);
         args.rows = strips) {
        strips = pt_ceil_div(args.rows, PT_STRIP_ROWS);
        args.sums = total;
        if (total.values && strips > 1)
            args.sums = (pt_target){.values = pt_cuda_alloc(tape, strips, args.cols * sizeof(float)),
                                    .stride = args.cols};
        PT_QUEUE(tape, sum_strips, strips, args.cols, args);
        args.dy = args.sums.values;
        args.activation = PT_IDENTITY;
    }
}

static pt_operand operand_of(pt_tape *tape, pt_row_view x, size_t rows, size_t cols) {
    return pt_cuda_operand(tape, x, rows, cols, pt_device_precision(pt_device_of(tape)));
}

/* dx += dy * weight'. A product can only add to all its rows, or to none. */
static void add_input_gradient(pt_tape *tape, pt_tensor *x, pt_operand dy, pt_operand weight) {
    const bool adds = x->gradient_rows;
    const pt_target dx = (adds ? pt_cuda_zeroed_target : pt_cuda_target)(tape, x, dy.rows);
    pt_cuda_multiply(tape, dy, weight, PT_A_BT, dx.values, adds);
}

typedef struct {
    pt_term terms[PT_MAX_TERMS];
    pt_operand xs[PT_MAX_TERMS], weights[PT_MAX_TERMS];
    size_t term_count;
    pt_tensor *bias, *y;
    pt_activation activation;
} linear_op;

static void linear_backward(pt_tape *tape, void *context) {
    const linear_op *op = context;
    const size_t rows = op->y->rows, cols = op->y->cols;
    pt_cuda_sum_rows(tape, (pt_sum_strips_args){.dy = op->y->gradient,
                                                .rows = rows,
                                                .cols = cols,
                                                .activation = op->activation,
                                                .y = op->y->values,
                                                .sums = pt_cuda_zeroed_target(tape, op->bias, 1)});
    pt_operand dy = {0};
    for (size_t t = 0; t < op->term_count; t++) {
        pt_tensor *x = op->terms[t].x, *weight = op->terms[t].weight;
        if (!weight) {
            pt_cuda_copy(tape, pt_gradient_of(op->y), rows, cols, 1, pt_cuda_target(tape, x, rows));
            continue;
        }
        if (!dy.values) dy = operand_of(tape, pt_gradient_of(op->y), rows, cols);
        const pt_target dweight = pt_cuda_zeroed_target(tape, weight, weight->rows);
        pt_cuda_multiply(tape, op->xs[t], dy, PT_AT_B, dweight.values, true);
        add_input_gradient(tape, x, dy, op->weights[t]);
    }
}

pt_tensor *pt_cuda_linear(pt_tape *tape, size_t rows, const pt_term *terms, size_t term_count,
                          pt_tensor *bias, pt_activation activation) {
    const size_t cols = pt_term_cols(terms);
    linear_op op = {.term_count = term_count,
                    .bias = bias,
                    .y = pt_tensor_new(tape, rows, cols),
                    .activation = activation};
    pt_activate_args rest = {
        .y = pt_output_of(op.y), .cols = cols, .bias = bias ? bias->values : NULL, .activation = activation};
    bool needs_gradient = bias && bias->needs_gradient;
    for (size_t t = 0; t < term_count; t++) {
        const pt_tensor *x = terms[t].x, *weight = terms[t].weight;
        op.terms[t] = terms[t];
        needs_gradient |= x->needs_gradient || (weight && weight->needs_gradient);
        if (!weight) {
            rest.terms[rest.term_count++] = pt_source_of(x);
            continue;
        }
        op.xs[t] = operand_of(tape, pt_source_of(x), rows, x->cols);
        op.weights[t] = operand_of(tape, pt_source_of(weight), weight->rows, cols);
        pt_cuda_multiply(tape, op.xs[t], op.weights[t], PT_A_B, op.y->values, rest.y.summed_rows);
        rest.y.summed_rows = rows;
    }
    if (bias || rest.term_count || activation != PT_IDENTITY) PT_QUEUE(tape, activate, rows, cols, rest);
    return pt_tape_record(tape, op.y, needs_gradient, linear_backward, &op, sizeof op);
}

typedef struct {
    pt_tensor *x, *matrices, *y;
    const uint64_t *starts;
    pt_operand rows, stacked; /* x, and the matrices one below the other */
} grouped_op;

static void grouped_backward(pt_tape *tape, void *context) {
    const grouped_op *op = context;
    const size_t in = op->x->cols, groups = op->matrices->rows;
    const pt_operand all_dy = operand_of(tape, pt_gradient_of(op->y), op->y->rows, op->y->cols);
    const pt_target dx = pt_cuda_zeroed_target(tape, op->x, op->x->rows);
    const pt_target dmatrices = pt_cuda_zeroed_target(tape, op->matrices, groups);
    for (size_t g = 0; g < groups; g++) {
        const size_t first = op->starts[g], end = op->starts[g + 1];
        const pt_operand x = operand_rows(op->rows, first, end), dy = operand_rows(all_dy, first, end);
        const pt_operand matrix = operand_rows(op->stacked, g * in, (g + 1) * in);
        if (dmatrices.values)
            pt_cuda_multiply(tape, x, dy, PT_AT_B, dmatrices.values + g * dmatrices.stride, true);
        if (dx.values) pt_cuda_multiply(tape, dy, matrix, PT_A_BT, dx.values + first * in, true);
    }
}

pt_tensor *pt_cuda_grouped_product(pt_tape *tape, pt_tensor *x, const uint64_t *starts, pt_tensor *matrices) {
    const size_t in = x->cols, out = matrices->cols / in, groups = matrices->rows;
    grouped_op op = {.x = x, .matrices = matrices, .y = pt_tensor_new(tape, x->rows, out), .starts = starts};
    op.rows = operand_of(tape, pt_source_of(x), x->rows, in);
    op.stacked = operand_of(tape, pt_rows_at(matrices->values, out), groups * in, out);
    for (size_t g = 0; !tape->error && g < groups; g++)
        pt_cuda_multiply(tape, operand_rows(op.rows, starts[g], starts[g + 1]),
                         operand_rows(op.stacked, g * in, (g + 1) * in), PT_A_B,
                         op.y->values + starts[g] * out, false);
    return pt_tape_record(tape, op.y, x->needs_gradient || matrices->needs_gradient, grouped_backward, &op,
                          sizeof op);
}
