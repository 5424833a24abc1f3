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
            : table->store || table->file->among_others
                ? ": say which it is, as in --column NAME:id"
                : ": say which it is, as in --column NAME:id, or number the rows from 0 with --column :id");
    pt_buffer_free(&list);
    return err;
}

/* Where nothing else is the id, a column without a name stands for a data frame's index, as in a CSV file. */
static pontis_error *name_fields(pt_table *table, pt_string_view *names, size_t count) {
    const pt_column_options *options = &table->options->columns;
    const char *range = table->index.name ? table->index.name : "";
    bool is_named = *range;
    for (size_t c = 0; c < count; c++) is_named &= strcmp(names[c].text, range) != 0;
    if (is_named) names[count++] = pt_string_view_of(range);
    pontis_error *err = pt_fields_name(&table->fields, options, names, count);
    if (err || table->fields.has_ids) return err;
    size_t index = 0;
    while (index < count && !pt_string_view_is(names[index], PT_PANDAS_INDEX)) index++;
    names[index] = pt_string_view_of("");
    if (!table->store && !is_named && pt_column_options_find(options, table->plan.entity, ""))
        err = pt_fields_name(&table->fields, options, names, PT_MAX(count, index + 1));
    return err || table->fields.has_ids ? err : refuse_without_ids(table, names, count);
}

/* A type has no say in roles, nor in the kind of a column that the user has given one. */
static pontis_error *take_types(pt_fields *fields, const pt_typed_heading *headings, size_t count) {
    for (size_t f = 0; f < count; f++) {
        const pt_typed_heading *typed = &headings[f];
        pt_field *field = &fields->at[f];
        pt_feature *feature = &field->feature;
        if (typed->is_list && typed->type_name)
            field->list_type = pt_arena_strdup(&fields->memory, typed->type_name);
        if (typed->type == PT_VALUE_UNREADABLE && field->role != PT_ROLE_SKIP)
            return PT_ERROR(PT_EUNSUPPORTED,
                            "the column %s has the type %s, which a graph cannot hold: leave it out with "
                            "--column %s:skip, or make it numbers, texts, dates or flat lists",
                            typed->name, typed->type_name, typed->name);
        if (typed->is_list && field->role < PT_ROLE_LABEL)
            return PT_ERROR(PT_EUNSUPPORTED,
                            "the column %s holds lists, and so cannot be the %s: give each item a row",
                            typed->name, pt_role_names[field->role]);
        /* Read as 0 and 1, a mask would name two nodes that the graph may well have. */
        if (fields->plan->graph && field->role <= PT_ROLE_DST && typed->type_name &&
            (!strcmp(typed->type_name, "bool") || strstr(typed->type_name, "values=bool")))
            return PT_ERROR(
                PT_EDATA,
                "the column %s holds booleans, and a mask is no list of ids: give the ids that it selects",
                typed->name);
        if (field->role != PT_ROLE_FEATURE || feature->kind != PT_INFER_KIND) continue;
        if (typed->is_string) feature->kind = typed->is_list ? PT_CATEGORIES : PT_BYTES;
        if (typed->type >= PT_VALUE_SECONDS) feature->kind = PT_INT64;
        if (typed->is_dictionary) feature->kind = PT_CATEGORY;
        feature->may_be_ragged |= typed->is_list && !typed->is_string;
        feature->is_number = typed->type_name && typed->type >= PT_VALUE_INT64 && !feature->may_be_ragged &&
                             feature->kind == PT_INFER_KIND;
        feature->has_integer_items = typed->type == PT_VALUE_INT64 || typed->type == PT_VALUE_UINT64;
    }
    return NULL;
}

pontis_error *pt_name_typed_fields(pt_table *table, const pt_typed_heading *headings, size_t count) {
    pt_string_view *names = calloc(count + 2, sizeof *names);
    pontis_error *err = names ? NULL : pt_out_of_memory();
    for (size_t c = 0; !err && c < count; c++) {
        names[c] = pt_string_view_of(headings[c].name);
        err = pt_require_text(names[c], "the column name");
    }
    table->has_header = true;
    table->typed_columns = count;
    if (!err) err = name_fields(table, names, count);
    for (size_t f = 0; !err && f < count; f++)
        if (table->fields.at[f].must_be_empty)
            err = PT_ERROR(PT_EDATA, "column %zu has no name: name it, or add --column :skip", f + 1);
    if (!err) err = pt_fields_accept(&table->fields, &table->options->columns);
    if (!err) err = take_types(&table->fields, headings, count);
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
        seen->numbers[end] += id.type || pt_is_number(id.bytes);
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

static pontis_error *name_by_schema(pt_table *table, const pt_typed_schema *schema) {
    pt_arena memory = {0};
    pt_typed_heading *headings = pt_arena_alloc(&memory, schema->count, sizeof *headings);
    if (!headings) return pt_out_of_memory();
    for (size_t c = 0; c < schema->count; c++) headings[c] = schema->headings[c];
    pontis_error *err = pt_error_prefix(pt_read_pandas_notes(schema, &memory, headings, &table->index), "%s",
                                        table->file->name);
    if (!err) err = pt_name_typed_fields(table, headings, schema->count);
    table->index.name = NULL; /* a field has it now */
    pt_arena_free(&memory);
    return err;
}

pontis_error *pt_name_typed_table(pt_table *table, pt_batches_opener *open) {
    pt_batches *source = NULL;
    pontis_error *err = open(table->batches, &source);
    if (!err && source) {
        table->open_batches = open;
        err = name_by_schema(table, &source->schema);
    }
    pt_batches_close(source);
    if (err || !table->open_batches) return err;
    err = pt_table_add_source(table, table->file->name, "row", PT_DECIMAL_POINT);
    return err ? err : pt_sample_ids(table);
}
