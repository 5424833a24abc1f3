#include "tools/partition/schema/column_stats.h"

#include "tools/partition/schema/dates.h"

pontis_error *pt_table_stats_add_type(pt_table_stats *stats, pt_string_view name, uint32_t *type) {
    if (!name.length) return PT_ERROR(PT_EDATA, "the type is empty");
    if (stats->entity == PT_NODES && pt_string_view_has(name, ';'))
        return PT_ERROR(PT_EMISMATCH,
                        "%s lists several labels, and a node has one type: keep the column as a feature, as "
                        "with --column :LABEL:category, or leave one label in each cell",
                        pt_show(name).text);
    const uint32_t known = stats->types.count;
    pontis_error *err = pt_names_add(&stats->types, name, type);
    if (err || *type < known) return err;
    if (known == PT_MAX_TYPES)
        return PT_ERROR(PT_ELIMIT, "there are more than %d %s types", PT_MAX_TYPES,
                        pt_entity_names[stats->entity]);
    if (!known) stats->totals = pt_arena_alloc(&stats->memory, stats->feature_count, sizeof(pt_column_stats));
    if (!stats->totals) return pt_out_of_memory();
    err = pt_buffer_resize(&stats->of_type, (known + 1) * stats->feature_count, sizeof(pt_type_stats));
    if (!err)
        memset(pt_table_stats_of_type(stats, known, 0), 0, stats->feature_count * sizeof(pt_type_stats));
    return err;
}

static void merge_examples(pt_example *sum, const pt_example *part) {
    const uint64_t count = sum->count + part->count;
    if (part->count && (!sum->count || part->first < sum->first)) *sum = *part;
    sum->count = count;
}

pt_example pt_example_of(const pt_column_stats *totals, unsigned saw) {
    pt_example sum = {0};
    for (unsigned bit = 0; totals->rare && bit < PT_RARE_FLAGS; bit++)
        if (saw >> bit & 1) merge_examples(&sum, &totals->rare[bit]);
    return sum;
}

static pontis_error *add_example(pt_table_stats *stats, pt_column_stats *totals, unsigned saw,
                                 const pt_example *example) {
    if (!totals->rare) totals->rare = pt_arena_alloc(&stats->memory, PT_RARE_FLAGS, sizeof(pt_example));
    if (!totals->rare) return pt_out_of_memory();
    for (saw %= PT_SAW_NUMBERS; saw; saw &= saw - 1)
        merge_examples(&totals->rare[__builtin_ctz(saw)], example);
    return NULL;
}

PT_INLINE pontis_error *add_width(pt_type_stats *of_type, pt_width width) {
    pt_width *known = of_type->widths.data;
    for (size_t i = 0; i < of_type->widths.size / sizeof width; i++) {
        if (known[i].width != width.width) continue;
        known[i].count += width.count;
        known[i].first = PT_MIN(known[i].first, width.first);
        return NULL;
    }
    return pt_buffer_append(&of_type->widths, &width, sizeof width);
}

static pontis_error *add_name(pt_type_stats *of_type, size_t reading, pt_string_view name) {
    pt_names *names = &of_type->names[reading];
    return reading && names->count > PT_MAX_PHRASES ? NULL : pt_names_insert(names, name);
}

/* What separates is known only when the whole column has been seen, so this notes each reading. */
static pontis_error *add_items(pt_table_stats *stats, const pt_feature *feature, pt_string_view cell,
                               pt_type_stats *of_type, unsigned *saw) {
    pontis_error *err = pt_require_text(cell, feature->is_label ? "the label" : "the list");
    for (pt_separators by = 0; !err && by < (feature->is_label ? PT_BY_BARS : PT_SEPARATORS); by++) {
        pt_class_list items = pt_class_list_of(cell, by, feature->colons, stats->scratch.data);
        size_t count = 0;
        for (pt_string_view item; !err && pt_class_list_next(&items, &item); count++)
            err = add_name(of_type, by, item);
        *saw |= items.saw | (count < 2 ? 0 : by ? PT_SAW_ITEMS : PT_SAW_WORDS);
    }
    return err;
}

static pontis_error *add_label(pt_table_stats *stats, const pt_feature *feature, pt_string_view cell,
                               pt_type_stats *of_type, pt_cell_shape *shape) {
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
    if (kind != PT_LABEL_CLASS) return add_items(stats, feature, cell, of_type, &shape->saw);
    if (pt_is_binary_vector(*shape)) return NULL;
    /* So that the only widths are those of one-hot vectors. */
    shape->saw = shape->saw & PT_SAW_NA ? PT_SAW_NA : (shape->saw & PT_SAW_TEXT) | PT_SAW_NAME;
    return add_name(of_type, 0, cell);
}

/* What a text resembles matters only while the column has no other text. */
static unsigned kind_of_text(pt_string_view cell, const pt_column_stats *totals) {
    if (pt_is_sheet_error(cell)) return PT_SAW_SHEET_ERROR;
    if (cell.length > strlen("2024-01") && pt_parse_date(cell, &(pt_date){0}))
        return PT_SAW_DATE; /* no code */
    if (totals->saw & PT_SAW_TEXT) return PT_SAW_TEXT;
    if (pt_resembles_date(cell)) return PT_SAW_LOCAL_DATE;
    return pt_resembles_amount(cell) ? PT_SAW_AMOUNT : PT_SAW_TEXT;
}

