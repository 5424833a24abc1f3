/* Row tables and their optimizer: all of a model in one process, or one parameter server's slices of it.
 * Threads: reads may overlap each other, and nothing else. */
#pragma once

#include "common/base/pool.h"
#include "common/base/row_map.h"
#include "trainer/nn/optimizer.h"
#include "trainer/variables/rows.h"
#include "trainer/variables/snapshot.h"

/* What a store is made from, and what every copy of a model's state must agree on. */
typedef struct {
    size_t table_count;
    const pt_table_spec *tables;
    pt_optimizer optimizer;
    uint64_t seed;
} pt_table_store_plan;

typedef struct {
    pt_table_store_plan plan;
    uint64_t staleness;          /* of the step under way: the steps since its gradients' weights were read */
    pt_row_snapshot **snapshots; /* of each table, while a checkpoint is written beside steps; else NULL */
    pt_row_map *sums;            /* of each table: the gradients of the step under way */
    pt_row_map rows[];           /* of each table; a learned row has its optimizer's state after its values */
} pt_table_store;

/* The plan's tables are borrowed. */
pontis_error *pt_table_store_new(const pt_table_store_plan *plan, pt_table_store **out);
void pt_table_store_free(pt_table_store *store);
size_t pt_table_store_row_bytes(const pt_table_store_plan *plan, size_t table);

/* The table exists. */
void pt_table_store_read(const pt_table_store *store, const pt_row_read *read);
/* The same for a server: the values stay in the table's float type, and go to `values`. While steps are
 * stale, the dense ones are a step ahead. */
void pt_table_store_read_stored(const pt_table_store *store, const pt_row_read *read, void *values);
/* The same without a copy: it gives each row's address, or `unwritten`, and fills in only the stamps. */
void pt_table_store_point(const pt_table_store *store, pt_pool *pool, const pt_row_read *read,
                          const void *unwritten, const void **addresses);
/* Answers key `i` of a read with its row, or NULL if it has none. */
void pt_row_read_answer(const pt_table_store_plan *plan, const pt_row_read *read, size_t i,
                        const pt_keyed_row *row);
/* Gives the address of each key's values, for changes that need no optimizer. It creates the rows that were
 * never written, and leaves stamps alone. An address lasts as long as the store. */
pontis_error *pt_table_store_locate(pt_table_store *store, pt_pool *pool, uint32_t table,
                                    const uint64_t *keys, size_t count, float **rows);
/* Refuses an unknown table, a gradient for one that is not learned, and a sum in 16 bits. */
pontis_error *pt_table_store_check(const pt_table_store_plan *plan, const pt_row_update *update);
/* A step is any number of checked updates, and then its end. Gradients take effect there, as a mean over
 * `examples`; with none, they are dropped. */
pontis_error *pt_table_store_update(pt_table_store *store, const pt_row_update *updates, size_t count);
pontis_error *pt_table_store_end_step(pt_table_store *store, uint64_t examples);
/* Both at once, with a table to each of the pool's threads. */
pontis_error *pt_table_store_step(pt_table_store *store, pt_pool *pool, const pt_row_update *updates,
                                  size_t count, uint64_t examples);
