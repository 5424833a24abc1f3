#include "tools/partition/csv.h"

#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static bool starts_with(const pt_buffer *text, const char *start) {
    return text->size >= strlen(start) && !memcmp(text->data, start, strlen(start));
}

static pontis_error *refuse_other_formats(const pt_csv *csv) {
    static const struct {
        const char *magic, *advice;
    } formats[] = {
        {"\xff\xfe", "UTF-16 or UTF-32: save it as UTF-8"},
        {"\xfe\xff", "UTF-16: save it as UTF-8"},
        {"\x28\xb5\x2f\xfd", "compressed with zstd: unpack it, or use gzip"},
        {"\xfd\x37zXZ", "compressed with xz: unpack it, or use gzip"},
        {"BZh91AY", "compressed with bzip2: unpack it, or use gzip"},
        {"PK\x03\x04", "a zip archive or a spreadsheet: save the table as CSV"},
        {"PAR1\x15", "a Parquet file: save the table as CSV"},
        {"\x93NUMPY", "a NumPy array: give its folder to --numpy"},
    };
    for (size_t i = 0; i < PT_COUNT(formats); i++)
        if (starts_with(&csv->rest, formats[i].magic))
            return PT_ERROR(PT_EDATA, "%s is %s", csv->path, formats[i].advice);
    return NULL;
}

/* Reads on until `text` is twice as long, or a chunk. */
static pontis_error *read_more(pt_csv *csv, pt_buffer *text) {
    if (text->size >= PT_CSV_LONGEST_ROW)
        return PT_ERROR(PT_EDATA,
                        "%s, line %" PRIu64 ": the row is longer than %zu MiB; is a quote left open?",
                        csv->path, csv->line, PT_CSV_LONGEST_ROW >> 20);
    const size_t room = PT_MAX(text->size, PT_CSV_CHUNK_BYTES);
    size_t got = 0;
    pontis_error *err = pt_buffer_reserve(text, text->size + room, 1);
    if (!err) err = pt_text_file_read(csv->file, (char *)text->data + text->size, room, &got);
    text->size += got;
    csv->ended = got < room;
    return err;
}

static void drop_front(pt_buffer *text, size_t bytes) {
    text->size -= bytes;
    memmove(text->data, (char *)text->data + bytes, text->size);
}

/* "#python" may be an id, but "# python" and "%%MatrixMarket" are not. Excel writes "sep=;". */
static bool is_blank_or_comment(const char *line, size_t length) {
    if (length > strlen("sep=") && length <= strlen("sep=;\r") && !memcmp(line, "sep=", strlen("sep=")))
        return true;
    const bool marked = length && (line[0] == '#' || line[0] == '%');
    if (marked && (length == 1 || line[1] == ' ' || line[1] == '\r' || line[1] == line[0])) return true;
    while (length && line[length - 1] && strchr(" \t\r,;", line[length - 1])) length--;
    return !length;
}

static char find_delimiter(const char *line, size_t length) {
    size_t counts[256] = {0};
    bool quoted = false;
    while (length && (line[length - 1] == ' ' || line[length - 1] == '\r')) length--;
    for (size_t i = 0; i < length; i++) {
        quoted ^= line[i] == '"';
        counts[(unsigned char)line[i]] += !quoted;
    }
    if (counts['\t']) return '\t';
    if (counts[';'] && counts[';'] >= counts[',']) return ';';
    if (counts[',']) return ',';
    if (counts['|']) return '|';
    return counts[' '] ? ' ' : ',';
}

static pontis_error *find_dialect(pt_csv *csv) {
    pt_buffer *rest = &csv->rest;
    const char *carriage_return = memchr(rest->data, '\r', rest->size);
    const bool only_returns = carriage_return && !memchr(rest->data, '\n', rest->size) &&
                              (csv->ended || carriage_return + 1 < (char *)rest->data + rest->size);
    csv->dialect = (pt_dialect){',', only_returns ? '\r' : '\n'};
    for (size_t at = 0;;) {
        const char *line = (char *)rest->data + at,
                   *end = memchr(line, csv->dialect.newline, rest->size - at);
        const size_t length = end ? (size_t)(end - line) : rest->size - at;
        const bool skipped = is_blank_or_comment(line, length);
        if (end && skipped) {
            at += length + 1;
            csv->line++;
            continue;
        }
        if (end || csv->ended) {
            if (memchr(line, 0, length))
                return PT_ERROR(PT_EDATA, "%s is not UTF-8 text: line %" PRIu64 " has a NUL byte", csv->path,
                                csv->line);
            csv->dialect.delimiter = find_delimiter(line, length);
            drop_front(rest, skipped ? rest->size : at);
            return NULL;
        }
        drop_front(rest, at);
        at = 0;
        pontis_error *err = read_more(csv, rest);
        if (err) return err;
    }
}

pontis_error *pt_csv_open(const char *path, pt_csv *out) {
    *out = (pt_csv){.path = path, .line = 1};
    pontis_error *err = pt_text_file_open(path, &out->file);
    if (!err) err = read_more(out, &out->rest);
    if (!err) err = refuse_other_formats(out);
    while (!err && starts_with(&out->rest, BYTE_ORDER_MARK)) drop_front(&out->rest, strlen(BYTE_ORDER_MARK));
    return err ? err : find_dialect(out);
}

void pt_csv_close(pt_csv *csv) {
    pt_text_file_close(csv->file);
    pt_buffer_free(&csv->rest);
}

PT_INLINE bool is_blank(pt_dialect dialect, char c) {
    if (c == '\t') return dialect.delimiter != '\t' && dialect.delimiter != ' ';
    return c == ' ' || (c == '\r' && dialect.newline != '\r');
}

