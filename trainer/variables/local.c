#include <stdlib.h>

#include "trainer/variables/variables.h"

typedef struct {
    pt_variables seam;
    pt_store *store;
} local_variables;

static pontis_error *read_rows(pt_variables *variables, const pt_row_read *reads, size_t count) {
    for (size_t r = 0; r < count; r++) pt_store_read(((local_variables *)variables)->store, &reads[r]);
    return NULL;
}

static pontis_error *apply(pt_variables *variables, const pt_row_update *updates, size_t count,
                           uint64_t examples) {
    pt_store *store = ((local_variables *)variables)->store;
    pontis_error *err = pt_store_update(store, updates, count);
    return err ? err : pt_store_end_step(store, examples);
}

pontis_error *pt_local_variables_new(pt_weights *weights, pt_store *store, pt_variables **out) {
    local_variables *local = malloc(sizeof *local);
    if (local) *local = (local_variables){{weights, read_rows, apply, .release = NULL}, store};
    *out = (pt_variables *)local;
    return local ? NULL : pt_out_of_memory();
}
