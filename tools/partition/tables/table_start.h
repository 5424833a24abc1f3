/* The start of a file: its delimiter, the titles above the table, and the header or what stands for it. */
#pragma once

#include "tools/partition/tables/table.h"

#define PT_MAX_TITLES 30
#define PT_ROWS_SAMPLED 1000

typedef struct {
    pt_table *table;
    const pt_partition_settings *settings;
    pt_column_options *options;
    pt_layout_choice *listed; /* the --columns that holds, or NULL */
    const char *list;         /* of columns, from that or the plan */
    char delimiter;           /* if it is given */
    pt_answer header, comments;
    uint64_t skip_rows;
    bool skips_in_all;   /* --skip_rows does not name this table */
    pt_buffer preamble;  /* the lines below those skipped and above the rows; all but comments are empty */
    pt_buffer comment;   /* the last of them, less its marks */
    pt_buffer skipped;   /* the last line that --skip_rows took */
    pt_csv_chunk window; /* the first rows, which are never split in place */
    pt_csv_chunk row;    /* a copy, split from one line on */
    size_t line_count;   /* that are neither blank nor comments */
    struct {
        pt_string_view text;
        uint64_t number;
    } lines[PT_MAX_TITLES + 2];
} pt_table_start;

static inline pt_string_view *pt_start_cells(const pt_table_start *start) {
    return start->row.cells.data;
}

/* Passes what --skip_rows takes, blank lines, comments and Excel's "sep=". */
pontis_error *pt_start_pass_preamble(pt_table_start *start, pt_csv *csv);
/* Fills `lines` from the window. */
void pt_start_list_lines(pt_table_start *start);
char pt_start_delimiter(const pt_table_start *start, size_t line);
pt_string_view pt_start_line_below(const pt_table_start *start, size_t line);
/* Each splits the first row of a copy into `row`: of the text, or of the window from that line on. */
pontis_error *pt_start_split_text(pt_table_start *start, pt_string_view text, char delimiter);
pontis_error *pt_start_split_from(pt_table_start *start, size_t line, char delimiter);
/* A row that cannot be split has no cells here: its fault comes again when the table is read. */
size_t pt_start_next_row(pt_table_start *start);
/* Among the first `cells` of the row. */
size_t pt_start_count_numbers(const pt_table_start *start, size_t cells);

/* Takes the row that was split last for the header, "#" and all. */
pontis_error *pt_start_try_header(pt_table_start *start, bool *complete);
/* Leaves *line at the count if there is none. */
pontis_error *pt_start_find_header(pt_table_start *start, size_t *line);
/* Without a header, titles are told by standing above numbers, or by a mark, and by their other shape. */
pontis_error *pt_start_find_first_row(pt_table_start *start, size_t *first);

/* As SNAP writes it: "# FromNodeId ToNodeId". */
pontis_error *pt_start_try_comment(pt_table_start *start, size_t columns, bool *complete);
pontis_error *pt_start_name_without_header(pt_table_start *start, size_t line);
/* Refuses what may be misread in the first lines, and notes in the table what only a whole pass can tell.
 * `is_named` says that the line names the ids. */
pontis_error *pt_start_review(pt_table_start *start, size_t line, bool is_named);
/* Refuses comments above the table that may be rows. */
pontis_error *pt_start_review_comments(pt_table_start *start, size_t line);
