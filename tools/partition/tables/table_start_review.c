/* First lines that can be read in two ways. Each is refused, with the option that decides. */
#include "common/base/text.h"
#include "tools/partition/tables/cell.h"
#include "tools/partition/tables/table_start.h"

#define NO_COINCIDENCE 20 /* so many rows do not fit a pattern by chance */

/* What the rows below the first line show. */
typedef struct {
    size_t rows;
    bool opens_with_text, has_text_ids;
    bool has_numbers[2]; /* among the ids at each end */
    bool is_ragged;      /* some differ in length from the first line */
    uint64_t highest_id;
    uint64_t imbalance; /* 0 if each edge is listed both ways */
} sample;

static size_t id_field(const pt_table *table, size_t end) {
    return table->field_of[table->plan.entity == PT_EDGES ? PT_ROLE_SRC + end : PT_ROLE_ID];
}

static bool has_number_at(const pt_table_start *start, size_t field) {
    float value = 0;
    return field < start->row.cell_count && pt_parse_float(pt_start_cells(start)[field], &value);
}

static bool read_count(const pt_table_start *start, size_t field, uint64_t *count) {
    return field < start->row.cell_count &&
           pt_parse_u64(pt_start_cells(start)[field].text, pt_start_cells(start)[field].length, count);
}

/* Goes on from the row that was split last. */
static sample sample_rows(pt_table_start *start) {
    sample seen = {0};
    const size_t width = start->row.cell_count;
    start->row.columns = start->table->open_ended ? PT_CSV_ANY_COLUMNS : start->table->field_count;
    for (; seen.rows < PT_ROWS_SAMPLED && pt_start_next_row(start); seen.rows++) {
        seen.opens_with_text |= pt_start_cells(start)[0].length && !has_number_at(start, 0);
        seen.is_ragged |= start->row.cell_count != width;
        uint64_t ids[2] = {0};
        for (size_t end = 0; end < 2; end++) {
            const bool is_number = read_count(start, id_field(start->table, end), &ids[end]);
            seen.has_text_ids |= !is_number;
            seen.has_numbers[end] |= has_number_at(start, id_field(start->table, end));
            if (is_number) seen.highest_id = PT_MAX(seen.highest_id, ids[end]);
        }
        seen.imbalance += ids[0] * ids[1] * (ids[0] - ids[1]) + ids[0] - ids[1];
    }
    start->row.columns = 0;
    return seen;
}

static pontis_error *refuse_first_line(const pt_table *table, const char *what) {
    const pt_place scope = pt_table_scope(table);
    return PT_ERROR(PT_EDATA, "this may be a row, or %s: say which with --header %syes or --header %sno",
                    what, scope.text, scope.text);
}

/* As pandas heads the columns of a frame that has no names: 0,1,2 on the file's first line, after an empty
 * cell if it writes the index too. It takes any delimiter, and the rows below may be any, so nothing in them
 * shows that the line is an edge. */
static bool numbers_the_columns(const pt_table_start *start) {
    const size_t first = start->row.cell_count && !pt_start_cells(start)[0].length;
    bool matches = start->table->first_line == 1 && start->row.cell_count > first + 1;
    uint64_t number = 0;
    for (size_t i = first; matches && i < start->row.cell_count; i++)
        matches = read_count(start, i, &number) && number == i - first;
    return matches;
}

/* "4 3" or "4 4 3" may count the nodes and the edges, in either order. A pass then counts the rows. */
static void note_counts(pt_table_start *start, sample below) {
    uint64_t counts[2] = {0};
    if (!read_count(start, 0, &counts[0]) || !read_count(start, start->row.cell_count - 1, &counts[1]))
        return;
    start->table->may_list_both_ways = !below.imbalance || below.rows >= NO_COINCIDENCE;
    for (size_t i = 0; i < 2; i++) {
        const bool nodes_fit = counts[!i] >= PT_MAX(below.highest_id, 2) && counts[!i] / 2 <= counts[i];
        if (counts[i] > 1 && (nodes_fit || counts[i] >= NO_COINCIDENCE))
            start->table->counted_rows[i] = counts[i];
    }
}

