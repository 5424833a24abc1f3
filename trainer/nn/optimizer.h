/* Update rules over plain arrays, so that a whole model, a slice of it or one row of a table can use them.
 * They follow PyTorch's defaults. */
#pragma once

#include "common/base/base.h"

#define PT_MOMENTUM_DECAY 0.9F
#define PT_ADAM_BETA1 0.9
#define PT_ADAM_BETA2 0.999
#define PT_ADAM_EPSILON 1e-8F
#define PT_ADAGRAD_EPSILON 1e-10F

#define PT_OPTIMIZER_NAMES "adam|sgd|momentum|adagrad"
typedef enum { PT_ADAM, PT_SGD, PT_MOMENTUM, PT_ADAGRAD, PT_OPTIMIZERS } pt_optimizer_kind;

extern const char *const pt_optimizer_names[PT_OPTIMIZERS];

typedef struct {
    pt_optimizer_kind kind;
    double learning_rate;
    double weight_decay; /* L2: this times a weight is added to its gradient */
} pt_optimizer;

typedef struct {
    float *values;
    float *state; /* pt_optimizer_slots() arrays of `count`, one after another, zero at first */
    const float *gradient;
    size_t count;
    float gradient_scale; /* one over the examples that the gradient sums */
    uint64_t step;        /* 1 for these values' first update */
} pt_update;

/* Floats of state for each value. */
size_t pt_optimizer_slots(const pt_optimizer *optimizer);
void pt_optimizer_apply(const pt_optimizer *optimizer, const pt_update *update);
/* Moves the values one more step along their momentum, if the rule has any. It takes no gradient, and leaves
 * the state as it is after `step`. */
void pt_optimizer_look_ahead(const pt_optimizer *optimizer, const pt_update *update);
