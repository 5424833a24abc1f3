#include "tools/partition/npy.h"

#include <stdlib.h>
#include <string.h>

#include "common/text.h"

#define MAGIC "\x93NUMPY"
#define VERSION_AT 6
#define LENGTH_AT 8
#define LONGEST_HEADER 4096
#define PIECE_BYTES 32768

/* The text after `'key':` in the header's dictionary, or "". */
static const char *member(const char *header, const char *key) {
    const char *at = strstr(header, key);
    if (!at) return "";
    at += strlen(key);
    return at + strspn(at, "'\": ");
}

static pontis_error *parse_dtype(const char *text, pt_npy *array) {
    static const char *const known[] = {"i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8", "b1"};
    const size_t length = strcspn(text, "'\"");
    for (size_t i = 0; length == 3 && strchr("<|=", text[0]) && i < PT_COUNT(known); i++) {
        if (strncmp(text + 1, known[i], 2) != 0) continue;
        array->kind = text[1];
        array->item_size = (size_t)(text[2] - '0');
        return NULL;
    }
    return PT_ERROR(PT_EDATA,
                    "the dtype \"%.*s\" is not supported: save integers, float32 or float64, little-endian",
                    (int)PT_MIN(length, 16), text);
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
    if (size < LENGTH_AT + sizeof(uint32_t) || memcmp(start, MAGIC, VERSION_AT) != 0)
        return PT_ERROR(PT_EDATA, "not a .npy file");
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
    if (!out->path) return pt_out_of_memory();
    pt_path_kind kind = PT_PATH_ABSENT;
    pontis_error *err = pt_path_inspect(out->path, &kind);
    if (err || (kind == PT_PATH_ABSENT && !required)) return err;
    err = pt_input_open(out->path, &out->input);
    if (err) return err;
    char start[LONGEST_HEADER + 1];
    const size_t size = PT_MIN(pt_input_size(out->input), LONGEST_HEADER);
    err = pt_input_read(out->input, 0, start, size);
    return err ? err : pt_error_prefix(parse_header(out, start, size), "%s", out->path);
}

void pt_npy_close(pt_npy *array) {
    pt_input_close(array->input);
    free(array->path);
}

void pt_npy_transpose(pt_npy *array) {
    const uint64_t rows = array->rows;
    array->rows = array->columns;
    array->columns = rows;
    array->by_column = !array->by_column;
}

typedef union {
    int8_t i1[PIECE_BYTES];
    int16_t i2[PIECE_BYTES / 2];
    int32_t i4[PIECE_BYTES / 4];
    int64_t i8[PIECE_BYTES / 8];
    float f4[PIECE_BYTES / 4];
    double f8[PIECE_BYTES / 8];
} piece;

/* A uint64 beyond int64 becomes the largest int64, never a small or negative number. */
PT_INLINE int64_t integer_at(char kind, size_t size, const piece *items, size_t i) {
    if (size == 8) return kind == 'u' && items->i8[i] < 0 ? INT64_MAX : items->i8[i];
    if (size == 4) return kind == 'i' ? (int64_t)items->i4[i] : (int64_t)(uint32_t)items->i4[i];
    if (size == 2) return kind == 'i' ? items->i2[i] : (uint16_t)items->i2[i];
    return kind == 'i' ? items->i1[i] : (uint8_t)items->i1[i];
}

PT_INLINE float float_at(char kind, size_t size, const piece *items, size_t i) {
    if (kind == 'f') return size == 4 ? items->f4[i] : (float)items->f8[i];
    return kind == 'u' && size == 8 ? (float)(uint64_t)items->i8[i] : (float)integer_at(kind, size, items, i);
}

/* Converts `count` items that follow one another in the file, and stores them `stride` apart. */
static pontis_error *read_items(const pt_npy *array, uint64_t first, size_t count, bool floats, void *out,
                                size_t stride) {
    const char kind = array->kind;
    const size_t size = array->item_size;
    piece items;
    pontis_error *err = NULL;
    for (size_t done = 0; !err && done < count; done += PIECE_BYTES / size) {
        const size_t now = PT_MIN(count - done, PIECE_BYTES / size);
        err = pt_input_read(array->input, array->data_offset + (first + done) * size, &items, now * size);
        for (size_t i = 0; !err && floats && i < now; i++)
            ((float *)out)[(done + i) * stride] = float_at(kind, size, &items, i);
        for (size_t i = 0; !err && !floats && i < now; i++)
            ((int64_t *)out)[(done + i) * stride] = integer_at(kind, size, &items, i);
    }
    return err;
}

static pontis_error *read_rows(const pt_npy *array, uint64_t first_row, size_t rows, bool floats,
                               pt_buffer *out) {
    const size_t size = floats ? sizeof(float) : sizeof(int64_t);
    out->size = 0;
    pontis_error *err = pt_buffer_resize(out, rows * array->columns, size);
    if (!err && !array->by_column)
        return read_items(array, first_row * array->columns, rows * array->columns, floats, out->data, 1);
    for (size_t c = 0; !err && c < array->columns; c++)
        err = read_items(array, c * array->rows + first_row, rows, floats, (char *)out->data + c * size,
                         array->columns);
    return err;
}

pontis_error *pt_npy_read_floats(const pt_npy *array, uint64_t first_row, size_t rows, pt_buffer *out) {
    return read_rows(array, first_row, rows, true, out);
}

pontis_error *pt_npy_read_integers(const pt_npy *array, uint64_t first_row, size_t rows, pt_buffer *out) {
    return read_rows(array, first_row, rows, false, out);
}
