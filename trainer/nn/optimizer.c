#include "trainer/nn/optimizer.h"

#include <math.h>

const char *const pt_optimizer_names[] = {"adam", "sgd", "momentum", "adagrad"};

PT_INLINE float gradient_at(pt_update update, size_t i, float decay) {
    return update.gradient[i] * update.gradient_scale + decay * update.values[i];
}

PT_VECTORIZED static void sgd(pt_update update, float rate, float decay) {
    for (size_t i = 0; i < update.count; i++) update.values[i] -= rate * gradient_at(update, i, decay);
}

PT_VECTORIZED static void momentum(pt_update update, float rate, float decay) {
    float *velocity = update.state;
    for (size_t i = 0; i < update.count; i++) {
        velocity[i] = PT_MOMENTUM_DECAY * velocity[i] + gradient_at(update, i, decay);
        update.values[i] -= rate * velocity[i];
    }
}

PT_VECTORIZED static void adagrad(pt_update update, float rate, float decay) {
    float *squares = update.state;
    for (size_t i = 0; i < update.count; i++) {
        const float gradient = gradient_at(update, i, decay);
        squares[i] += gradient * gradient;
        update.values[i] -= rate * gradient / (sqrtf(squares[i]) + PT_ADAGRAD_EPSILON);
    }
}

/* Kingma and Ba, 2015, algorithm 1. */
PT_VECTORIZED static void adam(pt_update update, float rate, float decay) {
    float *mean = update.state, *square = update.state + update.count;
    const float stride = (float)(rate / (1 - pow(PT_ADAM_BETA1, (double)update.step)));
    const float unbias = (float)(1 / (1 - pow(PT_ADAM_BETA2, (double)update.step)));
    for (size_t i = 0; i < update.count; i++) {
        const float gradient = gradient_at(update, i, decay);
        mean[i] += (float)(1 - PT_ADAM_BETA1) * (gradient - mean[i]);
        square[i] += (float)(1 - PT_ADAM_BETA2) * (gradient * gradient - square[i]);
        update.values[i] -= stride * mean[i] / (sqrtf(square[i] * unbias) + PT_ADAM_EPSILON);
    }
}

PT_VECTORIZED static void momentum_again(pt_update update, float rate) {
    for (size_t i = 0; i < update.count; i++) update.values[i] -= rate * update.state[i];
}

PT_VECTORIZED static void adam_again(pt_update update, float rate) {
    const float *mean = update.state, *square = update.state + update.count;
    const float stride = (float)(rate / (1 - pow(PT_ADAM_BETA1, (double)update.step)));
    const float unbias = (float)(1 / (1 - pow(PT_ADAM_BETA2, (double)update.step)));
    for (size_t i = 0; i < update.count; i++)
        update.values[i] -= stride * mean[i] / (sqrtf(square[i] * unbias) + PT_ADAM_EPSILON);
}

static const struct {
    size_t slots;
    void (*apply)(pt_update update, float rate, float decay);
    void (*repeat)(pt_update update, float rate); /* NULL without momentum */
} rules[] = {
    [PT_ADAM] = {2, adam, adam_again},
    [PT_SGD] = {0, sgd, NULL},
    [PT_MOMENTUM] = {1, momentum, momentum_again},
    [PT_ADAGRAD] = {1, adagrad, NULL},
};

size_t pt_optimizer_slots(const pt_optimizer *optimizer) {
    return rules[optimizer->kind].slots;
}

void pt_optimizer_apply(const pt_optimizer *optimizer, const pt_update *update) {
    rules[optimizer->kind].apply(*update, (float)optimizer->learning_rate, (float)optimizer->weight_decay);
}

void pt_optimizer_look_ahead(const pt_optimizer *optimizer, const pt_update *update) {
    if (rules[optimizer->kind].repeat && update->step)
        rules[optimizer->kind].repeat(*update, (float)optimizer->learning_rate);
}
