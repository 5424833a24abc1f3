/* Opens a table in a file: settles its dialect and its fields from the first lines. */
#include <xxhash.h>

#include "tools/partition/tables/cell.h"
#include "tools/partition/tables/table_start.h"

static void follow(pt_table *table, const pt_table *first_part) {
    table->plan = first_part->plan;
    table->field_count = first_part->field_count;
    table->fields = first_part->fields;
    memcpy(table->field_of, first_part->field_of, sizeof table->field_of);
    table->has_unnamed = first_part->has_unnamed;
    table->has_vectors = first_part->has_vectors;
    table->open_ended = first_part->open_ended;
    table->has_attributes = first_part->has_attributes;
    table->dialect.delimiter = first_part->dialect.delimiter;
}

static pontis_error *hash_first_row(pt_table_start *start, size_t line) {
    pt_table *table = start->table;
    pontis_error *err = pt_start_split_from(start, line, table->dialect.delimiter);
    for (size_t i = 0; !err && i < start->row.cell_count; i++)
        table->first_row_hash = XXH3_64bits_withSeed(pt_start_cells(start)[i].text,
                                                     pt_start_cells(start)[i].length, table->first_row_hash);
    return err;
}

/* Though an option names the columns, the header in the row still says what kinds the ids are. */
static pontis_error *keep_id_headings(pt_table_start *start) {
    pt_table *table = start->table;
    for (size_t f = 0; f < PT_MIN(table->field_count, start->row.cell_count); f++) {
        const pt_string_view cell = pt_start_cells(start)[f];
        if (table->fields[f].role > PT_ROLE_DST) continue;
        table->fields[f].replaced_heading = pt_arena_text(&table->memory, cell.text, cell.length);
        if (!table->fields[f].replaced_heading) return pt_out_of_memory();
    }
    return NULL;
}

/* A later part has the columns of the first, unless a comment above it names its own. */
static pontis_error *name_later_part(pt_table_start *start, const pt_table *first_part, size_t line) {
    pt_table *table = start->table;
    bool complete = false;
    pontis_error *err = start->comment.size && !start->list && !table->has_header
                            ? pt_start_try_comment(start, first_part->field_count, &complete)
                            : NULL;
    if (err || complete) return err ? err : pt_table_accept_fields(table, start->options);
    follow(table, first_part);
    const pt_layout_choice *told = pt_table_choice(table, start->options, PT_HEADER);
    if (told && pt_string_view_is(told->table, table->feed->name)) return NULL;
    if (table->has_header) err = hash_first_row(start, line);
    table->has_header &= table->first_row_hash == first_part->first_row_hash;
    return err;
}

static pontis_error *find_fields(pt_table_start *start, const pt_table *first_part, size_t *line) {
    pt_table *table = start->table;
    const pt_answer choice = start->header;
    const bool renames = choice == PT_YES && start->listed;
    *line = start->line_count;
    pontis_error *err = choice == PT_NO || renames ? NULL : pt_start_find_header(start, line);
    const bool is_named = *line < start->line_count;
    if (!err && !is_named) *line = 0;
    if (!err && !is_named && choice == PT_AUTO && !first_part) err = pt_start_find_first_row(start, line);
    if (err) return err;
    table->has_header = is_named || choice == PT_YES;
    table->first_line = start->lines[*line].number;
    table->dialect.delimiter = pt_start_delimiter(start, *line);
    const bool has_own_list = start->listed && start->listed->table.text && !start->listed->used;
    if (!is_named && first_part && !has_own_list) {
        err = name_later_part(start, first_part, *line);
    } else {
        if (!is_named) err = pt_start_name_without_header(start, *line);
        if (!err) err = pt_table_accept_fields(table, start->options);
        if (!err && table->has_header) err = hash_first_row(start, *line);
        if (!err && table->has_header && !is_named) err = keep_id_headings(start);
    }
    return err || table->plan.generated ? err : pt_start_review(start, *line, is_named);
}

