/* The ops about the length of each row. */
#include "trainer/nn/cuda/ops.h"

typedef struct {
    pt_tensor *x, *y;
    float weight;
    pt_kernel backward;
} norm_op;

static pt_rms_norm_args args_of(const norm_op *op, pt_target dx) {
    return (pt_rms_norm_args){.x = op->x->values,
                              .cols = op->x->cols,
                              .weight = op->weight,
                              .y = op->y->values,
                              .dy = op->y->gradient,
                              .dx = dx};
}

static void backward(pt_tape *tape, void *context) {
    const norm_op *op = context;
    const pt_rms_norm_args args = args_of(op, pt_cuda_target(tape, op->x, op->x->rows));
    pt_cuda_queue(tape, op->backward, &args, op->x->rows, op->x->cols);
}

pt_tensor *pt_cuda_rms_norm(pt_tape *tape, pt_tensor *x) {
    const norm_op op = {x, pt_tensor_new(tape, x->rows, x->cols), .backward = PT_KERNEL_rms_norm_backward};
    PT_QUEUE(tape, rms_norm, x->rows, x->cols, args_of(&op, (pt_target){0}));
    return pt_tape_record(tape, op.y, x->needs_gradient, backward, &op, sizeof op);
}

pt_tensor *pt_cuda_cubed_norms(pt_tape *tape, pt_tensor *x, float weight) {
    const norm_op op = {.x = x,
                        .y = pt_tensor_new(tape, x->rows, 1),
                        .weight = weight,
                        .backward = PT_KERNEL_cubed_norms_backward};
    PT_QUEUE(tape, cubed_norms, x->rows, x->cols, args_of(&op, (pt_target){0}));
    return pt_tape_record(tape, op.y, x->needs_gradient, backward, &op, sizeof op);
}
