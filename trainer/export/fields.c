#include "trainer/export/fields.h"

#include <math.h>

#define DIGITS 9
#define MAX_NUMBER 16 /* with its separator */

static bool breaks_field(char c, char separator) {
    return (unsigned char)c < ' ' || c == separator;
}

pontis_error *pt_field_append(pt_buffer *out, const char *name, char separator) {
    size_t plain = 0;
    while (!breaks_field(name[plain], separator)) plain++;
    if (plain && !name[plain] && *name != '"') return pt_buffer_append(out, name, plain);
    pontis_error *err = pt_buffer_append(out, "\"", 1);
    for (const char *c = name; !err && *c; c++)
        err = breaks_field(*c, separator) || *c == '"' || *c == '\\'
                  ? pt_buffer_printf(out, "\\u%04x", (unsigned)*c)
                  : pt_buffer_append(out, c, 1);
    return err ? err : pt_buffer_append(out, "\"", 1);
}

/* Like "%.9g", which would take most of an export's time. A double's rounding is far below the ninth digit.
 */
static char *print_float(char *at, float value) {
    if (signbit(value)) *at++ = '-';
    const double size = fabsf(value);
    if (!isnormal(size)) return stpcpy(at, size == 0 ? "0" : isinf(size) ? "inf" : "nan");
    int exponent = (int)floor(log10(size)), count = DIGITS;
    uint32_t rest = (uint32_t)(size * pow(10, DIGITS - 1 - exponent) + 0.5);
    if (rest == 1000000000) rest /= 10, exponent++;
    char digits[DIGITS];
    for (int i = DIGITS - 1; i >= 0; i--, rest /= 10) digits[i] = (char)('0' + rest % 10);
    while (count > 1 && digits[count - 1] == '0') count--;
    const int first = exponent >= -4 && exponent < DIGITS ? exponent : 0; /* the place of the first digit */
    for (int place = PT_MAX(first, 0); place >= PT_MIN(first - count + 1, 0); place--) {
        if (place == -1) *at++ = '.';
        *at++ = place > first ? '0' : digits[first - place];
    }
    if (first == exponent) return at;
    const char power[] = {'e', exponent < 0 ? '-' : '+', (char)('0' + abs(exponent) / 10),
                          (char)('0' + abs(exponent) % 10)};
    return mempcpy(at, power, sizeof power);
}

pontis_error *pt_numbers_append(pt_buffer *out, const float *values, size_t count, char separator) {
    pontis_error *err = pt_buffer_reserve(out, out->size + count * MAX_NUMBER + 1, 1);
    if (err) return err;
    char *at = (char *)out->data + out->size;
    for (size_t i = 0; i < count; i++) {
        *at++ = separator;
        at = print_float(at, values[i]);
    }
    *at++ = '\n';
    out->size = (size_t)(at - (char *)out->data);
    return NULL;
}

pontis_error *pt_field_read(const char *field, size_t length, pt_buffer *out) {
    if (memchr(field, '\0', length)) return PT_ERROR(PT_EDATA, "it holds a NUL, so this is not UTF-8 text");
    const size_t start = out->size;
    pontis_error *err = pt_buffer_append(out, field, length);
    if (!err) err = pt_buffer_append(out, "", 1);
    if (err || !length || *field != '"') return err;
    const char *quoted = (const char *)out->data + start;
    yajl_val name = NULL;
    err = strstr(quoted, "\\u0000") ? PT_ERROR(PT_EDATA, "it holds a NUL")
                                    : pt_json_parse(quoted, length, &name);
    out->size = start;
    if (!err) err = pt_buffer_append(out, name->u.string, strlen(name->u.string) + 1);
    yajl_tree_free(name);
    return pt_error_prefix(err, "an id that starts with a quote must be a JSON string");
}

pontis_error *pt_lines_open(const char *path, pt_lines *out) {
    *out = (pt_lines){0};
    const void *text = "";
    pontis_error *err = pt_input_open(path, &out->input);
    if (!err && pt_input_size(out->input)) err = pt_input_map(out->input, &text);
    if (err) return err;
    out->next = text;
    out->end = out->next + pt_input_size(out->input);
    return NULL;
}

bool pt_lines_take(pt_lines *lines, const char **line, size_t *length) {
    if (lines->next == lines->end) return false;
    const char *newline = memchr(lines->next, '\n', (size_t)(lines->end - lines->next));
    *line = lines->next;
    *length = (size_t)((newline ? newline : lines->end) - *line);
    *length -= *length && (*line)[*length - 1] == '\r';
    lines->next = newline ? newline + 1 : lines->end;
    lines->number++;
    return true;
}

void pt_lines_close(pt_lines *lines) {
    pt_input_close(lines->input);
    *lines = (pt_lines){0};
}

pontis_error *pt_fields_list(const pt_buffer *names, pt_buffer *starts) {
    pontis_error *err = NULL;
    starts->size = 0;
    for (size_t at = 0; !err && at < names->size;) {
        const char *name = (const char *)names->data + at;
        err = pt_buffer_append(starts, (const void *)&name, sizeof name);
        at += strlen(name) + 1;
    }
    return err;
}
