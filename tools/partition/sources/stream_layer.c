#include "tools/partition/sources/stream_layer.h"

#include <stdlib.h>

#include "common/cli/program.h"

pt_string_view pt_reader_unread(const pt_reader *reader) {
    if (!reader->window.data) return (pt_string_view){"", 0};
    return (pt_string_view){(const char *)reader->window.data + reader->taken,
                            reader->window.size - reader->taken};
}

pontis_error *pt_reader_fill(pt_reader *reader) {
    if (reader->ended) return NULL;
    const pt_string_view kept = pt_reader_unread(reader);
    if (kept.length) memmove(reader->window.data, kept.text, kept.length);
    reader->window.size = kept.length;
    reader->taken = 0;
    const size_t room = PT_MAX(kept.length, PT_LAYER_BYTES);
    size_t got = 0;
    pontis_error *err = pt_buffer_reserve(&reader->window, kept.length + room, 1);
    if (!err)
        err = reader->source->read(reader->source, (char *)reader->window.data + kept.length, room, &got);
    reader->window.size += got;
    reader->ended = got < room;
    return err;
}

pontis_error *pt_reader_at_line(const pt_reader *reader, pontis_error *err) {
    return err ? pt_error_prefix(err, "%s, line %" PRIu64, reader->name, reader->line) : NULL;
}

pontis_error *pt_reader_line(pt_reader *reader, pt_string_view *line) {
    *line = (pt_string_view){0};
    pt_string_view rest = pt_reader_unread(reader);
    const char *end = NULL;
    while (!(end = memchr(rest.text, '\n', rest.length)) && !reader->ended) {
        if (rest.length >= PT_LONGEST_LINE)
            return PT_ERROR(PT_ELIMIT, "%s, line %" PRIu64 ": the line is longer than %zu MiB", reader->name,
                            reader->line + 1, PT_LONGEST_LINE >> 20);
        pontis_error *err = pt_reader_fill(reader);
        if (err) return err;
        rest = pt_reader_unread(reader);
    }
    if (!rest.length) return NULL;
    *line = (pt_string_view){rest.text, end ? (size_t)(end - rest.text) : rest.length};
    reader->taken += line->length + (end != NULL);
    reader->line++;
    while (line->length && line->text[line->length - 1] == '\r') line->length--;
    return NULL;
}

pontis_error *pt_reader_open_text(const pt_feed *feed, const char *encoding, pt_reader *out) {
    *out = (pt_reader){.name = feed->name};
    pontis_error *err = pt_stream_open_text(feed, encoding, &out->source);
    return err ? err : pt_reader_fill(out);
}

void pt_reader_close(pt_reader *reader) {
    pt_stream_close(reader->source);
    pt_buffer_free(&reader->window);
    *reader = (pt_reader){0};
}

static void follow_source(pt_stream_layer *layer) {
    if (!layer->input.source) return;
    layer->stream.size = layer->input.source->size;
    layer->stream.position = layer->input.source->position;
}

static size_t hand_out(const pt_buffer *from, size_t *given, char *into, size_t room) {
    const size_t bytes = PT_MIN(room, from->size - *given);
    if (bytes) memcpy(into, (const char *)from->data + *given, bytes);
    *given += bytes;
    return bytes;
}

static pontis_error *read_made(pt_stream *stream, char *into, size_t room, size_t *got) {
    pt_stream_layer *layer = (pt_stream_layer *)stream;
    pontis_error *err = NULL;
    for (*got = 0; !err;) {
        *got += hand_out(&layer->made, &layer->given, into + *got, room - *got);
        if (*got == room || layer->ended) break;
        layer->made.size = layer->given = 0;
        err = pt_check_stop();
        if (!err) err = pt_buffer_reserve(&layer->made, PT_LAYER_BYTES, 1);
        if (!err) err = layer->make(layer);
    }
    follow_source(layer);
    return err;
}

static pontis_error *read_through(pt_stream *stream, char *into, size_t room, size_t *got) {
    pt_reader *input = &((pt_stream_layer *)stream)->input;
    const size_t held = *got = hand_out(&input->window, &input->taken, into, room);
    if (held == room || input->ended) return NULL;
    size_t more = 0;
    pontis_error *err = input->source->read(input->source, into + held, room - held, &more);
    *got += more;
    follow_source((pt_stream_layer *)stream);
    return err;
}

static void close_layer(pt_stream *stream) {
    pt_stream_layer *layer = (pt_stream_layer *)stream;
    if (layer->release) layer->release(layer);
    pt_reader_close(&layer->input);
    pt_buffer_free(&layer->made);
    free(layer);
}

void *pt_stream_layer_new(size_t bytes, pt_reader *input, pontis_error *(*make)(pt_stream_layer *layer)) {
    pt_stream_layer *layer = calloc(1, bytes);
    if (!layer) return NULL;
    layer->stream = (pt_stream){.read = make ? read_made : read_through, .close = close_layer};
    layer->make = make;
    layer->input = *input;
    *input = (pt_reader){0};
    follow_source(layer);
    return layer;
}
