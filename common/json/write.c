#include "common/json/json.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "common/base/text.h"

static void note(pt_json_writer *json, yajl_gen_status status) {
    json->failed |= status != yajl_gen_status_ok;
}

static void put_text(pt_json_writer *json, const char *text, size_t length) {
    if (pt_utf8_prefix(text, length) == length) {
        note(json, yajl_gen_string(json->generator, (const unsigned char *)text, length));
        return;
    }
    pt_buffer mended = {0};
    pontis_error *err = NULL;
    for (size_t at = 0; !err && at < length;) {
        const size_t valid = pt_utf8_prefix(text + at, length - at);
        err = valid ? pt_buffer_append(&mended, text + at, valid)
                    : pt_buffer_printf(&mended, "\\x%02x", (unsigned char)text[at]);
        at += PT_MAX(valid, 1);
    }
    note(json, err ? yajl_gen_in_error_state : yajl_gen_string(json->generator, mended.data, mended.size));
    pt_error_free(err);
    pt_buffer_free(&mended);
}

/* Writes the key, if any. False once something has failed. */
static bool begin_value(pt_json_writer *json, const char *key) {
    if (!json->generator && !json->failed) {
        json->generator = yajl_gen_alloc(NULL);
        json->failed = !json->generator;
        if (json->generator && json->pretty) {
            yajl_gen_config(json->generator, yajl_gen_beautify, 1);
            yajl_gen_config(json->generator, yajl_gen_indent_string, "  ");
        }
    }
    if (!json->failed && key) put_text(json, key, strlen(key));
    return !json->failed;
}

static void put_number(pt_json_writer *json, const char *key, const char *digits) {
    if (begin_value(json, key)) note(json, yajl_gen_number(json->generator, digits, strlen(digits)));
}

void pt_json_begin_object(pt_json_writer *json, const char *key) {
    if (begin_value(json, key)) note(json, yajl_gen_map_open(json->generator));
}

void pt_json_end_object(pt_json_writer *json) {
    if (begin_value(json, NULL)) note(json, yajl_gen_map_close(json->generator));
}

void pt_json_begin_array(pt_json_writer *json, const char *key) {
    if (begin_value(json, key)) note(json, yajl_gen_array_open(json->generator));
}

void pt_json_end_array(pt_json_writer *json) {
    if (begin_value(json, NULL)) note(json, yajl_gen_array_close(json->generator));
}

void pt_json_text(pt_json_writer *json, const char *key, const char *text, size_t length) {
    if (begin_value(json, key)) put_text(json, text, length);
}

void pt_json_string(pt_json_writer *json, const char *key, const char *text) {
    pt_json_text(json, key, text, strlen(text));
}

void pt_json_u64(pt_json_writer *json, const char *key, uint64_t value) {
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRIu64, value);
    put_number(json, key, digits);
}

void pt_json_i64(pt_json_writer *json, const char *key, int64_t value) {
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRId64, value);
    put_number(json, key, digits);
}

void pt_json_hex(pt_json_writer *json, const char *key, uint64_t value) {
    char digits[24];
    snprintf(digits, sizeof digits, "%016" PRIx64, value);
    pt_json_string(json, key, digits);
}

void pt_json_double(pt_json_writer *json, const char *key, double value) {
    if (isfinite(value))
        put_number(json, key, pt_double_text(value).text);
    else
        pt_json_null(json, key);
}

void pt_json_float(pt_json_writer *json, const char *key, float value) {
    if (isfinite(value))
        put_number(json, key, pt_float_text(value).text);
    else
        pt_json_null(json, key);
}

void pt_json_bool(pt_json_writer *json, const char *key, bool value) {
    if (begin_value(json, key)) note(json, yajl_gen_bool(json->generator, value));
}

void pt_json_null(pt_json_writer *json, const char *key) {
    if (begin_value(json, key)) note(json, yajl_gen_null(json->generator));
}

pontis_error *pt_json_finish(pt_json_writer *json, pt_buffer *out) {
    const unsigned char *text = NULL;
    size_t length = 0;
    if (begin_value(json, NULL)) note(json, yajl_gen_get_buf(json->generator, &text, &length));
    pontis_error *err = json->failed ? PT_ERROR(PT_ENOMEM, "cannot write JSON") : NULL;
    if (!err) err = pt_buffer_append(out, text, length);
    if (!err) err = pt_buffer_printf(out, "%s", length && text[length - 1] == '\n' ? "" : "\n");
    if (json->generator) yajl_gen_free(json->generator);
    *json = (pt_json_writer){.pretty = json->pretty};
    return err;
}
