#include "tools/partition/sources/matrix_market.h"

#include "common/base/text.h"
#include "tools/partition/sources/paste.h"
#include "tools/partition/sources/stream_layer.h"

#define BANNER "%%MatrixMarket"
#define MAX_WORDS 5

typedef struct {
    size_t count; /* may be more than are kept */
    pt_string_view at[MAX_WORDS];
    bool ended;
} words;

static pontis_error *next_words(pt_reader *reader, words *out) {
    pt_string_view line;
    pontis_error *err = pt_reader_line(reader, &line);
    *out = (words){.ended = !line.text};
    for (size_t start = 0, end = 0; line.text && start < line.length; start = ++end) {
        while (end < line.length && line.text[end] != ' ' && line.text[end] != '\t') end++;
        if (end > start && out->count < MAX_WORDS)
            out->at[out->count] = (pt_string_view){line.text + start, end - start};
        out->count += end > start;
    }
    return err;
}

static bool is_data(const words *line) {
    return line->count && *line->at[0].text != '%';
}

/* Some collections write one percent sign. */
static bool opens_with_banner(pt_string_view start) {
    for (size_t skipped = 0; skipped < 2; skipped++) {
        const size_t length = strlen(BANNER) - skipped;
        if (start.length >= length &&
            pt_string_view_is((pt_string_view){start.text, length}, &BANNER[skipped]))
            return true;
    }
    return false;
}

static pontis_error *refuse(pt_string_view word, const char *advice) {
    return PT_ERROR(PT_EDATA, "a Matrix Market file that is %s is not supported: %s", pt_show(word).text,
                    advice);
}

static pontis_error *parse_banner(const words *banner, pt_matrix *matrix) {
    if (banner->count != MAX_WORDS || !pt_string_view_is(banner->at[1], "matrix"))
        return PT_ERROR(PT_EDATA, "the banner must read like \"%s matrix coordinate real general\"", BANNER);
    const pt_string_view layout = banner->at[2], field = banner->at[3], symmetry = banner->at[4];
    matrix->has_values = !pt_string_view_is(field, "pattern");
    matrix->symmetric = pt_string_view_is(symmetry, "symmetric");
    if (!pt_string_view_is(layout, "coordinate"))
        return refuse(layout, "save it in the coordinate form, as of a scipy.sparse.coo_matrix");
    if (matrix->has_values && !pt_string_view_is(field, "real") && !pt_string_view_is(field, "double") &&
        !pt_string_view_is(field, "integer") && !pt_string_view_is(field, "unsigned-integer"))
        return refuse(field, "its values must be real, integer or pattern");
    if (!matrix->symmetric && !pt_string_view_is(symmetry, "general"))
        return refuse(symmetry, "save it as general or symmetric");
    return NULL;
}

static bool parse_count(pt_string_view word, uint64_t *out) {
    return pt_parse_u64(word.text, word.length, out);
}

static pontis_error *parse_sizes(const words *line, uint64_t stored_bytes, pt_matrix *matrix) {
    uint64_t *sizes = matrix->sizes;
    if (line->count != 3 || !parse_count(line->at[0], &sizes[0]) || !parse_count(line->at[1], &sizes[1]) ||
        !parse_count(line->at[2], &matrix->entries))
        return PT_ERROR(PT_EDATA, "after the banner must come the counts of rows, columns and entries");
    if (!sizes[0] || !sizes[1]) return PT_ERROR(PT_EDATA, "the matrix has no rows or no columns");
    if (matrix->symmetric && sizes[0] != sizes[1])
        return PT_ERROR(PT_EDATA, "a symmetric matrix must be square");
    if (!pt_node_count_is_plausible(PT_MAX(sizes[0], sizes[1]), PT_MIN(matrix->entries, stored_bytes)))
        return PT_ERROR(PT_ELIMIT,
                        "the size %" PRIu64 " by %" PRIu64
                        " is absurd for so few entries: if their numbers are "
                        "ids, remove the banner and the sizes, and give the rest as a table",
                        sizes[0], sizes[1]);
    return NULL;
}