/* Spreadsheets put semicolons between cells where the comma is the decimal mark. */
static pontis_error *find_decimal(pt_table_start *start, size_t line, pt_decimal *decimal) {
    *decimal = start->table->plan.generated ? PT_DECIMAL_POINT : start->settings->decimal;
    if (*decimal || start->table->dialect.delimiter != ';') return NULL;
    *decimal = PT_DECIMAL_EITHER;
    pontis_error *err = pt_start_split_from(start, line, ';');
    for (size_t rows = 0; !err && rows < PT_ROWS_SAMPLED && start->row.cell_count;
         rows++, pt_start_next_row(start))
        for (size_t i = 0; i < start->row.cell_count; i++)
            if (pt_is_decimal_comma(pt_start_cells(start)[i])) *decimal = PT_DECIMAL_LIKELY_COMMA;
    return err;
}

static pontis_error *read_start(pt_table_start *start, const pt_table *first_part) {
    pt_table *table = start->table;
    const bool edges = table->plan.entity == PT_EDGES;
    size_t line = 0;
    table->dialect = start->window.dialect;
    pt_start_list_lines(start);
    if (!start->line_count && !table->plan.generated) return NULL;
    pontis_error *err = find_fields(start, first_part, &line);
    if (err)
        return pt_error_prefix(err, "%s, line %" PRIu64, table->feed->name,
                               start->lines[line < start->line_count ? line : 0].number);
    pt_source source = {
        table->feed->name, "line",
        .id_columns = {pt_table_column(table, table->field_of[edges ? PT_ROLE_SRC : PT_ROLE_ID]),
                       pt_table_column(table, table->field_of[PT_ROLE_DST])}};
    err = pt_start_review_comments(start, line);
    pt_decimal decimal = PT_DECIMAL_UNKNOWN;
    if (!err) err = find_decimal(start, line, &decimal);
    source.tag = (int)decimal;
    return err ? err : pt_builder_add_source(table->builder, source, &table->origin);
}

static pontis_error *open_file(const pt_table *table, pt_csv *out) {
    const pt_partition_settings *settings = table->settings;
    pontis_error *err = pt_csv_open(table->feed, table->plan.generated ? NULL : settings->encoding, out);
    out->dialect.no_quotes = settings->no_quotes;
    out->dialect.backslash_escapes = settings->backslash_escapes;
    return err;
}

static uint64_t take_choice(pt_table_start *start, pt_layout_option option, uint64_t otherwise) {
    pt_layout_choice *choice = pt_table_choice(start->table, start->options, option);
    if (!choice) return otherwise;
    choice->used = true;
    if (option == PT_SKIP_ROWS) start->skips_in_all = !choice->table.text;
    return choice->number;
}

pontis_error *pt_table_open(pt_table *table, const pt_table *first_part, pt_column_options *options) {
    static const char delimiters[] = {0, ',', '\t', ';', '|', ' ', ':', PT_CSV_HIVE};
    const pt_partition_settings *settings = table->settings;
    pt_table_start start = {table, settings, options, .listed = pt_table_choice(table, options, PT_COLUMNS),
                            .delimiter = table->plan.generated ? '\t' : table->plan.delimiter};
    start.list = start.listed ? start.listed->value : table->plan.columns;
    start.header = start.delimiter ? PT_NO : (pt_answer)take_choice(&start, PT_HEADER, PT_AUTO);
    start.comments = (pt_answer)take_choice(&start, PT_COMMENTS, PT_AUTO);
    start.skip_rows = take_choice(&start, PT_SKIP_ROWS, 0);
    if (!start.delimiter) start.delimiter = delimiters[settings->delimiter];
    pt_csv csv;
    pontis_error *err = open_file(table, &csv);
    csv.dialect.no_comments = start.comments == PT_NO;
    if (!err) err = pt_start_pass_preamble(&start, &csv);
    if (!err) err = pt_csv_next_chunk(&csv, &start.window);
    if (!err) err = read_start(&start, first_part);
    pt_buffer_free(&start.preamble);
    pt_buffer_free(&start.comment);
    pt_buffer_free(&start.skipped);
    pt_csv_chunk_free(&start.window);
    pt_csv_chunk_free(&start.row);
    pt_csv_close(&csv);
    return err;
}

pontis_error *pt_table_open_rows(const pt_table *table, pt_csv *out) {
    pontis_error *err = open_file(table, out);
    for (pt_string_view line = {"", 0}; !err && line.text && out->line < table->first_line;) {
        err = pt_csv_peek_line(out, &line);
        if (!err) pt_csv_pass_line(out, line);
    }
    out->dialect = table->dialect;
    return err;
}
