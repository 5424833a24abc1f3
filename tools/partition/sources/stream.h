/* The bytes of an input in order: unpacked if they are gzip or zstd, and as UTF-8 if they are text. */
#pragma once

#include "common/base/arena.h"
#include "common/sort/spool.h"

typedef struct pt_stream pt_stream;

/* An input that can be read from its start any number of times. Set `name`, and at most one of the others. */
typedef struct pt_feed {
    const char *name;     /* its path, or what stands for it in messages */
    const pt_spool *held; /* what came through a pipe */
    /* For bytes that are made as they are read. If it fails, whatever is in *out gets closed. */
    pontis_error *(*open)(const struct pt_feed *feed, pt_stream **out);
    const void *context;
    bool among_others; /* one of several in a folder or a pattern */
} pt_feed;

/* A kind of stream is a struct that starts with this. */
struct pt_stream {
    /* Fewer than `room` bytes mean that it has ended. */
    pontis_error *(*read)(pt_stream *stream, char *into, size_t room, size_t *got);
    void (*close)(pt_stream *stream);
    uint64_t size, position; /* for a progress bar: bytes as they are stored */
};

/* The feed is kept. */
pontis_error *pt_stream_open(const pt_feed *feed, pt_stream **out);
/* Also converts from `encoding`, or if that is NULL from UTF-16 or UTF-32, and drops a byte order mark. Known
 * formats that are not text, such as Parquet, are refused by name. */
pontis_error *pt_stream_open_text(const pt_feed *feed, const char *encoding, pt_stream **out);
/* Takes NULL too. */
void pt_stream_close(pt_stream *stream);
