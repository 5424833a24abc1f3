/* The losses. The forward kernel keeps each one's derivatives, so the backward pass only scales them. */
#include "trainer/nn/cuda/ops.h"

typedef struct {
    pt_tensor *logits, *y;
    float *slopes;
} loss_op;

static void backward(pt_tape *tape, void *context) {
    const loss_op *op = context;
    const size_t rows = op->logits->rows;
    pt_cuda_scale_rows(tape, op->slopes, op->y->gradient, rows, 1, pt_cuda_target(tape, op->logits, rows));
}

pt_tensor *pt_cuda_loss(pt_tape *tape, pt_tensor *logits, pt_loss_kind kind, const void *labels) {
    const size_t rows = logits->rows, cols = logits->cols;
    const void *sent =
        pt_cuda_upload(tape, labels, rows, kind == PT_SOFTMAX_LOSS ? sizeof(int32_t) : cols * sizeof(float));
    loss_op op = {logits, .y = pt_tensor_new(tape, rows, 1)};
    op.slopes = pt_cuda_alloc(tape, rows, cols * sizeof *op.slopes);
    PT_QUEUE(tape, loss, rows, cols, {kind, logits->values, cols, sent, op.slopes, op.y->values});
    return pt_tape_record(tape, op.y, logits->needs_gradient, backward, &op, sizeof op);
}
