/* Where a table starts: at its header or else its first row, below any titles. */
#include <ctype.h>

#include "tools/partition/tables/table_start.h"

static bool is_marked(pt_string_view text) {
    return text.length && (text.text[0] == '#' || text.text[0] == '%');
}

pontis_error *pt_start_try_header(pt_table_start *start, bool *complete) {
    *complete = false;
    if (!start->row.cell_count) return NULL;
    pt_string_view *names = pt_start_cells(start);
    pontis_error *err =
        pt_table_name_fields(start->table, start->options, names, start->row.cell_count, complete);
    if (!err && !*complete && is_marked(names[0])) {
        names[0] = (pt_string_view){names[0].text + 1, names[0].length - 1};
        err = pt_table_name_fields(start->table, start->options, names, start->row.cell_count, complete);
    }
    for (size_t f = 0; !err && *complete && f < start->row.cell_count; f++)
        err = pt_require_text(names[f], "the column name");
    return err;
}

/* A title does not have the header's shape, or else it stands apart. Other rows might be data, and are never
 * dropped on a guess. */
static pontis_error *check_titles(pt_table_start *start, size_t header, char delimiter) {
    const size_t columns = start->table->field_count;
    const bool stands_apart = header && start->lines[header].number > start->lines[header - 1].number + 1;
    for (size_t line = 0; line < header; line++) {
        pontis_error *err = pt_start_split_text(start, start->lines[line].text, delimiter);
        if (err) return err;
        size_t filled = 0;
        for (size_t i = 0; i < start->row.cell_count; i++) filled += pt_start_cells(start)[i].length > 0;
        const bool opens_with_number = pt_start_count_numbers(start, 1);
        const bool fits = start->row.cell_count == columns && (2 * filled > columns || opens_with_number);
        const bool may_be_row = columns > 1 || opens_with_number || header > 1;
        if (fits && may_be_row && !is_marked(start->lines[line].text) && (!stands_apart || opens_with_number))
            return PT_ERROR(
                PT_EDATA,
                "a header among the rows: if the lines above it are titles, add --skip_rows %s%" PRIu64
                ", and if it is a row, --header %sno",
                pt_table_scope(start->table).text, start->lines[header].number - 1,
                pt_table_scope(start->table).text);
    }
    return NULL;
}

static bool ends_empty(const pt_table_start *start) {
    return start->row.cell_count && !pt_start_cells(start)[start->row.cell_count - 1].length;
}

/* Some programs end each row with a delimiter but not the header, or the other way round. The first rows
 * decide for all, so that one with a cell too many or too few is still a bad one. */
static pontis_error *fit_header_to_rows(pt_table_start *start, size_t line, char delimiter) {
    pontis_error *err = pt_start_split_from(start, line, delimiter);
    const size_t columns = start->row.cell_count;
    bool widens = true, narrows = start->table->fields[start->table->field_count - 1].must_be_empty,
         complete = false;
    size_t rows = 0;
    for (; !err && rows < PT_ROWS_SAMPLED && (widens || narrows) && pt_start_next_row(start); rows++) {
        widens &= start->row.cell_count == columns + 1 && ends_empty(start);
        narrows &= start->row.cell_count + 1 == columns;
    }
    if (err || !rows || !(widens || narrows)) return err;
    err = pt_start_split_from(start, line, delimiter); /* the rows have left room for one more cell */
    if (err) return err;
    if (widens) pt_start_cells(start)[columns] = (pt_string_view){"", 0};
    start->row.cell_count = widens ? columns + 1 : columns - 1;
    return pt_start_try_header(start, &complete);
}

pontis_error *pt_start_find_header(pt_table_start *start, size_t *line) {
    pontis_error *err = NULL;
    for (*line = 0; *line < PT_MIN(start->line_count, PT_MAX_TITLES + 1); ++*line) {
        const char delimiter = pt_start_delimiter(start, *line);
        bool complete = false;
        err = pt_start_split_from(start, *line, delimiter);
        if (!err) err = pt_start_try_header(start, &complete);
        /* "Edges from here to there" is a title, if the next row has another shape. */
        if (!err && complete && delimiter == ' ' && *line + 1 < start->line_count) {
            complete = pt_start_next_row(start) == start->table->field_count ||
                       pt_start_delimiter(start, *line + 1) == ' ';
            /* And so is "Node attributes", above a header with as many words. */
            complete &= !start->row.cell_count || !(pt_string_view_is(pt_start_cells(start)[0], "id") ||
                                                    pt_string_view_is(pt_start_cells(start)[0], "src"));
        }
        if (!err && complete) err = check_titles(start, *line, delimiter);
        if (!err && complete) err = fit_header_to_rows(start, *line, delimiter);
        if (err || complete) return err;
    }
    *line = start->line_count;
    return NULL;
}

static bool has_letter(pt_string_view text) {
    while (text.length && !isalpha((unsigned char)text.text[text.length - 1])) text.length--;
    return text.length > 0;
}

pontis_error *pt_start_find_first_row(pt_table_start *start, size_t *first) {
    size_t row = 0, unmarked = 0;
    pontis_error *err = NULL;
    while (start->comments != PT_NO && unmarked + 1 < start->line_count &&
           is_marked(start->lines[unmarked].text))
        unmarked++;
    *first = unmarked;
    if (pt_is_open_ended(start->list)) return NULL; /* any line has the shape of such a row */
    for (row = unmarked; !err && row < start->line_count; row++) {
        err = pt_start_split_text(start, start->lines[row].text, pt_start_delimiter(start, row));
        if (pt_start_count_numbers(start, 2) == 2) break;
    }
    const bool above_numbers = row < start->line_count;
    if (!above_numbers) row = unmarked;
    const char delimiter = pt_start_delimiter(start, row);
    if (!err) err = pt_start_split_from(start, row, delimiter);
    const size_t columns = start->row.cell_count;
    for (*first = 0; !err && *first < row; ++*first) {
        const pt_string_view line = start->lines[*first].text;
        err = pt_start_split_text(start, line, delimiter);
        const bool is_note = above_numbers && start->comments != PT_NO && is_marked(line) &&
                             !pt_start_count_numbers(start, columns);
        if (!is_note && (start->row.cell_count == columns || start->row.cell_count == 0 ||
                         (is_marked(line) ? start->comments == PT_NO : !has_letter(line))))
            break;
    }
    return err;
}
