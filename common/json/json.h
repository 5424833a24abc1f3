/* JSON through yajl, with exact 64-bit numbers, and errors checked once at the end. */
#pragma once

#include <yajl/yajl_gen.h>
#include <yajl/yajl_tree.h>

#include "common/base/buffer.h"

/* Zeroed is ready. Every value takes a key, which is NULL inside an array and at the top. */
typedef struct {
    yajl_gen generator;
    bool pretty, failed;
} pt_json_writer;

void pt_json_begin_object(pt_json_writer *json, const char *key);
void pt_json_end_object(pt_json_writer *json);
void pt_json_begin_array(pt_json_writer *json, const char *key);
void pt_json_end_array(pt_json_writer *json);
void pt_json_string(pt_json_writer *json, const char *key, const char *text);
/* A byte that is not UTF-8 is written as the four characters \xNN. */
void pt_json_text(pt_json_writer *json, const char *key, const char *text, size_t length);
void pt_json_u64(pt_json_writer *json, const char *key, uint64_t value);
void pt_json_i64(pt_json_writer *json, const char *key, int64_t value);
/* As a string of 16 hex digits. */
void pt_json_hex(pt_json_writer *json, const char *key, uint64_t value);
/* NaN and the infinities become null. */
void pt_json_double(pt_json_writer *json, const char *key, double value);
void pt_json_float(pt_json_writer *json, const char *key, float value);
void pt_json_bool(pt_json_writer *json, const char *key, bool value);
void pt_json_null(pt_json_writer *json, const char *key);
/* `digits` are a number already. */
void pt_json_number(pt_json_writer *json, const char *key, const char *digits);
void pt_json_value(pt_json_writer *json, const char *key, yajl_val value);
/* Appends the document and a newline to `out`, NUL-terminated, and leaves the writer ready for another. */
pontis_error *pt_json_finish(pt_json_writer *json, pt_buffer *out) PT_MUST_USE;

/* `text` is NUL-terminated. Release *out with yajl_tree_free(). */
pontis_error *pt_json_parse(const char *text, size_t length, yajl_val *out);

/* NULL if `object` is no object or lacks the key. */
yajl_val pt_json_find(yajl_val object, const char *key);

/* Each reads a member of `object`. If it is absent or unfit, the first such fault is left in *err and a
 * harmless value is returned. */
const char *pt_json_get_string(yajl_val object, const char *key, pontis_error **err);
uint64_t pt_json_get_u64(yajl_val object, const char *key, uint64_t most, pontis_error **err);
uint64_t pt_json_get_hex(yajl_val object, const char *key, pontis_error **err);
double pt_json_get_double(yajl_val object, const char *key, pontis_error **err);
bool pt_json_get_bool(yajl_val object, const char *key, pontis_error **err);
yajl_val *pt_json_get_array(yajl_val object, const char *key, size_t *count, pontis_error **err);
/* The position of a string member among `count` names. */
size_t pt_json_get_choice(yajl_val object, const char *key, const char *const *names, size_t count,
                          pontis_error **err);
