#include "trainer/variables/weights.h"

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

static pontis_error *declare_dense_table(pt_weights *weights) {
    static const pt_table_spec dense = {.name = "dense", .kind = PT_TABLE_LEARNED, .width = PT_DENSE_ROW};
    return weights->tables.size ? NULL : pt_buffer_append(&weights->tables, &dense, sizeof dense);
}

pontis_error *pt_weights_table(pt_weights *weights, const pt_table_spec *table, uint32_t *out) {
    pontis_error *err = declare_dense_table(weights);
    if (err) return err;
    const pt_table_spec *known = weights->tables.data;
    const size_t count = weights->tables.size / sizeof *known;
    for (*out = PT_DENSE_TABLE + 1; *out < count; ++*out)
        if (!strcmp(known[*out].name, table->name)) return NULL;
    if (weights->values) return PT_ERROR(PT_EINVAL, "the table %s is declared too late", table->name);
    if (count == PT_MAX_TABLES || !table->width || table->width > PT_MAX_ROW_WIDTH)
        return PT_ERROR(PT_ELIMIT, "a model may have %d tables, each from 1 to %d wide", PT_MAX_TABLES,
                        PT_MAX_ROW_WIDTH);
    return pt_buffer_append(&weights->tables, table, sizeof *table);
}

size_t pt_weights_tables_of(const pt_weights *weights, pt_table_kind kind) {
    size_t count = 0;
    for (size_t t = PT_DENSE_TABLE + 1; t < weights->tables.size / sizeof(pt_table_spec); t++)
        count += ((const pt_table_spec *)weights->tables.data)[t].kind == kind;
    return count;
}

static void fill_uniform(float *values, const pt_variable *variable, uint64_t key) {
    for (const char *c = variable->name; *c; c++) key = pt_subkey(key, (unsigned char)*c);
    pt_random random = pt_random_stream(key, variable->layer);
    const double rows = (double)variable->rows, cols = (double)variable->cols;
    const double fan_in = variable->fan_in ? (double)variable->fan_in : rows;
    const double bound = sqrt(variable->initializer == PT_INIT_GLOROT ? 6 / (rows + cols) : 1 / fan_in);
    for (size_t i = 0; i < variable->rows * variable->cols; i++)
        values[i] = (float)(bound * (2 * pt_random_unit(&random) - 1));
}

pontis_error *pt_weights_initialize(pt_weights *weights, uint64_t seed) {
    pontis_error *err = declare_dense_table(weights);
    if (err) return err;
    weights->seed = seed;
    weights->dense_rows = pt_ceil_div(weights->size, PT_DENSE_ROW);
    weights->dense_keys = calloc(weights->dense_rows + 1, sizeof(uint64_t));
    weights->values = calloc(weights->dense_rows * PT_DENSE_ROW + 1, sizeof(float));
    weights->gradient = calloc(weights->dense_rows * PT_DENSE_ROW + 1, sizeof(float));
    if (!weights->dense_keys || !weights->values || !weights->gradient)
        return PT_ERROR(PT_ENOMEM, "out of memory: a model of %zu weights", weights->size);
    weights->pulled = weights->values;
    weights->sums = weights->gradient;
    for (size_t row = 0; row < weights->dense_rows; row++) weights->dense_keys[row] = row;
    for (size_t i = 0; pt_weights_at(weights, i); i++) {
        const pt_variable *variable = pt_weights_at(weights, i);
        if (variable->initializer != PT_INIT_ZERO)
            fill_uniform(weights->values + variable->offset, variable, seed);
    }
    return NULL;
}

pontis_error *pt_weights_use_device(pt_weights *weights, pt_device *device) {
    void *memory = NULL;
    pontis_error *err =
        pt_device_allocate(device, 2 * pt_weights_bytes(weights), "the weights: lower --dim", &memory);
    if (err) return err;
    weights->device = device;
    weights->pulled = weights->uploaded = memory;
    weights->sums = weights->uploaded + weights->dense_rows * PT_DENSE_ROW;
    return NULL;
}

void pt_weights_free(pt_weights *weights) {
    pt_device_release(weights->device, weights->uploaded, false);
    pt_buffer_free(&weights->variables);
    pt_buffer_free(&weights->tables);
    free(weights->dense_keys);
    free(weights->values);
    free(weights->gradient);
    *weights = (pt_weights){0};
}

pt_tensor *pt_weights_tensor(const pt_weights *weights, pt_tape *tape, pt_variable wanted) {
    const pt_variable *known = pt_weights_find(weights, wanted.name, wanted.layer);
    if (!known)
        return pt_tape_fail(
            tape, PT_ERROR(PT_EINVAL, "the model did not ask for the variable %s on its first, empty batch",
                           wanted.name));
    return pt_parameter(tape, weights->pulled + known->offset, weights->sums + known->offset, known->rows,
                        known->cols);
}
