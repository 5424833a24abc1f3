/* From cells to values. */
#include <math.h>
#include <stdlib.h>

#include "tools/partition/cell.h"
#include "tools/partition/survey.h"

static pontis_error *find_class(const pt_encoder *encoder, pt_span name, uint32_t *number) {
    *number = pt_names_find(&encoder->classes, name);
    if (*number != PT_NO_NAME) return NULL;
    return PT_ERROR(PT_EDATA, "%s is not among the column's classes", pt_show(name).text);
}

static pontis_error *read_floats(pt_span cell, float *values, size_t *count) {
    pt_tokens tokens = pt_tokens_of(cell);
    pontis_error *err = NULL;
    for (pt_span token; !err && pt_tokens_next(&tokens, &token); ++*count)
        if (token.length == 1 && token.text[0] >= '0' && token.text[0] <= '9')
            values[*count] = (float)(token.text[0] - '0');
        else
            err = pt_cell_float(token, &values[*count]);
    return err;
}

static pontis_error *check_vector(const pt_survey *survey, const pt_encoder *encoder, const float *values,
                                  size_t count) {
    const pt_column *column = &encoder->column;
    if (count != column->width)
        return PT_ERROR(PT_EDATA, "a ragged vector: it has %zu numbers, and the one at %s has %u; %s", count,
                        pt_builder_place(survey->builder, encoder->first).text, column->width,
                        column->label_kind ? "--label_kind set takes lists of classes"
                                           : "--column NAME:floats or NAME:ids takes lists of any length");
    for (size_t i = 0; column->label_kind == PT_LABEL_MULTIHOT && i < count; i++)
        if (values[i] != 0 && values[i] != 1)
            return PT_ERROR(PT_EDATA, "a multi-hot label has only 0 and 1, and this has %g", values[i]);
    return NULL;
}

static pontis_error *read_ids(pt_span cell, uint64_t *values, size_t *count) {
    pt_tokens tokens = pt_tokens_of(cell);
    for (pt_span token; pt_tokens_next(&tokens, &token); ++*count)
        if (!pt_parse_u64(token.text, token.length, &values[*count]))
            return PT_ERROR(PT_EDATA, "%s is not a whole number from 0 to 2^64 - 1", pt_show(token).text);
    return NULL;
}

static int rising(const void *a, const void *b) {
    return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

/* Each class once, in order. */
static pontis_error *read_set(const pt_encoder *encoder, pt_span cell, uint64_t *values, size_t *count) {
    pt_tokens tokens = pt_tokens_of(cell);
    size_t listed = 0;
    for (pt_span token; pt_tokens_next(&tokens, &token);) {
        uint32_t number = 0;
        pontis_error *err = find_class(encoder, token, &number);
        if (err) return err;
        values[listed++] = number;
    }
    qsort(values, listed, sizeof *values, rising);
    for (size_t i = 0; i < listed; i++)
        if (!*count || values[i] != values[*count - 1]) values[(*count)++] = values[i];
    return NULL;
}

static bool is_missing(const pt_encoder *encoder, pt_span cell) {
    if (!cell.length || (encoder->marks_are_missing && pt_is_missing_mark(cell))) return true;
    if (!encoder->marks_are_missing) return false;
    pt_tokens tokens = pt_tokens_of(cell);
    size_t nans = 0;
    float value = 0;
    for (pt_span token; pt_tokens_next(&tokens, &token); nans++)
        if (!pt_parse_float(token, &value) || !isnan(value)) return false;
    return nans > 0;
}

static pontis_error *encode_class(const pt_encoder *encoder, pt_span cell, pt_buffer *packed) {
    pt_tokens tokens = pt_tokens_of(cell);
    if (!encoder->whole_cell && !pt_tokens_next(&tokens, &cell))
        return pt_pack_values(packed, PT_CATEGORY, NULL, 0);
    uint32_t number = 0;
    pontis_error *err = find_class(encoder, cell, &number);
    return err ? err : pt_pack_values(packed, PT_CATEGORY, &number, 1);
}

pontis_error *pt_encode_cell(const pt_survey *survey, const pt_encoder *encoder, pt_span cell,
                             pt_buffer *scratch, pt_buffer *packed) {
    const pt_column_kind kind = encoder->column.kind;
    if (is_missing(encoder, cell)) return pt_pack_values(packed, kind, NULL, 0);
    if (kind == PT_BYTES) return pt_pack_values(packed, kind, cell.text, cell.length);
    if (kind == PT_CATEGORY) return encode_class(encoder, cell, packed);
    pontis_error *err = pt_buffer_reserve(scratch, cell.length / 2 + 1, pt_column_value_size(kind));
    if (err) return err;
    size_t count = kind == PT_INT64;
    if (kind == PT_INT64)
        err = pt_cell_int64(cell, scratch->data);
    else if (encoder->column.label_kind == PT_LABEL_SET)
        err = read_set(encoder, cell, scratch->data, &count);
    else if (kind == PT_ID_LIST)
        err = read_ids(cell, scratch->data, &count);
    else
        err = read_floats(cell, scratch->data, &count);
    if (!err && kind == PT_DENSE) err = check_vector(survey, encoder, scratch->data, count);
    return err ? err : pt_pack_values(packed, kind, scratch->data, count);
}
