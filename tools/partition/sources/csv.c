#include "tools/partition/sources/csv.h"

#include <fnmatch.h>

pontis_error *pt_csv_open(const pt_input_file *file, const char *encoding, pt_csv *out) {
    *out = (pt_csv){.path = file->name, .dialect = {.delimiter = ',', .newline = '\n'}, .line = 1};
    pontis_error *err = pt_stream_open_text(file, encoding, &out->stream);
    if (!err) err = pt_stream_fill(out->stream, PT_CSV_CHUNK_BYTES);
    if (err) return err;
    const pt_string_view start = pt_stream_unread(out->stream);
    const size_t first_line = strcspn(start.text, "\r\n");
    if (first_line < start.length && !start.text[first_line])
        return PT_ERROR(
            PT_EDATA,
            "%s is not UTF-8 text: line 1 has a NUL byte; name the file's encoding, as in --encoding utf-16",
            file->name);
    /* The LF may be the next byte to come. */
    if (!memchr(start.text, '\n', start.length) && first_line + !out->stream->ended < start.length)
        out->dialect.newline = '\r';
    return NULL;
}

void pt_csv_close(pt_csv *csv) {
    pt_stream_close(csv->stream);
}

pontis_error *pt_csv_peek_line(pt_csv *csv, pt_string_view *line) {
    return pt_stream_peek_line(csv->stream, csv->dialect.newline, line);
}

void pt_csv_pass_line(pt_csv *csv, pt_string_view line) {
    pt_stream_pass_line(csv->stream, line);
    csv->line++;
}

PT_INLINE bool is_mark(char c) {
    return c == '#' || c == '%';
}

bool pt_csv_is_comment(pt_dialect dialect, const char *line, const char *end) {
    return !dialect.no_comments && is_mark(line[0]) &&
           (line + 1 == end || line[1] == ' ' || line[1] == '\r' || line[1] == '\n' || line[1] == line[0]);
}

#define BY_NETWORKX(name, reader)                                                                            \
    name ": save its edges as CSV, for --undirected if they are so, as with python -c \"import networkx as " \
         "nx; "                                                                                              \
         "nx.to_pandas_edgelist(nx." reader "('IN')).to_csv('edges.csv', index=False)\""
#define BY_RDFLIB(name)                                                                                      \
    name ": save it as CSV for --triples, as with python -c \"import csv, rdflib; "                          \
         "csv.writer(open('triples.csv', 'w')).writerows([('src', 'type', 'dst'), "                          \
         "*rdflib.Graph().parse('IN')])\""

const char *pt_csv_other_format(pt_string_view line) {
    static const struct {
        const char *patterns[6], *advice;
    } languages[] = {
        {{"<\\?xml *", "<graphml[ >]*", "<gexf[ >]*"},
         BY_NETWORKX("XML, such as GraphML or GEXF (read_gexf)", "read_graphml")},
        {{"graph", "graph \\[*", "graph\\[*", "Creator \"*"}, BY_NETWORKX("GML", "read_gml")},
        {{"digraph*{*", "graph*{", "graph*{ *", "strict *graph*{*"}, BY_NETWORKX("DOT", "nx_pydot.read_dot")},
        {{"\\*[Vv]ertices *", "\\*[Nn]etwork *"}, BY_NETWORKX("Pajek's format", "read_pajek")},
        {{"<*>[ \t]<*>[ \t]*[ \t>\"].", "_:*[ \t]<*>[ \t]*[ \t>\"]."}, BY_RDFLIB("N-Triples")},
        {{"@prefix *", "@base *", "PREFIX *<*>"}, BY_RDFLIB("Turtle")},
        {{"{", "\\[", "{\"*\":*", "\\[{*"},
         "JSON: give Euler's to --euler, and save any other as Parquet, as with python -c \"import pandas; "
         "pandas.read_json('IN').to_parquet('out.parquet')\""},
        {{"*_id*,*_labels*,*_start*,*_end*,*_type*"},
         "an export of Neo4j's APOC, with nodes and edges in one table: export it again with {bulkImport: "
         "true}, and give those files to --nodes and --edges"},
    };
    char text[4096] = {0};
    while (line.length && strchr(" \t\r", line.text[line.length - 1])) line.length--;
    memcpy(text, line.text, PT_MIN(line.length, sizeof text - 1));
    for (size_t i = 0; i < PT_COUNT(languages); i++)
        for (const char *const *pattern = languages[i].patterns; *pattern; pattern++)
            if (!fnmatch(*pattern, text, 0)) return languages[i].advice;
    return NULL;
}

