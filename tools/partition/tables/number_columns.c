#include "tools/partition/tables/number_columns.h"

#include <math.h>

#define TILE_ROWS 16

static bool is_number_column(const pt_table *table, size_t field) {
    const pt_field *own = &table->fields.at[field];
    return table->open_batches && !table->store && !table->settings->date_format &&
           own->role == PT_ROLE_FEATURE && !own->parts && own->feature.is_number;
}

pontis_error *pt_find_number_columns(const pt_table *table, const pt_feature *features, const size_t *fields,
                                     size_t feature_count, pt_number_columns *out) {
    *out = (pt_number_columns){.in_batch = calloc(table->fields.count + 1, sizeof(bool)),
                               .features = calloc(feature_count + 1, sizeof(size_t)),
                               .fields = fields,
                               .feature_count = feature_count};
    if (!out->in_batch || !out->features) return pt_out_of_memory();
    for (size_t i = 0; i < feature_count; i++) {
        if (fields[i] == PT_NO_FIELD || !is_number_column(table, fields[i]) || pt_holds_names(&features[i]))
            continue;
        out->in_batch[fields[i]] = true;
        out->features[out->count++] = i;
    }
    for (size_t i = 0, next = out->count; i < feature_count; i++)
        if (fields[i] == PT_NO_FIELD || !out->in_batch[fields[i]]) out->features[next++] = i;
    if (out->count) return NULL;
    free(out->in_batch);
    out->in_batch = NULL;
    return NULL;
}

void pt_number_columns_free(pt_number_columns *columns) {
    free(columns->in_batch);
    free(columns->features);
}

/* False unless it is a finite float, or another number below 2^24, where a float holds every whole one. */
PT_INLINE bool plain_number(const pt_typed_column *column, size_t row, double *out) {
    const size_t bit = column->first_bit + row;
    if (column->offsets || (column->valid && !(column->valid[bit / 8] >> bit % 8 & 1))) return false;
    if (column->type == PT_VALUE_FLOAT) {
        float single = 0;
        memcpy(&single, column->values + row * sizeof single, sizeof single);
        *out = single;
        return isfinite(single);
    }
    if (column->type != PT_VALUE_DOUBLE && column->type != PT_VALUE_INT64) return false;
    int64_t whole = 0;
    memcpy(&whole, column->values + row * sizeof whole, sizeof whole);
    memcpy(out, &whole, sizeof whole);
    if (column->type == PT_VALUE_INT64) *out = (double)whole;
    return fabs(*out) < 0x1p24;
}

static bool are_bare_floats(const pt_typed_column *column) {
    return column->type == PT_VALUE_FLOAT && !column->offsets && !column->valid;
}

static bool are_finite(const char *floats, size_t count) {
    unsigned infinite = 0;
    for (size_t i = 0; i < count; i++) {
        float value = 0;
        memcpy(&value, floats + i * sizeof value, sizeof value);
        infinite |= !isfinite(value);
    }
    return !infinite;
}

/* Plain numbers with the same bit have the same shape. Others have none. */
PT_INLINE unsigned shape_bit(const pt_typed_column *column, size_t row) {
    double value = 0;
    if (!plain_number(column, row, &value)) return 0;
    return column->type == PT_VALUE_FLOAT ? 1 : 1U << ((value == (int32_t)value) + 2 * (value < 0));
}

static pontis_error *survey_column(pt_table_stats *stats, uint32_t type, size_t feature,
                                   const pt_table_row *first, size_t field) {
    const pt_typed_column column = first->batch->columns[field];
    const size_t rows = first->batch->rows;
    if (are_bare_floats(&column) && are_finite(column.values, rows))
        return pt_table_stats_add_cell(stats, type, feature, pt_batch_cell(&column, false, 0), first->origin,
                                       rows);
    size_t repeats = 0, last = 0;
    unsigned seen = 0;
    pontis_error *err = NULL;
    for (size_t row = 0; !err && row < rows; row++) {
        const unsigned bit = shape_bit(&column, row);
        if (bit & seen) {
            repeats++;
            last = row;
            continue;
        }
        seen |= bit;
        err = pt_table_stats_add_cell(stats, type, feature, pt_batch_cell(&column, false, row),
                                      first->origin + row, 1);
    }
    return err || !repeats
               ? err
               : pt_table_stats_add_cell(stats, type, feature, pt_batch_cell(&column, false, last),
                                         first->origin + last, repeats);
}

pontis_error *pt_survey_numbers(const pt_number_columns *columns, pt_table_stats *stats, uint32_t type,
                                const pt_table_row *first) {
    pontis_error *err = NULL;
    for (const size_t *f = columns->features; !err && f < columns->features + columns->count; f++)
        err = survey_column(stats, type, *f, first, columns->fields[*f]);
    return err;
}

static void copy_numbers(const pt_typed_column *column, size_t first, size_t rows, float *restrict out) {
    double value = 0;
    if (rows == TILE_ROWS && are_bare_floats(column))
        memcpy(out, column->values + first * sizeof *out, TILE_ROWS * sizeof *out);
    else
        for (size_t r = 0; r < rows; r++)
            out[r] = plain_number(column, first + r, &value) ? (float)value : NAN;
}

pontis_error *pt_row_numbers(const pt_number_columns *columns, pt_number_tile *tile, const pt_table_row *row,
                             const float **out) {
    if (row->origin < tile->first || row->origin >= tile->end) {
        pontis_error *err =
            pt_buffer_resize(&tile->numbers, TILE_ROWS * columns->feature_count, sizeof(float));
        if (err) return err;
        const size_t rows = PT_MIN(TILE_ROWS, row->batch->rows - row->index);
        tile->first = row->origin;
        tile->end = row->origin + rows;
        static const pt_typed_column none;
        for (size_t k = 0; k < columns->feature_count; k++) {
            const size_t f = columns->features[k];
            copy_numbers(k < columns->count ? &row->batch->columns[columns->fields[f]] : &none, row->index,
                         rows, (float *)tile->numbers.data + f * TILE_ROWS);
        }
    }
    *out = (const float *)tile->numbers.data + (row->origin - tile->first);
    return NULL;
}

pontis_error *pt_pack_numbers(const pt_encoder *encoders, size_t *count, const float *numbers,
                              pt_buffer *packed) {
    const size_t most = *count;
    pontis_error *err = pt_buffer_reserve(packed, packed->size + most * sizeof(float), 1);
    if (err) return err;
    char *start = (char *)packed->data + packed->size;
    size_t i = 0;
    for (; i < most && pt_is_one_float(&encoders[i].column); i++) {
        const float cell = numbers[encoders[i].feature * TILE_ROWS];
        if (!isfinite(cell)) break;
        memcpy(start + i * sizeof(float), &cell, sizeof(float));
    }
    packed->size += i * sizeof(float);
    *count = i;
    return NULL;
}
