#include <math.h>

#include "common/json/json.h"
#include "tests/unit/check.h"

static void assert_written(pt_json_writer *json, const char *expected) {
    pt_buffer text = {0};
    assert_ok(pt_json_finish(json, &text));
    assert_string_equal(text.data, expected);
    pt_buffer_free(&text);
}

static void numbers_are_exact_or_null(void **state) {
    (void)state;
    pt_json_writer json = {0};
    pt_json_begin_array(&json, NULL);
    pt_json_u64(&json, NULL, UINT64_MAX);
    pt_json_i64(&json, NULL, INT64_MIN);
    pt_json_hex(&json, NULL, 255);
    pt_json_float(&json, NULL, 0.1F);
    pt_json_float(&json, NULL, NAN);
    pt_json_double(&json, NULL, INFINITY);
    pt_json_end_array(&json);
    assert_written(&json, "[18446744073709551615,-9223372036854775808,\"00000000000000ff\",0.1,null,null]\n");
}

static void any_bytes_stay_text(void **state) {
    (void)state;
    pt_json_writer json = {0};
    pt_json_begin_object(&json, NULL);
    pt_json_text(&json, "\"", "\n\0\xff\xc3\xa9", 5);
    pt_json_end_object(&json);
    assert_written(&json, "{\"\\\"\":\"\\n\\u0000\\\\xff\xc3\xa9\"}\n");
}

static void a_misused_writer_fails_once(void **state) {
    (void)state;
    pt_json_writer json = {0};
    pt_buffer text = {0};
    pt_json_begin_object(&json, NULL);
    pt_json_u64(&json, NULL, 1); /* a member needs a key */
    assert_error(pt_json_finish(&json, &text), PT_ENOMEM, "cannot write JSON");
    assert_int_equal(text.size, 0);
    pt_json_bool(&json, NULL, true);
    assert_written(&json, "true\n");
}

static void bad_documents_are_refused(void **state) {
    (void)state;
    static const char *const bad[] = {"", "{", "{\"a\": 1} x", "{'a': 1}", "[NaN]", "[\"\xff\"]"};
    yajl_val tree = NULL;
    for (size_t i = 0; i < PT_COUNT(bad); i++)
        assert_error(pt_json_parse(bad[i], strlen(bad[i]), &tree), PT_EDATA, "not valid JSON");
    static char deep[100001];
    memset(deep, '[', sizeof deep - 1);
    assert_error(pt_json_parse(deep, sizeof deep - 1, &tree), PT_EDATA, "nested");
    assert_null(tree);
}

static void members_are_checked_and_the_first_fault_is_kept(void **state) {
    (void)state;
    static const char text[] = "{\"big\": 18446744073709551615, \"half\": 0.5, \"hex\": \"00000000000000ff\","
                               " \"word\": \"b\", \"yes\": true, \"list\": [1, 2]}";
    static const char *const words[] = {"a", "b"};
    yajl_val tree = NULL;
    assert_ok(pt_json_parse(text, strlen(text), &tree));
    pontis_error *err = NULL;
    size_t count = 0;
    assert_int_equal(pt_json_get_u64(tree, "big", UINT64_MAX, &err), UINT64_MAX);
    assert_true(pt_json_get_double(tree, "half", &err) == 0.5);
    assert_int_equal(pt_json_get_hex(tree, "hex", &err), 255);
    assert_int_equal(pt_json_get_choice(tree, "word", words, 2, &err), 1);
    assert_true(pt_json_get_bool(tree, "yes", &err));
    assert_true(pt_json_get_array(tree, "list", &count, &err) && count == 2);
    assert_null(err);

    assert_int_equal(pt_json_get_u64(tree, "big", 100, &err), 0);
    assert_int_equal(pt_json_get_u64(tree, "half", 100, &err), 0);
    assert_int_equal(pt_json_get_hex(tree, "word", &err), 0);
    assert_string_equal(pt_json_get_string(NULL, "word", &err), "");
    assert_error(err, PT_EDATA, "\"big\"");
    yajl_tree_free(tree);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_are_exact_or_null),
        cmocka_unit_test(any_bytes_stay_text),
        cmocka_unit_test(a_misused_writer_fails_once),
        cmocka_unit_test(bad_documents_are_refused),
        cmocka_unit_test(members_are_checked_and_the_first_fault_is_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
