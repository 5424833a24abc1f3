#include "tools/partition/tables/table.h"

#include "tools/partition/schema/cell.h"

pt_shown pt_table_column(const pt_table *table, size_t field) {
    pt_shown shown;
    const char *name = field < table->fields.count ? table->fields.at[field].feature.name : "";
    if (field < table->fields.count && table->fields.at[field].list_type)
        snprintf(shown.text, sizeof shown.text, "column %.100s, of the type %.70s", name,
                 table->fields.at[field].list_type);
    else if (table->store || table->open_batches || table->plan.generated ||
             (*name && field >= pt_table_width(table)))
        snprintf(shown.text, sizeof shown.text, "column %.100s", name);
    else
        snprintf(shown.text, sizeof shown.text, "column %zu%s%.100s%s", field + 1, *name ? " (" : "", name,
                 *name ? ")" : "");
    return shown;
}

pt_place pt_table_scope(const pt_table *table) {
    const pt_partition_settings *settings = table->settings;
    pt_place scope = {""};
    if (table->file->among_others || table->plan.is_placement ||
        settings->nodes.count + settings->edges.count + settings->triples.count + settings->graphs.count +
                settings->remove_nodes.count + settings->remove_edges.count >
            1)
        snprintf(scope.text, sizeof scope.text, "%.1000s=",
                 table->file->among_others || !table->plan.path ? table->file->name : table->plan.path);
    return scope;
}

pontis_error *pt_table_open_file(const pt_table *table, pt_csv *out) {
    const pt_partition_settings *settings = table->settings;
    pontis_error *err = pt_csv_open(table->file, table->plan.generated ? NULL : settings->encoding, out);
    out->dialect.no_quotes = settings->no_quotes;
    out->dialect.backslash_escapes = settings->backslash_escapes;
    return err;
}

void pt_table_note_numbers(pt_table *table, size_t rows, const size_t numbers[2]) {
    table->has_number_ids = numbers[0] && numbers[1];
    for (size_t end = 0; end < 2; end++)
        table->is_numbered[end] = table->plan.entity == PT_EDGES && 2 * numbers[end] > rows;
}

pontis_error *pt_table_add_source(pt_table *table, const char *path, const char *unit, pt_decimal decimal) {
    const pt_source source = {.path = path,
                              .unit = unit,
                              .id_columns = {pt_table_column(table, pt_table_id_field(table, 0)),
                                             pt_table_column(table, table->fields.of_role[PT_ROLE_DST])},
                              .tag = (int)decimal};
    return pt_builder_add_source(table->builder, source, &table->origin);
}

pontis_error *pt_row_spell(pt_table_row *row, size_t field) {
    if (!pt_row_cell(row, field).type) return NULL;
    row->cells[field] = pt_spell_cell(pt_row_cell(row, field), row->texts);
    row->types[field] = PT_VALUE_TEXT;
    return row->cells[field].text ? NULL : pt_out_of_memory();
}

pontis_error *pt_row_id_text(const pt_table *table, pt_table_row *row, size_t field, pt_string_view *out) {
    pontis_error *err = pt_row_spell(row, field);
    *out = row->cells[field];
    if (!err && table->settings->ids == PT_IDS_INTEGERS && out->length) *out = pt_without_zero_fraction(*out);
    if (!err) err = out->length ? pt_require_text(*out, "the id") : PT_ERROR(PT_EDATA, "the id is empty");
    if (err) row->field = field;
    return err;
}
