/* From findings to columns. A feature has one kind in all types, and a width and classes in each. */
#include <stdlib.h>

#include "tools/partition/tables/cell.h"
#include "tools/partition/tables/survey_parts.h"

#define ANY_VALUE                                                                                            \
    (PT_ANY_TEXT | PT_SAW_NUMBERS | PT_SAW_AMBIGUITY | PT_SAW_DATE | PT_SAW_SHEET_ERROR | PT_SAW_NAME)

/* The widths of the cells of numbers, in one type or several. */
typedef struct {
    pt_width commonest; /* the earliest among equals; 0 wide only if all are */
    size_t widest;
    uint64_t singles; /* cells of one number */
    bool ragged;      /* within a type */
} width_summary;

static void add_widths(width_summary *sum, const pt_findings *findings) {
    const size_t others = findings->other_widths.size / sizeof(pt_width);
    sum->ragged |= others > 0;
    for (size_t i = 0; findings->width.count && i <= others; i++) {
        const pt_width one =
                           i < others ? ((const pt_width *)findings->other_widths.data)[i] : findings->width,
                       best = sum->commonest;
        const bool commoner = one.count > best.count || (one.count == best.count && one.first < best.first);
        if (!best.width || (one.width && commoner)) sum->commonest = one;
        sum->widest = PT_MAX(sum->widest, one.width);
        sum->singles += one.width == 1 ? one.count : 0;
    }
}

static pt_label_kind infer_label_kind(unsigned saw, const width_summary *widths) {
    /* A set of the classes 0 and 1 has two items at most, so longer lists of them are vectors even if ragged.
     */
    if (!(saw & (PT_SAW_TEXT | PT_SAW_NON_BINARY)) && widths->widest > (widths->ragged ? 2 : 1))
        return PT_LABEL_MULTIHOT;
    return saw & (saw & PT_SAW_PUNCTUATION ? PT_SAW_ITEMS : PT_SAW_WORDS) ? PT_LABEL_SET : PT_LABEL_CLASS;
}

/* A spreadsheet's error is no reason to make numbers or dates into text: its row is a bad one. */
static pt_column_kind infer_kind(unsigned saw) {
    const bool numbers = saw & (PT_SAW_NUMBERS | PT_SAW_AMBIGUITY);
    if (saw & PT_ANY_TEXT || (numbers && saw & PT_SAW_DATE)) return PT_BYTES;
    return saw & PT_SAW_DATE ? PT_INT64 : PT_DENSE;
}

/* With decimal points, 1,234 is a list, unless all else in its column is one number: 999, or 1,000. */
static bool groups_thousands(const pt_column_stats *tally, const width_summary *widths) {
    const uint64_t grouped = pt_column_stats_sight(tally, PT_SAW_THOUSANDS).count;
    return grouped && widths->widest > 1 && grouped + widths->singles == tally->numbers &&
           (widths->ragged || tally->saw & PT_SAW_PADDING);
}

/* Sets what the feature's encoders have in common. */
static pontis_error *decide_kind(pt_survey *survey, size_t f, pt_encoder *model) {
    static const pt_column_kind label_storage[] = {PT_DENSE, PT_CATEGORY, PT_DENSE, PT_ID_LIST, PT_DENSE};
    const pt_feature *feature = &survey->features[f];
    const unsigned saw = survey->tallies[f].saw;
    width_summary widths = {0};
    for (uint32_t t = 0; t < survey->types.count; t++) add_widths(&widths, pt_survey_findings(survey, t, f));
    *model = (pt_encoder){
        f, {feature->name, survey->entity, .kind = feature->kind}, .use = pt_feature_use(feature)};
    pt_column *column = &model->column;
    const bool inferred = feature->is_label ? !feature->label_kind : feature->kind == PT_INFER_KIND;
    if (feature->is_label) {
        column->label_kind = inferred ? infer_label_kind(saw, &widths) : feature->label_kind;
        column->kind = label_storage[column->label_kind];
    } else if (feature->may_be_ragged && (inferred || column->kind == PT_DENSE)) {
        column->kind = widths.ragged || !widths.widest ? PT_FLOAT_LIST : PT_DENSE;
    } else if (inferred) {
        column->kind = infer_kind(saw);
    }
    if (column->kind == PT_DENSE && model->use == PT_VECTOR && groups_thousands(&survey->tallies[f], &widths))
        model->use = PT_ONE_NUMBER;
    const bool holds_text =
        column->kind == PT_BYTES || column->kind == PT_CATEGORY || column->label_kind == PT_LABEL_SET;
    /* A heading such as label:class, which a dump has, says that each cell is what it seems. */
    const pt_partition_settings *settings = survey->settings;
    const bool is_exact = feature->label_kind && !settings->label_kind && !settings->missing_label;
    model->marks_are_missing = !holds_text || (feature->is_label && !is_exact && !(saw & PT_SAW_TEXT));
    if (feature->is_label)
        model->missing_class = is_exact ? pt_string_view_of("") : pt_survey_missing_label(survey);
    model->whole_cell = !inferred;
    model->spaces_separate = !(saw & PT_SAW_PUNCTUATION);
    if (!saw || (model->marks_are_missing && !(saw & ANY_VALUE)))
        return pt_builder_note(survey->builder, "the %s column %s has no values, and is left out",
                               pt_entity_names[survey->entity], feature->name);
    pontis_error *err = pt_review_kind(survey, model);
    return err || !feature->is_label || !holds_text ? err : pt_review_classes(survey, model);
}

