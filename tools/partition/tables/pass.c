#include "tools/partition/tables/pass.h"

#include "tools/partition/schema/dates.h"

static pontis_error *append_folder_cells(const pt_table *table, pt_table_row *row, pt_buffer *cells) {
    const size_t own = pt_table_width(table);
    pontis_error *err = pt_buffer_reserve(cells, table->fields.count, sizeof *row->cells);
    if (err) return err;
    row->cells = memcpy(cells->data, row->cells, own * sizeof *row->cells);
    memcpy(row->cells + own, table->folders.values, table->folders.count * sizeof *row->cells);
    return NULL;
}

/* In a column that may as well hold numbers, 20240131 stays one. */
static pontis_error *reformat_date(const pt_table *table, pt_table_row *row, size_t f) {
    const pt_field *field = &table->fields.at[f];
    const bool is_time = field->role == PT_ROLE_TIME, is_inferred = field->feature.kind == PT_INFER_KIND;
    if (pt_is_date(pt_row_cell(row, f)) ||
        !(is_time || (field->role == PT_ROLE_FEATURE &&
                      (is_inferred ? !pt_row_cell(row, f).type : field->feature.kind == PT_INT64))))
        return NULL;
    pontis_error *err = pt_row_spell(row, f);
    pt_string_view *cell = &row->cells[f];
    pt_short_text date;
    if (err || !cell->length || pt_is_na(*cell) ||
        (!is_time && is_inferred && pt_parse_float(*cell, &(float){0})))
        return err;
    if (pt_reformat_date(*cell, table->settings->date_format, &date)) {
        *cell = (pt_string_view){pt_arena_strdup(row->texts, date.text), strlen(date.text)};
        return cell->text ? NULL : pt_out_of_memory();
    }
    if (!is_time || pt_parse_date(*cell, &(pt_date){0})) return NULL;
    row->field = f;
    return PT_ERROR(PT_EDATA, "%s does not fit the date format %s", pt_show(*cell).text,
                    table->settings->date_format);
}

/* False unless each part is one typed number. */
static bool gather_floats(const pt_field *field, pt_table_row *row, float *floats) {
    for (size_t i = 0; i < field->part_count; i++) {
        const pt_typed_cell part = pt_row_cell(row, field->parts[i]);
        if (pt_item_count(part) != 1 || !pt_cell_as_floats(part, &floats[i])) return false;
    }
    row->cells[field->parts[0]] = (pt_string_view){(const char *)floats, field->part_count * sizeof *floats};
    row->types[field->parts[0]] = PT_VALUE_FLOAT;
    return true;
}

/* Puts a vector's numbers into one cell. Only a label may lack some and have others. */
static pontis_error *gather_vector(const pt_field *field, pt_table_row *row) {
    float *floats = row->types ? pt_arena_alloc(row->texts, field->part_count, sizeof *floats) : NULL;
    if (floats && gather_floats(field, row, floats)) return NULL;
    size_t bytes = 0, empty = PT_NO_FIELD, present = 0;
    for (size_t i = 0; i < field->part_count; i++) {
        pontis_error *err = pt_row_spell(row, field->parts[i]);
        if (err) return err;
        bytes += row->cells[field->parts[i]].length + sizeof "nan";
    }
    char *start = pt_arena_alloc(row->texts, bytes, 1), *at = start;
    if (!start) return pt_out_of_memory();
    for (size_t i = 0; i < field->part_count; i++) {
        const pt_string_view part = row->cells[field->parts[i]];
        const bool is_missing = !part.length || pt_is_na(part);
        if (is_missing) empty = PT_MIN(empty, field->parts[i]);
        present += !is_missing;
        at = is_missing ? stpcpy(at, "nan") : mempcpy(at, part.text, part.length);
        *at++ = ' ';
    }
    row->cells[field->parts[0]] = (pt_string_view){start, present ? (size_t)(at - start) - 1 : 0};
    if (!present || empty == PT_NO_FIELD || field->role == PT_ROLE_LABEL) return NULL;
    row->field = empty;
    return PT_ERROR(
        PT_EDATA,
        "this number of the vector %s is missing, and others are not: leave the columns apart, or fill it in",
        field->feature.name);
}

