/* The arrays of a Rows message, read where they lie: in gRPC's slices, or in this process's memory. */
#pragma once

#include "trainer/ps/protocol.h"

enum { PT_ROWS_WRITTEN = 8, PT_ROWS_STORED };

/* Bytes that are yet to be read. The span counts them in either case. */
typedef struct {
    pt_rpc_span span;
    const char *memory;
} pt_table_array;

typedef struct {
    pt_table_array keys, stamps, values, written, stored;
} pt_table_arrays;

static inline pt_table_array pt_table_array_at(const void *memory, size_t bytes) {
    return (pt_table_array){.span.size = bytes, .memory = memory};
}

static inline pt_table_arrays pt_table_arrays_of_rows(const Pontis__Ps__Rows *rows) {
    return (pt_table_arrays){pt_table_array_at(rows->keys, rows->n_keys * sizeof(uint64_t)),
                             pt_table_array_at(rows->stamps, rows->n_stamps * sizeof(uint64_t)),
                             pt_table_array_at(rows->values, rows->n_values * sizeof(float)),
                             pt_table_array_at(rows->written.data, rows->written.len),
                             pt_table_array_at(rows->stored.data, rows->stored.len)};
}

static inline pt_table_arrays pt_table_arrays_of_fields(const pt_rpc_fields *rows) {
    return (pt_table_arrays){.keys.span = rows->arrays[PT_ROWS_KEYS],
                             .stamps.span = rows->arrays[PT_ROWS_STAMPS],
                             .values.span = rows->arrays[PT_ROWS_VALUES],
                             .written.span = rows->arrays[PT_ROWS_WRITTEN],
                             .stored.span = rows->arrays[PT_ROWS_STORED]};
}

/* As pt_rpc_span_next(). */
static inline const char *pt_table_array_next(pt_table_array *array, size_t item_size, void *spare,
                                              size_t *count) {
    if (!array->memory) return pt_rpc_span_next(&array->span, item_size, spare, count);
    array->span.size -= *count * item_size;
    array->memory += *count * item_size;
    return array->memory - *count * item_size;
}

/* The array must have `bytes`. */
static inline void pt_table_array_read(pt_table_array *array, void *to, size_t bytes) {
    if (array->memory)
        memcpy(to, pt_table_array_next(array, bytes, NULL, &(size_t){1}), bytes);
    else
        pt_rpc_span_read(&array->span, to, bytes);
}
