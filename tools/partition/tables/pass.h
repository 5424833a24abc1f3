/* What the passes over text, batches and stored rows have in common: giving a row to the caller, placing its
 * fault, and keeping the earliest failure of all threads. */
#pragma once

#include "tools/partition/tables/table.h"

typedef struct {
    pt_table *table;
    pt_table_pass pass;
    pt_progress progress;
    pthread_mutex_t lock; /* for the rest, and for taking chunks from the source */
    pontis_error *failure;
    _Atomic uint64_t failed_at; /* its chunk or origin; UINT64_MAX without one */
} pt_pass_state;

/* One thread's. Set `job` and `lane`, and leave the rest zero. */
typedef struct {
    pt_pass_state *job;
    size_t lane;
    pt_buffer cells;
    pt_arena texts; /* of the chunk */
} pt_pass_lane;

/* Gives a row to the pass, unless `err` is its fault already. Places any fault, and skips it if that is asked
 * for. The row has the table's own columns, and its types have room for all fields. */
pontis_error *pt_pass_deliver(pt_pass_lane *local, pt_table_row *row, pontis_error *err);
/* Tells the pass, unless the chunk failed with `err`. */
pontis_error *pt_pass_end_chunk(pt_pass_lane *local, pontis_error *err);
/* Keeps the earliest. Call it under the lock. */
void pt_pass_fail(pt_pass_state *job, pontis_error *err, uint64_t at);
void pt_pass_lane_free(pt_pass_lane *local);

pontis_error *pt_read_text_rows(pt_pass_state *job);
pontis_error *pt_read_typed_rows(pt_pass_state *job);
pontis_error *pt_read_stored_rows(pt_pass_state *job);
