/* Cells whose source knows their type. Numbers and dates are read as they are. A cell that is wanted as a
 * name, or that does not fit its column, is spelled as text: so one set of rules and messages holds for all
 * sources. */
#pragma once

#include "common/arrow/typed_batch.h"
#include "tools/partition/schema/numbers.h"

typedef struct {
    pt_string_view bytes; /* one item or a list, not aligned; empty for a missing value */
    pt_value_type type;
} pt_typed_cell;

PT_INLINE bool pt_is_date(pt_typed_cell cell) {
    return cell.type >= PT_VALUE_SECONDS;
}

/* Of numbers or dates. */
PT_INLINE size_t pt_item_count(pt_typed_cell cell) {
    return cell.type == PT_VALUE_FLOAT ? cell.bytes.length / sizeof(float)
                                       : cell.bytes.length / sizeof(int64_t);
}

/* Each is false unless the cell is typed, and is just what is asked for. */
bool pt_cell_as_floats(pt_typed_cell cell, float *out); /* finite ones */
bool pt_cell_as_ids(pt_typed_cell cell, uint64_t *out);
bool pt_cell_as_int64(pt_typed_cell cell, pt_time_unit unit,
                      int64_t *out); /* one number, or a date rounded down */

/* Of numbers or dates. It sees what it would in their text. */
pt_cell_shape pt_typed_shape(pt_typed_cell cell);
/* The text that would be read as the same value. It has none when memory runs out. */
pt_string_view pt_spell_cell(pt_typed_cell cell, pt_arena *memory);
