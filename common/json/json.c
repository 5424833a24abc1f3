#include "common/json/json.h"

#include <math.h>
#include <yajl/yajl_parse.h>

#include "common/base/text.h"

#define MAX_NESTING 64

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

void pt_json_number(pt_json_writer *json, const char *key, const char *digits) {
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
    pt_json_number(json, key, digits);
}

void pt_json_i64(pt_json_writer *json, const char *key, int64_t value) {
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRId64, value);
    pt_json_number(json, key, digits);
}

void pt_json_hex(pt_json_writer *json, const char *key, uint64_t value) {
    char digits[24];
    snprintf(digits, sizeof digits, "%016" PRIx64, value);
    pt_json_string(json, key, digits);
}

void pt_json_double(pt_json_writer *json, const char *key, double value) {
    if (isfinite(value))
        pt_json_number(json, key, pt_double_text(value).text);
    else
        pt_json_null(json, key);
}

void pt_json_float(pt_json_writer *json, const char *key, float value) {
    if (isfinite(value))
        pt_json_number(json, key, pt_float_text(value).text);
    else
        pt_json_null(json, key);
}

void pt_json_bool(pt_json_writer *json, const char *key, bool value) {
    if (begin_value(json, key)) note(json, yajl_gen_bool(json->generator, value));
}

void pt_json_null(pt_json_writer *json, const char *key) {
    if (begin_value(json, key)) note(json, yajl_gen_null(json->generator));
}

void pt_json_value(pt_json_writer *json, const char *key, yajl_val value) {
    if (YAJL_IS_OBJECT(value)) {
        pt_json_begin_object(json, key);
        for (size_t i = 0; i < value->u.object.len; i++)
            pt_json_value(json, value->u.object.keys[i], value->u.object.values[i]);
        pt_json_end_object(json);
    } else if (YAJL_IS_ARRAY(value)) {
        pt_json_begin_array(json, key);
        for (size_t i = 0; i < value->u.array.len; i++) pt_json_value(json, NULL, value->u.array.values[i]);
        pt_json_end_array(json);
    } else if (YAJL_IS_STRING(value)) {
        pt_json_string(json, key, value->u.string);
    } else if (YAJL_IS_NUMBER(value)) {
        pt_json_number(json, key, value->u.number.r);
    } else if (YAJL_IS_TRUE(value) || YAJL_IS_FALSE(value)) {
        pt_json_bool(json, key, YAJL_IS_TRUE(value));
    } else {
        pt_json_null(json, key);
    }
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

static int descend(void *depth) {
    return ++*(int *)depth <= MAX_NESTING;
}

static int ascend(void *depth) {
    --*(int *)depth;
    return 1;
}

/* A tree would cut the text short there. */
static int refuse_nul(void *depth, const unsigned char *text, size_t length) {
    (void)depth;
    return !memchr(text, 0, length);
}

/* The tree parser recurses without limit and leaks on bad input, so it only gets what has passed here. */
static pontis_error *check_syntax(const char *text, size_t length) {
    static const yajl_callbacks callbacks = {.yajl_string = refuse_nul,
                                             .yajl_map_key = refuse_nul,
                                             .yajl_start_map = descend,
                                             .yajl_end_map = ascend,
                                             .yajl_start_array = descend,
                                             .yajl_end_array = ascend};
    int depth = 0;
    yajl_handle parser = yajl_alloc(&callbacks, NULL, &depth);
    if (!parser) return pt_out_of_memory();
    yajl_status status = yajl_parse(parser, (const unsigned char *)text, length);
    const size_t reached = yajl_get_bytes_consumed(parser);
    if (status == yajl_status_ok) status = yajl_complete_parse(parser);
    yajl_free(parser);
    if (status == yajl_status_client_canceled)
        return depth > MAX_NESTING
                   ? PT_ERROR(PT_EDATA, "JSON is nested more than %d deep", MAX_NESTING)
                   : PT_ERROR(PT_EDATA, "a JSON string holds a NUL, before byte %zu", reached);
    size_t line = 1;
    for (size_t i = 0; status != yajl_status_ok && i < PT_MIN(reached, length); i++) line += text[i] == '\n';
    return status == yajl_status_ok
               ? NULL
               : PT_ERROR(PT_EDATA, "not valid JSON at byte %zu, in line %zu", reached, line);
}

pontis_error *pt_json_parse(const char *text, size_t length, yajl_val *out) {
    *out = NULL;
    pontis_error *err = check_syntax(text, length);
    if (err) return err;
    char reason[128] = "";
    *out = yajl_tree_parse(text, reason, sizeof reason);
    return *out ? NULL : PT_ERROR(PT_EDATA, "not valid JSON: %s", reason);
}

yajl_val pt_json_find(yajl_val object, const char *key) {
    const char *path[] = {key, NULL};
    return YAJL_IS_OBJECT(object) ? yajl_tree_get(object, path, yajl_t_any) : NULL;
}

static void refuse(const char *key, const char *wanted, pontis_error **err) {
    if (!*err) *err = PT_ERROR(PT_EDATA, "\"%s\" is missing or is not %s", key, wanted);
}

const char *pt_json_get_string(yajl_val object, const char *key, pontis_error **err) {
    yajl_val value = pt_json_find(object, key);
    if (YAJL_IS_STRING(value)) return value->u.string;
    refuse(key, "a string", err);
    return "";
}

uint64_t pt_json_get_u64(yajl_val object, const char *key, uint64_t most, pontis_error **err) {
    yajl_val value = pt_json_find(object, key);
    uint64_t number = 0;
    if (YAJL_IS_NUMBER(value) && pt_parse_u64(value->u.number.r, strlen(value->u.number.r), &number) &&
        number <= most)
        return number;
    refuse(key, "a whole number in range", err);
    return 0;
}

uint64_t pt_json_get_hex(yajl_val object, const char *key, pontis_error **err) {
    const char *digits = pt_json_get_string(object, key, err);
    if (strspn(digits, "0123456789abcdef") == 16 && !digits[16]) return strtoull(digits, NULL, 16);
    refuse(key, "16 hex digits", err);
    return 0;
}

double pt_json_get_double(yajl_val object, const char *key, pontis_error **err) {
    yajl_val value = pt_json_find(object, key);
    double number = 0;
    if (YAJL_IS_NUMBER(value) && pt_parse_double(value->u.number.r, &number)) return number;
    refuse(key, "a finite number", err);
    return 0;
}

bool pt_json_get_bool(yajl_val object, const char *key, pontis_error **err) {
    yajl_val value = pt_json_find(object, key);
    if (!YAJL_IS_TRUE(value) && !YAJL_IS_FALSE(value)) refuse(key, "true or false", err);
    return YAJL_IS_TRUE(value);
}

yajl_val *pt_json_get_array(yajl_val object, const char *key, size_t *count, pontis_error **err) {
    yajl_val value = pt_json_find(object, key);
    *count = YAJL_IS_ARRAY(value) ? value->u.array.len : 0;
    if (YAJL_IS_ARRAY(value)) return value->u.array.values;
    refuse(key, "an array", err);
    return NULL;
}

size_t pt_json_get_choice(yajl_val object, const char *key, const char *const *names, size_t count,
                          pontis_error **err) {
    const char *name = pt_json_get_string(object, key, err);
    for (size_t i = 0; i < count; i++)
        if (!strcmp(name, names[i])) return i;
    refuse(key, "a name that this version knows", err);
    return 0;
}
