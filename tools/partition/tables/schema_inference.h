/* Finds the types and columns of nodes or of edges from a first look at every row, and then turns cells into
 * values. Since all rows are seen before anything is decided, one that differs a million lines in is no
 * surprise.
 *
 * Each thread fills a survey of its own. They are merged into one, which decides. */
#pragma once

#include "graph_engine/build/builder.h"
#include "tools/partition/tables/cell_numbers.h"

#define PT_INFER_KIND PT_COLUMN_KINDS

/* A named column, of whichever types turn out to have values in it. */
typedef struct {
    const char *name;
    pt_column_kind kind; /* or PT_INFER_KIND */
    bool is_label;
    pt_label_kind label_kind; /* PT_NOT_A_LABEL: infer it */
    bool may_be_ragged;       /* numbers: dense if each type's vectors have one length, and else floats */
    bool colons;              /* colons separate numbers, as graph-learn writes them */
} pt_feature;

/* How one column's cells become values. */
typedef struct {
    size_t feature;
    pt_column column;
    pt_number_use use;
    bool marks_are_missing;
    bool whole_cell, spaces_separate; /* of classes */
    pt_string_view missing_class;     /* the label that stands for none, if any */
    pt_origin first;                  /* of the rows that have its width */
    pt_names classes;
} pt_encoder;

/* Set the first five members and leave the rest zero. */
typedef struct {
    pt_builder *builder;
    const pt_partition_settings *settings;
    pt_entity entity;
    const pt_feature *features;
    size_t feature_count;

    pt_names types;
    struct pt_column_stats *tallies; /* by feature */
    pt_buffer findings;              /* by type and feature */
    pt_buffer room;                  /* for one cell, respelled */

    /* Once it has decided, when types are in name order. */
    pt_buffer encoders;
    size_t *first_encoder; /* of each type, and then their count */
    size_t warnings;
    pt_arena memory;
} pt_survey;

pontis_error *pt_survey_add_type(pt_survey *survey, pt_string_view name, uint32_t *type);
/* After a PT_EDATA the survey can go on: pt_encode_cell() will refuse that cell too. */
pontis_error *pt_survey_add_cell(pt_survey *survey, uint32_t type, size_t feature, pt_string_view cell,
                                 pt_origin origin);
/* Leaves `part` empty. */
pontis_error *pt_survey_merge(pt_survey *survey, pt_survey *part);
void pt_survey_free(pt_survey *survey);

/* Fills in the schema's types of this entity, and adds its columns; nodes come first. The survey owns them.
 */
pontis_error *pt_survey_decide(pt_survey *survey, pt_schema *schema);

static inline const pt_encoder *pt_survey_encoders(const pt_survey *survey, uint32_t type, size_t *count) {
    *count = survey->first_encoder[type + 1] - survey->first_encoder[type];
    return (const pt_encoder *)survey->encoders.data + survey->first_encoder[type];
}

/* Appends the cell to `packed`, using `scratch` on the way. An empty one is missing. */
pontis_error *pt_encode_cell(const pt_survey *survey, const pt_encoder *encoder, pt_string_view cell,
                             pt_origin origin, pt_buffer *scratch, pt_buffer *packed);
