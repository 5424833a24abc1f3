/* What both ends of pontis_ps.proto share. */
#pragma once

#include "common/net/rpc/fields.h"
#include "trainer/ps/pontis_ps.pb-c.h"
#include "trainer/variables/rows.h"

#define PT_PS_PROTOCOL 2
#define PT_PS_PATH "/pontis.ps.Variables/"
#define PT_MAX_PS_MESSAGE ((size_t)1 << 30)

#define PT_TABLES_RUN 1 /* the run of servers that have no job */

/* A run, as one of its workers or servers knows it. */
typedef struct {
    uint64_t id;
    uint64_t index, incarnation; /* of this process, among those of its role */
    uint64_t ps_num, worker_num, accumulate_steps, batches_per_epoch, end_batch;
    bool sync;
} pt_ps_run;

/* Rows are read where gRPC put them, by the numbers of their fields. */
enum { PT_PS_REQUEST_ROWS = 8, PT_PS_REPLY_ROWS = 2 };
enum {
    PT_ROWS_TABLE = 1,
    PT_ROWS_KEYS,
    PT_ROWS_VALUES,
    PT_ROWS_STAMPS,
    PT_ROWS_KIND,
    PT_ROWS_STAMP,
    PT_ROWS_HALVES
};

/* A table's values travel in the field for its float type. */

static inline pt_rpc_span pt_ps_values(const pt_rpc_fields *rows, const pt_table_spec *table) {
    return rows->arrays[table->float_type == PT_F32 ? PT_ROWS_VALUES : PT_ROWS_HALVES];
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
