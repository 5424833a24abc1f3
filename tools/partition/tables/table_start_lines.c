/* The first lines of a file, and trial splits of them into cells. */
#include "tools/partition/schema/cell.h"
#include "tools/partition/tables/table_start.h"

static bool is_blank_line(pt_string_view line) {
    while (line.length && line.text[line.length - 1] && strchr(" \t\r,;\"", line.text[line.length - 1]))
        line.length--;
    return !line.length;
}

pontis_error *pt_start_pass_preamble(pt_table_start *start, pt_csv *csv) {
    static const char excel[] = "sep=";
    const size_t skipped = start->skip_rows;
    for (pt_string_view line;; pt_csv_pass_line(csv, line)) {
        pontis_error *err = pt_csv_peek_line(csv, &line);
        if (err || !line.text) return err;
        if (csv->line == skipped) err = pt_buffer_append(&start->skipped, line.text, line.length);
        if (err) return err;
        if (csv->line <= skipped) continue;
        const size_t length = line.length - (line.length && line.text[line.length - 1] == '\r');
        if (length == sizeof excel && !memcmp(line.text, excel, strlen(excel)) &&
            strchr(",;\t|", line.text[length - 1])) {
            if (!start->delimiter) start->delimiter = line.text[length - 1];
        } else if (line.length && pt_csv_is_comment(csv->dialect, line.text, line.text + line.length)) {
            size_t marks = 0;
            while (marks < length && (line.text[marks] == line.text[0] || line.text[marks] == ' ')) marks++;
            start->comment.size = 0;
            err = pt_buffer_append(&start->comment, line.text + marks, length - marks);
            if (!err && start->preamble.size < PT_CSV_CHUNK_BYTES)
                err = pt_buffer_append(&start->preamble, line.text, length);
        } else if (!is_blank_line(line)) {
            csv->dialect.delimiter = start->delimiter ? start->delimiter : pt_csv_guess_delimiter(line);
            const bool is_told = start->table->plan.generated || start->header;
            const char *language = is_told ? NULL : pt_csv_other_format(line);
            if (language) return PT_ERROR(PT_EDATA, "%s is %s", csv->path, language);
            if (!memchr(line.text, 0, line.length)) return NULL;
            return PT_ERROR(PT_EDATA, "%s is not UTF-8 text: line %" PRIu64 " has a NUL byte", csv->path,
                            csv->line);
        }
        if (!err && start->preamble.size < PT_CSV_LONGEST_ROW)
            err = pt_buffer_append(&start->preamble, &csv->dialect.newline, 1);
        if (err) return err;
    }
}

void pt_start_list_lines(pt_table_start *start) {
    const char *at = start->window.text.data, *end = at + start->window.text.size;
    for (uint64_t number = start->window.line; at < end && start->line_count < PT_COUNT(start->lines);
         number++) {
        const char *line_end = memchr(at, start->window.dialect.newline, (size_t)(end - at));
        const pt_string_view line = {at, (size_t)(line_end - at)};
        if (!is_blank_line(line) && !pt_csv_is_comment(start->window.dialect, at, end)) {
            start->lines[start->line_count].text = line;
            start->lines[start->line_count++].number = number;
        }
        at = line_end + 1;
    }
}

char pt_start_delimiter(const pt_table_start *start, size_t line) {
    return start->delimiter ? start->delimiter : pt_csv_guess_delimiter(start->lines[line].text);
}

pt_string_view pt_start_line_below(const pt_table_start *start, size_t line) {
    return line + 1 < start->line_count ? start->lines[line + 1].text : (pt_string_view){"", 0};
}

size_t pt_start_next_row(pt_table_start *start) {
    pontis_error *fault = pt_csv_next_row(&start->row);
    if (fault) start->row.cell_count = 0;
    pt_error_free(fault);
    return start->row.cell_count;
}

pontis_error *pt_start_split_text(pt_table_start *start, pt_string_view text, char delimiter) {
    pt_csv_chunk *row = &start->row;
    row->dialect = start->window.dialect;
    row->dialect.delimiter = delimiter;
    row->at = row->text.size = row->cell_count = 0;
    pontis_error *err = pt_buffer_append(&row->text, text.text, text.length);
    if (!err) err = pt_buffer_append(&row->text, &row->dialect.newline, 1);
    if (!err) pt_start_next_row(start);
    return err;
}

pontis_error *pt_start_split_from(pt_table_start *start, size_t line, char delimiter) {
    const char *from = start->lines[line].text.text,
               *end = (char *)start->window.text.data + start->window.text.size;
    return pt_start_split_text(start, (pt_string_view){from, (size_t)(end - from)}, delimiter);
}

size_t pt_start_count_numbers(const pt_table_start *start, size_t cells) {
    size_t numbers = 0;
    float value = 0;
    for (size_t i = 0; i < PT_MIN(cells, start->row.cell_count); i++)
        numbers += pt_parse_float(pt_start_cells(start)[i], &value);
    return numbers;
}