static pontis_error *measure_text(pt_table_stats *stats, size_t feature, pt_string_view cell,
                                  pt_origin origin, pt_type_stats *of_type, pt_cell_shape *shape) {
    const pt_feature *wanted = &stats->features[feature];
    pontis_error *err =
        2 * cell.length > stats->scratch.capacity ? pt_buffer_reserve(&stats->scratch, cell.length, 2) : NULL;
    if (err || (wanted->is_label && pt_is_missing_class(cell, pt_missing_label(stats)))) return err;
    if (!wanted->is_label && pt_holds_names(wanted)) {
        shape->saw = PT_SAW_NAME;
        if (wanted->kind == PT_CATEGORIES) return add_items(stats, wanted, cell, of_type, &shape->saw);
        return wanted->kind == PT_CATEGORY ? add_name(of_type, 0, cell) : NULL;
    }
    const pt_number_style style = {.decimal = pt_decimal_at(stats->builder, origin),
                                   .use = pt_feature_use(wanted),
                                   .colons = wanted->colons};
    *shape = pt_shape_of(cell, style, stats->scratch.data);
    if (wanted->is_label)
        err = add_label(stats, wanted, cell, of_type, shape);
    else if (shape->saw & PT_SAW_TEXT)
        shape->saw = kind_of_text(cell, &stats->totals[feature]);
    if (!err && shape->saw & PT_ANY_TEXT && pt_utf8_prefix(cell.text, cell.length) < cell.length)
        return PT_ERROR(PT_EMISMATCH,
                        "%s is not UTF-8: name the file's encoding with --encoding, or keep such bytes with "
                        "--column %s:bytes",
                        pt_show(cell).text, wanted->name);
    if (style.decimal == PT_DECIMAL_POINT) shape->saw &= ~(unsigned)PT_SAW_LIKELY_LIST;
    return err;
}

pontis_error *pt_table_stats_add_cell(pt_table_stats *stats, uint32_t type, size_t feature,
                                      pt_typed_cell cell, pt_origin origin, uint64_t times) {
    if (!cell.bytes.length) return NULL;
    pt_type_stats *of_type = pt_table_stats_of_type(stats, type, feature);
    pt_column_stats *totals = &stats->totals[feature];
    pt_cell_shape shape = cell.type ? pt_typed_shape(cell) : (pt_cell_shape){0};
    pontis_error *err = cell.type ? NULL : measure_text(stats, feature, cell.bytes, origin, of_type, &shape);
    of_type->saw |= shape.saw;
    totals->saw |= shape.saw;
    if (!err && shape.saw & PT_SAW_NUMBERS) {
        totals->numbers += times;
        err = add_width(of_type, (pt_width){.width = shape.width, .count = times, .first = origin});
    }
    if (err || !(shape.saw % PT_SAW_NUMBERS)) return err;
    pt_example example = {.count = times, .first = origin};
    if (!cell.type) example.length = PT_MIN(cell.bytes.length, sizeof example.text);
    memcpy(example.text, cell.bytes.text, example.length);
    return add_example(stats, totals, shape.saw, &example);
}

static pontis_error *merge_type_stats(pt_type_stats *into, const pt_type_stats *from) {
    into->saw |= from->saw;
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < from->widths.size / sizeof(pt_width); i++)
        err = add_width(into, ((const pt_width *)from->widths.data)[i]);
    for (size_t set = 0; set < PT_COUNT(from->names); set++)
        for (uint32_t i = 0; !err && i < from->names[set].count; i++)
            err = add_name(into, set, pt_names_at(&from->names[set], i));
    return err;
}

pontis_error *pt_table_stats_merge(pt_table_stats *stats, pt_table_stats *part) {
    pontis_error *err = NULL;
    for (uint32_t t = 0; !err && t < part->types.count; t++) {
        uint32_t type = 0;
        err = pt_table_stats_add_type(stats, pt_names_at(&part->types, t), &type);
        for (size_t f = 0; !err && f < stats->feature_count; f++)
            err =
                merge_type_stats(pt_table_stats_of_type(stats, type, f), pt_table_stats_of_type(part, t, f));
    }
    for (size_t f = 0; !err && part->types.count && f < stats->feature_count; f++) {
        const pt_column_stats *from = &part->totals[f];
        stats->totals[f].saw |= from->saw;
        stats->totals[f].numbers += from->numbers;
        for (unsigned bit = 0; !err && from->rare && bit < PT_RARE_FLAGS; bit++)
            err = add_example(stats, &stats->totals[f], 1U << bit, &from->rare[bit]);
    }
    pt_table_stats_free(part);
    return err;
}

void pt_table_stats_free(pt_table_stats *stats) {
    for (size_t i = 0; i < stats->of_type.size / sizeof(pt_type_stats); i++) {
        pt_type_stats *of_type = (pt_type_stats *)stats->of_type.data + i;
        pt_buffer_free(&of_type->widths);
        for (size_t set = 0; set < PT_COUNT(of_type->names); set++) pt_names_free(&of_type->names[set]);
    }
    pt_buffer_free(&stats->of_type);
    pt_buffer_free(&stats->scratch);
    pt_names_free(&stats->types);
    pt_arena_free(&stats->memory);
    stats->totals = NULL;
}
