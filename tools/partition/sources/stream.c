#include "tools/partition/sources/stream.h"

#define ZLIB_CONST
#include <archive.h>
#include <iconv.h>
#include <zlib.h>

#include "common/base/stop.h"
#include "common/io/file.h"

#define GZIP_ONLY (MAX_WBITS + 16)
#define LZ4_FLAGS_AT 4
#define LZ4_INDEPENDENT 0x20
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

pontis_error *pt_stream_peek_line(pt_stream *stream, char newline, pt_string_view *line) {
    for (;;) {
        const pt_string_view rest = pt_stream_unread(stream);
        const char *end = memchr(rest.text, newline, rest.length);
        *line =
            (pt_string_view){rest.length ? rest.text : NULL, end ? (size_t)(end - rest.text) : rest.length};
        if (end || stream->ended) return NULL;
        if (rest.length >= PT_MAX_LINE)
            return PT_ERROR(PT_ELIMIT, "%s, line %" PRIu64 ": the row is longer than %zu MiB", stream->name,
                            stream->line + 1, PT_MAX_LINE >> 20);
        pontis_error *err = pt_stream_fill(stream, PT_MIN(2 * rest.length + 1, PT_MAX_LINE));
        if (err) return err;
    }
}

void pt_stream_pass_line(pt_stream *stream, pt_string_view line) {
    stream->taken = PT_MIN(stream->taken + line.length + 1, stream->window.size);
    stream->line++;
}

