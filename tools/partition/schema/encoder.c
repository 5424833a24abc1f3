#include "tools/partition/schema/encoder.h"

#include <math.h>

#include "sampler/index.h"
#include "tools/partition/schema/cell.h"

typedef struct {
    const pt_encoder *encoder;
    pt_string_view cell;
    pt_number_style style;
    void *values;  /* space for one in every two bytes of the cell */
    char *scratch; /* twice as long as the cell */
    size_t count;
    bool missing;
} cell_encoding;

/* Stops at a token that the column cannot take. */
PT_INLINE bool read_plain(cell_encoding *job, pt_string_view text, pt_string_view *token) {
    const bool ids = job->encoder->column.kind == PT_ID_LIST;
    const bool may_lack_some = job->encoder->column.label_kind == PT_LABEL_MULTIHOT;
    float *floats = job->values;
    size_t count = 0, unknown = 0;
    for (pt_scanner tokens = pt_tokens_of(text); pt_tokens_next(&tokens, token); count++) {
        if (ids) {
            const pt_string_view whole = pt_whole_part(*token);
            if (!pt_parse_u64(whole.text, whole.length, (uint64_t *)job->values + count)) return false;
        } else if (token->length == 1 && pt_is_digit(token->text[0])) {
            floats[count] = (float)(token->text[0] - '0');
        } else if (!pt_parse_float(*token, &floats[count])) {
            return false;
        } else if (!isfinite(floats[count])) {
            if (!may_lack_some || !isnan(floats[count])) return false;
            floats[count] = NAN; /* whatever its sign */
            unknown++;
        }
    }
    job->count = count;
    job->missing = unknown && unknown == count;
    return true;
}

static bool is_missing(const cell_encoding *job) {
    return job->encoder->na_is_missing && pt_shape_of(job->cell, job->style, job->scratch).saw & PT_SAW_NA;
}

/* In a long vector, the cell's start may not show what is wrong. */
static pontis_error *refuse_text(const cell_encoding *job) {
    pt_string_view plain = {0};
    pt_scanner tokens = pt_tokens_of(job->cell);
    for (pt_string_view token; pt_tokens_next(&tokens, &token);)
        if (pt_normalize(token, job->style, job->scratch, &plain) & PT_SAW_TEXT)
            return pt_refuse_numbers(token, 0);
    return pt_refuse_numbers(job->cell, 0);
}

static pontis_error *read_normalized(cell_encoding *job) {
    pt_string_view plain = {0}, token = {0};
    const unsigned saw = pt_normalize(job->cell, job->style, job->scratch, &plain);
    if (saw & PT_SAW_AMBIGUITY) return pt_refuse_numbers(job->cell, saw);
    if (!(saw & PT_SAW_TEXT) && read_plain(job, plain, &token)) return NULL;
    job->missing = is_missing(job); /* which leaves the same text in `scratch` */
    if (job->missing) return NULL;
    if (saw & PT_SAW_TEXT) return refuse_text(job);
    if (pt_is_na(token))
        return PT_ERROR(PT_EDATA,
                        "a list or a vector cannot hold a null or a nan among its numbers: fill it in, or "
                        "leave the column out with --column %s:skip",
                        job->encoder->column.name);
    return PT_ERROR(PT_EDATA, "%s is not a %s", pt_show(token).text,
                    job->encoder->column.kind == PT_ID_LIST ? "whole number from 0 to 2^64 - 1"
                                                            : "finite float32");
}

static pontis_error *check_vector(const cell_encoding *job) {
    const pt_column *column = &job->encoder->column;
    const float *values = job->values;
    if (job->encoder->is_known && column->width && job->count != column->width)
        return PT_ERROR(PT_EDATA, "it has %zu numbers, and the graph's column has %u", job->count,
                        column->width);
    if (!job->encoder->is_known && job->count != column->width)
        return PT_ERROR(PT_EDATA, "a ragged vector: it has %zu numbers, and the one at %s has %u; %s",
                        job->count, pt_builder_place(job->encoder->builder, job->encoder->first).text,
                        column->width,
                        column->label_kind ? "--label_kind set takes lists of classes"
                                           : "--column NAME:floats or NAME:ids takes lists of any length");
    for (size_t i = 0; column->label_kind == PT_LABEL_MULTIHOT && i < job->count; i++)
        if (values[i] != 0 && values[i] != 1 && !isnan(values[i]))
            return PT_ERROR(PT_EDATA,
                            "a multi-hot label has only 0 and 1, or nan for an unknown, and this has %g",
                            values[i]);
    return NULL;
}

static pontis_error *read_numbers(cell_encoding *job) {
    pt_string_view token;
    const bool plain = pt_may_be_plain(job->cell, job->style.decimal) && read_plain(job, job->cell, &token);
    pontis_error *err = plain ? NULL : read_normalized(job);
    return err || job->missing || job->encoder->column.kind != PT_DENSE ? err : check_vector(job);
}

static pontis_error *find_class(const cell_encoding *job, pt_string_view name, uint32_t *number) {
    *number = pt_names_find(&job->encoder->classes, pt_class_name(job->encoder, name));
    if (*number != PT_NO_NAME) return NULL;
    pontis_error *err = pt_require_text(job->cell, "the name");
    return err ? err : PT_ERROR(PT_EDATA, "%s is not among the column's classes", pt_show(name).text);
}

static pt_class_list items_of(const cell_encoding *job) {
    return pt_class_list_of(job->cell, job->encoder->separators, job->style.colons, job->scratch);
}

