/* The second pass: turns the cells of one column into stored values, in the way that inference has decided. A
 * cell that does not fit is refused, never cut or padded. */
#pragma once

#include "tools/partition/schema/class_list.h"
#include "tools/partition/schema/rounding.h"
#include "tools/partition/schema/typed_cell.h"

typedef struct {
    const pt_builder *builder;
    size_t feature;
    pt_column column;
    pt_number_style style; /* but for the decimal mark, which each file has for itself */
    pt_time_unit time_unit;
    bool is_known; /* the column is a graph's, in all types; its width is 0 if theirs differ */
    bool na_is_missing;
    bool kind_is_declared;        /* not inferred; a cell of one class is then taken whole */
    pt_separators separators;     /* of classes */
    pt_string_view missing_class; /* the label that stands for none, if any */
    pt_origin first;              /* of the rows that have its width */
    pt_names classes;
    pt_rounding_plan rounding;
} pt_encoder;

/* One thread's. Zeroed is empty. */
typedef struct {
    pt_buffer cell;
    pt_rounding rounding;
} pt_encoder_scratch;

/* Appends the cell to `packed`, using `scratch` on the way. An empty one is missing. Threads: any. */
pontis_error *pt_encode_cell(const pt_encoder *encoder, pt_string_view cell, pt_origin origin,
                             pt_encoder_scratch *scratch, pt_buffer *packed);
/* Likewise, if the cell is typed and plainly fits: then it sets *done. Otherwise its text must decide. */
pontis_error *pt_encode_typed(const pt_encoder *encoder, pt_typed_cell cell, pt_encoder_scratch *scratch,
                              pt_buffer *packed, bool *done);

/* Among labels that are all numbers, 2.0 is 2 and True is 1: each writer spells them in its own way. */
static inline pt_string_view pt_class_name(const pt_encoder *encoder, pt_string_view name) {
    if (encoder->kind_is_declared || !encoder->na_is_missing) return name;
    return pt_without_zero_fraction(pt_boolean_as_digit(name));
}
