/* How the GPU's ops add to the gradients of their inputs. As on the CPU, a gradient is not zeroed in advance:
 * the first kernel to reach a row overwrites it (see pt_target). Nothing is deferred here. */
#include "trainer/nn/cuda/ops.h"

pt_target pt_cuda_target(pt_tape *tape, pt_tensor *input, size_t rows) {
    if (!input || !input->needs_gradient) return (pt_target){0};
    if (!input->gradient) input->gradient = pt_cuda_alloc(tape, input->rows, input->cols * sizeof(float));
    const pt_target target = {input->gradient, input->cols, .summed_rows = input->gradient_rows};
    input->gradient_rows = PT_MAX(input->gradient_rows, rows);
    return tape->error ? (pt_target){0} : target;
}

pt_target pt_cuda_zeroed_target(pt_tape *tape, pt_tensor *input, size_t rows) {
    pt_target target = pt_cuda_target(tape, input, rows);
    if (!target.values || target.summed_rows >= rows) return target;
    pt_device_driver(pt_device_of(tape))
        ->zero(target.values + target.summed_rows * target.stride,
               (rows - target.summed_rows) * target.stride * sizeof(float));
    target.summed_rows = rows;
    return target;
}

void pt_cuda_add_gradient(pt_tape *tape, pt_tensor *tensor, const float *values) {
    const pt_row_view added = pt_source_of(pt_constant(tape, values, tensor->rows, tensor->cols));
    pt_cuda_copy(tape, added, tensor->rows, tensor->cols, 1, pt_cuda_target(tape, tensor, tensor->rows));
}

bool pt_cuda_finish_gradient(pt_tape *tape, pt_tensor *tensor) {
    return tensor->gradient && pt_cuda_zeroed_target(tape, tensor, tensor->rows).values;
}
