/* A model's dense variables as one process sees them. All values lie in one array and all gradients in
 * another, so a pull, a push, an all-reduce or a save moves one piece of memory. Zeroed is empty. */
#pragma once

#include "common/buffer.h"

typedef enum {
    PT_INIT_ZERO,
    PT_INIT_GLOROT, /* uniform within sqrt(6 / (rows + cols)): Glorot and Bengio, 2010 */
    PT_INIT_FAN_IN, /* uniform within sqrt(1 / rows), as in PyTorch's Linear */
} pt_initializer;

typedef struct {
    const char *name; /* a literal: it is kept, not copied */
    size_t layer, rows, cols;
    pt_initializer initializer;
    size_t offset; /* of its first value */
} pt_variable;

typedef struct {
    pt_buffer variables; /* of pt_variable */
    size_t size;         /* values in all */
    float *values, *gradient;
} pt_weights;

/* Ignores variable.offset. Only before pt_weights_initialize(). */
pontis_error *pt_weights_declare(pt_weights *weights, pt_variable variable);
/* Makes both arrays. A variable's first values depend only on the seed, its name, layer and shape. */
pontis_error *pt_weights_initialize(pt_weights *weights, uint64_t seed);
/* NULL past the last. */
const pt_variable *pt_weights_at(const pt_weights *weights, size_t index);
/* NULL if there is none. */
const pt_variable *pt_weights_find(const pt_weights *weights, const char *name, size_t layer);
void pt_weights_free(pt_weights *weights);
