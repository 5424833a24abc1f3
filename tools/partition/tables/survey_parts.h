/* What the files of the survey share. */
#pragma once

#include "tools/partition/tables/cell.h"
#include "tools/partition/tables/cell_items.h"
#include "tools/partition/tables/schema_inference.h"

#define PT_RARE_SIGHTS 15
_Static_assert(PT_SAW_NUMBERS == 1 << PT_RARE_SIGHTS, "the rare bits come first");
#define PT_ANY_TEXT (PT_SAW_TEXT | PT_SAW_ODD_DATE | PT_SAW_AMOUNT)
#define PT_MAX_PHRASES (1U << 20)

/* How many cells showed one thing, and the earliest of them. */
typedef struct {
    uint64_t count;
    pt_origin first;
    size_t length;
    char text[48]; /* as much as a message shows */
} pt_sight;

/* What one feature's cells showed, in all types. */
typedef struct pt_column_stats {
    unsigned saw;
    uint64_t numbers;
    pt_sight *rare; /* by bit; NULL until there is one */
} pt_column_stats;

typedef struct {
    size_t width;
    uint64_t count;
    pt_origin first;
} pt_width;

/* What the cells of one type and feature held. */
typedef struct {
    unsigned saw;
    pt_width width;         /* the first that was met, */
    pt_buffer other_widths; /* and the rest */
    pt_names classes;       /* of a list: if spaces separate */
    pt_names phrases;       /* and if they do not; it stops growing above PT_MAX_PHRASES */
} pt_findings;

static inline pt_findings *pt_survey_findings(const pt_survey *survey, uint32_t type, size_t feature) {
    return (pt_findings *)survey->findings.data + type * survey->feature_count + feature;
}

/* 7.0 is 7 here, since an array may hold its classes as floats. */
static inline bool pt_is_missing_class(pt_string_view cell, pt_string_view missing) {
    if (!missing.length) return false;
    if (pt_is_whole_float(cell)) cell = pt_whole_part(cell);
    if (pt_is_whole_float(missing)) missing = pt_whole_part(missing);
    return cell.length == missing.length && !memcmp(cell.text, missing.text, cell.length);
}

static inline pt_string_view pt_survey_missing_label(const pt_survey *survey) {
    const char *given = survey->settings->missing_label;
    return given ? pt_string_view_of(given) : (pt_string_view){0};
}

/* Of the rare bits in `saw`: all their cells, and the earliest. */
pt_sight pt_column_stats_sight(const pt_column_stats *tally, unsigned saw);

typedef struct {
    unsigned saw;
    size_t width;       /* with PT_SAW_NUMBERS; and if all are 0 or 1, */
    size_t ones, where; /* how many are 1, and the last of them */
} pt_cell_shape;

/* Sees one of PT_SAW_NUMBERS, PT_SAW_MARK, PT_SAW_AMBIGUITY and PT_SAW_TEXT. `room` is twice the cell.
 */
pt_cell_shape pt_shape_of(pt_string_view cell, pt_number_style style, char *room);

static inline bool pt_is_binary_vector(pt_cell_shape shape) {
    return shape.saw & PT_SAW_NUMBERS && !(shape.saw & PT_SAW_NON_BINARY) && shape.width > 1;
}

/* What is expected of the cells, as far as the user has said. */
static inline pt_number_use pt_feature_use(const pt_feature *feature) {
    if (feature->is_label)
        return feature->label_kind == PT_LABEL_VALUE || feature->label_kind == PT_LABEL_CLASS
                   ? PT_VECTOR
                   : PT_LIST_OF_WHOLES;
    if (feature->kind == PT_ID_LIST) return PT_LIST_OF_WHOLES;
    return feature->kind == PT_FLOAT_LIST ? PT_LIST_OF_FLOATS
           : feature->kind == PT_INT64    ? PT_ONE_NUMBER
                                          : PT_VECTOR;
}

/* Refuses a choice of kind that may be a misreading, or warns of a loss. */
pontis_error *pt_review_kind(pt_survey *survey, const pt_encoder *model);
/* Refuses classes that may be quantities, or stand for none. Sets `model->missing_class` where that is
 * evident. */
pontis_error *pt_review_classes(pt_survey *survey, pt_encoder *model);
/* Looks for names that may be meant as one. `encoder` is NULL for types. */
pontis_error *pt_review_names(pt_survey *survey, const pt_names *names, const pt_encoder *encoder);
/* Says how many warnings were left out. */
void pt_review_end(const pt_survey *survey);
