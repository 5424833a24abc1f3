#include "tools/partition/schema/known_columns.h"

#include <ctype.h>

const pt_column *pt_known_column(const pt_manifest *graph, pt_entity entity, const char *name) {
    if (!graph) return NULL;
    const pt_named_columns named = pt_schema_columns_named(&graph->schema, entity, name);
    return named.count ? &graph->schema.columns[named.numbers[0]] : NULL;
}

pontis_error *pt_add_known_classes(const pt_schema *schema, const pt_column *column, pt_names *classes) {
    const pt_named_columns named = pt_schema_columns_named(schema, column->entity, column->name);
    pontis_error *err = NULL;
    for (size_t i = 0; i < named.count; i++) {
        const pt_column *each = &schema->columns[named.numbers[i]];
        for (size_t c = 0; !err && c < each->class_count; c++)
            err = pt_names_insert(classes, pt_string_view_of(each->classes[c]));
    }
    return err;
}

uint32_t pt_known_width(const pt_schema *schema, const pt_column *column) {
    const pt_named_columns named = pt_schema_columns_named(schema, column->entity, column->name);
    for (size_t i = 0; i < named.count; i++)
        if (schema->columns[named.numbers[i]].width != column->width) return 0;
    return column->width;
}

/* What the names of a column's classes show of how they were read. */
typedef struct {
    bool has_words, has_placeholders, has_marks;
    pt_separators separators;
} class_facts;

static class_facts facts_of(const pt_schema *schema, const pt_column *column) {
    const pt_named_columns named = pt_schema_columns_named(schema, column->entity, column->name);
    class_facts facts = {0};
    for (size_t i = 0; i < named.count; i++) {
        const pt_column *each = &schema->columns[named.numbers[i]];
        for (size_t c = 0; c < each->class_count; c++) {
            const pt_string_view name = pt_string_view_of(each->classes[c]);
            const bool is_number = pt_is_number(name);
            facts.has_words |= !is_number;
            facts.has_placeholders |= pt_is_na(name) || (is_number && name.text[0] == '-');
            for (const char *at = name.text; *at; at++) {
                facts.has_marks |= !isalnum((unsigned char)*at) && !strchr("_-.", *at);
                if (*at == ' ') facts.separators = PT_MAX(facts.separators, PT_BY_PUNCTUATION);
                if (*at == ',') facts.separators = PT_BY_BARS;
            }
        }
    }
    return facts;
}

/* Where the manifest does not say, the classes must. */
static pt_column_spelling spelling_of(const pt_manifest *graph, const pt_column *column, class_facts facts) {
    for (size_t i = 0; i < graph->import.spelling_count; i++) {
        const pt_column_spelling *stored = &graph->import.spellings[i];
        if (stored->entity == column->entity && !strcmp(stored->name, column->name)) return *stored;
    }
    const bool holds_text = column->kind == PT_BYTES || pt_has_classes(column);
    return (pt_column_spelling){.separators = facts.separators,
                                .kind_is_declared = !column->label_kind || !holds_text || facts.has_words,
                                .na_is_missing = !holds_text || (column->label_kind && !facts.has_words)};
}

pontis_error *pt_adopt_feature(const pt_partition_settings *settings, pt_entity entity, pt_feature *feature) {
    const pt_column *column = feature->known = pt_known_column(settings->graph, entity, feature->name);
    if (!column) return NULL;
    if (feature->label_kind && feature->label_kind != column->label_kind)
        return PT_ERROR(PT_EMISMATCH, "the graph's labels of %ss have the kind %s, not %s",
                        pt_entity_names[entity], pt_label_kind_names[column->label_kind],
                        pt_label_kind_names[feature->label_kind]);
    const class_facts facts = facts_of(&settings->graph->schema, column);
    pt_column_spelling *spelling = &feature->spelling;
    *spelling = spelling_of(settings->graph, column, facts);
    spelling->kind_is_declared |= feature->label_kind;
    if (settings->missing_label && feature->is_label) spelling->missing_label = settings->missing_label;
    if (!spelling->missing_label && feature->is_label && facts.has_placeholders) spelling->missing_label = "";
    if (pt_is_exact_label(feature, settings)) {
        /* As dump writes them: spaces separate, unless some name needs quotes. */
        if (!facts.has_marks) spelling->separators = PT_BY_SPACES;
        spelling->missing_label = "";
        spelling->na_is_missing = !pt_has_classes(column);
    }
    feature->may_be_ragged = false;
    if (!feature->is_label) feature->kind = column->kind;
    /* A class that was inferred is the one item of a list, and not the whole cell. */
    if (column->label_kind != PT_LABEL_CLASS || spelling->kind_is_declared)
        feature->label_kind = column->label_kind;
    return NULL;
}
