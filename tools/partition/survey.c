#include "tools/partition/survey.h"

#include <math.h>

#include "tools/partition/cell.h"

#define LARGEST_EXACT_FLOAT 0x1p24F

pontis_error *pt_survey_add_type(pt_survey *survey, pt_span name, uint32_t *type) {
    if (!name.length) return PT_ERROR(PT_EDATA, "the type is empty");
    const uint32_t known = survey->types.count;
    pontis_error *err = pt_names_add(&survey->types, name, type);
    if (err || *type < known) return err;
    if (known == PT_MOST_TYPES)
        return PT_ERROR(PT_ELIMIT, "there are more than %d %s types", PT_MOST_TYPES,
                        pt_entity_names[survey->entity]);
    const pt_findings none = {.narrowest = SIZE_MAX, .first = UINT64_MAX, .first_text = UINT64_MAX};
    for (size_t f = 0; !err && f < survey->feature_count; f++)
        err = pt_buffer_append(&survey->findings, &none, sizeof none);
    return err;
}

typedef struct {
    size_t width, nans;
    bool text, fraction, beyond_binary, rounded;
} cell_shape;

static bool is_rounded_integer(pt_span token, float value) {
    int64_t exact = 0;
    return fabsf(value) >= LARGEST_EXACT_FLOAT && pt_parse_i64(token.text, token.length, &exact) &&
           (long double)exact != (long double)value;
}

static cell_shape shape_of(pt_span cell) {
    cell_shape shape = {0};
    pt_tokens tokens = pt_tokens_of(cell);
    for (pt_span token; pt_tokens_next(&tokens, &token); shape.width++) {
        float value = 0;
        if (token.length == 1 && (token.text[0] == '0' || token.text[0] == '1')) continue;
        if (shape.text || !pt_parse_float(token, &value)) {
            shape.text = shape.beyond_binary = true;
            continue;
        }
        shape.nans += isnan(value) != 0;
        shape.fraction |= isfinite(value) && value != truncf(value);
        shape.beyond_binary |= value != 0 && value != 1;
        shape.rounded |= is_rounded_integer(token, value);
    }
    return shape;
}

static pontis_error *add_classes(const pt_feature *feature, pt_span cell, pt_names *classes) {
    uint32_t number = 0;
    if (feature->is_label ? feature->label_kind == PT_LABEL_CLASS : feature->kind == PT_CATEGORY)
        return pt_names_add(classes, cell, &number);
    if (!feature->is_label || feature->label_kind == PT_LABEL_VALUE ||
        feature->label_kind == PT_LABEL_MULTIHOT)
        return NULL;
    pontis_error *err = NULL;
    pt_tokens tokens = pt_tokens_of(cell);
    for (pt_span token; !err && pt_tokens_next(&tokens, &token);) err = pt_names_add(classes, token, &number);
    return err;
}

void pt_findings_combine(pt_findings *sum, const pt_findings *part) {
    sum->numeric += part->numeric;
    sum->textual += part->textual;
    sum->marked += part->marked;
    sum->with_commas += part->with_commas;
    sum->widest = PT_MAX(sum->widest, part->widest);
    sum->narrowest = PT_MIN(sum->narrowest, part->narrowest);
    if (part->first < sum->first) sum->first_width = part->first_width;
    sum->first = PT_MIN(sum->first, part->first);
    sum->first_text = PT_MIN(sum->first_text, part->first_text);
    sum->beyond_binary |= part->beyond_binary;
    sum->rounded |= part->rounded;
}

pontis_error *pt_survey_add_cell(pt_survey *survey, uint32_t type, size_t feature, pt_span cell,
                                 pt_origin origin) {
    if (!cell.length) return NULL;
    const pt_feature *wanted = &survey->features[feature];
    pt_findings *findings = pt_survey_findings(survey, type, feature);
    const cell_shape shape = shape_of(cell);
    if (pt_is_missing_mark(cell) || (shape.nans && shape.nans == shape.width)) {
        findings->marked++;
        return add_classes(wanted, cell, &findings->classes);
    }
    const bool with_commas = shape.text && pt_is_comma_number(cell);
    if (wanted->is_label && !wanted->label_kind && ((shape.fraction && !shape.text) || with_commas))
        return PT_ERROR(PT_EDATA, "the label %s may be a quantity or a class: say which with --label_kind",
                        pt_show(cell).text);
    const pt_findings one = {.numeric = !shape.text,
                             .textual = shape.text,
                             .with_commas = with_commas,
                             .widest = shape.width,
                             .narrowest = shape.width,
                             .first_width = shape.width,
                             .first = origin,
                             .first_text = shape.text ? origin : UINT64_MAX,
                             .beyond_binary = shape.beyond_binary,
                             .rounded = shape.rounded};
    pt_findings_combine(findings, &one);
    return add_classes(wanted, cell, &findings->classes);
}

pontis_error *pt_survey_merge(pt_survey *survey, pt_survey *part) {
    pontis_error *err = NULL;
    for (uint32_t t = 0; !err && t < part->types.count; t++) {
        uint32_t type = 0, number = 0;
        err = pt_survey_add_type(survey, pt_names_at(&part->types, t), &type);
        for (size_t f = 0; !err && f < survey->feature_count; f++) {
            const pt_findings *from = pt_survey_findings(part, t, f);
            pt_findings *into = pt_survey_findings(survey, type, f);
            pt_findings_combine(into, from);
            for (uint32_t i = 0; !err && i < from->classes.count; i++)
                err = pt_names_add(&into->classes, pt_names_at(&from->classes, i), &number);
        }
    }
    pt_survey_free(part);
    return err;
}

void pt_survey_free(pt_survey *survey) {
    for (size_t i = 0; i < survey->findings.size / sizeof(pt_findings); i++)
        pt_names_free(&((pt_findings *)survey->findings.data)[i].classes);
    for (size_t i = 0; i < survey->encoders.size / sizeof(pt_encoder); i++)
        pt_names_free(&((pt_encoder *)survey->encoders.data)[i].classes);
    pt_buffer_free(&survey->findings);
    pt_buffer_free(&survey->encoders);
    pt_names_free(&survey->types);
    pt_arena_free(&survey->memory);
}
