/* Delimited text with RFC 4180's quoting. One thread at a time cuts it into chunks of whole rows, which is
 * cheap, and any number split the chunks into cells. (libcsv can do neither apart from the other.) */
#pragma once

#include "tools/partition/names.h"
#include "tools/partition/text_file.h"

#define PT_CSV_CHUNK_BYTES ((size_t)256 << 10)
#define PT_CSV_LONGEST_ROW ((size_t)64 << 20)

typedef struct {
    char delimiter; /* ' ' stands for any run of spaces */
    char newline;
} pt_dialect;

typedef struct {
    const char *path;
    pt_text_file *file;
    pt_dialect dialect;
    pt_buffer rest; /* read, and in no chunk yet */
    bool ended;
    uint64_t line, chunk_count;
} pt_csv;

/* Zeroed is ready. */
typedef struct {
    pt_dialect dialect;
    pt_buffer text;
    size_t at;
    uint64_t number, line;

    /* The row that was split last. */
    uint64_t row_line;
    size_t cell_count;
    pt_buffer cells; /* pt_span */
} pt_csv_chunk;

/* Skips a byte order mark and leading comments, and takes the dialect from the next line. The path is kept.
 * Close *out in any case. */
pontis_error *pt_csv_open(const char *path, pt_csv *out);
/* The chunk has no text once the file has ended. */
pontis_error *pt_csv_next_chunk(pt_csv *csv, pt_csv_chunk *chunk);
void pt_csv_close(pt_csv *csv);

/* Splits the next row that is not blank; there are no cells once the chunk has ended. Blanks around a cell,
 * outside its quotes, are dropped. Cells last as long as the chunk's text. After an error, which gives only
 * the cause, the last cell is the bad one. */
pontis_error *pt_csv_next_row(pt_csv_chunk *chunk);
void pt_csv_chunk_free(pt_csv_chunk *chunk);
