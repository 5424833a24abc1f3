/* Losses of a row of logits, each with its slope by every logit. */
#pragma once

#include "trainer/nn/cuda/kernels/dialect.h"

/* Gives the lane's share of the loss. */
PT_INLINE float pt_softmax_row(pt_lane at, float *slopes, const float *logits, size_t cols, size_t label) {
    float largest = -INFINITY, sum = 0, loss = 0;
    PT_FOR_COLS (c, cols) largest = fmaxf(largest, logits[c]);
    largest = pt_lanes_max(at, largest);
    PT_FOR_COLS (c, cols) sum += expf(logits[c] - largest);
    sum = pt_lanes_sum(at, sum);
    PT_FOR_COLS (c, cols) {
        if (c == label) loss = logf(sum) + (largest - logits[c]);
        slopes[c] = expf(logits[c] - largest) / sum - (float)(c == label);
    }
    return loss;
}

/* A target above 1 is a 1 of that weight. */
PT_INLINE float pt_sigmoid_term(float *slope, float z, float weighted_target) {
    const float target = PT_MIN(weighted_target, 1), weight = PT_MAX(weighted_target, 1);
    const float small = expf(-fabsf(z)); /* never overflows */
    *slope = weight * ((z > 0 ? 1 : small) / (1 + small) - target);
    return weight * (PT_MAX(z, 0) - z * target + log1pf(small));
}

typedef struct {
    pt_loss_kind kind;
    const float *logits;
    size_t cols;
    const void *labels;
    float *slopes, *y;
} pt_loss_args;

PT_KERNEL(loss) {
    const size_t cols = a->cols;
    const float *logits = a->logits + at.row * cols;
    float *slopes = a->slopes + at.row * cols, loss = 0;
    if (a->kind == PT_SOFTMAX_LOSS) {
        const int32_t label = ((const int32_t *)a->labels)[at.row];
        if (label >= 0) loss = pt_softmax_row(at, slopes, logits, cols, (size_t)label);
        if (label < 0)
            PT_FOR_COLS (c, cols) slopes[c] = 0;
    } else {
        const float *targets = (const float *)a->labels + at.row * cols;
        const bool is_unlabelled = a->kind == PT_SIGMOID_LOSS ? targets[0] < 0 : isnan(targets[0]);
        PT_FOR_COLS (c, cols) {
            if (is_unlabelled || (a->kind == PT_SIGMOID_LOSS && isnan(targets[c]))) {
                slopes[c] = 0;
            } else if (a->kind == PT_SIGMOID_LOSS) {
                loss += pt_sigmoid_term(&slopes[c], logits[c], targets[c]);
            } else {
                const float error = logits[c] - targets[c];
                slopes[c] = 2 * error;
                loss += error * error;
            }
        }
    }
    loss = pt_lanes_sum(at, loss);
    if (!at.lane) a->y[at.row] = loss;
}
