/* The cells of a node or an edge on their way from an importer to the writer. */
#pragma once

#include "common/base/buffer.h"
#include "graph_engine/format/schema.h"

#define PT_MISSING_VALUES UINT32_MAX

/* For each column of a type, in the schema's order: a uint32 count and then that many values, or else
 * PT_MISSING_VALUES. Values are as they will be stored. A column of one float32 leaves out its count. Nothing
 * is aligned. */
typedef struct {
    const char *data;
    size_t size;
} pt_packed_values;

PT_INLINE bool pt_is_one_float(const pt_column *column) {
    return column->kind == PT_DENSE && column->width == 1 && column->float_type == PT_F32;
}

/* Appends one cell: `values` NULL for a missing one. */
PT_INLINE pontis_error *pt_pack_values(pt_buffer *packed, const pt_column *column, const void *values,
                                       size_t count) {
    if (count >= PT_MISSING_VALUES) return PT_ERROR(PT_ELIMIT, "%zu values are too many for one row", count);
    const uint32_t mark = values ? (uint32_t)count : PT_MISSING_VALUES;
    pontis_error *err =
        values && pt_is_one_float(column) ? NULL : pt_buffer_append(packed, &mark, sizeof mark);
    if (!err && values) err = pt_buffer_append(packed, values, count * pt_column_value_size(column));
    return err;
}

/* Takes one cell from the front of `rest`. *values is NULL for a missing one. False if it does not fit the
 * column. */
PT_INLINE bool pt_unpack_values(pt_packed_values *rest, const pt_column *column, const char **values,
                                size_t *count) {
    uint32_t mark = 0;
    if (rest->size < sizeof mark) return false;
    memcpy(&mark, rest->data, sizeof mark);
    const bool missing = mark == PT_MISSING_VALUES, bare = !missing && pt_is_one_float(column);
    *count = missing ? 0 : bare ? 1 : mark;
    const size_t start = bare ? 0 : sizeof mark, end = start + *count * pt_column_value_size(column);
    if (end > rest->size || (!missing && column->width && *count != column->width)) return false;
    *values = missing ? NULL : rest->data + start;
    *rest = (pt_packed_values){.data = rest->data + end, .size = rest->size - end};
    return true;
}
