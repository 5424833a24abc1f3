/* What streams are built from: a window on one stream, and a stream that is made of another. */
#pragma once

#include "graph_engine/build/names.h"
#include "tools/partition/sources/stream.h"

/* About as much as a layer makes at once. */
#define PT_LAYER_BYTES ((size_t)64 << 10)
#define PT_LONGEST_LINE ((size_t)64 << 20)

/* Set the first two members and leave the rest zero. It owns the stream. */
typedef struct {
    const char *name;
    pt_stream *source;
    pt_buffer window;
    size_t taken;
    bool ended;    /* the window holds all that is left */
    uint64_t line; /* how many have been taken */
} pt_reader;

/* Reads on, and keeps what was not taken. */
pontis_error *pt_reader_fill(pt_reader *reader);
pt_string_view pt_reader_unread(const pt_reader *reader);
/* Takes a line, without its end; it lasts until the next call. The text is NULL when there are no more. */
pontis_error *pt_reader_line(pt_reader *reader, pt_string_view *line);
/* Puts "PATH, line N" before an error. */
pontis_error *pt_reader_at_line(const pt_reader *reader, pontis_error *err);
/* The window is filled. Close *out in any case. */
pontis_error *pt_reader_open_text(const pt_feed *feed, const char *encoding, pt_reader *out);
void pt_reader_close(pt_reader *reader);

/* A kind of layer is a struct that starts with this. */
typedef struct pt_stream_layer {
    pt_stream stream;
    pt_reader input;
    /* Appends to `made`, which is empty and has room for PT_LAYER_BYTES, and sets `ended` after the last. */
    pontis_error *(*make)(struct pt_stream_layer *layer);
    void (*release)(struct pt_stream_layer *layer); /* or NULL */
    pt_buffer made;
    size_t given;
    bool ended;
} pt_stream_layer;

/* A zeroed layer of `bytes`, which takes `input` over and leaves it zeroed. Without `make` it passes on what
 * is unread. NULL when memory runs out. */
void *pt_stream_layer_new(size_t bytes, pt_reader *input, pontis_error *(*make)(pt_stream_layer *layer));

/* The window of `input` is filled. Each may take it over. Close *out in any case. */
pontis_error *pt_unpack_layer(pt_reader *input, pt_stream **out);
pontis_error *pt_text_layer(pt_reader *input, const char *encoding, pt_stream **out);
