/* A whole step of the optimizer in one pass over the weights, which also clears their gradient. */
#pragma once

#include "trainer/nn/cuda/kernels/dialect.h"
#include "trainer/nn/optimizer.h"

typedef struct {
    pt_optimizer optimizer;
    float *values, *state, *gradient;
    size_t count, cols;
    float gradient_scale;
    uint64_t step;
    const uint64_t *steps_before; /* of each row, which `step` is added to */
} pt_optimize_args;

PT_KERNEL(optimize) {
    const pt_optimizer_kind kind = a->optimizer.kind;
    const double step = (double)(a->steps_before[at.row] + a->step);
    float rate = (float)a->optimizer.learning_rate, unbias = 1;
    if (kind == PT_ADAM) {
        rate = (float)(rate / (1 - pow(PT_ADAM_BETA1, step)));
        unbias = (float)(1 / (1 - pow(PT_ADAM_BETA2, step)));
    }
    PT_FOR_COLS (c, a->cols) {
        const size_t i = at.row * a->cols + c;
        const float gradient =
            a->gradient[i] * a->gradient_scale + (float)a->optimizer.weight_decay * a->values[i];
        float direction = gradient;
        if (kind == PT_MOMENTUM) direction = a->state[i] = PT_MOMENTUM_DECAY * a->state[i] + gradient;
        if (kind == PT_ADAGRAD) direction /= sqrtf(a->state[i] += gradient * gradient) + PT_ADAGRAD_EPSILON;
        if (kind == PT_ADAM) {
            float *mean = a->state + i, *square = mean + a->count;
            *mean += (float)(1 - PT_ADAM_BETA1) * (gradient - *mean);
            *square += (float)(1 - PT_ADAM_BETA2) * (gradient * gradient - *square);
            direction = *mean / (sqrtf(*square * unbias) + PT_ADAM_EPSILON);
        }
        a->values[i] -= rate * direction;
        a->gradient[i] = 0;
    }
}
