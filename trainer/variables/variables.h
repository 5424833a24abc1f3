/* The interface to whoever owns the learned state and runs the optimizer: this process, parameter servers, or
 * a checkpoint that is only read. A step is a pull, the arithmetic with any reads and writes of rows, and one
 * push. An implementation sees only row tables: the dense weights are table 0, cut into rows. */
#pragma once

#include "trainer/variables/device_table.h"

/* An implementation puts this first in its own struct, and sets all members above `pending`. */
typedef struct pt_variables pt_variables;
struct pt_variables {
    pt_weights *weights;
    pontis_error *(*read)(pt_variables *variables, const pt_row_read *reads, size_t count);
    /* One step's updates. NULL for variables that are only read. */
    pontis_error *(*apply)(pt_variables *variables, const pt_row_update *updates, size_t count,
                           uint64_t examples);
    void (*release)(pt_variables *variables);
    /* Set if this process alone has the rows, so that a step may also change them where they lie. */
    pt_table_store *own_store;
    /* Otherwise: how many other batches may be learning from the same values as one of this process's. */
    uint64_t rival_batches;
    /* If set, it has the dense table, of which `read` and `apply` then hear nothing. */
    pt_device_table *on_device;
    /* If set, it first adds the dense gradients and the examples of other processes to this one's. */
    pontis_error *(*combine)(void *ranks, pt_weights *weights, uint64_t *examples);
    void *ranks;

    pt_updates pending;
    /* Of an asynchronous step: its batches' numbers, and after the push whether that was dropped because some
     * of them had been learned. */
    const uint64_t *batches;
    size_t batch_count;
    bool overlaps;
    pt_pool *pool;  /* if set, its threads share the updates of `own_store` */
    double seconds; /* spent in the calls below */
};

/* Brings the dense weights' values up to date. */
pontis_error *pt_variables_pull(pt_variables *variables);
/* Several reads together take one round trip. They do not see writes that have not been pushed. */
pontis_error *pt_variables_read(pt_variables *variables, const pt_row_read *reads, size_t count);
/* Copies an update, whose values are float32 for any table, to go with the next push. */
pontis_error *pt_variables_write(pt_variables *variables, const pt_row_update *update);
/* Ends a step with the dense gradient, which it leaves zero, and all writes. Gradients are sums over
 * `examples` and not means, so that those of unequal or empty batches can simply be added. */
pontis_error *pt_variables_push(pt_variables *variables, uint64_t examples);
/* Brings `own_store` up to date, for a checkpoint. */
pontis_error *pt_variables_save(pt_variables *variables);
void pt_variables_free(pt_variables *variables);

void pt_weights_clear_gradient(pt_weights *weights);
/* A new store that holds the weights' present values. */
pontis_error *pt_table_store_from_weights(const pt_weights *weights, const pt_optimizer *optimizer,
                                          pt_table_store **out);
pt_table_store_plan pt_weights_store_plan(const pt_weights *weights, const pt_optimizer *optimizer);
/* Variables in this process. The weights and the store are borrowed. Free them even after a failure. */
pontis_error *pt_local_variables_new(pt_weights *weights, pt_table_store *store, pt_variables **out);
