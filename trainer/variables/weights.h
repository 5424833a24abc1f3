/* A model's variables as one process sees them: its dense ones, and what row tables it has. All dense values
 * lie in one array and all gradients in another, so a pull, a push, an all-reduce or a save moves one piece
 * of memory. Zeroed is empty. */
#pragma once

#include "trainer/nn/cuda/device.h"
#include "trainer/nn/tape.h"
#include "trainer/variables/rows.h"

#define PT_DENSE_TABLE 0
#define PT_DENSE_ROW 1024 /* values; the last row is padded with zeros */

typedef enum {
    PT_INIT_ZERO,
    PT_INIT_GLOROT, /* uniform within sqrt(6 / (rows + cols)): Glorot and Bengio, 2010 */
    PT_INIT_FAN_IN, /* uniform within sqrt(1 / rows), as in PyTorch's Linear */
} pt_initializer;

typedef struct {
    const char *name; /* kept, not copied */
    size_t layer, rows, cols;
    pt_initializer initializer;
    size_t fan_in; /* for PT_INIT_FAN_IN, if it is not `rows` */
    size_t offset; /* of its first value */
} pt_variable;

typedef struct {
    pt_buffer variables; /* of pt_variable */
    size_t size;         /* values in all */
    float *values, *gradient;

    /* What ops read and add to: `values` and `gradient`, or their counterparts on the device. */
    const float *pulled;
    float *sums;
    pt_device *device;
    float *uploaded; /* room on it for a copy of `values` */

    pt_buffer tables; /* of pt_table_spec */
    uint64_t seed;
    size_t dense_rows;
    uint64_t *dense_keys;
} pt_weights;

/* Ignores variable.offset. Only before pt_weights_initialize(). */
pontis_error *pt_weights_declare(pt_weights *weights, pt_variable variable);
/* The number of the table with this name. Before pt_weights_initialize() a new name declares it. */
pontis_error *pt_weights_table(pt_weights *weights, const pt_table_spec *table, uint32_t *out);
/* How many tables there are of a kind, besides the dense one. */
size_t pt_weights_tables_of(const pt_weights *weights, pt_table_kind kind);
/* Makes both arrays. A variable's first values depend only on the seed, its name, layer and shape. */
pontis_error *pt_weights_initialize(pt_weights *weights, uint64_t seed);
/* From then on, ops find the weights on the device. It is borrowed. */
pontis_error *pt_weights_use_device(pt_weights *weights, pt_device *device);
/* Of either array, with the last row's padding. */
static inline size_t pt_weights_bytes(const pt_weights *weights) {
    return weights->dense_rows * PT_DENSE_ROW * sizeof(float);
}
/* The variable of that name and layer, for the tape's ops. It must have been declared. */
pt_tensor *pt_weights_tensor(const pt_weights *weights, pt_tape *tape, pt_variable wanted);
/* NULL past the last. */
const pt_variable *pt_weights_at(const pt_weights *weights, size_t index);
/* NULL if there is none. */
const pt_variable *pt_weights_find(const pt_weights *weights, const char *name, size_t layer);
void pt_weights_free(pt_weights *weights);