static pontis_error *scope_ids(const pt_table *table, pt_table_row *row) {
    pt_string_view graph, id;
    pontis_error *err = pt_row_id_text(table, row, (size_t)(table->id_scope - table->fields.at), &graph);
    for (size_t end = 0; !err && end < (table->plan.entity == PT_EDGES ? 2 : 1); end++) {
        const size_t field = pt_table_id_field(table, end);
        err = pt_row_id_text(table, row, field, &id);
        if (err) break;
        const char *text =
            pt_arena_printf(row->texts, "%.*s/%.*s", (int)graph.length, graph.text, (int)id.length, id.text);
        if (!text) return pt_out_of_memory();
        row->cells[field] = pt_string_view_of(text);
    }
    return err;
}

static pt_shown show_id(const pt_table *table, const pt_table_row *row, size_t end) {
    return pt_show(pt_spell_cell(pt_row_cell(row, pt_table_id_field(table, end)), row->texts));
}

static pontis_error *place_fault(const pt_table *table, const pt_table_row *row, pontis_error *err) {
    const pt_shown column = pt_table_column(table, row->field);
    const pt_place place = pt_builder_place(table->builder, pt_cell_origin(row, row->field));
    if (!table->store) return pt_error_prefix(err, "%s, %s", place.text, column.text);
    /* One line of a stored table's file may hold any number of rows. */
    if (table->plan.entity == PT_NODES)
        return pt_error_prefix(err, "%s, node %s, %s", place.text, show_id(table, row, 0).text, column.text);
    return pt_error_prefix(err, "%s, edge %s to %s, %s", place.text, show_id(table, row, 0).text,
                           show_id(table, row, 1).text, column.text);
}

pontis_error *pt_pass_deliver(pt_pass_lane *local, pt_table_row *row, pontis_error *err) {
    const pt_table *table = local->job->table;
    const pt_table_pass *pass = &local->job->pass;
    const bool has_dates = table->settings->date_format && !table->is_join;
    row->texts = &local->texts;
    if (!err && table->folders.count) err = append_folder_cells(table, row, &local->cells);
    for (size_t f = 0; (has_dates || table->fields.has_vectors) && !err && f < table->fields.count; f++)
        err = table->fields.at[f].parts ? gather_vector(&table->fields.at[f], row)
              : has_dates               ? reformat_date(table, row, f)
                                        : NULL;
    if (!err && table->id_scope) err = scope_ids(table, row);
    if (!err) err = pass->row(pass->context, local->lane, row);
    if (!err || row->field == PT_NO_FIELD) return err;
    if (!table->settings->build.skip_bad_rows) return place_fault(table, row, err);
    if (pass->is_preliminary) err = pt_error_ignore(err, PT_EDATA);
    return err ? pt_builder_bad_row(table->builder, row->origin, place_fault(table, row, err)) : NULL;
}

pontis_error *pt_pass_end_chunk(pt_pass_lane *local, pontis_error *err) {
    const pt_table_pass *pass = &local->job->pass;
    if (!err && pass->chunk_ended) err = pass->chunk_ended(pass->context, local->lane);
    pt_arena_free(&local->texts);
    return err;
}

void pt_pass_fail(pt_pass_state *job, pontis_error *err, uint64_t at) {
    if (!err) return;
    const bool earliest = at < job->failed_at;
    job->failure = earliest ? pt_error_first(err, job->failure) : pt_error_first(job->failure, err);
    if (earliest) job->failed_at = at;
}

void pt_pass_lane_free(pt_pass_lane *local) {
    pt_buffer_free(&local->cells);
    pt_arena_free(&local->texts);
}

pontis_error *pt_table_read(pt_table *table, pt_table_pass pass) {
    pt_pass_state job = {
        .table = table, .pass = pass, .lock = PTHREAD_MUTEX_INITIALIZER, .failed_at = UINT64_MAX};
    return (table->store          ? pt_read_stored_rows
            : table->open_batches ? pt_read_typed_rows
                                  : pt_read_text_rows)(&job);
}
