/* Bytes as UTF-8 text: other encodings are converted, and other formats are refused by name. */
#include <errno.h>
#include <iconv.h>

#include "tools/partition/sources/stream_layer.h"

#define BYTES(literal)                                                                                       \
    { literal, sizeof(literal) - 1 }
#define UTF8_MARK "\xef\xbb\xbf"
#define SAMPLE_BYTES 4096
#define NO_CONVERTER ((iconv_t)-1)

static bool has_at(pt_string_view bytes, size_t offset, pt_string_view wanted) {
    return bytes.length >= offset + wanted.length && !memcmp(bytes.text + offset, wanted.text, wanted.length);
}

/* So that a table may well start with "ORCID" or the gene PAR1. Hive separates cells with 1, 2 and 3. */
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

/* Takes byte order marks: a program that adds one may not have seen the one that was there. */
static const char *take_marks(pt_reader *input) {
    static const struct {
        pt_string_view mark;
        const char *encoding;
    } marks[] = {{BYTES(UTF8_MARK), "UTF-8"},
                 {BYTES("\xff\xfe\0\0"), "UTF-32LE"},
                 {BYTES("\0\0\xfe\xff"), "UTF-32BE"},
                 {BYTES("\xff\xfe"), "UTF-16LE"},
                 {BYTES("\xfe\xff"), "UTF-16BE"}};
    for (size_t i = 0; i < PT_COUNT(marks); i++) {
        if (!has_at(pt_reader_unread(input), 0, marks[i].mark)) continue;
        while (has_at(pt_reader_unread(input), 0, marks[i].mark)) input->taken += marks[i].mark.length;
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
    pt_stream_layer layer;
    const char *encoding;
    iconv_t converter;
    uint64_t lines;
} decoder;

static pontis_error *decode(pt_stream_layer *layer) {
    static const size_t longest_character = 16;
    decoder *self = (decoder *)layer;
    pt_reader *input = &layer->input;
    pontis_error *err = pt_reader_unread(input).length < longest_character ? pt_reader_fill(input) : NULL;
    if (err) return err;
    const pt_string_view unread = pt_reader_unread(input);
    char *from = (char *)unread.text, *made = layer->made.data, *to = made;
    size_t left = unread.length, room = PT_LAYER_BYTES;
    layer->ended = !left; /* without input, iconv() gives up what it held back */
    const int problem =
        iconv(self->converter, left ? &from : NULL, &left, &to, &room) == SIZE_MAX ? errno : 0;
    input->taken += unread.length - left;
    layer->made.size = PT_LAYER_BYTES - room;
    for (size_t i = 0; i < layer->made.size; i++) self->lines += made[i] == '\n';
    if (problem == EILSEQ || (problem == EINVAL && left == unread.length))
        return PT_ERROR(PT_EDATA, "%s, line %" PRIu64 ": %s %s", input->name, self->lines + 1,
                        problem == EILSEQ ? "the text is not" : "the file ends within a character of",
                        self->encoding);
    return NULL;
}

static void release(pt_stream_layer *layer) {
    iconv_close(((decoder *)layer)->converter);
}

/* Python's names, such as latin-1 and utf-16-le, are iconv's but for the dashes. */
static iconv_t open_converter(const char *encoding) {
    iconv_t converter = *encoding ? iconv_open("UTF-8", encoding) : NO_CONVERTER;
    char plain[32] = "";
    for (size_t length = 0; *encoding && length + 1 < sizeof plain; encoding++)
        if (*encoding != '-' && *encoding != '_') plain[length++] = *encoding;
    return converter == NO_CONVERTER && *plain ? iconv_open("UTF-8", plain) : converter;
}

pontis_error *pt_text_layer(pt_reader *input, const char *encoding, pt_stream **out) {
    const char *advice = other_format(input->name, pt_reader_unread(input));
    if (advice) return PT_ERROR(PT_EDATA, "%s is %s", input->name, advice);
    const char *evident = take_marks(input);
    if (!evident) evident = unmarked_utf16(pt_reader_unread(input));
    if (evident) encoding = evident;
    const bool converts =
        encoding && strcasecmp(encoding, "UTF-8") != 0 && strcasecmp(encoding, "UTF-8-sig") != 0;
    decoder *self = pt_stream_layer_new(sizeof *self, input, converts ? decode : NULL);
    if (!self) return pt_out_of_memory();
    *out = &self->layer.stream;
    if (!converts) return NULL;
    self->encoding = encoding;
    self->converter = open_converter(encoding);
    if (self->converter == NO_CONVERTER)
        return PT_ERROR(PT_EINVAL, "--encoding: \"%s\" is unknown; iconv --list shows the names", encoding);
    self->layer.release = release;
    return NULL;
}