char pt_csv_guess_delimiter(pt_string_view line) {
    size_t counts[256] = {0};
    bool quoted = false;
    while (line.length && (line.text[line.length - 1] == ' ' || line.text[line.length - 1] == '\r'))
        line.length--;
    /* Commas in networkx's attributes, or in the titles of MovieLens, separate nothing. */
    const char *attributes = memmem(line.text, line.length, " {'", 3),
               *colons = memmem(line.text, line.length, "::", 2), *digits_end = line.text;
    if (attributes) line.length = (size_t)(attributes + 1 - line.text);
    while (digits_end < line.text + line.length && *digits_end >= '0' && *digits_end <= '9') digits_end++;
    for (size_t i = 0; i < line.length; i++) {
        quoted ^= line.text[i] == '"';
        counts[(unsigned char)line.text[i]] += !quoted;
    }
    if (counts[PT_CSV_HIVE]) return PT_CSV_HIVE;
    if (counts['\t']) return '\t';
    if (colons == digits_end && colons > line.text) return ':';
    if (counts[';'] && counts[';'] >= counts[',']) return ';';
    if (counts[',']) return ',';
    if (counts['|']) return '|';
    return counts[' '] ? ' ' : colons ? ':' : ',';
}

PT_INLINE bool is_blank(pt_dialect dialect, char c) {
    return c <= ' ' &&
           (c == ' ' || (c == '\t' && dialect.delimiter != '\t') || (c == '\r' && dialect.newline != '\r'));
}

PT_INLINE bool ends_cell(pt_dialect dialect, char c) {
    return c == dialect.delimiter || c == dialect.newline || (c == '\t' && dialect.delimiter == ' ');
}

PT_INLINE bool has_quotes(pt_dialect dialect) {
    return !dialect.no_quotes && dialect.delimiter != ':';
}

/* Anywhere but at the start of a cell, a quote is an ordinary character. */
static bool opens_cell(pt_dialect dialect, const char *start, const char *quote) {
    while (quote > start && !ends_cell(dialect, quote[-1]) && is_blank(dialect, quote[-1])) quote--;
    return quote == start || ends_cell(dialect, quote[-1]);
}

static bool follows_odd_backslashes(const char *opening, const char *quote) {
    const char *first = quote;
    while (first > opening && first[-1] == '\\') first--;
    return (quote - first) % 2;
}

/* NULL if the cell is still open at `end`. */
static const char *closing_quote(pt_dialect dialect, const char *opening, const char *end) {
    for (const char *at = opening + 1; at < end; at++) {
        at = memchr(at, '"', (size_t)(end - at));
        if (at && dialect.backslash_escapes && follows_odd_backslashes(opening, at)) continue;
        if (!at || at + 1 == end || at[1] != '"') return at;
        at++;
    }
    return NULL;
}

static const char *skip_blanks(pt_dialect dialect, const char *at, const char *end) {
    while (at < end && is_blank(dialect, *at)) at++;
    return at;
}

/* The length of the whole rows at the start of the text. */
static size_t whole_rows(pt_dialect dialect, const char *start, size_t length) {
    const char *end = start + length, *row = start;
    for (const char *at = start; at < end; at++) {
        const char *quote = has_quotes(dialect) ? memchr(at, '"', (size_t)(end - at)) : NULL;
        const char *newline = memrchr(at, dialect.newline, (size_t)((quote ? quote : end) - at));
        if (newline) row = newline + 1;
        const bool opens = quote && opens_cell(dialect, start, quote) &&
                           !pt_csv_is_comment(dialect, skip_blanks(dialect, row, quote), end);
        at = opens ? closing_quote(dialect, quote, end) : quote;
        if (!at) break;
    }
    return (size_t)(row - start);
}

PT_VECTORIZED static size_t count_of(char wanted, const char *text, size_t length) {
    uint32_t count = 0;
    for (size_t i = 0; i < length; i++) count += text[i] == wanted;
    return count;
}

/* Where it ends does not depend on how much the stream has at hand, so neither does what is inferred from it.
 */
