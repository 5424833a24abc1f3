/* A sparse matrix in the Matrix Market format: a banner, comments, a line of sizes, and an entry a line. It
 * becomes edges from rows to columns. Every row and column is a node, numbered from 1. */
#include "tools/partition/importers/importers.h"
#include "tools/partition/sources/paste.h"

#define BANNER "%%MatrixMarket"
#define MAX_WORDS 5

/* What the tables read from, for as long as the set lasts. */
typedef struct {
    const pt_input_file *file;
    const char *encoding;
    bool has_values, symmetric;
    uint64_t sizes[2], entries; /* rows and columns */
    pt_paste numbers[2];
    pt_input_file edges, nodes[2];
    bool is_removal; /* then it declares no nodes */
} matrix_file;

typedef struct {
    size_t count; /* may be more than are kept */
    pt_string_view at[MAX_WORDS];
    bool ended;
} words;

static pontis_error *next_words(pt_stream *stream, words *out) {
    pt_string_view line;
    pontis_error *err = pt_stream_line(stream, &line);
    *out = (words){.ended = !line.text};
    if (out->ended) return err;
    pt_scanner tokens = pt_scan(line);
    for (pt_string_view word; pt_tokens_next(&tokens, &word); out->count++)
        if (out->count < MAX_WORDS) out->at[out->count] = word;
    return err;
}

static bool is_data(const words *line) {
    return line->count && *line->at[0].text != '%';
}

/* Some collections write one percent sign. */
static bool opens_with_banner(pt_string_view start) {
    return !strncasecmp(start.text, BANNER, strlen(BANNER)) ||
           !strncasecmp(start.text, &BANNER[1], strlen(BANNER) - 1);
}

static pontis_error *refuse(pt_string_view word, const char *advice) {
    return PT_ERROR(PT_EDATA, "a Matrix Market file that is %s is not supported: %s", pt_show(word).text,
                    advice);
}

static pontis_error *parse_banner(const words *banner, matrix_file *matrix) {
    if (banner->count != MAX_WORDS || !pt_string_view_is(banner->at[1], "matrix"))
        return PT_ERROR(PT_EDATA, "the banner must read like \"%s matrix coordinate real general\"", BANNER);
    const pt_string_view layout = banner->at[2], field = banner->at[3], symmetry = banner->at[4];
    matrix->has_values = !pt_string_view_is(field, "pattern");
    matrix->symmetric = pt_string_view_is(symmetry, "symmetric");
    if (!pt_string_view_is(layout, "coordinate"))
        return refuse(layout, "save it in the coordinate form, as of a scipy.sparse.coo_matrix");
    if (matrix->has_values && !PT_IS_ONE_OF(field, "real", "double", "integer", "unsigned-integer"))
        return refuse(field, "its values must be real, integer or pattern");
    if (!matrix->symmetric && !pt_string_view_is(symmetry, "general"))
        return refuse(symmetry, "save it as general or symmetric");
    return NULL;
}

static bool parse_count(pt_string_view word, uint64_t *out) {
    return pt_parse_u64(word.text, word.length, out);
}