/* Anywhere but at the start of a cell, a quote is an ordinary character. */
static bool opens_cell(pt_dialect dialect, const char *start, const char *quote) {
    while (quote > start && quote[-1] != dialect.delimiter && is_blank(dialect, quote[-1])) quote--;
    return quote == start || quote[-1] == dialect.delimiter || quote[-1] == dialect.newline;
}

/* NULL if the cell is still open at `end`. */
static const char *closing_quote(const char *opening, const char *end) {
    for (const char *at = opening + 1; at < end; at += 2) {
        at = memchr(at, '"', (size_t)(end - at));
        if (!at || at + 1 == end || at[1] != '"') return at;
    }
    return NULL;
}

/* The length of the whole rows at the start of the text. */
static size_t whole_rows(pt_dialect dialect, const pt_buffer *text) {
    const char *start = text->data, *end = start + text->size;
    size_t length = 0;
    for (const char *at = start; at < end; at++) {
        const char *quote = memchr(at, '"', (size_t)(end - at));
        const char *newline = memrchr(at, dialect.newline, (size_t)((quote ? quote : end) - at));
        if (newline) length = (size_t)(newline + 1 - start);
        at = quote && opens_cell(dialect, start, quote) ? closing_quote(quote, end) : quote;
        if (!at) break;
    }
    return length;
}

PT_VECTORIZED static size_t count_lines(const char *text, size_t length, char newline) {
    uint32_t count = 0;
    for (size_t i = 0; i < length; i++) count += text[i] == newline;
    return count;
}

pontis_error *pt_csv_next_chunk(pt_csv *csv, pt_csv_chunk *chunk) {
    pt_buffer *text = &chunk->text;
    chunk->dialect = csv->dialect;
    chunk->number = csv->chunk_count++;
    chunk->line = csv->line;
    chunk->at = text->size = 0;
    pontis_error *err = pt_buffer_append(text, csv->rest.data, csv->rest.size);
    size_t length = 0;
    while (!err && !csv->ended && !(length = whole_rows(csv->dialect, text))) err = read_more(csv, text);
    if (!err && csv->ended) {
        if (text->size) err = pt_buffer_append(text, &csv->dialect.newline, 1);
        length = text->size;
    }
    csv->rest.size = 0;
    if (!err) err = pt_buffer_append(&csv->rest, (char *)text->data + length, text->size - length);
    text->size = err ? 0 : length;
    csv->line += count_lines(text->data, text->size, csv->dialect.newline);
    return err;
}

/* Halves doubled quotes in place, and leaves *at after the closing one. */
static pontis_error *split_quoted(pt_csv_chunk *chunk, char **at, pt_span *cell) {
    const char *closing = closing_quote(*at, (char *)chunk->text.data + chunk->text.size);
    if (!closing) return PT_ERROR(PT_EDATA, "a quote opens here and is never closed");
    char *from = *at + 1, *into = from;
    cell->text = from;
    for (; from < closing; from += 1 + (*from == '"')) {
        chunk->line += *from == chunk->dialect.newline;
        *into++ = *from;
    }
    cell->length = (size_t)(into - cell->text);
    const pt_dialect dialect = chunk->dialect;
    for (from++; *from != dialect.delimiter && is_blank(dialect, *from);) from++;
    *at = from;
    if (*from == dialect.delimiter || *from == dialect.newline) return NULL;
    return PT_ERROR(PT_EDATA, "text follows the closing quote: inside quotes, write a quote twice");
}

/* The text ends in a newline, which stops every scan. */
static pontis_error *split_row(pt_csv_chunk *chunk, size_t *filled) {
    const pt_dialect dialect = chunk->dialect;
    char *at = (char *)chunk->text.data + chunk->at;
    pontis_error *err = NULL;
    chunk->row_line = chunk->line;
    chunk->cell_count = 0;
    do {
        while (is_blank(dialect, *at)) at++;
        if (dialect.delimiter == ' ' && *at == dialect.newline) continue;
        chunk->cells.size = chunk->cell_count++ * sizeof(pt_span);
        if (chunk->cells.size + sizeof(pt_span) > chunk->cells.capacity)
            err = pt_buffer_reserve(&chunk->cells, chunk->cell_count, sizeof(pt_span));
        if (err) return err;
        pt_span cell = {at, 0};
        if (*at == '"') {
            err = split_quoted(chunk, &at, &cell);
        } else {
            while (*at != dialect.delimiter && *at != dialect.newline) at++;
            cell.length = (size_t)(at - cell.text);
            while (cell.length && is_blank(dialect, cell.text[cell.length - 1])) cell.length--;
        }
        ((pt_span *)chunk->cells.data)[chunk->cell_count - 1] = cell;
        *filled += cell.length;
    } while (!err && *at++ != dialect.newline);
    chunk->at = (size_t)(at - (char *)chunk->text.data);
    chunk->line++;
    return err;
}

pontis_error *pt_csv_next_row(pt_csv_chunk *chunk) {
    pontis_error *err = NULL;
    size_t filled = 0;
    while (!err && !filled && chunk->at < chunk->text.size) {
        err = split_row(chunk, &filled);
        /* Where spaces separate cells, "# note" would pass for an edge. */
        const pt_span *cells = chunk->cells.data;
        if (!err && filled && chunk->dialect.delimiter == ' ' && cells[0].length == 1 &&
            cells[0].text[0] == '#' && cells[0].text[1] != '"')
            filled = 0;
    }
    if (!err && !filled) chunk->cell_count = 0;
    return err;
}

void pt_csv_chunk_free(pt_csv_chunk *chunk) {
    pt_buffer_free(&chunk->text);
    pt_buffer_free(&chunk->cells);
}
