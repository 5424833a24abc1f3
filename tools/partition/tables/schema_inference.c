/* The first look at every cell. */
#include "tools/partition/tables/cell.h"
#include "tools/partition/tables/cell_date.h"
#include "tools/partition/tables/survey_parts.h"

pontis_error *pt_survey_add_type(pt_survey *survey, pt_string_view name, uint32_t *type) {
    if (!name.length) return PT_ERROR(PT_EDATA, "the type is empty");
    if (survey->entity == PT_NODES && pt_string_view_has(name, ';'))
        return PT_ERROR(PT_EMISMATCH,
                        "%s lists several labels, and a node has one type: keep the column as a feature, as "
                        "with --column :LABEL:category, or leave one label in each cell",
                        pt_show(name).text);
    const uint32_t known = survey->types.count;
    pontis_error *err = pt_names_add(&survey->types, name, type);
    if (err || *type < known) return err;
    if (known == PT_MAX_TYPES)
        return PT_ERROR(PT_ELIMIT, "there are more than %d %s types", PT_MAX_TYPES,
                        pt_entity_names[survey->entity]);
    if (!known)
        survey->tallies = pt_arena_alloc(&survey->memory, survey->feature_count, sizeof(pt_column_stats));
    if (!survey->tallies) return pt_out_of_memory();
    err = pt_buffer_resize(&survey->findings, (known + 1) * survey->feature_count, sizeof(pt_findings));
    if (!err) memset(pt_survey_findings(survey, known, 0), 0, survey->feature_count * sizeof(pt_findings));
    return err;
}

static void combine_sights(pt_sight *sum, const pt_sight *part) {
    const uint64_t count = sum->count + part->count;
    if (part->count && (!sum->count || part->first < sum->first)) *sum = *part;
    sum->count = count;
}

pt_sight pt_column_stats_sight(const pt_column_stats *tally, unsigned saw) {
    pt_sight sum = {0};
    for (unsigned bit = 0; tally->rare && bit < PT_RARE_SIGHTS; bit++)
        if (saw >> bit & 1) combine_sights(&sum, &tally->rare[bit]);
    return sum;
}

static pontis_error *add_sight(pt_survey *survey, pt_column_stats *tally, unsigned saw,
                               const pt_sight *sight) {
    if (!tally->rare) tally->rare = pt_arena_alloc(&survey->memory, PT_RARE_SIGHTS, sizeof(pt_sight));
    if (!tally->rare) return pt_out_of_memory();
    for (saw %= PT_SAW_NUMBERS; saw; saw &= saw - 1) combine_sights(&tally->rare[__builtin_ctz(saw)], sight);
    return NULL;
}

PT_INLINE pontis_error *add_width(pt_findings *findings, pt_width width) {
    pt_width *known = &findings->width;
    if (!known->count) {
        *known = width;
        return NULL;
    }
    for (size_t i = 0; known->width != width.width; i++) {
        if (i == findings->other_widths.size / sizeof width)
            return pt_buffer_append(&findings->other_widths, &width, sizeof width);
        known = (pt_width *)findings->other_widths.data + i;
    }
    known->count += width.count;
    known->first = PT_MIN(known->first, width.first);
    return NULL;
}

static pontis_error *add_name(pt_findings *findings, bool is_phrase, pt_string_view name) {
    uint32_t number = 0;
    if (!is_phrase) return pt_names_add(&findings->classes, name, &number);
    return findings->phrases.count > PT_MAX_PHRASES ? NULL : pt_names_add(&findings->phrases, name, &number);
}

/* Whether spaces separate is known only when the whole column has been seen, so this notes both readings. */
static pontis_error *add_items(pt_survey *survey, const pt_feature *feature, pt_string_view cell,
                               pt_findings *findings, unsigned *saw) {
    pontis_error *err = pt_require_text(cell, "the label");
    for (int spaces = 0; !err && spaces < 2; spaces++) {
        pt_items items = pt_items_of(cell, spaces, feature->colons, survey->room.data);
        size_t count = 0;
        for (pt_string_view item; !err && pt_items_next(&items, &item); count++)
            err = add_name(findings, !spaces, item);
        *saw |= items.saw | (count < 2 ? 0 : spaces ? PT_SAW_WORDS : PT_SAW_ITEMS);
    }
    return err;
}

static pontis_error *add_label(pt_survey *survey, const pt_feature *feature, pt_string_view cell,
                               pt_findings *findings, pt_cell_shape *shape) {
    const pt_label_kind kind = feature->label_kind;
    if (shape->saw & PT_SAW_TEXT && pt_is_sheet_error(cell)) {
        shape->saw = PT_SAW_SHEET_ERROR;
        return pt_refuse_numbers(cell, 0);
    }
    if (!kind && shape->saw & (PT_SAW_FRACTION | PT_SAW_AMBIGUITY))
        return PT_ERROR(PT_EMISMATCH,
                        "the label %s may be a quantity or a class: say which with --label_kind",
                        pt_show(cell).text);
    if (kind == PT_LABEL_VALUE || kind == PT_LABEL_MULTIHOT) return NULL;
    if (kind != PT_LABEL_CLASS) return add_items(survey, feature, cell, findings, &shape->saw);
    if (pt_is_binary_vector(*shape)) return NULL;
    /* So that the only widths are those of one-hot vectors. */
    shape->saw = shape->saw & PT_SAW_MARK ? PT_SAW_MARK : (shape->saw & PT_SAW_TEXT) | PT_SAW_NAME;
    return add_name(findings, false, cell);
}

