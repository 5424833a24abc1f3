#include "trainer/variables/weights.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "sampler/random.h"

pontis_error *pt_weights_declare(pt_weights *weights, pt_variable variable) {
    if (weights->values || pt_weights_find(weights, variable.name, variable.layer))
        return PT_ERROR(PT_EINVAL, "variable %s of layer %zu is declared twice, or too late", variable.name,
                        variable.layer);
    variable.offset = weights->size;
    pontis_error *err = pt_buffer_append(&weights->variables, &variable, sizeof variable);
    if (!err) weights->size += variable.rows * variable.cols;
    return err;
}

const pt_variable *pt_weights_at(const pt_weights *weights, size_t index) {
    const pt_variable *variables = weights->variables.data;
    return index < weights->variables.size / sizeof *variables ? &variables[index] : NULL;
}

const pt_variable *pt_weights_find(const pt_weights *weights, const char *name, size_t layer) {
    for (size_t i = 0;; i++) {
        const pt_variable *variable = pt_weights_at(weights, i);
        if (!variable || (variable->layer == layer && !strcmp(variable->name, name))) return variable;
    }
}

static void fill_uniform(float *values, const pt_variable *variable, uint64_t key) {
    for (const char *c = variable->name; *c; c++) key = pt_subkey(key, (unsigned char)*c);
    pt_random random = pt_random_stream(key, variable->layer);
    const double rows = (double)variable->rows, cols = (double)variable->cols;
    const double bound = sqrt(variable->initializer == PT_INIT_GLOROT ? 6 / (rows + cols) : 1 / rows);
    for (size_t i = 0; i < variable->rows * variable->cols; i++)
        values[i] = (float)(bound * (2 * pt_random_unit(&random) - 1));
}

pontis_error *pt_weights_initialize(pt_weights *weights, uint64_t seed) {
    weights->values = calloc(weights->size, sizeof(float));
    weights->gradient = calloc(weights->size, sizeof(float));
    if (!weights->values || !weights->gradient)
        return PT_ERROR(PT_ENOMEM, "out of memory: a model of %zu weights", weights->size);
    for (size_t i = 0; pt_weights_at(weights, i); i++) {
        const pt_variable *variable = pt_weights_at(weights, i);
        if (variable->initializer != PT_INIT_ZERO)
            fill_uniform(weights->values + variable->offset, variable, seed);
    }
    return NULL;
}

void pt_weights_free(pt_weights *weights) {
    pt_buffer_free(&weights->variables);
    free(weights->values);
    free(weights->gradient);
    *weights = (pt_weights){0};
}
