/* The ops about the length of each row. */
#include "trainer/nn/cuda/ops.h"

typedef struct {
    pt_tensor *x, *y;
    pt_kernel backward;
    pt_rms_norm_args args;
} norm_op;

static void backward(pt_tape *tape, void *context) {
    norm_op *op = context;
    op->args.dy = op->y->gradient;
    op->args.dx = pt_cuda_target(tape, op->x, op->x->rows);
    pt_cuda_queue(tape, op->backward, &op->args, op->x->rows, op->x->cols);
}

pt_tensor *pt_cuda_rms_norm(pt_tape *tape, pt_tensor *x) {
    norm_op op = {
        .x = x, .y = pt_tensor_new(tape, x->rows, x->cols), .backward = PT_KERNEL_rms_norm_backward};
    op.args = (pt_rms_norm_args){.x = x->values, .cols = x->cols, .y = op.y->values};
    PT_QUEUE(tape, rms_norm, x->rows, x->cols, op.args);
    return pt_tape_record(tape, op.y, x->needs_gradient, backward, &op, sizeof op);
}

pt_tensor *pt_cuda_cubed_norms(pt_tape *tape, pt_tensor *x, float weight) {
    norm_op op = {.x = x, .y = pt_tensor_new(tape, x->rows, 1), .backward = PT_KERNEL_cubed_norms_backward};
    op.args = (pt_cubed_norms_args){.x = x->values, .cols = x->cols, .weight = weight, .y = op.y->values};
    PT_QUEUE(tape, cubed_norms, x->rows, x->cols, op.args);
    return pt_tape_record(tape, op.y, x->needs_gradient, backward, &op, sizeof op);
}
