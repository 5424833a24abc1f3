#include "tools/partition/sources/stream.h"

#define ZLIB_CONST
#include <errno.h>
#include <iconv.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "common/base/stop.h"
#include "common/io/file.h"

#define GZIP_ONLY (MAX_WBITS + 16)
#define BYTES(literal)                                                                                       \
    { literal, sizeof(literal) - 1 }
#define SAMPLE_BYTES 4096
#define NO_CONVERTER ((iconv_t)-1)

void *pt_stream_push(pt_stream **stream, size_t bytes, const char *name,
                     pontis_error *(*produce)(pt_stream *stream)) {
    pt_stream *top = calloc(1, bytes);
    if (!top) return NULL;
    *top = (pt_stream){
        .name = name, .size = *stream ? (*stream)->size : 0, .produce = produce, .source = *stream};
    return *stream = top;
}

void pt_stream_close(pt_stream *stream) {
    if (!stream) return;
    if (stream->release) stream->release(stream);
    pt_stream_close(stream->source);
    pt_buffer_free(&stream->window);
    free(stream);
}

pt_string_view pt_stream_unread(const pt_stream *stream) {
    if (!stream->window.data) return (pt_string_view){"", 0};
    return (pt_string_view){(const char *)stream->window.data + stream->taken,
                            stream->window.size - stream->taken};
}

pontis_error *pt_stream_fill(pt_stream *stream, size_t wanted) {
    const pt_string_view kept = pt_stream_unread(stream);
    if (stream->ended || kept.length >= wanted) return NULL;
    pt_buffer *window = &stream->window;
    if (stream->taken) memmove(window->data, kept.text, kept.length);
    window->size = kept.length;
    stream->taken = 0;
    const uint64_t position = stream->position;
    while (!stream->ended && window->size < wanted) {
        pontis_error *err = pt_check_stop();
        if (!err) err = pt_buffer_reserve(window, window->size + PT_STREAM_BLOCK, 1);
        if (!err) err = stream->produce(stream);
        if (!err) err = pt_buffer_append(window, "", 1);
        if (err) return err;
        window->size--;
    }
    if (stream->source) stream->position = stream->source->position;
    if (stream->progress) pt_progress_add(stream->progress, stream->position - position, NULL);
    return NULL;
}

pontis_error *pt_stream_at_line(const pt_stream *stream, pontis_error *err) {
    return err ? pt_error_prefix(err, "%s, line %" PRIu64, stream->name, stream->line) : NULL;
}

pontis_error *pt_stream_line(pt_stream *stream, pt_string_view *line) {
    *line = (pt_string_view){0};
    pt_string_view rest = pt_stream_unread(stream);
    const char *end = NULL;
    while (!(end = memchr(rest.text, '\n', rest.length)) && !stream->ended) {
        if (rest.length >= PT_MAX_LINE)
            return PT_ERROR(PT_ELIMIT, "%s, line %" PRIu64 ": the line is longer than %zu MiB", stream->name,
                            stream->line + 1, PT_MAX_LINE >> 20);
        pontis_error *err = pt_stream_fill(stream, 2 * rest.length + 1);
        if (err) return err;
        rest = pt_stream_unread(stream);
    }
    if (!rest.length) return NULL;
    *line = (pt_string_view){rest.text, end ? (size_t)(end - rest.text) : rest.length};
    stream->taken += line->length + (end != NULL);
    stream->line++;
    while (line->length && line->text[line->length - 1] == '\r') line->length--;
    return NULL;
}

static char *window_end(const pt_stream *stream) {
    return (char *)stream->window.data + stream->window.size;
}

typedef struct {
    pt_stream stream;
    pt_input *input;
    const pt_spool *spooled;
} stored_bytes;

/* Adds the count of bytes to *total. */
static pontis_error *read_stored(pt_stream *stream, char *into, size_t wanted, size_t *total) {
    const stored_bytes *self = (stored_bytes *)stream;
    const uint64_t at = stream->position, bytes = PT_MIN(wanted, stream->size - at);
    *total += bytes;
    stream->position += bytes;
    stream->ended = stream->position == stream->size;
    return self->spooled ? pt_spool_read(self->spooled, at, into, bytes)
                         : pt_input_read(self->input, at, into, bytes);
}

static pontis_error *produce_stored(pt_stream *stream) {
    return read_stored(stream, window_end(stream), PT_STREAM_BLOCK, &stream->window.size);
}

static void release_stored(pt_stream *stream) {
    pt_input_close(((stored_bytes *)stream)->input);
}