static pontis_error *review_unnamed(pt_table_start *start, size_t line, sample below) {
    const pt_table *table = start->table;
    const pt_place scope = pt_table_scope(table);
    const size_t ids[] = {id_field(table, 0), id_field(table, 1)};
    if (!start->header && !start->skip_rows && table->plan.entity == PT_EDGES) note_counts(start, below);
    if (start->header == PT_NO) return NULL;
    const bool fits = start->row.cell_count == table->field_count;
    if (numbers_the_columns(start)) {
        /* A frame's rows have one length, unless some are damaged. */
        const bool may_be_frame = below.rows && (below.is_ragged ? fits && !table->open_ended &&
                                                                       start->settings->build.skip_bad_rows
                                                                 : fits || table->open_ended);
        return may_be_frame && !table->has_header
                   ? refuse_first_line(table, "pandas' numbers for the columns")
                   : NULL;
    }
    if (!fits) return NULL;
    if (table->has_header) {
        const bool is_for_all = *scope.text && !pt_table_choice(table, start->options, PT_HEADER)->table.text;
        return is_for_all && has_number_at(start, ids[0])
                   ? refuse_first_line(table, "a header, as in the other tables")
                   : NULL;
    }
    if (pt_start_count_numbers(start, table->field_count)) return NULL;
    const pt_string_view *cells = pt_start_cells(start);
    const bool by_words =
        table->plan.entity == PT_EDGES
            ? pt_resemble_headings(cells[ids[0]], cells[ids[1]], pt_start_line_below(start, line))
            : pt_resembles_heading(cells[ids[0]]);
    return by_words || start->header == PT_YES || (pt_start_next_row(start) && has_number_at(start, ids[0]))
               ? refuse_first_line(table, "a header")
               : NULL;
}

/* One table's title may be where another has its first row. */
static pontis_error *review_skipped(pt_table_start *start, sample below) {
    const pt_table *table = start->table;
    if (!start->skips_in_all || !*pt_table_scope(table).text) return NULL;
    pontis_error *err = pt_start_split_text(start, (pt_string_view){start->skipped.data, start->skipped.size},
                                            table->dialect.delimiter);
    if (err || start->row.cell_count != table->field_count ||
        !(below.has_text_ids || has_number_at(start, id_field(table, 0))))
        return err;
    return PT_ERROR(PT_EDATA,
                    "--skip_rows holds for all tables, and here the line above may be a row: name each table "
                    "that it is for, as in --skip_rows FILE=%" PRIu64,
                    start->skip_rows);
}

pontis_error *pt_start_review(pt_table_start *start, size_t line, bool is_named) {
    pt_table *table = start->table;
    pontis_error *err = pt_start_split_from(start, line, table->dialect.delimiter);
    if (err) return err;
    const sample below = sample_rows(start);
    err = pt_start_split_from(start, line, table->dialect.delimiter);
    const bool opens_with_text =
        below.opens_with_text || (table->has_header ? !below.rows : !has_number_at(start, 0));
    table->doubts_comments = start->comments == PT_AUTO && opens_with_text;
    table->has_number_ids = below.has_numbers[0] && below.has_numbers[1];
    if (!err && !is_named) err = review_unnamed(start, line, below);
    return err || table->has_header ? err : review_skipped(start, below);
}

pontis_error *pt_start_review_comments(pt_table_start *start, size_t line) {
    const pt_table *table = start->table;
    if (table->has_header || !table->doubts_comments) return NULL;
    if (table->open_ended && line) return pt_table_refuse_comment(table, start->lines[0].number);
    pt_csv_chunk above = {table->dialect, start->preamble, .line = start->skip_rows + 1,
                          .columns = table->open_ended ? PT_CSV_ANY_COLUMNS : table->field_count};
    pontis_error *err = pt_csv_next_row(&above);
    pt_buffer_free(&above.cells);
    return err || !above.doubtful_line ? err : pt_table_refuse_comment(table, above.doubtful_line);
}
