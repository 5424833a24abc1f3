#include "tools/partition/sources/paste.h"

typedef struct {
    pt_stream stream;
    const pt_paste *paste;
    pt_stream *files[PT_MAX_PASTED];
    uint64_t rows;
    pt_stream *sizes;
    uint64_t graph_start, graph_end; /* the rows of the graph whose size was read last */
} paster;

static bool is_blank(pt_string_view line) {
    return !pt_trim_end(line, " \t").length;
}

static pontis_error *wrong_count(const pt_paste *paste, const pt_stream *file, const char *than) {
    return PT_ERROR(PT_EDATA, "%s has %s the %" PRIu64 " rows that %s gives", file->name, than, paste->rows,
                    paste->counted_in);
}

static pontis_error *add_cell(pt_buffer *text, const char *start, const char *end) {
    pontis_error *err = pt_buffer_append(text, start, (size_t)(end - start));
    return err ? err : pt_buffer_append(text, "\t", 1);
}

static pontis_error *parse_size(const pt_stream *sizes, pt_string_view line, uint64_t *sum) {
    uint64_t size = 0;
    line = pt_trim_end(line, " \t");
    if (pt_parse_u64(line.text, line.length, &size) && !__builtin_add_overflow(*sum, size, sum)) return NULL;
    return pt_stream_at_line(sizes, PT_ERROR(PT_EDATA, "%s is not a count", pt_show(line).text));
}

static pontis_error *add_graph_cell(paster *self) {
    pontis_error *err = NULL;
    while (!err && self->rows == self->graph_end) {
        pt_string_view line;
        self->graph_start = self->rows;
        if ((err = pt_stream_line(self->sizes, &line))) break;
        err = line.text ? parse_size(self->sizes, line, &self->graph_end)
                        : wrong_count(self->paste, self->sizes, "fewer than");
    }
    return err ? err : pt_buffer_printf(&self->stream.window, "%" PRIu64 "\t", self->sizes->line - 1);
}

static pontis_error *add_row(paster *self) {
    const pt_paste *paste = self->paste;
    pt_buffer *text = &self->stream.window;
    pontis_error *err = self->sizes ? add_graph_cell(self) : NULL;
    const uint64_t number = paste->first_number + self->rows++ - self->graph_start;
    if (!err && !paste->of_edges) err = pt_buffer_printf(text, "%" PRIu64 "\t", number);
    for (size_t i = 0; !err && i < paste->file_count; i++) {
        pt_stream *file = self->files[i];
        pt_string_view line;
        if ((err = pt_stream_line(file, &line))) break;
        if (!line.text) return wrong_count(paste, file, "fewer than");
        const bool has_ends = !i && paste->of_edges;
        const char *comma = has_ends ? memchr(line.text, ',', line.length) : NULL;
        /* Checked here, since a table would pass over a blank line or a comment. */
        if (has_ends && (!comma || !pt_is_digit(line.text[strspn(line.text, " ")])))
            return pt_stream_at_line(file,
                                     PT_ERROR(PT_EDATA, "%s is not a pair of nodes", pt_show(line).text));
        const size_t start = text->size;
        if (comma) err = add_cell(text, line.text, comma);
        if (!err) err = add_cell(text, comma ? comma + 1 : line.text, line.text + line.length);
        for (size_t at = start; paste->has_cells[i] && at < text->size; at++)
            if (((char *)text->data)[at] == ',') ((char *)text->data)[at] = '\t';
    }
    if (!err) ((char *)text->data)[text->size - 1] = '\n';
    return err;
}

static pontis_error *require_end(const pt_paste *paste, pt_stream *file) {
    pt_string_view line = {"", 0};
    pontis_error *err = NULL;
    while (!err && line.text && is_blank(line)) err = pt_stream_line(file, &line);
    return err || !line.text ? err : wrong_count(paste, file, "more than");
}

static pontis_error *produce_rows(pt_stream *stream) {
    paster *self = (paster *)stream;
    const pt_paste *paste = self->paste;
    const size_t enough = stream->window.size + PT_STREAM_BLOCK;
    pontis_error *err = NULL;
    while (!err && self->rows < paste->rows && stream->window.size < enough) err = add_row(self);
    stream->ended = self->rows == paste->rows;
    stream->position = paste->file_count ? 0 : self->rows;
    for (size_t i = 0; !err && i < paste->file_count; i++) {
        if (stream->ended) err = require_end(paste, self->files[i]);
        stream->position += self->files[i]->position;
    }
    return err;
}

static void release(pt_stream *stream) {
    for (size_t i = 0; i < PT_MAX_PASTED; i++) pt_stream_close(((paster *)stream)->files[i]);
    pt_stream_close(((paster *)stream)->sizes);
}

static pontis_error *open_paste(const pt_input_file *file, pt_stream **out) {
    const pt_paste *paste = file->context;
    paster *self = pt_stream_push(out, sizeof *self, file->name, produce_rows);
    if (!self) return pt_out_of_memory();
    self->paste = paste;
    self->stream.release = release;
    self->stream.size = paste->file_count ? 0 : paste->rows;
    pontis_error *err =
        paste->graph_sizes ? pt_stream_open_text(paste->graph_sizes, NULL, &self->sizes) : NULL;
    for (size_t i = 0; !err && i < paste->file_count; i++) {
        err = pt_stream_open_text(&paste->files[i], NULL, &self->files[i]);
        if (!err) self->stream.size += self->files[i]->size;
    }
    return err;
}

pt_input_file pt_paste_file(const char *name, const pt_paste *paste) {
    return (pt_input_file){.name = name, .open = open_paste, .context = paste};
}

const pt_paste *pt_paste_of(const pt_input_file *file) {
    return file && file->open == open_paste ? file->context : NULL;
}

pontis_error *pt_paste_measure(const char *path, pt_file_shape *out) {
    const pt_input_file file = {.name = path};
    pt_stream *stream = NULL;
    pontis_error *err = pt_stream_open_text(&file, NULL, &stream);
    *out = (pt_file_shape){.width = 1, .is_whole = true};
    for (pt_string_view line; !err && !(err = pt_stream_line(stream, &line)) && line.text;) {
        if (!is_blank(line)) out->lines = stream->line;
        for (size_t i = 0; i < line.length; i++) {
            out->width += stream->line == 1 && line.text[i] == ',';
            out->is_whole &= pt_is_digit(line.text[i]) || line.text[i] == ',' || line.text[i] == ' ';
        }
    }
    pt_stream_close(stream);
    return err;
}

pontis_error *pt_paste_add_up(const pt_input_file *file, uint64_t *sum) {
    pt_stream *stream = NULL;
    pontis_error *err = pt_stream_open_text(file, NULL, &stream);
    *sum = 0;
    for (pt_string_view line; !err && !(err = pt_stream_line(stream, &line)) && line.text;)
        if (!is_blank(line)) err = parse_size(stream, line, sum);
    pt_stream_close(stream);
    return err;
}
