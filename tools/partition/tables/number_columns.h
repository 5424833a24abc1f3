/* Typed features of one number a row, of which a wide table has hundreds. A pass that asks for it finds them
 * in their batch, and not among a row's cells, which spares most of the work for each cell. Only plain
 * numbers take this short way: any other cell goes where all cells do. */
#pragma once

#include "tools/partition/schema/encoder.h"
#include "tools/partition/tables/table.h"

/* Those of one table. Zeroed is empty. */
typedef struct {
    bool *in_batch;       /* of each field; NULL if there are none */
    size_t *features;     /* all, with these first */
    const size_t *fields; /* of each feature, or PT_NO_FIELD */
    size_t count, feature_count;
    const pt_encoder *encoders;
    size_t *places;                /* of each feature in a tile's rows, which follow the encoders' order */
    size_t *field_at, place_count; /* of each place; PT_NO_FIELD unless it is in the batch */
    size_t *runs; /* of each encoder: how many from it on round one float each alike, from places in a row */
} pt_number_columns;

/* *out keeps `fields`. Free it in any case. */
pontis_error *pt_find_number_columns(const pt_table *table, const pt_feature *features, const size_t *fields,
                                     size_t feature_count, pt_number_columns *out);
/* Before pt_pack_numbers(). `encoders` are those of all types, by type. */
pontis_error *pt_find_number_runs(pt_number_columns *columns, const pt_encoder *encoders, size_t count);
void pt_number_columns_free(pt_number_columns *columns);

/* An empty list has no bytes, and yet is not missing. */
PT_INLINE pt_typed_cell pt_batch_cell(const pt_typed_column *column, bool is_list, size_t row) {
    const size_t bit = column->first_bit + row;
    if (!column->item_bytes || (column->valid && !(column->valid[bit / 8] >> bit % 8 & 1)))
        return (pt_typed_cell){{"", 0}, PT_VALUE_TEXT};
    const size_t first = column->offsets ? (size_t)column->offsets[row] : row,
                 count = column->offsets ? (size_t)column->offsets[row + 1] - first : 1;
    if (!count) return (pt_typed_cell){pt_string_view_of(is_list ? "[]" : ""), PT_VALUE_TEXT};
    return (pt_typed_cell){{column->values + first * column->item_bytes, count * column->item_bytes},
                           column->type};
}

/* Puts the cell among the row's, if it was left in the batch. */
PT_INLINE void pt_row_fetch(const pt_table_row *row, size_t field) {
    if (!row->in_batch || field == PT_NO_FIELD || !row->in_batch[field]) return;
    const pt_typed_cell cell = pt_batch_cell(&row->batch->columns[field], false, row->index);
    row->cells[field] = cell.bytes;
    row->types[field] = cell.type;
}

/* Adds all the cells that they have in the batch, whose first row is `first`. */
pontis_error *pt_survey_numbers(const pt_number_columns *columns, pt_table_stats *stats, uint32_t type,
                                const pt_table_row *first);

/* The numbers of a few rows. To read them a row at a time from so many columns would miss the cache for each.
 * Zeroed is empty. */
typedef struct {
    pt_origin first, end;
    pt_buffer numbers; /* floats by row and place; not finite where a cell must take the long way */
} pt_number_tile;

/* Gives the row's numbers for pt_pack_numbers(), until the next call.
 */
pontis_error *pt_row_numbers(const pt_number_columns *columns, pt_number_tile *tile, const pt_table_row *row,
                             const float **out);
/* Packs a row's numbers for `encoder` and those after it, up to the first that has or takes none, and says
 * how many that were. */
pontis_error *pt_pack_numbers(const pt_number_columns *columns, const pt_encoder *encoder,
                              const float *numbers, pt_rounding *rounding, pt_buffer *packed, size_t *count);
