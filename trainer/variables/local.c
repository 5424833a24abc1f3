#include <stdlib.h>

#include "trainer/variables/variables.h"

static pontis_error *read_rows(pt_variables *variables, const pt_row_read *reads, size_t count) {
    for (size_t r = 0; r < count; r++) pt_table_store_read(variables->own_store, &reads[r]);
    return NULL;
}

static pontis_error *apply(pt_variables *variables, const pt_row_update *updates, size_t count,
                           uint64_t examples) {
    pt_table_store *store = variables->own_store;
    pontis_error *err = pt_table_store_update(store, updates, count);
    return err ? err : pt_table_store_end_step(store, examples);
}

pontis_error *pt_local_variables_new(pt_weights *weights, pt_table_store *store, pt_variables **out) {
    *out = malloc(sizeof **out);
    if (!*out) return pt_out_of_memory();
    **out = (pt_variables){weights, read_rows, apply, .own_store = store};
    return weights->device ? pt_device_table_new(weights, store, &(*out)->on_device) : NULL;
}
