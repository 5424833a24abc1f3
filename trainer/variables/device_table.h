/* The dense table and its optimizer's state, kept on a device so that no step waits for them to travel. The
 * store's copy is out of date until it is saved. */
#pragma once

#include "trainer/variables/table_store.h"
#include "trainer/variables/weights.h"

typedef struct pt_device_table pt_device_table;

/* From the store's rows. It borrows both, and is to be freed even after a failure. */
pontis_error *pt_device_table_new(const pt_weights *weights, pt_table_store *store, pt_device_table **out);
const float *pt_device_table_values(const pt_device_table *table);
/* Queues what pt_table_store_end_step() does, with the weights' sums, and leaves those zero. */
void pt_device_table_end_step(pt_device_table *table, uint64_t examples);
pontis_error *pt_device_table_save(pt_device_table *table);
void pt_device_table_free(pt_device_table *table);
