/* What both ends of pontis_ps.proto share. */
#pragma once

#include "trainer/ps/pontis_ps.pb-c.h"
#include "trainer/variables/rows.h"

#define PT_PS_PROTOCOL 1
#define PT_PS_PATH "/pontis.ps.Variables/"
#define PT_MAX_PS_MESSAGE ((size_t)1 << 30)

/* A run, as one of its workers or servers knows it. */
typedef struct {
    uint64_t id;
    uint64_t index, incarnation; /* of this process, among those of its role */
    uint64_t ps_num, worker_num, accumulate_steps, batches_per_epoch, end_batch;
    bool sync;
} pt_ps_run;

/* A table's values travel in the field for its float type. */

static inline void *pt_ps_values(const Pontis__Ps__Rows *rows, const pt_table_spec *table) {
    return table->float_type == PT_F32 ? (void *)rows->values : rows->halves.data;
}

static inline size_t pt_ps_value_bytes(const Pontis__Ps__Rows *rows, const pt_table_spec *table) {
    return table->float_type == PT_F32 ? rows->n_values * sizeof(float) : rows->halves.len;
}

static inline void pt_ps_set_values(Pontis__Ps__Rows *rows, const pt_table_spec *table, void *values,
                                    size_t row_count) {
    if (table->float_type == PT_F32) {
        rows->values = values;
        rows->n_values = row_count * table->width;
    } else {
        rows->halves = (ProtobufCBinaryData){.len = row_count * pt_row_value_bytes(table), .data = values};
    }
}
