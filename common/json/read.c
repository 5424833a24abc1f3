#include "common/json/json.h"

#include <stdlib.h>
#include <string.h>
#include <yajl/yajl_parse.h>

#include "common/base/text.h"

#define DEEPEST_NESTING 64

static int descend(void *depth) {
    return ++*(int *)depth <= DEEPEST_NESTING;
}

static int ascend(void *depth) {
    --*(int *)depth;
    return 1;
}

/* The tree parser recurses without limit and leaks on bad input, so it only gets what has passed here. */
static pontis_error *check_syntax(const char *text, size_t length) {
    static const yajl_callbacks callbacks = {.yajl_start_map = descend,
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
        return PT_ERROR(PT_EDATA, "JSON is nested more than %d deep", DEEPEST_NESTING);
    return status == yajl_status_ok ? NULL : PT_ERROR(PT_EDATA, "not valid JSON at byte %zu", reached);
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
