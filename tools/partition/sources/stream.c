#include "tools/partition/sources/stream.h"

#include <stdlib.h>

#include "common/io/file.h"
#include "tools/partition/sources/stream_layer.h"

typedef struct {
    pt_stream stream;
    pt_input *file;
    const pt_spool *held;
} stored_bytes;

static pontis_error *read_stored(pt_stream *stream, char *into, size_t room, size_t *got) {
    const stored_bytes *stored = (stored_bytes *)stream;
    const uint64_t at = stream->position;
    *got = PT_MIN(room, stream->size - at);
    stream->position += *got;
    return stored->held ? pt_spool_read(stored->held, at, into, *got)
                        : pt_input_read(stored->file, at, into, *got);
}

static void close_stored(pt_stream *stream) {
    pt_input_close(((stored_bytes *)stream)->file);
    free(stream);
}

static pontis_error *open_stored(const pt_feed *feed, pt_stream **out) {
    stored_bytes *stored = calloc(1, sizeof *stored);
    if (!stored) return pt_out_of_memory();
    *stored = (stored_bytes){{.read = read_stored, .close = close_stored}, .held = feed->held};
    *out = &stored->stream;
    pontis_error *err = feed->held ? NULL : pt_input_open(feed->name, &stored->file);
    if (!err) stored->stream.size = feed->held ? pt_spool_size(feed->held) : pt_input_size(stored->file);
    return err;
}

static pontis_error *open_layers(const pt_feed *feed, bool text, const char *encoding, pt_stream **out) {
    if (feed->open) return feed->open(feed, out);
    pt_reader below = {.name = feed->name};
    pontis_error *err = text ? pt_stream_open(feed, &below.source) : open_stored(feed, &below.source);
    if (!err) err = pt_reader_fill(&below);
    if (!err) err = text ? pt_text_layer(&below, encoding, out) : pt_unpack_layer(&below, out);
    pt_reader_close(&below);
    return err;
}

static pontis_error *open_or_null(const pt_feed *feed, bool text, const char *encoding, pt_stream **out) {
    pt_stream *stream = NULL;
    pontis_error *err = open_layers(feed, text, encoding, &stream);
    if (err) pt_stream_close(stream);
    *out = err ? NULL : stream;
    return err;
}

pontis_error *pt_stream_open(const pt_feed *feed, pt_stream **out) {
    return open_or_null(feed, false, NULL, out);
}

pontis_error *pt_stream_open_text(const pt_feed *feed, const char *encoding, pt_stream **out) {
    return open_or_null(feed, true, encoding, out);
}

void pt_stream_close(pt_stream *stream) {
    if (stream) stream->close(stream);
}