/* What a text resembles matters only while the column has no other text. */
static unsigned kind_of_text(pt_string_view cell, const pt_column_stats *tally) {
    pt_date date;
    if (pt_is_sheet_error(cell)) return PT_SAW_SHEET_ERROR;
    if (pt_parse_date(cell, &date)) return PT_SAW_DATE;
    if (tally->saw & PT_SAW_TEXT) return PT_SAW_TEXT;
    return pt_resembles_date(cell)     ? PT_SAW_ODD_DATE
           : pt_resembles_amount(cell) ? PT_SAW_AMOUNT
                                       : PT_SAW_TEXT;
}

pontis_error *pt_survey_add_cell(pt_survey *survey, uint32_t type, size_t feature, pt_string_view cell,
                                 pt_origin origin) {
    if (!cell.length) return NULL;
    const pt_feature *wanted = &survey->features[feature];
    if (wanted->is_label && pt_is_missing_class(cell, pt_survey_missing_label(survey))) return NULL;
    pt_findings *findings = pt_survey_findings(survey, type, feature);
    pt_column_stats *tally = &survey->tallies[feature];
    if (!wanted->is_label && (wanted->kind == PT_BYTES || wanted->kind == PT_CATEGORY)) {
        findings->saw = tally->saw = PT_SAW_TEXT;
        return wanted->kind == PT_CATEGORY ? add_name(findings, false, cell) : NULL;
    }
    pontis_error *err =
        2 * cell.length > survey->room.capacity ? pt_buffer_reserve(&survey->room, cell.length, 2) : NULL;
    if (err) return err;
    const pt_number_style style = {pt_decimal_at(survey->builder, origin), pt_feature_use(wanted),
                                   wanted->colons};
    pt_cell_shape shape = pt_shape_of(cell, style, survey->room.data);
    if (wanted->is_label)
        err = add_label(survey, wanted, cell, findings, &shape);
    else if (shape.saw & PT_SAW_TEXT)
        shape.saw = kind_of_text(cell, tally);
    if (style.decimal == PT_DECIMAL_POINT) shape.saw &= ~(unsigned)PT_SAW_DOUBTFUL_LIST;
    findings->saw |= shape.saw;
    tally->saw |= shape.saw;
    if (!err && shape.saw & PT_SAW_NUMBERS) {
        tally->numbers++;
        err = add_width(findings, (pt_width){shape.width, 1, origin});
    }
    if (err || !(shape.saw % PT_SAW_NUMBERS)) return err;
    pt_sight sight = {1, origin, .length = PT_MIN(cell.length, sizeof sight.text)};
    memcpy(sight.text, cell.text, sight.length);
    return add_sight(survey, tally, shape.saw, &sight);
}

static pontis_error *merge_findings(pt_findings *into, const pt_findings *from) {
    into->saw |= from->saw;
    pontis_error *err = from->width.count ? add_width(into, from->width) : NULL;
    for (size_t i = 0; !err && i < from->other_widths.size / sizeof(pt_width); i++)
        err = add_width(into, ((const pt_width *)from->other_widths.data)[i]);
    for (uint32_t i = 0; !err && i < from->classes.count; i++)
        err = add_name(into, false, pt_names_at(&from->classes, i));
    for (uint32_t i = 0; !err && i < from->phrases.count; i++)
        err = add_name(into, true, pt_names_at(&from->phrases, i));
    return err;
}

static pontis_error *merge_tallies(pt_survey *survey, pt_column_stats *into, const pt_column_stats *from) {
    into->saw |= from->saw;
    into->numbers += from->numbers;
    pontis_error *err = NULL;
    for (unsigned bit = 0; !err && from->rare && bit < PT_RARE_SIGHTS; bit++)
        err = add_sight(survey, into, 1U << bit, &from->rare[bit]);
    return err;
}

pontis_error *pt_survey_merge(pt_survey *survey, pt_survey *part) {
    pontis_error *err = NULL;
    for (uint32_t t = 0; !err && t < part->types.count; t++) {
        uint32_t type = 0;
        err = pt_survey_add_type(survey, pt_names_at(&part->types, t), &type);
        for (size_t f = 0; !err && f < survey->feature_count; f++)
            err = merge_findings(pt_survey_findings(survey, type, f), pt_survey_findings(part, t, f));
    }
    for (size_t f = 0; !err && part->types.count && f < survey->feature_count; f++)
        err = merge_tallies(survey, &survey->tallies[f], &part->tallies[f]);
    pt_survey_free(part);
    return err;
}

void pt_survey_free(pt_survey *survey) {
    for (size_t i = 0; i < survey->findings.size / sizeof(pt_findings); i++) {
        pt_findings *findings = (pt_findings *)survey->findings.data + i;
        pt_buffer_free(&findings->other_widths);
        pt_names_free(&findings->classes);
        pt_names_free(&findings->phrases);
    }
    for (size_t i = 0; i < survey->encoders.size / sizeof(pt_encoder); i++)
        pt_names_free(&((pt_encoder *)survey->encoders.data)[i].classes);
    pt_buffer_free(&survey->findings);
    pt_buffer_free(&survey->encoders);
    pt_buffer_free(&survey->room);
    pt_names_free(&survey->types);
    pt_arena_free(&survey->memory);
    survey->tallies = NULL;
}
