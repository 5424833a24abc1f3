#include "trainer/variables/variables.h"

#include "common/base/clock.h"

static pt_row_update dense_update(const pt_weights *weights, pt_update_kind kind, const float *values) {
    return (pt_row_update){.table = PT_DENSE_TABLE,
                           .kind = kind,
                           .count = weights->dense_rows,
                           .keys = weights->dense_keys,
                           .values = values};
}

pontis_error *pt_variables_read(pt_variables *variables, const pt_row_read *reads, size_t count) {
    const double started = pt_now();
    pontis_error *err = variables->read(variables, reads, count);
    variables->seconds += pt_now() - started;
    return err;
}

pontis_error *pt_variables_pull(pt_variables *variables) {
    pt_weights *weights = variables->weights;
    if (variables->on_device) {
        weights->pulled = pt_device_table_values(variables->on_device);
        return NULL;
    }
    const pt_row_read read = {.table = PT_DENSE_TABLE,
                              .count = weights->dense_rows,
                              .keys = weights->dense_keys,
                              .values = weights->values};
    pontis_error *err = pt_variables_read(variables, &read, 1);
    if (err || !weights->device) return err;
    pt_device_write(weights->device, weights->uploaded, weights->values, pt_weights_bytes(weights));
    weights->pulled = weights->uploaded;
    return NULL;
}

pontis_error *pt_variables_write(pt_variables *variables, const pt_row_update *update) {
    const pt_table_store_plan plan = pt_weights_store_plan(variables->weights, &(pt_optimizer){0});
    pontis_error *err = variables->apply ? pt_table_store_check(&plan, update)
                                         : PT_ERROR(PT_EINVAL, "a checkpoint cannot be written to");
    return err ? err : pt_updates_add_floats(&variables->pending, update, &plan.tables[update->table]);
}

void pt_weights_clear_gradient(pt_weights *weights) {
    if (weights->device) pt_device_driver(weights->device)->zero(weights->sums, pt_weights_bytes(weights));
    memset(weights->gradient, 0, weights->size * sizeof *weights->gradient);
}

/* As an update of the dense table. */
static pontis_error *write_gradient(pt_variables *variables) {
    pt_weights *weights = variables->weights;
    const pt_row_update gradient = dense_update(weights, PT_PUSH_GRADIENT, weights->gradient);
    pontis_error *err = weights->device ? pt_device_read(weights->device, weights->gradient, weights->sums,
                                                         pt_weights_bytes(weights))
                                        : NULL;
    if (!err) err = pt_variables_write(variables, &gradient);
    pt_weights_clear_gradient(weights);
    return err;
}

pontis_error *pt_variables_push(pt_variables *variables, uint64_t examples) {
    const double started = pt_now();
    pt_weights *weights = variables->weights;
    pontis_error *err = variables->combine ? variables->combine(variables->ranks, weights, &examples) : NULL;
    if (!err && variables->on_device)
        pt_device_table_end_step(variables->on_device, examples);
    else if (!err)
        err = write_gradient(variables);
    if (!err)
        err = variables->apply(variables, pt_updates_list(&variables->pending, weights->tables.data),
                               variables->pending.count, examples);
    pt_updates_clear(&variables->pending);
    variables->seconds += pt_now() - started;
    return err;
}

pontis_error *pt_variables_save(pt_variables *variables) {
    return variables->on_device ? pt_device_table_save(variables->on_device) : NULL;
}

void pt_variables_free(pt_variables *variables) {
    if (!variables) return;
    pt_updates_free(&variables->pending);
    pt_device_table_free(variables->on_device);
    if (variables->release) variables->release(variables);
    free(variables);
}

pt_table_store_plan pt_weights_store_plan(const pt_weights *weights, const pt_optimizer *optimizer) {
    return (pt_table_store_plan){.table_count = weights->tables.size / sizeof(pt_table_spec),
                                 .tables = weights->tables.data,
                                 .optimizer = *optimizer,
                                 .seed = weights->seed};
}

pontis_error *pt_table_store_from_weights(const pt_weights *weights, const pt_optimizer *optimizer,
                                          pt_table_store **out) {
    const pt_table_store_plan plan = pt_weights_store_plan(weights, optimizer);
    const pt_row_update values = dense_update(weights, PT_ASSIGN, weights->values);
    pontis_error *err = pt_table_store_new(&plan, out);
    return err ? err : pt_table_store_update(*out, &values, 1);
}

static pontis_error *read_local(pt_variables *variables, const pt_row_read *reads, size_t count) {
    for (size_t r = 0; r < count; r++) pt_table_store_read(variables->own_store, &reads[r]);
    return NULL;
}

static pontis_error *apply_local(pt_variables *variables, const pt_row_update *updates, size_t count,
                                 uint64_t examples) {
    return pt_table_store_step(variables->own_store, variables->pool, updates, count, examples);
}

pontis_error *pt_local_variables_new(pt_weights *weights, pt_table_store *store, pt_variables **out) {
    *out = malloc(sizeof **out);
    if (!*out) return pt_out_of_memory();
    **out = (pt_variables){.weights = weights, .read = read_local, .apply = apply_local, .own_store = store};
    return weights->device ? pt_device_table_new(weights, store, &(*out)->on_device) : NULL;
}
