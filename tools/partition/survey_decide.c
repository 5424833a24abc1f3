/* From findings to columns. A feature has one kind in all types, and a width and classes in each. */
#include <stdlib.h>

#include "common/log.h"
#include "common/text.h"
#include "tools/partition/cell.h"
#include "tools/partition/survey.h"

static pt_label_kind infer_label_kind(const pt_findings *all, bool ragged) {
    if (all->widest <= 1) return PT_LABEL_CLASS;
    /* A set of the classes 0 and 1 has two items at most, so longer lists of them are vectors even if ragged.
     */
    return !all->beyond_binary && (!ragged || all->widest > 2) ? PT_LABEL_MULTIHOT : PT_LABEL_SET;
}

static pontis_error *review_guess(const pt_survey *survey, const char *name, const pt_findings *all) {
    if (all->textual && all->with_commas == all->textual)
        return PT_ERROR(
            PT_EDATA,
            "%s, column %s: numbers with commas can be read in several ways: write 1.5 for a fraction "
            "and [1, 5] for a vector, or keep them as text with --column %s:bytes",
            pt_builder_place(survey->builder, all->first_text).text, name, name);
    if (all->textual && all->numeric >= all->textual)
        pt_log(
            PT_LOG_WARNING,
            "%s, column %s: this text makes the column bytes, though %s of its cells are numbers; --column "
            "%s:KIND decides",
            pt_builder_place(survey->builder, all->first_text).text, name, pt_count_text(all->numeric).text,
            name);
    if (!all->textual && all->rounded)
        pt_log(PT_LOG_WARNING,
               "the column %s has whole numbers that float32 rounds; --column %s:%s keeps them", name, name,
               all->widest > 1 ? "ids" : "int64");
    return NULL;
}

/* Sets what the feature's encoders have in common. */
static pontis_error *decide_kind(const pt_survey *survey, size_t f, pt_encoder *model) {
    static const pt_column_kind label_storage[] = {PT_DENSE, PT_CATEGORY, PT_DENSE, PT_ID_LIST, PT_DENSE};
    const pt_feature *feature = &survey->features[f];
    pt_findings all = {.first = UINT64_MAX, .first_text = UINT64_MAX};
    bool ragged = false;
    for (uint32_t t = 0; t < survey->types.count; t++) {
        const pt_findings *findings = pt_survey_findings(survey, t, f);
        pt_findings_combine(&all, findings);
        ragged |= findings->narrowest < findings->widest;
    }
    *model = (pt_encoder){.feature = f, .column = {feature->name, survey->entity, .kind = feature->kind}};
    pt_column *column = &model->column;
    const bool inferred = feature->is_label ? !feature->label_kind : feature->kind == PT_INFER_KIND;
    if (feature->is_label) {
        column->label_kind = inferred ? infer_label_kind(&all, ragged) : feature->label_kind;
        column->kind = label_storage[column->label_kind];
    } else if (inferred) {
        column->kind = all.textual ? PT_BYTES : PT_DENSE;
    }
    const bool holds_text =
        column->kind == PT_BYTES || column->kind == PT_CATEGORY || column->label_kind == PT_LABEL_SET;
    model->marks_are_missing = !holds_text || (inferred && !all.textual);
    model->whole_cell = !inferred;
    if (!all.numeric && !all.textual && (!all.marked || model->marks_are_missing))
        return pt_builder_note(survey->builder, "the %s column %s has no values, and is left out",
                               pt_entity_names[survey->entity], feature->name);
    return inferred && !feature->is_label ? review_guess(survey, feature->name, &all) : NULL;
}

/* Numbers are sorted by value, so two spellings of one are neighbours. */
static void warn_of_spellings(const pt_column *column) {
    for (size_t i = 1; i < column->class_count; i++) {
        const char *a = column->classes[i - 1], *b = column->classes[i];
        double a_value = 0, b_value = 0;
        if (!strchr(a, '.') == !strchr(b, '.') || !pt_parse_double(a, &a_value) ||
            !pt_parse_double(b, &b_value) || a_value != b_value)
            continue;
        pt_log(PT_LOG_WARNING, "in the column %s, %s and %s are different classes: a class is its exact text",
               column->name, a, b);
        return;
    }
}

static pontis_error *list_classes(pt_survey *survey, const pt_names *found, pt_encoder *encoder) {
    pontis_error *err = NULL;
    uint32_t number = 0;
    for (uint32_t i = 0; !err && i < found->count; i++)
        if (!encoder->marks_are_missing || !pt_is_missing_mark(pt_names_at(found, i)))
            err = pt_names_add(&encoder->classes, pt_names_at(found, i), &number);
    if (err) return err;
    pt_names_sort(&encoder->classes);
    pt_column *column = &encoder->column;
    column->class_count = encoder->classes.count;
    column->classes = (const char **)pt_arena_alloc(&survey->memory, column->class_count, sizeof(char *));
    if (!column->classes) return pt_out_of_memory();
    for (uint32_t i = 0; i < column->class_count; i++)
        column->classes[i] = pt_names_at(&encoder->classes, i).text;
    warn_of_spellings(column);
    return NULL;
}

