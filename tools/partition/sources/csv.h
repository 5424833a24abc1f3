/* Delimited text with RFC 4180's quoting. One thread at a time cuts it into chunks of whole rows, which is
 * cheap, and any number split the chunks into cells. (libcsv can do neither apart from the other.) */
#pragma once

#include "tools/partition/sources/stream.h"

#define PT_CSV_CHUNK_BYTES ((size_t)256 << 10)
#define PT_CSV_MAX_ROW ((size_t)64 << 20)
#define PT_CSV_MAX_CELLS ((size_t)1 << 20)
#define PT_CSV_ANY_COLUMNS SIZE_MAX
#define PT_CSV_HIVE '\1'

typedef struct {
    char delimiter; /* ' ' stands for any run of spaces and tabs, and ':' for "::", which has no quoting */
    char newline;
    bool no_quotes, no_comments;
    bool backslash_escapes; /* inside quotes, \" and \\ stand for their second character, as "" does */
} pt_dialect;

typedef struct {
    const char *path;
    pt_stream *stream;
    pt_dialect dialect;
    bool ended;
    uint64_t line, chunk_count;
} pt_csv;

/* Zeroed is ready. */
typedef struct {
    pt_dialect dialect;
    pt_buffer text;
    size_t at;
    uint64_t number, line;

    size_t columns;          /* if set, a line such as "#note" with another number of cells is a comment */
    uint64_t comments;       /* passed so far */
    uint64_t ambiguous_line; /* the first comment that would also pass for a row */

    /* The row that was split last. */
    uint64_t row_line;
    size_t cell_count, bad_cell;
    pt_buffer cells; /* pt_string_view */
} pt_csv_chunk;

/* Finds the kind of line end; the caller sets the rest of the dialect. Close *out in any case. */
pontis_error *pt_csv_open(const pt_input_file *file, const char *encoding, pt_csv *out);
/* Before the first chunk: the next line without its end, which lasts until the next call. It has no text once
 * the file has ended. */
pontis_error *pt_csv_peek_line(pt_csv *csv, pt_string_view *line);
void pt_csv_pass_line(pt_csv *csv, pt_string_view line);
/* The chunk has no text once the file has ended. */
pontis_error *pt_csv_next_chunk(pt_csv *csv, pt_csv_chunk *chunk);
void pt_csv_close(pt_csv *csv);

/* "# python" and "%%" are comments anywhere, but "#python" may be an id. The line is not empty. */
bool pt_csv_is_comment(pt_dialect dialect, const char *line, const char *end);
/* If the line opens a text format that is no table, such as GraphML: its name, and how to convert it. */
const char *pt_csv_other_format(pt_string_view line);
/* The delimiter that a line suggests. */
char pt_csv_guess_delimiter(pt_string_view line);

/* Splits the next row that is neither blank nor a comment; there are no cells once the chunk has ended.
 * Blanks around a cell, outside its quotes, are dropped. Cells last as long as the chunk's text. An error
 * gives only the cause, and sets `bad_cell`. After a PT_EDATA the next row can be split. */
pontis_error *pt_csv_next_row(pt_csv_chunk *chunk);
void pt_csv_chunk_free(pt_csv_chunk *chunk);