/* A class for each position of a one-hot vector, used or not, so that its number is that position. */
static pontis_error *add_positions(size_t width, pt_names *classes) {
    pontis_error *err = NULL;
    uint32_t number = 0;
    for (size_t i = 0; !err && i < width; i++) {
        char name[24];
        err = pt_names_add(classes, (pt_string_view){name, pt_write_float((float)i, name)}, &number);
    }
    return err;
}

static pontis_error *list_classes(pt_survey *survey, const pt_findings *findings, size_t widest,
                                  pt_encoder *encoder) {
    pt_column *column = &encoder->column;
    const pt_names *found = encoder->spaces_separate ? &findings->classes : &findings->phrases;
    if (!encoder->spaces_separate && found->count > PT_MAX_PHRASES)
        return PT_ERROR(PT_ELIMIT, "the lists of the column %s have more than %u classes", column->name,
                        PT_MAX_PHRASES);
    const bool one_hot = column->label_kind == PT_LABEL_CLASS && encoder->whole_cell;
    pontis_error *err = add_positions(one_hot ? widest : 0, &encoder->classes);
    uint32_t number = 0;
    for (uint32_t i = 0; !err && i < found->count; i++)
        if ((!encoder->marks_are_missing || !pt_is_missing_mark(pt_names_at(found, i))) &&
            !pt_is_missing_class(pt_names_at(found, i), encoder->missing_class))
            err = pt_names_add(&encoder->classes, pt_names_at(found, i), &number);
    if (err) return err;
    pt_names_sort(&encoder->classes);
    column->class_count = encoder->classes.count;
    column->classes = (const char **)pt_arena_alloc(&survey->memory, column->class_count, sizeof(char *));
    if (!column->classes) return pt_out_of_memory();
    for (uint32_t i = 0; i < column->class_count; i++)
        column->classes[i] = pt_names_at(&encoder->classes, i).text;
    return pt_review_names(survey, &encoder->classes, encoder);
}

static pontis_error *add_encoder(pt_survey *survey, pt_encoder model, uint32_t type,
                                 const pt_findings *findings) {
    pt_column *column = &model.column;
    width_summary widths = {0};
    add_widths(&widths, findings);
    /* Without a cell of numbers any width will do, as every cell is going to be refused. */
    const size_t width = widths.commonest.count && model.use != PT_ONE_NUMBER ? widths.commonest.width : 1;
    model.first = widths.commonest.first;
    if (column->kind == PT_DENSE && (!width || width > PT_WIDEST_COLUMN))
        return PT_ERROR(PT_EDATA, "%s, column %s: a vector cannot have %zu numbers",
                        pt_builder_place(survey->builder, model.first).text, column->name, width);
    column->type = type;
    column->width = column->kind == PT_DENSE ? (uint32_t)width : column->kind <= PT_CATEGORY;
    const bool has_classes = column->kind == PT_CATEGORY || column->label_kind == PT_LABEL_SET;
    pontis_error *err = has_classes ? list_classes(survey, findings, widths.widest, &model) : NULL;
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
        const unsigned saw = pt_survey_findings(survey, found_as, f)->saw;
        if (models[f].marks_are_missing ? saw & ANY_VALUE : saw)
            err = pt_names_add(&names, pt_string_view_of(survey->features[f].name), &number);
    }
    pt_names_sort(&names);
    for (size_t f = 0; f < survey->feature_count; f++) {
        number = pt_names_find(&names, pt_string_view_of(survey->features[f].name));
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
    pt_string_view *names = pt_arena_alloc(&survey->memory, count, sizeof *names);
    uint32_t *found_as = pt_arena_alloc(&survey->memory, count, sizeof *found_as);
    pt_type *types = pt_arena_alloc(&survey->memory, count, sizeof *types);
    survey->first_encoder = pt_arena_alloc(&survey->memory, count + 1, sizeof(size_t));
    if (!models || !names || !found_as || !types || !survey->first_encoder) return pt_out_of_memory();
    pontis_error *err = pt_buffer_reserve(&survey->encoders, 0, 1);
    for (size_t f = 0; !err && count && f < survey->feature_count; f++)
        err = decide_kind(survey, f, &models[f]);
    for (uint32_t t = 0; t < count; t++) names[t] = pt_names_at(&survey->types, t);
    pt_names_sort(&survey->types);
    for (uint32_t t = 0; t < count; t++) found_as[pt_names_find(&survey->types, names[t])] = t;
    for (uint32_t t = 0; !err && t < count; t++) {
        types[t] = (pt_type){.name = names[found_as[t]].text, .reverse = PT_NO_TYPE};
        err = add_encoders(survey, models, t, found_as[t]);
    }
    if (!err) err = pt_review_names(survey, &survey->types, NULL);
    pt_review_end(survey);
    schema->type_count[survey->entity] = count;
    schema->types[survey->entity] = types;
    return err ? err : add_columns(survey, schema);
}
