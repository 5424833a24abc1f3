#include "tools/partition/tables/number_columns.h"

#include <float.h>
#include <math.h>

#include "common/base/transpose.h"

#define TILE_ROWS 64
#define CHECKED_AT_ONCE 64
#define COLUMNS_AHEAD 8
#define FLOATS_PER_LINE (PT_CACHE_LINE / sizeof(float))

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

pontis_error *pt_find_number_runs(pt_number_columns *columns, const pt_encoder *encoders, size_t count) {
    columns->encoders = encoders;
    columns->runs = calloc(count + 1, sizeof *columns->runs);
    const size_t room = columns->feature_count + PT_TRANSPOSED_ROWS + COLUMNS_AHEAD;
    size_t *places = columns->places = calloc(room, sizeof *places);
    columns->field_at = calloc(room, sizeof *columns->field_at);
    if (!columns->runs || !places || !columns->field_at) return pt_out_of_memory();
    for (size_t i = 0; i < room; i++) places[i] = columns->field_at[i] = PT_NO_FIELD;
    for (size_t i = 0; columns->in_batch && i < count; i++) {
        const size_t feature = encoders[i].feature, field = columns->fields[feature];
        if (places[feature] != PT_NO_FIELD) continue;
        if (field != PT_NO_FIELD && columns->in_batch[field]) columns->field_at[columns->place_count] = field;
        places[feature] = columns->place_count++;
    }
    for (size_t i = count; i--;) {
        const pt_encoder *own = &encoders[i], *next = own + 1;
        const bool goes_on = i + 1 < count && places[next->feature] == places[own->feature] + 1 &&
                             next->column.type == own->column.type &&
                             next->column.float_type == own->column.float_type &&
                             next->rounding.is_named == own->rounding.is_named;
        if (own->column.kind == PT_DENSE && own->column.width == 1)
            columns->runs[i] = goes_on ? columns->runs[i + 1] + 1 : 1;
    }
    return NULL;
}

void pt_number_columns_free(pt_number_columns *columns) {
    free(columns->runs);
    free(columns->places);
    free(columns->field_at);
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

/* Whether each is a number from -most to most. */
PT_INLINE bool are_within(const char *floats, size_t count, float most) {
    unsigned beyond = 0;
    for (size_t i = 0; i < count; i++) {
        float value = 0;
        memcpy(&value, floats + i * sizeof value, sizeof value);
        beyond |= !(fabsf(value) <= most);
    }
    return !beyond;
}

/* Plain numbers with the same bit have the same shape. Others have none. */
PT_INLINE unsigned shape_bit(const pt_typed_column *column, size_t row) {
    double value = 0;
    if (!plain_number(column, row, &value)) return 0;
    return column->type == PT_VALUE_FLOAT ? 1 : 1U << ((value == (int32_t)value) + 2 * (value < 0));
}

PT_VECTORIZED static pontis_error *survey_column(pt_table_stats *stats, uint32_t type, size_t feature,
                                                 const pt_table_row *first, size_t field) {
    const pt_typed_column column = first->batch->columns[field];
    const size_t rows = first->batch->rows;
    if (are_bare_floats(&column) && are_within(column.values, rows, FLT_MAX))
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

/* The rows of one field as floats, in the batch itself if it has them so, and else in `spare`. */
PT_INLINE const char *floats_of(const pt_typed_batch *batch, size_t field, size_t first, size_t rows,
                                float *spare) {
    const pt_typed_column *column = field == PT_NO_FIELD ? NULL : &batch->columns[field];
    if (column && are_bare_floats(column)) return column->values + first * sizeof *spare;
    double value = 0;
    for (size_t r = 0; r < rows; r++)
        spare[r] = column && plain_number(column, first + r, &value) ? (float)value : NAN;
    return (const char *)spare;
}

static void fetch_rows(const pt_typed_column *column, size_t first, size_t rows) {
    for (size_t at = 0; column->values && !column->offsets && at <= rows * column->item_bytes;
         at += PT_CACHE_LINE)
        __builtin_prefetch(column->values + first * column->item_bytes + at);
}

pontis_error *pt_row_numbers(const pt_number_columns *columns, pt_number_tile *tile, const pt_table_row *row,
                             const float **out) {
    /* An odd number of cache lines, or the rows would share a few of the cache's sets. */
    const size_t stride = pt_round_up(columns->place_count, FLOATS_PER_LINE) | FLOATS_PER_LINE;
    if (row->origin < tile->first || row->origin >= tile->end) {
        pontis_error *err = pt_buffer_resize(&tile->numbers, TILE_ROWS * stride, sizeof(float));
        if (err) return err;
        const size_t rows = PT_MIN(TILE_ROWS, row->batch->rows - row->index);
        tile->first = row->origin;
        tile->end = row->origin + rows;
        for (size_t place = 0; place < columns->place_count; place += PT_TRANSPOSED_ROWS) {
            float spare[PT_TRANSPOSED_ROWS][TILE_ROWS];
            const char *floats[PT_TRANSPOSED_ROWS];
            for (size_t k = 0; k < PT_TRANSPOSED_ROWS; k++) {
                const size_t *field = &columns->field_at[place + k];
                if (field[COLUMNS_AHEAD] != PT_NO_FIELD)
                    fetch_rows(&row->batch->columns[field[COLUMNS_AHEAD]], row->index, rows);
                floats[k] = floats_of(row->batch, *field, row->index, rows, spare[k]);
            }
            pt_transpose_rows(floats, rows, (float *)tile->numbers.data + place, stride);
        }
    }
    *out = (const float *)tile->numbers.data + (row->origin - tile->first) * stride;
    return NULL;
}

pontis_error *pt_pack_numbers(const pt_number_columns *columns, const pt_encoder *encoder,
                              const float *numbers, pt_rounding *rounding, pt_buffer *packed, size_t *count) {
    numbers += columns->places[encoder->feature];
    const size_t most = columns->runs[encoder - columns->encoders];
    const float largest = pt_float_max(encoder->column.float_type);
    size_t run = 0;
    while (run < most &&
           are_within((const char *)(numbers + run), PT_MIN(most - run, CHECKED_AT_ONCE), largest))
        run = PT_MIN(run + CHECKED_AT_ONCE, most);
    while (run < most && fabsf(numbers[run]) <= largest) run++;
    *count = run;
    if (!run) return NULL;
    if (encoder->column.float_type == PT_F32) return pt_buffer_append(packed, numbers, run * sizeof *numbers);
    /* Their statistics lie side by side, like those of one vector. */
    pt_column vector = encoder->column;
    vector.width = (uint32_t)run;
    pontis_error *err = pt_round_cell(rounding, &vector, &encoder->rounding, numbers, run);
    for (size_t i = 0; !err && i < run; i++)
        err = pt_pack_values(packed, &encoder->column, (const uint16_t *)rounding->halves.data + i, 1);
    return err;
}