/* A set of labels has each class once, in order. Categories stay as they were listed. */
static pontis_error *read_classes(cell_encoding *job) {
    uint64_t *values = job->values;
    size_t listed = 0;
    pt_class_list items = items_of(job);
    for (pt_string_view item; pt_class_list_next(&items, &item);) {
        uint32_t number = 0;
        pontis_error *err = find_class(job, item, &number);
        if (err) return err;
        values[listed++] = number;
    }
    const bool is_set = job->encoder->column.label_kind;
    if (is_set) qsort(values, listed, sizeof *values, pt_compare_handles);
    job->count = 0;
    for (size_t i = 0; i < listed; i++)
        if (!is_set || !job->count || values[i] != values[job->count - 1]) values[job->count++] = values[i];
    return NULL;
}

/* A label may also be a one-hot vector, whose class is named by its position. */
static pontis_error *read_class(cell_encoding *job) {
    pt_string_view name = job->cell;
    char position[24];
    if (!job->encoder->kind_is_declared) {
        pt_class_list items = items_of(job);
        job->missing =
            !pt_class_list_next(&items, &name) || pt_is_missing_class(name, job->encoder->missing_class);
        pt_class_list rest = items;
        rest.scratch += job->cell.length; /* the name must last */
        if (job->encoder->is_known && pt_class_list_next(&rest, &(pt_string_view){0}))
            return PT_ERROR(
                PT_EDATA,
                "%s lists several classes, and the graph's label is one; --label_kind class takes it whole",
                pt_show(job->cell).text);
    } else if (job->encoder->column.label_kind) {
        const pt_cell_shape shape = pt_shape_of(job->cell, job->style, job->scratch);
        if (pt_is_binary_vector(shape)) {
            if (shape.ones > 1)
                return PT_ERROR(PT_EDATA,
                                "a one-hot label has one 1, and this has %zu; --label_kind multihot takes it",
                                shape.ones);
            job->missing = !shape.ones;
            name = pt_write_decimal(shape.where, 0, position);
        }
    }
    return job->missing ? NULL : find_class(job, name, job->values);
}

static pontis_error *read_cell(cell_encoding *job) {
    const pt_column *column = &job->encoder->column;
    if (column->kind == PT_INT64) {
        job->missing = pt_is_na(job->cell);
        return job->missing
                   ? NULL
                   : pt_cell_int64(job->cell, job->style.decimal, job->encoder->time_unit, job->values);
    }
    if (!pt_has_classes(column)) return read_numbers(job);
    if (column->label_kind && pt_is_sheet_error(job->cell)) return pt_refuse_numbers(job->cell, 0);
    job->missing = is_missing(job);
    return job->missing ? NULL : column->kind == PT_CATEGORY ? read_class(job) : read_classes(job);
}

/* Packs the values that were read into the scratch. */
PT_INLINE pontis_error *pack(const pt_encoder *encoder, pt_encoder_scratch *scratch, size_t count,
                             pt_buffer *packed) {
    const pt_column *column = &encoder->column;
    if (column->float_type == PT_F32) return pt_pack_values(packed, column, scratch->cell.data, count);
    pontis_error *err =
        pt_round_cell(&scratch->rounding, column, &encoder->rounding, scratch->cell.data, count);
    return err ? err : pt_pack_values(packed, column, scratch->rounding.halves.data, count);
}

pontis_error *pt_encode_cell(const pt_encoder *encoder, pt_string_view cell, pt_origin origin,
                             pt_encoder_scratch *scratch, pt_buffer *packed) {
    const pt_column *column = &encoder->column;
    if (!cell.length || pt_is_missing_class(cell, encoder->missing_class))
        return pt_pack_values(packed, column, NULL, 0);
    if (column->kind == PT_BYTES) return pt_pack_values(packed, column, cell.text, cell.length);
    const size_t value_bytes = (cell.length / 2 + 1) * sizeof(uint64_t);
    const size_t bytes = value_bytes + 2 * cell.length;
    pontis_error *err = bytes > scratch->cell.capacity ? pt_buffer_reserve(&scratch->cell, bytes, 1) : NULL;
    if (err) return err;
    cell_encoding job = {.encoder = encoder, .cell = cell, .style = encoder->style, .count = 1};
    job.style.decimal = pt_decimal_at(encoder->builder, origin);
    job.values = scratch->cell.data;
    job.scratch = (char *)scratch->cell.data + value_bytes;
    err = read_cell(&job);
    if (err) return err;
    return job.missing ? pt_pack_values(packed, column, NULL, 0) : pack(encoder, scratch, job.count, packed);
}

pontis_error *pt_encode_typed(const pt_encoder *encoder, pt_typed_cell cell, pt_encoder_scratch *scratch,
                              pt_buffer *packed, bool *done) {
    const pt_column *column = &encoder->column;
    const size_t count = pt_item_count(cell);
    pontis_error *err = cell.bytes.length > scratch->cell.capacity
                            ? pt_buffer_reserve(&scratch->cell, cell.bytes.length, 1)
                            : NULL;
    const bool is_value = column->label_kind == PT_LABEL_VALUE && !encoder->missing_class.length;
    if (err || !count || (column->label_kind && !is_value)) return err;
    if (column->kind == PT_DENSE || column->kind == PT_FLOAT_LIST)
        *done = (!column->width || count == column->width) && pt_cell_as_floats(cell, scratch->cell.data);
    if (column->kind == PT_INT64) *done = pt_cell_as_int64(cell, encoder->time_unit, scratch->cell.data);
    if (column->kind == PT_ID_LIST) *done = pt_cell_as_ids(cell, scratch->cell.data);
    return *done ? pack(encoder, scratch, count, packed) : NULL;
}
