#include "tools/partition/tables/typed_table.h"

static pontis_error *refuse_without_ids(const pt_table *table, const pt_string_view *names, size_t count) {
    pontis_error *err = pt_fields_refuse_two_ids(&table->fields);
    pt_buffer list = {0};
    for (size_t c = 0; !err && c < count && list.size < sizeof(pt_shown); c++)
        err = pt_buffer_printf(&list, "%s%s", c ? ", " : "", pt_show(names[c]).text);
    if (!err)
        err = PT_ERROR(
            PT_EDATA, "no column is named %s (it has %s)%s",
            table->plan.entity == PT_EDGES ? "src and dst" : "id", count ? (const char *)list.data : "none",
            table->plan.entity == PT_EDGES ? ": say which they are, as in --column NAME:src --column NAME:dst"
            : table->store
                ? ": say which it is, as in --column NAME:id"
                : ": say which it is, as in --column NAME:id, or number the rows from 0 with --column :id");
    pt_buffer_free(&list);
    return err;
}

/* Where nothing else is the id, a column without a name stands for a data frame's index, as in a CSV file. */
static pontis_error *name_fields(pt_table *table, pt_string_view *names, size_t count) {
    const pt_column_options *options = &table->options->columns;
    pontis_error *err = pt_fields_name(&table->fields, options, names, count);
    if (err || table->fields.has_ids) return err;
    size_t index = 0;
    while (index < count && !pt_string_view_is(names[index], PT_PANDAS_INDEX)) index++;
    names[index] = pt_string_view_of("");
    if (!table->store && pt_column_options_find(options, table->plan.entity, ""))
        err = pt_fields_name(&table->fields, options, names, PT_MAX(count, index + 1));
    return err || table->fields.has_ids ? err : refuse_without_ids(table, names, count);
}

pontis_error *pt_name_typed_fields(pt_table *table, const pt_typed_heading *headings, size_t count) {
    pt_string_view *names = calloc(count + 1, sizeof *names);
    pontis_error *err = names ? NULL : pt_out_of_memory();
    for (size_t c = 0; !err && c < count; c++) {
        names[c] = pt_string_view_of(headings[c].name);
        err = pt_require_text(names[c], "the column name");
    }
    table->has_header = true;
    if (!err) err = name_fields(table, names, count);
    for (size_t f = 0; !err && f < count; f++)
        if (table->fields.at[f].must_be_empty)
            err = PT_ERROR(PT_EDATA, "column %zu has no name: name it, or add --column :skip", f + 1);
    if (!err) err = pt_fields_accept(&table->fields, &table->options->columns);
    if (!err) err = pt_fields_take_types(&table->fields, headings, count);
    free(names);
    return pt_error_prefix(err, "%s", table->file->name);
}

typedef struct {
    const pt_table *table;
    size_t rows, numbers[2];
} id_sample;

static pontis_error *count_numbers(void *context, size_t lane, pt_table_row *row) {
    (void)lane;
    id_sample *seen = context;
    seen->rows++;
    for (size_t end = 0; end < 2; end++) {
        const pt_typed_cell id = pt_row_cell(row, pt_table_id_field(seen->table, end));
        seen->numbers[end] += id.type || pt_parse_float(id.bytes, &(float){0});
    }
    return NULL;
}

pontis_error *pt_sample_ids(pt_table *table) {
    id_sample seen = {.table = table};
    pontis_error *err = pt_table_read(table, (pt_table_pass){.task = "opening",
                                                             .is_preliminary = true,
                                                             .is_glance = true,
                                                             .context = &seen,
                                                             .row = count_numbers});
    pt_table_note_numbers(table, seen.rows, seen.numbers);
    return err;
}

pontis_error *pt_name_typed_table(pt_table *table, pt_batches_opener *open) {
    pt_batches *source = NULL;
    pontis_error *err = open(table->batches, &source);
    if (!err && source) {
        table->open_batches = open;
        table->typed_columns = source->count;
        err = pt_name_typed_fields(table, source->headings, source->count);
    }
    pt_batches_close(source);
    if (err || !table->open_batches) return err;
    err = pt_table_add_source(table, table->file->name, "row", PT_DECIMAL_POINT);
    return err ? err : pt_sample_ids(table);
}
