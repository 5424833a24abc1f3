/* The bytes of an input in order: unpacked if they are compressed, and as UTF-8 if they are text.
 *
 * A stream keeps a window of bytes that have been produced and not yet taken. It produces more from a file,
 * or by filtering another stream. Memory grows only with what has arrived, never with a length that an input
 * claims. */
#pragma once

#include "common/base/text.h"
#include "common/cli/progress.h"
#include "common/sort/spool.h"

#define PT_STREAM_BLOCK ((size_t)64 << 10)
#define PT_MAX_LINE ((size_t)64 << 20)
#define PT_BYTE_ORDER_MARK "\xef\xbb\xbf"

/* A kind of stream is a struct that starts with this. */
typedef struct pt_stream pt_stream;
struct pt_stream {
    const char *name;
    pt_buffer window; /* unread from `taken` on, and followed by a NUL */
    size_t taken;
    bool ended;              /* the window holds all that is left */
    uint64_t line;           /* how many have been passed */
    uint64_t size, position; /* for a progress bar: bytes as they are stored */
    pt_progress *progress;   /* if set, pt_stream_fill() advances it */

    /* Appends to the window, which has space for PT_STREAM_BLOCK more, and sets `ended` after the last. */
    pontis_error *(*produce)(pt_stream *stream);
    void (*release)(pt_stream *stream); /* or NULL */
    pt_stream *source;                  /* of a filter, which owns it */
};

/* An input that can be read from its start any number of times. Set `name`, and `spooled` or `open` if it is
 * no plain file. */
typedef struct pt_input_file {
    const char *name;        /* its path, or what stands for it in messages */
    const pt_spool *spooled; /* what came through a pipe */
    pontis_error *(*open)(const struct pt_input_file *file, pt_stream **out); /* for text that is generated */
    const void *context;
    bool among_others; /* one of several in a folder or a pattern */
} pt_input_file;

/* The file is kept. Close *out in any case. */
pontis_error *pt_stream_open(const pt_input_file *file, pt_stream **out);
/* Also converts from `encoding` unless that is NULL, drops a byte order mark, and fills the window. Known
 * formats that are not text, such as ORC, are refused by name. */
pontis_error *pt_stream_open_text(const pt_input_file *file, const char *encoding, pt_stream **out);
/* Replaces *stream, which may be NULL, with a zeroed one of `bytes` that has it as its source. Gives the new
 * one, or NULL when memory runs out. */
void *pt_stream_push(pt_stream **stream, size_t bytes, const char *name,
                     pontis_error *(*produce)(pt_stream *stream));
void pt_stream_close(pt_stream *stream);

pt_string_view pt_stream_unread(const pt_stream *stream);
/* Reads on until `wanted` bytes are unread or the stream has ended. The window may move. */
pontis_error *pt_stream_fill(pt_stream *stream, size_t wanted);
/* The next line, without `newline`; it lasts until the next call. The text is NULL when there are no more. */
pontis_error *pt_stream_peek_line(pt_stream *stream, char newline, pt_string_view *line);
void pt_stream_pass_line(pt_stream *stream, pt_string_view line);
/* Does both, for lines that end in LF or CR LF. */
pontis_error *pt_stream_line(pt_stream *stream, pt_string_view *line);
/* Puts "PATH, line N" before an error. */
pontis_error *pt_stream_at_line(const pt_stream *stream, pontis_error *err);
