/* Losses of a row of logits. Each kernel gives the loss together with its slope, which shares the
 * exponentials, so one backward pass serves them all. */
#include "trainer/nn/cpu/ops.h"

/* Gives the loss of row `row`, and fills `slope` [cols] with its derivative by each logit. */
typedef float row_kernel(float *restrict slope, const float *restrict logits, size_t cols, const void *labels,
                         size_t row);

typedef struct {
    pt_tensor *logits, *slopes, *y;
    row_kernel *kernel;
    const void *labels;
} loss_op;

static float unlabelled(float *slope, size_t cols) {
    memset(slope, 0, cols * sizeof *slope);
    return 0;
}

static float softmax_row(float *restrict slope, const float *restrict logits, size_t cols, const void *labels,
                         size_t row) {
    const int32_t label = ((const int32_t *)labels)[row];
    if (label < 0) return unlabelled(slope, cols);
    float largest = logits[0], sum = 0;
    for (size_t j = 1; j < cols; j++) largest = PT_MAX(largest, logits[j]);
    for (size_t j = 0; j < cols; j++) {
        slope[j] = expf(logits[j] - largest);
        sum += slope[j];
    }
    for (size_t j = 0; j < cols; j++) slope[j] /= sum;
    slope[label] -= 1;
    return logf(sum) + (largest - logits[label]);
}

static float sigmoid_row(float *restrict slope, const float *restrict logits, size_t cols, const void *labels,
                         size_t row) {
    const float *targets = (const float *)labels + row * cols;
    if (targets[0] < 0) return unlabelled(slope, cols);
    float loss = 0;
    for (size_t j = 0; j < cols; j++) {
        slope[j] = 0;
        if (isnan(targets[j])) continue;
        const float z = logits[j], small = expf(-fabsf(z)); /* never overflows */
        const float target = PT_MIN(targets[j], 1), weight = PT_MAX(targets[j], 1);
        slope[j] = weight * ((z > 0 ? 1 : small) / (1 + small) - target);
        loss += weight * (PT_MAX(z, 0) - z * target + log1pf(small));
    }
    return loss;
}

static float squared_row(float *restrict slope, const float *restrict outputs, size_t cols,
                         const void *labels, size_t row) {
    const float *targets = (const float *)labels + row * cols;
    if (isnan(targets[0])) return unlabelled(slope, cols);
    float loss = 0;
    for (size_t j = 0; j < cols; j++) {
        slope[j] = 2 * (outputs[j] - targets[j]);
        loss += slope[j] * slope[j] / 4;
    }
    return loss;
}

static void forward_tile(const void *context, pt_tile tile) {
    const loss_op *op = context;
    const size_t cols = op->logits->cols;
    for (size_t i = tile.first; i < tile.end; i++)
        op->y->values[i] =
            op->kernel(op->slopes->values + i * cols, op->logits->values + i * cols, cols, op->labels, i);
}

static void backward_tile(const void *context, pt_tile tile, float *dlogits) {
    const loss_op *op = context;
    const size_t cols = op->logits->cols;
    for (size_t i = tile.first; i < tile.end; i++, dlogits += cols)
        pt_add_scaled(dlogits, op->slopes->values + i * cols, op->y->gradient[i], cols);
}

pt_tensor *pt_cpu_loss(pt_tape *tape, pt_tensor *logits, pt_loss_kind kind, const void *labels) {
    static row_kernel *const kernels[] = {
        [PT_SOFTMAX_LOSS] = softmax_row, [PT_SIGMOID_LOSS] = sigmoid_row, [PT_SQUARED_LOSS] = squared_row};
    const loss_op op = {.logits = logits,
                        .slopes = pt_tensor_new(tape, logits->rows, logits->cols),
                        .y = pt_tensor_new(tape, logits->rows, 1),
                        .kernel = kernels[kind],
                        .labels = labels};
    pt_tape_tiles(tape, logits->rows, pt_tile_rows(logits->cols), forward_tile, &op);
    return pt_record_term(tape, op.y, logits, logits->rows, (pt_gradient_term){backward_tile, .op = &op},
                          sizeof op);
}