static pontis_error *find_chunk(pt_csv *csv, pt_string_view *rows) {
    for (size_t most = PT_CSV_CHUNK_BYTES; most <= PT_CSV_MAX_ROW; most *= 2) {
        pontis_error *err = pt_stream_fill(csv->stream, most + 1);
        *rows = pt_stream_unread(csv->stream);
        csv->ended = rows->length <= most;
        if (err || csv->ended) return err;
        rows->length = whole_rows(csv->dialect, rows->text, most);
        if (rows->length) return NULL;
    }
    return PT_ERROR(PT_ELIMIT, "%s, line %" PRIu64 ": the row is longer than %zu MiB; is a quote left open?",
                    csv->path, csv->line, PT_CSV_MAX_ROW >> 20);
}

pontis_error *pt_csv_next_chunk(pt_csv *csv, pt_csv_chunk *chunk) {
    pt_buffer *text = &chunk->text;
    chunk->dialect = csv->dialect;
    chunk->number = csv->chunk_count++;
    chunk->line = csv->line;
    chunk->at = text->size = 0;
    pt_string_view rows;
    pontis_error *err = find_chunk(csv, &rows);
    if (!err) err = pt_buffer_append(text, rows.text, rows.length);
    csv->stream->taken += text->size;
    if (!err && csv->ended && text->size) err = pt_buffer_append(text, &csv->dialect.newline, 1);
    if (err) text->size = 0;
    csv->line += count_of(csv->dialect.newline, text->data, text->size);
    return err;
}

PT_INLINE bool is_escape(pt_dialect dialect, const char *at) {
    return at[0] == '"' || (dialect.backslash_escapes && at[0] == '\\' && (at[1] == '"' || at[1] == '\\'));
}

/* Undoes escapes in place, and leaves *at on what ends the cell. */
static pontis_error *split_quoted(pt_csv_chunk *chunk, char **at, pt_string_view *cell) {
    const pt_dialect dialect = chunk->dialect;
    char *end = (char *)chunk->text.data + chunk->text.size, *from = *at + 1, *into = from;
    const char *closing = closing_quote(dialect, *at, end);
    const char *last = closing ? closing : memchr(from, '"', (size_t)(end - from));
    const bool seems_escaped = last && last[-1] == '\\' && !dialect.backslash_escapes;
    if (!closing) {
        *at = end - 1;
        return PT_ERROR(PT_EMISMATCH,
                        "a quote opens here and is never closed; --no_quotes takes it as text%s",
                        seems_escaped ? ", and Spark's files need --backslash_escapes" : "");
    }
    cell->text = from;
    for (; from < closing; from++) {
        from += is_escape(dialect, from);
        chunk->line += *from == dialect.newline;
        *into++ = *from;
    }
    cell->length = (size_t)(into - cell->text);
    for (from++; !ends_cell(dialect, *from) && is_blank(dialect, *from);) from++;
    for (*at = from; !ends_cell(dialect, **at);) ++*at;
    if (*at == from) return NULL;
    /* If it took other lines with it, it is more than one bad row. */
    return PT_ERROR(chunk->line == chunk->row_line ? PT_EDATA : PT_EMISMATCH,
                    "text follows the closing quote: inside quotes, write a quote twice%s",
                    seems_escaped ? ", not after a backslash; Spark's files need --backslash_escapes"
                                  : ", or add --no_quotes");
}

/* Sets the top bit of each byte of `word` that is `c`. */
PT_INLINE uint64_t bytes_equal_to(uint64_t word, char c) {
    static const uint64_t ones = UINT64_MAX / 255;
    const uint64_t differences = word ^ ones * (unsigned char)c;
    return (differences - ones) & ~differences & ones << 7; /* exact up to the first that is equal */
}

/* Eight bytes at a time, since a loop over single bytes costs a mispredicted branch for each cell. */
PT_INLINE char *find_cell_end(pt_dialect dialect, char *at, const char *end) {
    for (uint64_t word = 0; end - at >= 8; at += sizeof word) {
        memcpy(&word, at, sizeof word);
        const uint64_t found = bytes_equal_to(word, dialect.delimiter) |
                               bytes_equal_to(word, dialect.newline) |
                               bytes_equal_to(word, dialect.delimiter == ' ' ? '\t' : dialect.newline);
        if (found) return at + __builtin_ctzll(found) / 8;
    }
    while (!ends_cell(dialect, *at)) at++;
    return at;
}

