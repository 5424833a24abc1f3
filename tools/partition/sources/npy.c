#include "tools/partition/sources/npy.h"

#include <endian.h>

#include "common/base/float_type.h"
#include "tools/partition/sources/scanner.h"

#define MAGIC "\x93NUMPY"
#define VERSION_AT 6
#define LENGTH_AT 8
#define MAX_HEADER 4096
#define PIECE_BYTES 32768
#define TILE_COLUMNS 16

/* The text after `'key':` in the header's dictionary, or "". */
static const char *member(const char *header, const char *key) {
    const char *at = strstr(header, key);
    if (!at) return "";
    at += strlen(key);
    return at + strspn(at, "'\": ");
}

static const char *dtype_advice(const char *text, size_t length) {
    if (*text == '[') return "it is structured: save each field as an array of its own";
    if (length > 1 && text[1] == 'O')
        return "it holds Python objects: make its rows equally long, and save array.astype(numpy.float32)";
    if (length > 1 && strchr("USa", text[1]))
        return "it holds strings: save their numbers, from numpy.unique(array, return_inverse=True), or give "
               "a table";
    return "save integers, booleans, or floats of up to 64 bits";
}

static pontis_error *parse_dtype(const char *text, pt_npy *array) {
    const size_t length = strcspn(text, *text == '[' ? "]" : "'\"");
    const pt_string_view code = {text + 1, length == 3 && strchr("<>|=", text[0]) ? 2 : 0};
    if (PT_IS_ONE_OF(code, "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "b1") &&
        text[1] >= 'a') {
        array->big_endian = text[0] == '>';
        array->kind = text[1];
        array->item_size = (size_t)(text[2] - '0');
        return NULL;
    }
    return PT_ERROR(PT_EDATA, "the dtype %s is not supported: %s",
                    pt_show((pt_string_view){text, length + (text[length] == ']')}).text,
                    dtype_advice(text, length));
}

static pontis_error *parse_shape(const char *text, pt_npy *array) {
    uint64_t sizes[2] = {1, 1};
    if (*text++ != '(') return PT_ERROR(PT_EDATA, "the header has no shape");
    for (; *text != ')' && array->dimensions < 2; array->dimensions++) {
        const size_t digits = strspn(text, "0123456789");
        if (!pt_parse_u64(text, digits, &sizes[array->dimensions]))
            return PT_ERROR(PT_EDATA, "the header has a malformed shape");
        text += digits + strspn(text + digits, "L, ");
    }
    if (*text != ')' || !array->dimensions)
        return PT_ERROR(PT_EDATA, "the array must have one or two dimensions");
    array->rows = sizes[0];
    array->columns = sizes[1];
    return NULL;
}

static pontis_error *parse_header(pt_npy *array, char *start, size_t size) {
    if (size >= 4 && !memcmp(start, "PK\x03\x04", 4))
        return PT_ERROR(PT_EDATA,
                        "it is a zip archive, as numpy.savez() and torch.save() write: use numpy.save()");
    if (size < LENGTH_AT + sizeof(uint32_t) || memcmp(start, MAGIC, VERSION_AT) != 0)
        return PT_ERROR(PT_EDATA, "not a .npy file");
    if (start[VERSION_AT] < 1 || start[VERSION_AT] > 3)
        return PT_ERROR(PT_EDATA, "version %d of the .npy format is not supported",
                        (uint8_t)start[VERSION_AT]);
    const size_t length_bytes = start[VERSION_AT] == 1 ? sizeof(uint16_t) : sizeof(uint32_t);
    uint32_t length = 0;
    memcpy(&length, start + LENGTH_AT, length_bytes);
    array->data_offset = LENGTH_AT + length_bytes + length;
    if (array->data_offset > size) return PT_ERROR(PT_EDATA, "the header is truncated or too long");
    start[array->data_offset] = '\0';
    const char *header = start + LENGTH_AT + length_bytes;
    array->by_column = *member(header, "fortran_order") == 'T';
    pontis_error *err = parse_dtype(member(header, "descr"), array);
    if (!err) err = parse_shape(member(header, "shape"), array);
    if (err) return err;
    const uint64_t present = pt_input_size(array->input) - array->data_offset;
    uint64_t bytes = 0;
    if (__builtin_mul_overflow(array->rows, array->columns, &bytes) ||
        __builtin_mul_overflow(bytes, array->item_size, &bytes) || bytes != present)
        return PT_ERROR(PT_EDATA, "truncated or damaged: %" PRIu64 " bytes of data do not fit its shape",
                        present);
    return NULL;
}

pontis_error *pt_npy_open(const char *folder, const char *name, bool required, pt_npy *out) {
    *out = (pt_npy){.path = pt_path_join(folder, name)};
    pontis_error *err = NULL;
    if (pt_path_inspect(out->path.text, &err) == PT_PATH_ABSENT && !required) return err;
    if (!err) err = pt_input_open(out->path.text, &out->input);
    if (err) return err;
    char start[MAX_HEADER + 1];
    const size_t size = PT_MIN(pt_input_size(out->input), MAX_HEADER);
    err = pt_input_read(out->input, 0, start, size);
    return err ? err : pt_error_prefix(parse_header(out, start, size), "%s", out->path.text);
}

void pt_npy_close(pt_npy *array) {
    pt_input_close(array->input);
}

void pt_npy_transpose(pt_npy *array) {
    const uint64_t rows = array->rows;
    array->rows = array->columns;
    array->columns = rows;
    array->by_column = !array->by_column;
}

/* The bits of an item, as the highest of 64. Eight bytes are read, whatever its size. */
PT_INLINE uint64_t bits_at(const pt_npy *array, const char *item) {
    uint64_t bits = 0;
    memcpy(&bits, item, sizeof bits);
    return array->big_endian ? be64toh(bits) : bits << (64 - 8 * array->item_size);
}

/* A uint64 beyond int64 becomes the largest int64, never a small or negative number. */
PT_INLINE int64_t integer_of(const pt_npy *array, uint64_t bits) {
    const size_t unused = 64 - 8 * array->item_size;
    return array->kind == 'i' ? (int64_t)bits >> unused
                              : (int64_t)PT_MIN(bits >> unused, (uint64_t)INT64_MAX);
}

PT_INLINE float float_of(const pt_npy *array, uint64_t bits) {
    const union {
        uint64_t bits;
        double real;
        float halves[2];
    } item = {bits};
    if (array->kind != 'f')
        return array->kind == 'i' ? (float)integer_of(array, bits)
                                  : (float)(bits >> (64 - 8 * array->item_size));
    return array->item_size == sizeof(float) ? item.halves[1] : (float)item.real;
}

static void swap_pairs(char *bytes, size_t pairs) {
    for (char *at = bytes; at < bytes + 2 * pairs; at += 2) {
        const char first = at[0];
        at[0] = at[1];
        at[1] = first;
    }
}

/* Converts `count` items that follow one another in the file. */
static pontis_error *read_items(const pt_npy *array, uint64_t first, size_t count, bool floats, void *out) {
    const size_t size = array->item_size;
    const bool as_wanted = array->kind == (floats ? 'f' : 'i') && size == (floats ? 4 : 8);
    if (as_wanted && !array->big_endian)
        return pt_input_read(array->input, array->data_offset + first * size, out, count * size);
    char items[PIECE_BYTES + sizeof(uint64_t)];
    pontis_error *err = NULL;
    for (size_t done = 0; !err && done < count; done += PIECE_BYTES / size) {
        const size_t now = PT_MIN(count - done, PIECE_BYTES / size);
        err = pt_input_read(array->input, array->data_offset + (first + done) * size, items, now * size);
        if (!err && floats && array->kind == 'f' && size == sizeof(uint16_t)) {
            if (array->big_endian) swap_pairs(items, now);
            pt_widen((float *)out + done, items, PT_F16, now);
            continue;
        }
        for (size_t i = 0; !err && floats && i < now; i++)
            ((float *)out)[done + i] = float_of(array, bits_at(array, items + i * size));
        for (size_t i = 0; !err && !floats && i < now; i++)
            ((int64_t *)out)[done + i] = integer_of(array, bits_at(array, items + i * size));
    }
    return err;
}

size_t pt_npy_rows_at_once(const pt_npy *array) {
    /* In Fortran order each column is a read of its own, which must not be tiny. */
    static const size_t items = 1 << 16, most_items = 1 << 20, long_read = 2048;
    const size_t columns = PT_MAX(array->columns, 1), rows = pt_ceil_div(items, columns);
    return array->by_column ? PT_MAX(rows, PT_MIN(long_read, most_items / columns)) : rows;
}

pontis_error *pt_npy_read(const pt_npy *array, uint64_t first, size_t rows, bool floats, pt_buffer *out) {
    const size_t size = floats ? sizeof(float) : sizeof(int64_t), columns = array->columns;
    const size_t tile_columns = array->by_column ? PT_MIN(columns, TILE_COLUMNS) : 0;
    pontis_error *err = pt_buffer_reserve(out, rows * (columns + tile_columns), size);
    if (err) return err;
    out->size = rows * columns * size;
    if (!array->by_column) return read_items(array, first * columns, rows * columns, floats, out->data);
    /* Turns a few columns into rows at a time, so that each cache line of `out` is written once. */
    char *values = out->data, *tile = values + out->size;
    for (size_t left = 0; !err && left < columns; left += tile_columns) {
        const size_t width = PT_MIN(columns - left, tile_columns);
        for (size_t c = 0; !err && c < width; c++)
            err = read_items(array, (left + c) * array->rows + first, rows, floats, tile + c * rows * size);
        for (size_t r = 0; !err && r < rows; r++) {
            for (size_t c = 0; floats && c < width; c++)
                ((float *)values)[r * columns + left + c] = ((float *)tile)[c * rows + r];
            for (size_t c = 0; !floats && c < width; c++)
                ((int64_t *)values)[r * columns + left + c] = ((int64_t *)tile)[c * rows + r];
        }
    }
    return err;
}
