/* The store keeps each row's state after its values. Ops want the values in one piece, so the device has all
 * rows' values, then all rows' first slot of state, and so on, and last each row's count of steps. */
#include "trainer/variables/device_table.h"

struct pt_device_table {
    const pt_weights *weights;
    pt_table_store *store;
    size_t count, arrays; /* values in each array; the values' own, and one for each slot */
    float *memory;
    uint64_t steps; /* taken here */
};

static size_t bytes_of(const pt_device_table *table) {
    return table->arrays * table->count * sizeof(float) + table->weights->dense_rows * sizeof(uint64_t);
}

static uint64_t *first_steps(const pt_device_table *table, float *memory) {
    return (uint64_t *)(memory + table->arrays * table->count);
}

/* Between the store and a copy of the device's memory. */
static pontis_error *rearrange(pt_device_table *table, float *image, bool to_store) {
    for (size_t key = 0; key < table->weights->dense_rows; key++) {
        bool is_new = false;
        pt_keyed_row *row = pt_row_map_get(&table->store->rows[PT_DENSE_TABLE], key, &is_new);
        if (!row) return pt_out_of_memory();
        for (size_t array = 0; array < table->arrays; array++) {
            float *stored = row->values + array * PT_DENSE_ROW,
                  *imaged = image + array * table->count + key * PT_DENSE_ROW;
            memcpy(to_store ? stored : imaged, to_store ? imaged : stored, PT_DENSE_ROW * sizeof(float));
        }
        if (to_store)
            row->stamp = first_steps(table, image)[key] + table->steps;
        else
            first_steps(table, image)[key] = row->stamp;
    }
    return NULL;
}

pontis_error *pt_device_table_new(const pt_weights *weights, pt_table_store *store, pt_device_table **out) {
    pt_device_table *table = *out = malloc(sizeof *table);
    if (!table) return pt_out_of_memory();
    *table = (pt_device_table){.weights = weights,
                               .store = store,
                               .count = weights->dense_rows * PT_DENSE_ROW,
                               .arrays = 1 + pt_optimizer_slots(&store->plan.optimizer)};
    void *memory = NULL;
    float *image = pt_bulk_alloc(bytes_of(table));
    pontis_error *err = image ? rearrange(table, image, false) : pt_out_of_memory();
    if (!err)
        err = pt_device_allocate(weights->device, bytes_of(table), "the optimizer's state: lower --dim",
                                 &memory);
    if (!err) pt_device_write(weights->device, memory, image, bytes_of(table));
    table->memory = memory;
    free(image);
    return err;
}

const float *pt_device_table_values(const pt_device_table *table) {
    return table->memory;
}

void pt_device_table_end_step(pt_device_table *table, uint64_t examples) {
    const pt_weights *weights = table->weights;
    if (!examples) {
        pt_device_driver(weights->device)->zero(weights->sums, pt_weights_bytes(weights));
        return;
    }
    PT_LAUNCH(weights->device, optimize, weights->dense_rows, PT_DENSE_ROW,
              {.optimizer = table->store->plan.optimizer,
               .values = table->memory,
               .state = table->memory + table->count,
               .gradient = weights->sums,
               .count = table->count,
               .cols = PT_DENSE_ROW,
               .gradient_scale = 1 / (float)examples,
               .step = ++table->steps,
               .steps_before = first_steps(table, table->memory)});
}

/* The weights are checked here because the loss cannot vouch for them: a rank reads its own a step late, and
 * never sees another rank's, whose gradient it may have applied by now. */
pontis_error *pt_device_table_save(pt_device_table *table) {
    float *image = pt_bulk_alloc(bytes_of(table));
    if (!image) return pt_out_of_memory();
    pontis_error *err = pt_device_read(table->weights->device, image, table->memory, bytes_of(table));
    for (size_t i = 0; !err && i < table->count; i++)
        if (!isfinite(image[i])) err = PT_ERROR(PT_EDATA, "a weight is not finite: lower --learning_rate");
    if (!err) err = rearrange(table, image, true);
    free(image);
    return err;
}

void pt_device_table_free(pt_device_table *table) {
    if (table) pt_device_release(table->weights->device, table->memory, false);
    free(table);
}