static pontis_error *parse_sizes(const words *line, uint64_t stored_bytes, matrix_file *matrix) {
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

static pontis_error *read_head(pt_stream *stream, matrix_file *matrix) {
    words line;
    pontis_error *err = next_words(stream, &line);
    if (!err) err = pt_stream_at_line(stream, parse_banner(&line, matrix));
    while (!err && !line.ended && !is_data(&line)) err = next_words(stream, &line);
    return err ? err : pt_stream_at_line(stream, parse_sizes(&line, stream->size, matrix));
}

/* The entries with tabs between their cells, each on the line that it has in the file. */
typedef struct {
    pt_stream stream;
    const matrix_file *matrix;
    bool past_sizes;
    uint64_t entries;
} entry_stream;

/* 007 and 7 are one row. */
static pontis_error *check_index(pt_string_view *word, const char *what, uint64_t size) {
    uint64_t index = 0;
    if (!parse_count(*word, &index) || !index || index > size)
        return PT_ERROR(PT_EDATA, "the %s %s is not one of 1 to %" PRIu64, what, pt_show(*word).text, size);
    for (; *word->text == '0' || *word->text == '+'; word->length--) word->text++;
    return NULL;
}

static pontis_error *add_entry(entry_stream *self, words *line) {
    const matrix_file *matrix = self->matrix;
    const size_t cells = 2 + matrix->has_values;
    if (++self->entries > matrix->entries)
        return PT_ERROR(PT_EDATA, "there are more entries than the %" PRIu64 " declared", matrix->entries);
    if (line->count != cells)
        return PT_ERROR(PT_EDATA, "an entry must have %zu numbers, and this has %zu", cells, line->count);
    pontis_error *err = check_index(&line->at[0], "row", matrix->sizes[0]);
    if (!err) err = check_index(&line->at[1], "column", matrix->sizes[1]);
    for (size_t i = 0; !err && i < cells; i++) {
        if (i) err = pt_buffer_append(&self->stream.window, "\t", 1);
        if (!err) err = pt_buffer_append(&self->stream.window, line->at[i].text, line->at[i].length);
    }
    return err;
}

static pontis_error *produce_entries(pt_stream *stream) {
    entry_stream *self = (entry_stream *)stream;
    const size_t enough = stream->window.size + PT_STREAM_BLOCK;
    pontis_error *err = NULL;
    while (!err && !stream->ended && stream->window.size < enough) {
        words line;
        err = next_words(stream->source, &line);
        stream->ended = line.ended;
        if (!err && is_data(&line) && self->past_sizes)
            err = pt_stream_at_line(stream->source, add_entry(self, &line));
        self->past_sizes |= is_data(&line);
        if (!err) err = pt_buffer_append(&stream->window, "\n", 1);
    }
    if (!err && stream->ended && self->entries < self->matrix->entries)
        err = PT_ERROR(PT_EDATA, "%s is truncated: it has %" PRIu64 " of its %" PRIu64 " entries",
                       stream->name, self->entries, self->matrix->entries);
    return err;
}

static pontis_error *open_entries(const pt_input_file *file, pt_stream **out) {
    const matrix_file *matrix = file->context;
    pontis_error *err = pt_stream_open_text(matrix->file, matrix->encoding, out);
    entry_stream *self = err ? NULL : pt_stream_push(out, sizeof *self, file->name, produce_entries);
    if (!self) return err ? err : pt_out_of_memory();
    self->matrix = matrix;
    return NULL;
}

/* The highest id that earlier matrices have declared. */
static uint64_t last_declared(const pt_table_set *set, const char *type) {
    const pt_table_list earlier = set->tables[PT_NODES];
    uint64_t last = 0;
    for (size_t i = 0; i < earlier.count; i++) {
        const pt_paste *numbers = pt_paste_of(earlier.at[i]->file);
        const char *its_type = earlier.at[i]->plan.type;
        if (numbers && numbers->first_number && !strcmp(type ? type : "", its_type ? its_type : ""))
            last = numbers->first_number + numbers->rows - 1;
    }
    return last;
}

static pontis_error *add_nodes(pt_table_set *set, matrix_file *matrix, size_t end, const char *type,
                               uint64_t count) {
    const uint64_t declared = last_declared(set, type);
    if (count <= declared || matrix->is_removal) return NULL;
    matrix->numbers[end] = (pt_paste){.rows = count - declared, .first_number = declared + 1};
    matrix->nodes[end] = pt_paste_file(matrix->edges.name, &matrix->numbers[end]);
    const pt_table_plan plan = {.entity = PT_NODES, .type = type, .columns = "id", .generated = true};
    return pt_table_set_add_files(set, plan, &matrix->nodes[end], 1);
}

static pontis_error *add_tables(pt_table_set *set, pt_table_plan plan, matrix_file *matrix) {
    const uint64_t *sizes = matrix->sizes;
    const char **types = plan.end_types, *name = matrix->file->name;
    const bool two_types = pt_has_two_end_types(&plan, sizes[0] != sizes[1]);
    plan.generated = true;
    plan.columns = matrix->has_values ? "src,dst,weight" : "src,dst";
    matrix->edges = (pt_input_file){.name = name, .open = open_entries, .context = matrix};
    pontis_error *err = pt_builder_note(
        set->builder, "%s: a Matrix Market matrix of %" PRIu64 " by %" PRIu64 "%s; ids count from 1", name,
        sizes[0], sizes[1], matrix->symmetric ? ", symmetric and so undirected" : "");
    if (!err && matrix->symmetric) err = pt_make_undirected(set->settings, matrix->file, two_types);
    if (!err) err = add_nodes(set, matrix, 0, types[0], two_types ? sizes[0] : PT_MAX(sizes[0], sizes[1]));
    if (!err && two_types) err = add_nodes(set, matrix, 1, types[1], sizes[1]);
    return err ? err : pt_table_set_add_files(set, plan, &matrix->edges, 1);
}

pontis_error *pt_add_matrix_market(pt_table_set *set, pt_table_plan plan, const pt_input_file *file,
                                   bool *added) {
    *added = false;
    matrix_file *matrix = pt_arena_alloc(&set->memory, 1, sizeof *matrix);
    if (!matrix) return pt_out_of_memory();
    *matrix = (matrix_file){.file = file, .is_removal = plan.is_removal, .encoding = set->settings->encoding};
    pt_stream *stream = NULL;
    pontis_error *err = pt_stream_open_text(file, matrix->encoding, &stream);
    *added = !err && opens_with_banner(pt_stream_unread(stream));
    if (*added) err = read_head(stream, matrix);
    pt_stream_close(stream);
    return err || !*added ? err : add_tables(set, plan, matrix);
}