static pontis_error *read_head(pt_reader *reader, pt_matrix *matrix) {
    words line;
    pontis_error *err = next_words(reader, &line);
    if (!err) err = pt_reader_at_line(reader, parse_banner(&line, matrix));
    while (!err && !line.ended && !is_data(&line)) err = next_words(reader, &line);
    return err ? err : pt_reader_at_line(reader, parse_sizes(&line, reader->source->size, matrix));
}

pontis_error *pt_matrix_open(const pt_feed *file, const char *encoding, pt_matrix *out) {
    *out = (pt_matrix){.encoding = encoding};
    pt_reader reader;
    pontis_error *err = pt_reader_open_text(file, encoding, &reader);
    if (!err && opens_with_banner(pt_reader_unread(&reader))) {
        out->file = file;
        err = read_head(&reader, out);
    }
    pt_reader_close(&reader);
    return err;
}

typedef struct {
    pt_stream_layer layer;
    const pt_matrix *matrix;
    bool past_sizes;
    uint64_t entries;
} entry_layer;

/* 007 and 7 are one row. */
static pontis_error *check_index(pt_string_view *word, const char *what, uint64_t size) {
    uint64_t index = 0;
    if (!parse_count(*word, &index) || !index || index > size)
        return PT_ERROR(PT_EDATA, "the %s %s is not one of 1 to %" PRIu64, what, pt_show(*word).text, size);
    for (; *word->text == '0' || *word->text == '+'; word->length--) word->text++;
    return NULL;
}

static pontis_error *add_entry(entry_layer *self, words *line) {
    const pt_matrix *matrix = self->matrix;
    const size_t cells = 2 + matrix->has_values;
    if (++self->entries > matrix->entries)
        return PT_ERROR(PT_EDATA, "there are more entries than the %" PRIu64 " declared", matrix->entries);
    if (line->count != cells)
        return PT_ERROR(PT_EDATA, "an entry must have %zu numbers, and this has %zu", cells, line->count);
    pontis_error *err = check_index(&line->at[0], "row", matrix->sizes[0]);
    if (!err) err = check_index(&line->at[1], "column", matrix->sizes[1]);
    for (size_t i = 0; !err && i < cells; i++) {
        if (i) err = pt_buffer_append(&self->layer.made, "\t", 1);
        if (!err) err = pt_buffer_append(&self->layer.made, line->at[i].text, line->at[i].length);
    }
    return err;
}

static pontis_error *make_entries(pt_stream_layer *layer) {
    entry_layer *self = (entry_layer *)layer;
    pontis_error *err = NULL;
    while (!err && !layer->ended && layer->made.size < PT_LAYER_BYTES) {
        words line;
        err = next_words(&layer->input, &line);
        layer->ended = line.ended;
        if (!err && is_data(&line) && self->past_sizes)
            err = pt_reader_at_line(&layer->input, add_entry(self, &line));
        self->past_sizes |= is_data(&line);
        if (!err) err = pt_buffer_append(&layer->made, "\n", 1);
    }
    if (!err && layer->ended && self->entries < self->matrix->entries)
        err = PT_ERROR(PT_EDATA, "%s is truncated: it has %" PRIu64 " of its %" PRIu64 " entries",
                       layer->input.name, self->entries, self->matrix->entries);
    return err;
}

static pontis_error *open_entries(const pt_feed *feed, pt_stream **out) {
    const pt_matrix *matrix = feed->context;
    pt_reader reader;
    pontis_error *err = pt_reader_open_text(matrix->file, matrix->encoding, &reader);
    entry_layer *self = err ? NULL : pt_stream_layer_new(sizeof *self, &reader, make_entries);
    pt_reader_close(&reader);
    if (!self) return err ? err : pt_out_of_memory();
    self->matrix = matrix;
    *out = &self->layer.stream;
    return NULL;
}

pt_feed pt_matrix_entries(const pt_matrix *matrix) {
    return (pt_feed){matrix->file->name, .open = open_entries, .context = matrix};
}
