/* A row table maps a 64-bit key to a row of floats, such as a node's embedding. Tables, reads and updates are
 * described in the same way whether the rows are in this process or on parameter servers. */
#pragma once

#include "common/base/buffer.h"
#include "common/base/float_type.h"
#include "common/json/json.h"
#include "sampler/random.h"

/* A table is cut by hash into this many slices, which are spread over the parameter servers. */
#define PT_SLICES 256
#define PT_MAX_TABLES 1024
#define PT_MAX_ROW_WIDTH 65536

typedef enum {
    PT_TABLE_LEARNED, /* takes gradients; a row starts uniform within its table's `scale` */
    PT_TABLE_STORED,  /* takes assignments and sums; a row starts at zero */
} pt_table_kind;

typedef struct {
    char name[112];
    pt_table_kind kind;
    uint32_t width;
    float scale;
    pt_float_type float_type; /* PT_F32 unless it is stored, and takes only assignments */
} pt_table_spec;

/* Of one row's values, as they are kept and sent. */
static inline size_t pt_row_value_bytes(const pt_table_spec *table) {
    return table->width * pt_float_size(table->float_type);
}

/* A read creates no row: one that was never written reads as it would start, with the stamp 0. */
typedef struct {
    uint32_t table;
    size_t count;
    const uint64_t *keys;
    float *values; /* [count, width] */
    /* May be NULL. A stored row's stamp is that of its newest write; a learned row's counts its updates. */
    uint64_t *stamps;
} pt_row_read;

/* pontis_ps.proto has the same numbers. */
typedef enum {
    PT_PUSH_GRADIENT, /* a sum over examples; a step adds those of one key, and applies them once */
    PT_ASSIGN,        /* unless the row has a newer stamp */
    PT_ADD,           /* and the row keeps the newer stamp */
    PT_UPDATE_KINDS,
} pt_update_kind;

typedef struct {
    uint32_t table;
    pt_update_kind kind;
    uint64_t stamp;
    size_t count;
    const uint64_t *keys;
    const void *values; /* [count, width], in the table's float type */
} pt_row_update;

/* Copies of updates, in order. Zeroed is empty, and clearing keeps the memory. */
typedef struct {
    size_t count;
    pt_buffer list, keys, values;
} pt_updates;

pontis_error *pt_updates_add(pt_updates *updates, const pt_row_update *update, const pt_table_spec *table);
/* The same for values that are still float32. One that does not fit the table's type is refused. */
pontis_error *pt_updates_add_floats(pt_updates *updates, const pt_row_update *update,
                                    const pt_table_spec *table);
/* Valid until the next change. */
const pt_row_update *pt_updates_list(pt_updates *updates, const pt_table_spec *tables);
void pt_updates_clear(pt_updates *updates);
void pt_updates_free(pt_updates *updates);

static inline uint32_t pt_slice_of(uint64_t key) {
    return (uint32_t)(pt_mix(key + PT_GOLDEN_STEP) % PT_SLICES);
}

/* A row that was never written. It depends only on the seed, the table's name and the key. */
void pt_row_start(const pt_table_spec *table, uint64_t seed, uint64_t key, float *values);

void pt_table_specs_write(const pt_table_spec *tables, size_t count, pt_json_writer *json, const char *key);
/* Replaces the contents of `tables`. */
pontis_error *pt_table_specs_read(yajl_val object, const char *key, pt_buffer *tables);