/* The text ends with a line end, so no loop needs to look for the end of the text. */
static pontis_error *split_row(pt_csv_chunk *chunk, size_t *filled) {
    const pt_dialect dialect = chunk->dialect;
    char *at = (char *)chunk->text.data + chunk->at;
    pontis_error *err = NULL;
    size_t count = 0;
    do {
        while (is_blank(dialect, *at)) at++;
        if (dialect.delimiter == ' ' && *at == dialect.newline) continue;
        if ((count + 1) * sizeof(pt_string_view) > chunk->cells.capacity) {
            chunk->cells.size = count * sizeof(pt_string_view);
            pontis_error *no_room = pt_buffer_reserve(&chunk->cells, count + 1, sizeof(pt_string_view));
            if (no_room) return pt_error_first(no_room, err);
        }
        pt_string_view cell = {at, 0};
        if (*at == '"' && has_quotes(dialect)) {
            /* Copies, so that the usual path keeps both in registers. */
            char *after = at;
            pt_string_view quoted = cell;
            pontis_error *fault = split_quoted(chunk, &after, &quoted);
            at = after;
            cell = quoted;
            if (fault && (!err || fault->code != PT_EDATA)) chunk->bad_cell = count;
            if (fault)
                err = fault->code == PT_EDATA ? pt_error_first(err, fault) : pt_error_first(fault, err);
        } else {
            at = find_cell_end(dialect, at, (char *)chunk->text.data + chunk->text.size);
            while (dialect.delimiter == ':' && *at == ':' && at[1] != ':')
                at = find_cell_end(dialect, at + 1, (char *)chunk->text.data + chunk->text.size);
            cell.length = (size_t)(at - cell.text);
            at += *at == ':';
            while (cell.length && is_blank(dialect, cell.text[cell.length - 1])) cell.length--;
        }
        ((pt_string_view *)chunk->cells.data)[PT_MIN(count, PT_CSV_MAX_CELLS)] = cell;
        count += count <= PT_CSV_MAX_CELLS;
        *filled += cell.length;
    } while (*at++ != dialect.newline);
    chunk->cell_count = count;
    chunk->at = (size_t)(at - (char *)chunk->text.data);
    chunk->line++;
    if (err || count <= PT_CSV_MAX_CELLS) return err;
    chunk->bad_cell = PT_CSV_MAX_CELLS;
    return PT_ERROR(PT_ELIMIT, "a row may have %zu cells at most", PT_CSV_MAX_CELLS);
}

/* Without regard to quotes, which a comment need not close. */
static size_t count_cells(pt_dialect dialect, const char *start, size_t length) {
    if (dialect.delimiter != ' ')
        return count_of(dialect.delimiter, start, length) / (dialect.delimiter == ':' ? 2 : 1) + 1;
    size_t words = 1;
    for (size_t i = 1; i < length; i++)
        words += is_blank(dialect, start[i - 1]) && !is_blank(dialect, start[i]);
    return words;
}

static void count_comment(pt_csv_chunk *chunk, bool may_be_row) {
    chunk->comments++;
    if (!chunk->ambiguous_line && (may_be_row || chunk->columns == PT_CSV_ANY_COLUMNS))
        chunk->ambiguous_line = chunk->row_line;
}

static void pass_comment(pt_csv_chunk *chunk, const char *start, const char *end) {
    const size_t length =
        (size_t)((const char *)memchr(start, chunk->dialect.newline, (size_t)(end - start)) - start);
    count_comment(chunk, count_cells(chunk->dialect, start, length) == chunk->columns);
    chunk->at = (size_t)(start - (char *)chunk->text.data) + length + 1;
    chunk->line++;
}

pontis_error *pt_csv_next_row(pt_csv_chunk *chunk) {
    pontis_error *err = NULL;
    size_t filled = 0;
    while (!err && !filled && chunk->at < chunk->text.size) {
        const char *text = chunk->text.data, *end = text + chunk->text.size;
        const char *start = skip_blanks(chunk->dialect, text + chunk->at, end);
        const bool marked = is_mark(*start) && !chunk->dialect.no_comments;
        chunk->row_line = chunk->line;
        if (marked && pt_csv_is_comment(chunk->dialect, start, end)) {
            pass_comment(chunk, start, end);
            continue;
        }
        err = split_row(chunk, &filled);
        const bool is_one_line = chunk->line == chunk->row_line + 1;
        if (!marked || !is_one_line || !chunk->columns || chunk->cell_count == chunk->columns) continue;
        filled = 0;
        /* It may be a hashtag's row that has a cell too many or too few. */
        count_comment(chunk, chunk->cell_count > 1 && chunk->dialect.delimiter != ' ');
    }
    if (!err && !filled) chunk->cell_count = 0;
    return err;
}

void pt_csv_chunk_free(pt_csv_chunk *chunk) {
    pt_buffer_free(&chunk->text);
    pt_buffer_free(&chunk->cells);
}