pontis_error *pt_stream_line(pt_stream *stream, pt_string_view *line) {
    pontis_error *err = pt_stream_peek_line(stream, '\n', line);
    if (err || !line->text) return err;
    pt_stream_pass_line(stream, *line);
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

static pontis_error *read_stored(pt_stream *stream) {
    const stored_bytes *self = (stored_bytes *)stream;
    const uint64_t at = stream->position, bytes = PT_MIN(PT_STREAM_BLOCK, stream->size - at);
    char *into = window_end(stream);
    stream->window.size += bytes;
    stream->position += bytes;
    stream->ended = stream->position == stream->size;
    return self->spooled ? pt_spool_read(self->spooled, at, into, bytes)
                         : pt_input_read(self->input, at, into, bytes);
}

static void release_stored(pt_stream *stream) {
    pt_input_close(((stored_bytes *)stream)->input);
}

static pontis_error *open_stored(const pt_input_file *file, pt_stream **out) {
    stored_bytes *self = pt_stream_push(out, sizeof *self, file->name, read_stored);
    if (!self) return pt_out_of_memory();
    self->spooled = file->spooled;
    self->stream.release = release_stored;
    pontis_error *err = file->spooled ? NULL : pt_input_open(file->name, &self->input);
    if (!err) self->stream.size = file->spooled ? pt_spool_size(file->spooled) : pt_input_size(self->input);
    return err;
}

static bool has_at(pt_string_view bytes, size_t offset, const char *magic) {
    return bytes.length >= offset + strlen(magic) && !memcmp(bytes.text + offset, magic, strlen(magic));
}

typedef struct {
    const char *name, *magic;
    size_t offset;
    int filter;
} codec;

static const codec *codec_of(pt_string_view start) {
    static const codec codecs[] = {
        {"gzip", "\x1f\x8b\x08", 0, ARCHIVE_FILTER_GZIP},
        {"zstd", "\x28\xb5\x2f\xfd", 0, ARCHIVE_FILTER_ZSTD},
        {"zstd", "\x2a\x4d\x18", 1, ARCHIVE_FILTER_ZSTD}, /* a skippable frame */
        {"xz", "\xfd\x37zXZ", 0, ARCHIVE_FILTER_XZ},
        {"bzip2", "1AY&SY", 4, ARCHIVE_FILTER_BZIP2},
        {"bzip2", "\x17rE8P\x90", 4, ARCHIVE_FILTER_BZIP2}, /* an empty stream */
        {"lz4", "\x04\x22\x4d\x18", 0, ARCHIVE_FILTER_LZ4},
    };
    for (size_t i = 0; i < PT_COUNT(codecs); i++)
        if (has_at(start, codecs[i].offset, codecs[i].magic)) return &codecs[i];
    return NULL;
}

/* A file may be several members or frames, one after another. */
typedef struct {
    pt_stream stream;
    const codec *codec;
    bool wanted_more;   /* than the file has */
    bool linked_blocks; /* of lz4 */
    struct archive *archive;
    pontis_error *read_error;
    z_stream gzip;
} unpacker;

static pontis_error *damage(unpacker *self, const char *detail) {
    if (self->read_error) return pt_error_copy(self->read_error);
    if (detail && strstr(detail, "requires too much memory"))
        return PT_ERROR(
            PT_ELIMIT, "%s: the zstd data needs a window of over 128 MiB: pipe it in from zstd -dc --long=31",
            self->stream.name);
    return PT_ERROR(PT_EDATA, "%s: the %s data is %s (%s)", self->stream.name, self->codec->name,
                    self->wanted_more ? "truncated" : "damaged",
                    detail ? detail : "it stops within a member");
}

/* libarchive does not check gzip's CRC, nor tell where a member ends so that we could. zlib does check. */
static pontis_error *unpack_gzip(pt_stream *stream) {
    unpacker *self = (unpacker *)stream;
    z_stream *gzip = &self->gzip;
    pontis_error *err = pt_stream_fill(stream->source, 1);
    const pt_string_view packed = pt_stream_unread(stream->source);
    if (err || (!gzip->total_in && !*packed.text)) { /* tapes and some uploaders pad the file */
        stream->ended = !packed.length;
        stream->source->taken += !stream->ended;
        return err;
    }
    gzip->next_in = (const Bytef *)packed.text;
    gzip->avail_in = (uInt)packed.length;
    gzip->next_out = (Bytef *)window_end(stream);
    gzip->avail_out = (uInt)PT_STREAM_BLOCK;
    const int status = inflate(gzip, Z_NO_FLUSH);
    stream->source->taken += packed.length - gzip->avail_in;
    stream->window.size += PT_STREAM_BLOCK - gzip->avail_out;
    self->wanted_more = status == Z_BUF_ERROR;
    if (status == Z_STREAM_END) inflateReset(gzip);
    if (status == Z_STREAM_END || status == Z_OK) return NULL;
    return status == Z_MEM_ERROR ? pt_out_of_memory() : damage(self, gzip->msg);
}

static la_ssize_t feed_archive(struct archive *archive, void *context, const void **bytes) {
    (void)archive;
    unpacker *self = context;
    pt_stream *source = self->stream.source;
    if (!self->read_error) self->read_error = pt_stream_fill(source, 1);
    const pt_string_view packed = pt_stream_unread(source);
    *bytes = packed.text;
    source->taken += packed.length;
    self->wanted_more = !packed.length;
    return self->read_error ? ARCHIVE_FATAL : (la_ssize_t)packed.length;
}

static pontis_error *unpack_archive(pt_stream *stream) {
    unpacker *self = (unpacker *)stream;
    const la_ssize_t got = archive_read_data(self->archive, window_end(stream), PT_STREAM_BLOCK);
    if (got < 0) return damage(self, archive_error_string(self->archive));
    /* libarchive keeps only one earlier block of lz4, and copies zeros for what lies before a short one. */
    if (self->linked_blocks && memchr(window_end(stream), 0, (size_t)got))
        return PT_ERROR(PT_EUNSUPPORTED,
                        "%s has linked lz4 blocks that cannot be unpacked safely: pipe it in from lz4 -dc",
                        stream->name);
    stream->window.size += (size_t)got;
    stream->ended = !got;
    /* For bzip2 and lz4 libarchive stops without a word at bytes that are no member. It takes four of them
     * for lz4, so only its asking for more shows that it has reached the end. It also stops after an empty
     * lz4 frame. */
    const bool is_whole = (uint64_t)archive_filter_bytes(self->archive, -1) == stream->size &&
                          (self->wanted_more || !archive_filter_bytes(self->archive, 0));
    return got || is_whole ? NULL : damage(self, "a member is followed by other bytes, or is empty");
}

static void release_unpacker(pt_stream *stream) {
    unpacker *self = (unpacker *)stream;
    archive_read_free(self->archive);
    pt_error_free(self->read_error);
    inflateEnd(&self->gzip);
}

pontis_error *pt_stream_open(const pt_input_file *file, pt_stream **out) {
    *out = NULL;
    if (file->open) return file->open(file, out);
    pontis_error *err = open_stored(file, out);
    if (!err) err = pt_stream_fill(*out, PT_STREAM_BLOCK);
    const codec *packing = err ? NULL : codec_of(pt_stream_unread(*out));
    if (!packing) return err;
    const bool gzip = packing->filter == ARCHIVE_FILTER_GZIP;
    unpacker *self = pt_stream_push(out, sizeof *self, file->name, gzip ? unpack_gzip : unpack_archive);
    if (!self) return pt_out_of_memory();
    self->codec = packing;
    self->linked_blocks = packing->filter == ARCHIVE_FILTER_LZ4 &&
                          !(pt_stream_unread(self->stream.source).text[LZ4_FLAGS_AT] & LZ4_INDEPENDENT);
    self->stream.release = release_unpacker;
    if (gzip) return inflateInit2(&self->gzip, GZIP_ONLY) == Z_OK ? NULL : pt_out_of_memory();
    struct archive *archive = self->archive = archive_read_new();
    struct archive_entry *entry = NULL;
    if (!archive) return pt_out_of_memory();
    const bool failed = archive_read_set_format(archive, ARCHIVE_FORMAT_RAW) ||
                        archive_read_append_filter(archive, packing->filter) ||
                        archive_read_open(archive, self, NULL, feed_archive, NULL) ||
                        archive_read_next_header(archive, &entry);
    return failed ? damage(self, archive_error_string(archive)) : NULL;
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

static const char *other_format(const pt_stream *stream) {
    static const char *const typed =
        "a Parquet or Arrow file: give it, uncompressed, to --nodes, --edges or --triples";
    const struct {
        const char *magic;
        size_t offset;
        const char *advice;
    } formats[] = {
        {"PAR1", 0, typed},
        {"ARROW1", 0, typed},
        {"ORC", 0,
         "an ORC file: save the table as Parquet, as with "
         "python -c \"import pandas; pandas.read_orc('in.orc').to_parquet('out.parquet')\""},
        {"Obj\x01", 0, "an Avro file: save the table as Parquet or CSV"},
        {"SQLite format 3", 0, "an SQLite database: pipe a table in from sqlite3 -csv -header"},
        {"\x89HDF", 0, "an HDF5 file: save its arrays with numpy.save(), for --numpy"},
        {"\x93NUMPY", 0, "a NumPy array: give its folder to --numpy"},
        {"PK\x03\x04", 0, "a zip archive or a spreadsheet: save the table as CSV, or unzip it"},
        {"\xd0\xcf\x11\xe0", 0, "an Excel workbook (.xls): save the table as CSV"},
        {"ustar", 257, "a tar archive: unpack it with tar -xf"},
    };
    const pt_string_view start = pt_stream_unread(stream);
    for (size_t i = 0; i < PT_COUNT(formats); i++)
        if (has_at(start, formats[i].offset, formats[i].magic) && is_binary(start)) return formats[i].advice;
    if (codec_of(start)) return "compressed twice: unpack it once";
    /* Hadoop's framing has no magic number. */
    const char *suffix = strrchr(stream->name, '.');
    if (suffix && !stream->source && (!strcmp(suffix, ".snappy") || !strcmp(suffix, ".lz4")))
        return "compressed with snappy, or with lz4 in an old framing: pipe it in from hadoop fs -text or "
               "lz4 -dc";
    return NULL;
}

/* There may be several: a program that adds a byte order mark may not have seen the one that was there. */
static bool take_marks(pt_stream *input) {
    const size_t before = input->taken;
    while (has_at(pt_stream_unread(input), 0, PT_BYTE_ORDER_MARK)) input->taken += strlen(PT_BYTE_ORDER_MARK);
    return input->taken > before;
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
                        problem == EILSEQ ? "the text is not in the --encoding"
                                          : "the file ends within a character of the --encoding",
                        self->encoding);
    return NULL;
}

static void release_decoder(pt_stream *stream) {
    iconv_close(((decoder *)stream)->converter);
}

pontis_error *pt_stream_open_text(const pt_input_file *file, const char *encoding, pt_stream **out) {
    pontis_error *err = pt_stream_open(file, out);
    if (!err) err = pt_stream_fill(*out, PT_STREAM_BLOCK);
    if (err || file->open) return err;
    const char *advice = other_format(*out);
    if (advice) return PT_ERROR(PT_EDATA, "%s is %s", file->name, advice);
    if (take_marks(*out) || !encoding) return NULL; /* the mark says that it is UTF-8 */
    decoder *self = pt_stream_push(out, sizeof *self, file->name, decode);
    if (!self) return pt_out_of_memory();
    self->encoding = encoding;
    self->converter = iconv_open("UTF-8", encoding);
    if (self->converter == NO_CONVERTER)
        return PT_ERROR(PT_EINVAL, "--encoding: \"%s\" is unknown; iconv --list shows the names", encoding);
    self->stream.release = release_decoder;
    err = pt_stream_fill(*out, PT_STREAM_BLOCK);
    take_marks(*out);
    return err;
}