static pontis_error *open_stored(const pt_input_file *file, pt_stream **out) {
    stored_bytes *self = pt_stream_push(out, sizeof *self, file->name, produce_stored);
    if (!self) return pt_out_of_memory();
    self->spooled = file->spooled;
    self->stream.release = release_stored;
    pontis_error *err = file->spooled ? NULL : pt_input_open(file->name, &self->input);
    if (!err) self->stream.size = file->spooled ? pt_spool_size(file->spooled) : pt_input_size(self->input);
    return err;
}

pontis_error *pt_stream_read(pt_stream *stream, char *into, size_t wanted, size_t *got) {
    for (*got = 0;;) {
        const pt_string_view unread = pt_stream_unread(stream);
        const size_t bytes = PT_MIN(unread.length, wanted - *got);
        memcpy(into + *got, unread.text, bytes);
        stream->taken += bytes;
        *got += bytes;
        if (*got == wanted || stream->ended) return NULL;
        /* A plain file need not be copied through the window. */
        if (stream->produce == produce_stored) return read_stored(stream, into + *got, wanted - *got, got);
        pontis_error *err = pt_stream_fill(stream, 1);
        if (err) return err;
    }
}

/* gzip or zstd. A file may be several members or frames, one after another. */
typedef struct {
    pt_stream stream;
    bool inside_member;
    ZSTD_DStream *zstd; /* NULL for gzip */
    z_stream gzip;
} unpacker;

static pontis_error *step_gzip(unpacker *self, pt_string_view packed) {
    pt_stream *stream = &self->stream;
    if (!self->inside_member && !*packed.text) { /* tapes and some uploaders pad the file */
        stream->source->taken++;
        return NULL;
    }
    z_stream *gzip = &self->gzip;
    gzip->next_in = (const Bytef *)packed.text;
    gzip->avail_in = (uInt)packed.length;
    gzip->next_out = (Bytef *)window_end(stream);
    gzip->avail_out = (uInt)PT_STREAM_BLOCK;
    const int status = inflate(gzip, Z_NO_FLUSH);
    stream->source->taken += packed.length - gzip->avail_in;
    stream->window.size += PT_STREAM_BLOCK - gzip->avail_out;
    self->inside_member = status != Z_STREAM_END;
    if (status == Z_STREAM_END) inflateReset(gzip);
    if (status == Z_STREAM_END || status == Z_OK || status == Z_BUF_ERROR) return NULL;
    return status == Z_MEM_ERROR ? pt_out_of_memory()
                                 : PT_ERROR(PT_EDATA, "%s: the gzip data is damaged", stream->name);
}

static pontis_error *step_zstd(unpacker *self, pt_string_view packed) {
    pt_stream *stream = &self->stream;
    ZSTD_inBuffer in = {.src = packed.text, .size = packed.length};
    ZSTD_outBuffer out = {.dst = window_end(stream), .size = PT_STREAM_BLOCK};
    const size_t wanted = ZSTD_decompressStream(self->zstd, &out, &in);
    stream->source->taken += in.pos;
    stream->window.size += out.pos;
    self->inside_member = wanted != 0;
    if (!ZSTD_isError(wanted)) return NULL;
    if (ZSTD_getErrorCode(wanted) == ZSTD_error_memory_allocation) return pt_out_of_memory();
    if (ZSTD_getErrorCode(wanted) == ZSTD_error_frameParameter_windowTooLarge)
        return PT_ERROR(
            PT_ELIMIT, "%s: the zstd data needs a window of over 128 MiB: pipe it in from zstd -dc --long=31",
            stream->name);
    return PT_ERROR(PT_EDATA, "%s: the zstd data is damaged (%s)", stream->name, ZSTD_getErrorName(wanted));
}

static pontis_error *unpack(pt_stream *stream) {
    unpacker *self = (unpacker *)stream;
    pontis_error *err = pt_stream_fill(stream->source, 1);
    const pt_string_view packed = pt_stream_unread(stream->source);
    const size_t before = stream->window.size;
    stream->ended = !packed.length && !self->inside_member;
    if (err || stream->ended) return err;
    err = self->zstd ? step_zstd(self, packed) : step_gzip(self, packed);
    if (!err && !packed.length && stream->window.size == before && self->inside_member)
        err = PT_ERROR(PT_EDATA, "%s: the %s data is truncated", stream->name, self->zstd ? "zstd" : "gzip");
    return err;
}

static void release_unpacker(pt_stream *stream) {
    unpacker *self = (unpacker *)stream;
    ZSTD_freeDStream(self->zstd);
    inflateEnd(&self->gzip);
}

