/* A value's key is an unsigned number in the order of the values. Conditions are ranges of keys, and an index
 * is sorted by them. */
#pragma once

#include <xxhash.h>

#include "graph_engine/format/layout.h"
#include "graph_engine/format/partition.h"

/* The two zeros have one key. */
PT_INLINE uint64_t pt_float_key(float value) {
    uint32_t bits = 0;
    value += 0.0F;
    memcpy(&bits, &value, sizeof bits);
    return bits ^ (-(bits >> 31) | 1U << 31);
}

/* Each type numbers its own classes. */
PT_INLINE uint64_t pt_class_key(uint32_t type, uint64_t number) {
    return (uint64_t)type << 32 | number;
}

/* Of one of a cell's values, in a column that is not of bytes. It need not be aligned. */
static inline uint64_t pt_value_key(const pt_column *column, const void *value) {
    if (column->kind == PT_DENSE || column->kind == PT_FLOAT_LIST) {
        float wide = 0;
        pt_widen(&wide, value, column->float_type, 1);
        return pt_float_key(wide);
    }
    uint64_t number = 0;
    if (column->kind == PT_CATEGORY)
        memcpy(&number, value, sizeof(int32_t));
    else
        memcpy(&number, value, sizeof(uint64_t));
    return pt_has_classes(column)     ? pt_class_key(column->type, number)
           : column->kind == PT_INT64 ? pt_time_order((int64_t)number)
                                      : number;
}

/* A text has no number in its order, so an index finds it by its hash. */
static inline uint64_t pt_index_key(const pt_column *column, const void *values, uint64_t count) {
    return column->kind == PT_BYTES ? XXH3_64bits(values, count) : pt_value_key(column, values);
}

/* That of a row which is not missing. */
static inline uint64_t pt_index_key_at(const pt_column *column, const pt_column_data *data, uint64_t row) {
    uint64_t first = row;
    const uint64_t count = column->width ? 1 : pt_ragged_row(&data->values, row, &first);
    return pt_index_key(column, data->values.data + first * pt_column_value_size(column), count);
}
