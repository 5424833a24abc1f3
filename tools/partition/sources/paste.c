#include "tools/partition/sources/paste.h"

#include <ctype.h>

#include "tools/partition/sources/stream_layer.h"

typedef struct {
    pt_stream_layer layer;
    const pt_paste *paste;
    pt_reader files[PT_MAX_PASTED];
    uint64_t rows;
} paster;

static pontis_error *wrong_count(const pt_paste *paste, const pt_reader *file, const char *than) {
    return PT_ERROR(PT_EDATA, "%s has %s the %" PRIu64 " rows that %s gives", file->name, than, paste->rows,
                    paste->counted_in);
}

/* Checked here, since a table would pass over a blank line or a comment. */
static pontis_error *add_ends(pt_buffer *made, const pt_reader *file, pt_string_view line) {
    const char *comma = memchr(line.text, ',', line.length);
    if (!comma || !isdigit((unsigned char)*line.text))
        return pt_reader_at_line(file, PT_ERROR(PT_EDATA, "%s is not a pair of nodes", pt_show(line).text));
    pontis_error *err = pt_buffer_append(made, line.text, line.length);
    if (!err) ((char *)made->data)[made->size - line.length + (size_t)(comma - line.text)] = '\t';
    return err;
}

static pontis_error *add_cell(pt_buffer *made, pt_string_view line) {
    pontis_error *err = pt_buffer_append(made, "\t", 1);
    return err ? err : pt_buffer_append(made, line.text, line.length);
}

static pontis_error *add_row(paster *self) {
    const pt_paste *paste = self->paste;
    pt_buffer *made = &self->layer.made;
    pontis_error *err =
        paste->of_edges ? NULL : pt_buffer_printf(made, "%" PRIu64, paste->first_number + self->rows);
    self->rows++;
    for (size_t i = 0; !err && i < paste->file_count; i++) {
        pt_string_view line;
        err = pt_reader_line(&self->files[i], &line);
        if (!err && !line.text) err = wrong_count(paste, &self->files[i], "fewer than");
        if (!err) err = !i && paste->of_edges ? add_ends(made, self->files, line) : add_cell(made, line);
    }
    return err ? err : pt_buffer_append(made, "\n", 1);
}

static pontis_error *require_end(const pt_paste *paste, pt_reader *file) {
    pt_string_view line = {"", 0};
    pontis_error *err = NULL;
    while (!err && line.text && !line.length) err = pt_reader_line(file, &line);
    return err || !line.text ? err : wrong_count(paste, file, "more than");
}

static pontis_error *make_rows(pt_stream_layer *layer) {
    paster *self = (paster *)layer;
    const pt_paste *paste = self->paste;
    pontis_error *err = NULL;
    while (!err && self->rows < paste->rows && layer->made.size < PT_LAYER_BYTES) err = add_row(self);
    layer->ended = self->rows == paste->rows;
    layer->stream.position = paste->file_count ? 0 : self->rows;
    for (size_t i = 0; !err && i < paste->file_count; i++) {
        if (layer->ended) err = require_end(paste, &self->files[i]);
        layer->stream.position += self->files[i].source->position;
    }
    return err;
}

static void release(pt_stream_layer *layer) {
    for (size_t i = 0; i < PT_MAX_PASTED; i++) pt_reader_close(&((paster *)layer)->files[i]);
}

static pontis_error *open_paste(const pt_feed *feed, pt_stream **out) {
    const pt_paste *paste = feed->context;
    paster *self = pt_stream_layer_new(sizeof *self, &(pt_reader){0}, make_rows);
    if (!self) return pt_out_of_memory();
    *out = &self->layer.stream;
    self->paste = paste;
    self->layer.release = release;
    self->layer.stream.size = paste->file_count ? 0 : paste->rows;
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < paste->file_count; i++) {
        err = pt_reader_open_text(&paste->files[i], NULL, &self->files[i]);
        if (!err) self->layer.stream.size += self->files[i].source->size;
    }
    return err;
}

pt_feed pt_paste_feed(const char *name, const pt_paste *paste) {
    return (pt_feed){name, .open = open_paste, .context = paste};
}

const pt_paste *pt_paste_of(const pt_feed *feed) {
    return feed && feed->open == open_paste ? feed->context : NULL;
}