static pontis_error *add_encoder(pt_survey *survey, pt_encoder model, uint32_t type,
                                 const pt_findings *findings) {
    pt_column *column = &model.column;
    if (column->kind == PT_DENSE && (!findings->first_width || findings->first_width > PT_WIDEST_COLUMN))
        return PT_ERROR(PT_EDATA, "%s, column %s: a vector cannot have %zu numbers",
                        pt_builder_place(survey->builder, findings->first).text, column->name,
                        findings->first_width);
    column->type = type;
    column->width = column->kind == PT_DENSE ? (uint32_t)findings->first_width : column->kind <= PT_CATEGORY;
    model.first = findings->first;
    const bool has_classes = column->kind == PT_CATEGORY || column->label_kind == PT_LABEL_SET;
    pontis_error *err = has_classes ? list_classes(survey, &findings->classes, &model) : NULL;
    if (!err) err = pt_buffer_append(&survey->encoders, &model, sizeof model);
    if (err) pt_names_free(&model.classes);
    return err;
}

/* `found_as` is the type's number before the types were sorted. */
static pontis_error *add_encoders(pt_survey *survey, const pt_encoder *models, uint32_t type,
                                  uint32_t found_as) {
    pt_names names = {0};
    size_t *order = calloc(survey->feature_count + 1, sizeof *order);
    if (!order) return pt_out_of_memory();
    pontis_error *err = NULL;
    uint32_t number = 0;
    for (size_t f = 0; !err && f < survey->feature_count; f++) {
        const pt_findings *findings = pt_survey_findings(survey, found_as, f);
        if (findings->numeric || findings->textual || (findings->marked && !models[f].marks_are_missing))
            err = pt_names_add(&names, pt_span_of(survey->features[f].name), &number);
    }
    pt_names_sort(&names);
    for (size_t f = 0; f < survey->feature_count; f++) {
        number = pt_names_find(&names, pt_span_of(survey->features[f].name));
        if (number != PT_NO_NAME) order[number] = f;
    }
    for (uint32_t i = 0; !err && i < names.count; i++)
        err = add_encoder(survey, models[order[i]], type, pt_survey_findings(survey, found_as, order[i]));
    survey->first_encoder[type + 1] = survey->encoders.size / sizeof(pt_encoder);
    free(order);
    pt_names_free(&names);
    return err;
}

static pontis_error *add_columns(pt_survey *survey, pt_schema *schema) {
    const size_t count = survey->encoders.size / sizeof(pt_encoder);
    pt_column *columns = pt_arena_alloc(&survey->memory, schema->column_count + count, sizeof *columns);
    if (!columns) return pt_out_of_memory();
    for (size_t c = 0; c < schema->column_count; c++) columns[c] = schema->columns[c];
    for (size_t c = 0; c < count; c++)
        columns[schema->column_count++] = ((const pt_encoder *)survey->encoders.data)[c].column;
    schema->columns = columns;
    return NULL;
}

pontis_error *pt_survey_decide(pt_survey *survey, pt_schema *schema) {
    const uint32_t count = survey->types.count;
    pt_encoder *models = pt_arena_alloc(&survey->memory, survey->feature_count, sizeof *models);
    pt_span *names = pt_arena_alloc(&survey->memory, count, sizeof *names);
    uint32_t *found_as = pt_arena_alloc(&survey->memory, count, sizeof *found_as);
    pt_type *types = pt_arena_alloc(&survey->memory, count, sizeof *types);
    survey->first_encoder = pt_arena_alloc(&survey->memory, count + 1, sizeof(size_t));
    if (!models || !names || !found_as || !types || !survey->first_encoder) return pt_out_of_memory();
    pontis_error *err = pt_buffer_reserve(&survey->encoders, 0, 1);
    for (size_t f = 0; !err && f < survey->feature_count; f++) err = decide_kind(survey, f, &models[f]);
    for (uint32_t t = 0; t < count; t++) names[t] = pt_names_at(&survey->types, t);
    pt_names_sort(&survey->types);
    for (uint32_t t = 0; t < count; t++) found_as[pt_names_find(&survey->types, names[t])] = t;
    for (uint32_t t = 0; !err && t < count; t++) {
        types[t] = (pt_type){.name = names[found_as[t]].text, .reverse = PT_NO_TYPE};
        err = add_encoders(survey, models, t, found_as[t]);
    }
    schema->type_count[survey->entity] = count;
    schema->types[survey->entity] = types;
    return err ? err : add_columns(survey, schema);
}
