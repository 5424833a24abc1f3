#include "trainer/ps/hybrid.h"

typedef struct {
    pt_variables base;
    pt_variables *servers;
    pt_table_store *dense;
    bool is_chief;
} hybrid_variables;

/* The dense table is only ever read alone. */
static pontis_error *read_rows(pt_variables *variables, const pt_row_read *reads, size_t count) {
    hybrid_variables *self = (hybrid_variables *)variables;
    if (count != 1 || reads->table != PT_DENSE_TABLE) return self->servers->read(self->servers, reads, count);
    pt_table_store_read(self->dense, reads);
    return NULL;
}

/* The last update is the dense gradient. Like `examples`, it is the sum over all ranks by now. */
static pontis_error *apply(pt_variables *variables, const pt_row_update *updates, size_t count,
                           uint64_t examples) {
    hybrid_variables *self = (hybrid_variables *)variables;
    pontis_error *err =
        self->servers->apply(self->servers, updates, count - !self->is_chief, self->is_chief ? examples : 0);
    return err ? err : pt_table_store_step(self->dense, NULL, &updates[count - 1], 1, examples);
}

static void release(pt_variables *variables) {
    hybrid_variables *self = (hybrid_variables *)variables;
    pt_variables_free(self->servers);
    pt_table_store_free(self->dense);
}

pontis_error *pt_hybrid_variables_new(pt_collective *collective, const char *folder,
                                      const pt_checkpoint *start, const pt_optimizer *optimizer,
                                      bool is_chief, pt_variables **variables) {
    hybrid_variables *self = malloc(sizeof *self);
    if (!self) return pt_out_of_memory();
    pt_variables *servers = *variables;
    *self = (hybrid_variables){.base = {.weights = servers->weights,
                                        .read = read_rows,
                                        .apply = apply,
                                        .release = release,
                                        .rival_batches = servers->rival_batches},
                               .servers = servers,
                               .is_chief = is_chief};
    *variables = &self->base;
    const pt_table_store_plan plan = pt_weights_store_plan(servers->weights, optimizer);
    pontis_error *err = pt_checkpoint_load_dense(folder, start, &plan, &self->dense);
    return err ? err : pt_collective_combine_steps(collective, &self->base);
}
