/* Dot products of pairs of rows. As on the CPU, the backward pass is a sparse matrix times x. */
#include "trainer/nn/cuda/ops.h"

typedef struct {
    pt_tensor *x, *y;
    pt_pair_scores_args args;
} pairs_op;

static void backward(pt_tape *tape, void *context) {
    pairs_op *op = context;
    pt_pair_scores_args *args = &op->args;
    const size_t ends = 2 * op->y->rows * op->y->cols;
    args->ends = pt_cuda_alloc(tape, ends, sizeof *args->ends);
    PT_QUEUE(tape, list_ends, ends, 1, *args);
    pt_sparse slopes = pt_cuda_group_by(tape, args->ends, ends, args->rows);
    args->origins = slopes.origins;
    args->dy = op->y->gradient;
    slopes.neighbors = args->neighbors = pt_cuda_alloc(tape, ends, sizeof *args->neighbors);
    slopes.coefficients = args->coefficients = pt_cuda_alloc(tape, ends, sizeof *args->coefficients);
    PT_QUEUE(tape, link_ends, ends, 1, *args);
    pt_cuda_sum_edges(tape, &slopes, ends, pt_source_of(op->x), args->cols,
                      pt_cuda_target(tape, op->x, args->rows));
}

pt_tensor *pt_cuda_pair_scores(pt_tape *tape, pt_tensor *x, const uint32_t *picks, size_t count,
                               size_t width) {
    pairs_op op = {x, .y = pt_tensor_new(tape, count, width)};
    op.args = (pt_pair_scores_args){.x = x->values,
                                    .rows = x->rows,
                                    .cols = x->cols,
                                    .picks = pt_cuda_upload(tape, picks, count, (1 + width) * sizeof *picks),
                                    .width = width,
                                    .y = op.y->values};
    PT_QUEUE(tape, pair_scores, count * width, x->cols, op.args);
    return pt_tape_record(tape, op.y, x->needs_gradient, backward, &op, sizeof op);
}
