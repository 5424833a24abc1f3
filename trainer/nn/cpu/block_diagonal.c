/* Vectors laid along the diagonal of a matrix, one to a column. */
#include "trainer/nn/cpu/ops.h"

typedef struct {
    pt_tensor *vectors, *diagonal;
} diagonal_op;

static size_t place_of(const pt_tensor *vectors, size_t value) {
    return value * vectors->rows + value / vectors->cols;
}

static void backward(pt_tape *tape, void *context) {
    const diagonal_op *op = context;
    const pt_gradient_sink sink = pt_sink_open(tape, op->vectors, op->vectors->rows);
    float *gradient = pt_sink_tile(&sink, (pt_tile){.end = op->vectors->rows});
    for (size_t v = 0; gradient && v < op->diagonal->rows; v++)
        gradient[v] += op->diagonal->gradient[place_of(op->vectors, v)];
}

pt_tensor *pt_cpu_block_diagonal(pt_tape *tape, pt_tensor *x) {
    const size_t heads = x->rows, size = heads * x->cols;
    const diagonal_op op = {x, pt_tensor_new(tape, size, heads)};
    if (tape->error) return &tape->empty;
    memset(op.diagonal->values, 0, size * heads * sizeof(float));
    for (size_t v = 0; v < size; v++) op.diagonal->values[place_of(x, v)] = x->values[v];
    return pt_tape_record(tape, op.diagonal, x->needs_gradient, backward, &op, sizeof op);
}