pontis_error *pt_stream_open(const pt_input_file *file, pt_stream **out) {
    *out = NULL;
    if (file->open) return file->open(file, out);
    pontis_error *err = open_stored(file, out);
    if (!err) err = pt_stream_fill(*out, PT_STREAM_BLOCK);
    if (err) return err;
    const pt_string_view start = pt_stream_unread(*out);
    uint32_t magic = 0;
    memcpy(&magic, start.text, PT_MIN(start.length, sizeof magic));
    const bool gzip = (magic & 0xffffff) == 0x088b1f;
    const bool zstd =
        magic == ZSTD_MAGICNUMBER || (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START;
    if (!gzip && !zstd) return NULL;
    unpacker *self = pt_stream_push(out, sizeof *self, file->name, unpack);
    if (!self) return pt_out_of_memory();
    self->stream.release = release_unpacker;
    if (zstd) self->zstd = ZSTD_createDStream();
    const bool ready = zstd ? self->zstd != NULL : inflateInit2(&self->gzip, GZIP_ONLY) == Z_OK;
    return ready ? NULL : pt_out_of_memory();
}

static bool has_at(pt_string_view bytes, size_t offset, pt_string_view wanted) {
    return bytes.length >= offset + wanted.length && !memcmp(bytes.text + offset, wanted.text, wanted.length);
}

/* A magic number counts only in binary data, since a table may start with "ORCID" or the gene PAR1. The bytes
 * 1, 2 and 3 are text: Hive separates cells with them. */
static bool is_binary(pt_string_view start) {
    for (size_t i = 0; i < PT_MIN(start.length, SAMPLE_BYTES); i++) {
        const unsigned char c = (unsigned char)start.text[i];
        if (!c || (c > 3 && c < '\t') || (c > '\r' && c < '\x1a')) return true;
    }
    return false;
}

static const char *other_format(const char *name, pt_string_view start) {
    static const struct {
        pt_string_view magic;
        size_t offset;
        const char *advice;
    } formats[] = {
        {BYTES("PAR1"), 0,
         "a Parquet file: save the table as CSV, as with "
         "duckdb -c \"COPY (SELECT * FROM 'in.parquet') TO 'out.csv' (HEADER)\""},
        {BYTES("ORC"), 0,
         "an ORC file: save the table as CSV, as with "
         "python -c \"import pandas; pandas.read_orc('in.orc').to_csv('out.csv', index=False)\""},
        {BYTES("ARROW1"), 0, "an Arrow or Feather file: save the table as CSV"},
        {BYTES("Obj\x01"), 0, "an Avro file: save the table as CSV"},
        {BYTES("SQLite format 3"), 0, "an SQLite database: pipe a table in from sqlite3 -csv -header"},
        {BYTES("\x89HDF"), 0, "an HDF5 file: save its arrays with numpy.save(), for --numpy"},
        {BYTES("\x93NUMPY"), 0, "a NumPy array: give its folder to --numpy"},
        {BYTES("PK\x03\x04"), 0, "a zip archive or a spreadsheet: save the table as CSV, or unzip it"},
        {BYTES("\xd0\xcf\x11\xe0"), 0, "an Excel workbook (.xls): save the table as CSV"},
        {BYTES("ustar"), 257, "a tar archive: unpack it with tar -xf"},
        {BYTES("\xfd\x37zXZ"), 0, "compressed with xz: unpack it, or pipe it in from xz -dc"},
        {BYTES("BZh"), 0, "compressed with bzip2: unpack it, or pipe it in from bzip2 -dc"},
        {BYTES("\x04\x22\x4d\x18"), 0, "compressed with lz4: unpack it, or pipe it in from lz4 -dc"},
        {BYTES("\x1f\x8b"), 0, "compressed twice: unpack it once"},
    };
    for (size_t i = 0; i < PT_COUNT(formats); i++)
        if (has_at(start, formats[i].offset, formats[i].magic) && is_binary(start)) return formats[i].advice;
    /* Hadoop's framing has no magic number. */
    const char *suffix = strrchr(name, '.');
    if (suffix && !strcmp(suffix, ".snappy"))
        return "compressed with snappy: pipe it in from hadoop fs -text, or write it with gzip or zstd";
    if (suffix && !strcmp(suffix, ".lz4"))
        return "compressed with lz4: pipe it in from hadoop fs -text, or write it with gzip or zstd";
    return NULL;
}

/* Gives the encoding that a byte order mark names. There may be several: a program that adds one may not have
 * seen the one that was there. */
static const char *take_marks(pt_stream *input) {
    static const struct {
        pt_string_view mark;
        const char *encoding;
    } marks[] = {{BYTES(PT_BYTE_ORDER_MARK), "UTF-8"},
                 {BYTES("\xff\xfe\0\0"), "UTF-32LE"},
                 {BYTES("\0\0\xfe\xff"), "UTF-32BE"},
                 {BYTES("\xff\xfe"), "UTF-16LE"},
                 {BYTES("\xfe\xff"), "UTF-16BE"}};
    for (size_t i = 0; i < PT_COUNT(marks); i++) {
        if (!has_at(pt_stream_unread(input), 0, marks[i].mark)) continue;
        while (has_at(pt_stream_unread(input), 0, marks[i].mark)) input->taken += marks[i].mark.length;
        return marks[i].encoding;
    }
    return NULL;
}

/* Digits, delimiters and line ends have a NUL in UTF-16, always on the same side. */
static const char *unmarked_utf16(pt_string_view start) {
    const size_t units = PT_MIN(start.length, SAMPLE_BYTES) / 2;
    size_t nuls[2] = {0};
    for (size_t i = 0; i < 2 * units; i++) nuls[i % 2] += !start.text[i];
    const size_t most = PT_MAX(nuls[0], nuls[1]), fewest = PT_MIN(nuls[0], nuls[1]);
    if (most < 3 || most < units / 4 || fewest > most / 4) return NULL;
    return most == nuls[1] ? "UTF-16LE" : "UTF-16BE";
}

typedef struct {
    pt_stream stream;
    const char *encoding;
    iconv_t converter;
    uint64_t lines;
} decoder;

static pontis_error *decode(pt_stream *stream) {
    static const size_t longest_character = 16;
    decoder *self = (decoder *)stream;
    pontis_error *err = pt_stream_fill(stream->source, longest_character);
    if (err) return err;
    const pt_string_view unread = pt_stream_unread(stream->source);
    char *from = (char *)unread.text, *start = window_end(stream), *to = start;
    size_t left = unread.length, space = PT_STREAM_BLOCK;
    stream->ended = !left; /* without input, iconv() gives up what it held back */
    const int problem =
        iconv(self->converter, left ? &from : NULL, &left, &to, &space) == SIZE_MAX ? errno : 0;
    stream->source->taken += unread.length - left;
    stream->window.size += PT_STREAM_BLOCK - space;
    for (const char *at = start; at < to; at++) self->lines += *at == '\n';
    if (problem == EILSEQ || (problem == EINVAL && left == unread.length))
        return PT_ERROR(PT_EDATA, "%s, line %" PRIu64 ": %s %s", stream->name, self->lines + 1,
                        problem == EILSEQ ? "the text is not" : "the file ends within a character of",
                        self->encoding);
    return NULL;
}

static void release_decoder(pt_stream *stream) {
    iconv_close(((decoder *)stream)->converter);
}

/* Python's names, such as latin-1 and utf-16-le, are iconv's but for the dashes. */
static iconv_t open_converter(const char *encoding) {
    iconv_t converter = *encoding ? iconv_open("UTF-8", encoding) : NO_CONVERTER;
    char plain[32] = "";
    for (size_t length = 0; *encoding && length + 1 < sizeof plain; encoding++)
        if (*encoding != '-' && *encoding != '_') plain[length++] = *encoding;
    return converter == NO_CONVERTER && *plain ? iconv_open("UTF-8", plain) : converter;
}

pontis_error *pt_stream_open_text(const pt_input_file *file, const char *encoding, pt_stream **out) {
    pontis_error *err = pt_stream_open(file, out);
    if (!err) err = pt_stream_fill(*out, PT_STREAM_BLOCK);
    if (err || file->open) return err;
    const char *advice = other_format(file->name, pt_stream_unread(*out));
    if (advice) return PT_ERROR(PT_EDATA, "%s is %s", file->name, advice);
    const char *evident = take_marks(*out);
    if (!evident) evident = unmarked_utf16(pt_stream_unread(*out));
    if (evident) encoding = evident;
    if (!encoding || !strcasecmp(encoding, "UTF-8") || !strcasecmp(encoding, "UTF-8-sig")) return NULL;
    decoder *self = pt_stream_push(out, sizeof *self, file->name, decode);
    if (!self) return pt_out_of_memory();
    self->encoding = encoding;
    self->converter = open_converter(encoding);
    if (self->converter == NO_CONVERTER)
        return PT_ERROR(PT_EINVAL, "--encoding: \"%s\" is unknown; iconv --list shows the names", encoding);
    self->stream.release = release_decoder;
    return pt_stream_fill(*out, PT_STREAM_BLOCK);
}
