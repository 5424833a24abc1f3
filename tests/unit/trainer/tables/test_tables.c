/* What tests over NumPy cannot reach. tests/system/api/test_api_tables.py has the rest. */
#include <sys/wait.h>
#include <unistd.h>

#include "tests/unit/check.h"
#include "trainer/tables/arrays.h"
#include "trainer/tables/names.h"

/* `pairs` are names and values, and end with NULL. */
static pontis_error *create(pontis_table_store *store, const char *name, const char *const *pairs,
                            pontis_table **out) {
    pontis_table_settings *settings = NULL;
    pontis_error *err = pontis_table_settings_new(&settings);
    for (; !err && *pairs; pairs += 2) err = pontis_table_settings_set(settings, pairs[0], pairs[1]);
    if (!err) err = pontis_table_create(store, name, settings, out);
    pontis_table_settings_free(settings);
    return err;
}

static int open_store(void **state) {
    return pontis_table_store_open(NULL, (pontis_table_store **)state) != NULL;
}

static int close_store(void **state) {
    pontis_table_store_close(*state);
    return 0;
}

static void settings_that_would_be_ignored_are_refused(void **state) {
    static const struct {
        const char *pairs[9], *words;
    } cases[] = {
        {{"optimizer", "sgd"}, "needs the setting width"},
        {{"width", "65537"}, "width must be from 1 to 65536"},
        {{"width", "1", "learning_rate", "1"}, "learning_rate needs an optimizer"},
        {{"width", "1", "optimizer", "sgd", "eps", "1"}, "eps needs the optimizer adagrad or adam"},
        {{"width", "1", "optimizer", "adam", "beta1", "1"}, "beta1 must be"},
        {{"width", "1", "optimizer", "sgd", "init", "zero", "seed", "1"},
         "seed needs the init normal or uniform"},
    };
    pontis_table *table = NULL;
    for (size_t c = 0; c < PT_COUNT(cases); c++)
        assert_error(create(*state, "t", cases[c].pairs, &table), PT_EINVAL, cases[c].words);
    assert_error(create(*state, "", (const char *[]){"width", "1", NULL}, &table), PT_EINVAL,
                 "1 to 111 bytes");
    assert_ok(create(*state, "t", (const char *[]){"width", "1", "optimizer", "adagrad", NULL}, &table));
    assert_string_equal(pontis_table_setting(table, "optimizer"), "adagrad");
    assert_string_equal(pontis_table_setting(table, "learning_rate"), "0.01");
    assert_null(pontis_table_setting(table, "beta1"));
    assert_null(pontis_table_setting(table, "colour"));
    pontis_table_close(table);
}

/* No two ids are known whose hashes share a half, so these keys are given to the group by hand. */
static void ids_whose_first_halves_are_equal_have_rows_of_their_own(void **state) {
    enum { COUNT = 200 }; /* the index grows meanwhile */
    pontis_table *table = NULL;
    pt_table_caller *caller = NULL;
    assert_ok(create(*state, "t", (const char *[]){"width", "1", "keys", "ids", NULL}, &table));
    assert_ok(pt_table_take_caller(table, &caller));
    pt_table_facts facts = {0};
    assert_ok(pt_table_look_up(caller, "t", &facts));
    pt_table_caller_begin(caller, pt_table_call_for("t", facts.live));
    pt_table_part *part = caller->parts;
    for (uint64_t i = 0; i < COUNT; i++) {
        assert_ok(pt_buffer_append(&part->keys, &(uint64_t){7}, sizeof i));
        assert_ok(pt_buffer_append(&part->stamps, &i, sizeof i));
        assert_ok(pt_buffer_append(&part->values, &(float){(float)i + 1}, sizeof(float)));
    }
    assert_ok(pt_table_caller_call(caller, "TableAssign", 1));
    *(uint64_t *)part->stamps.data = COUNT;
    assert_ok(pt_table_caller_call(caller, "TablePull", 1));
    const float *values = pt_table_caller_reply(caller, 0)->rows[0]->values;
    for (size_t i = 0; i < COUNT; i++) assert_true(values[i] == (i ? (float)i + 1 : 0));
    assert_ok(pt_table_caller_return(caller, NULL));
    pontis_table_close(table);
}

static void a_copied_row_replaces_by_stamp_only_where_that_is_part_of_the_key(void **state) {
    (void)state;
    for (int stamp_is_key = 0; stamp_is_key < 2; stamp_is_key++) {
        pt_row_map map = {.row_bytes = pt_keyed_row_bytes(0), .stamp_is_key = stamp_is_key};
        for (uint64_t i = 0; i < 6; i++) assert_ok(pt_row_map_put(&map, &(pt_keyed_row){7, i % 3}));
        assert_int_equal(map.count, stamp_is_key ? 3 : 1);
        pt_row_map_free(&map);
    }
}

static void limits_are_refused_before_anything_is_read(void **state) {
    pontis_table *table = NULL;
    const char *const pairs[] = {"width", "65536", NULL};
    assert_ok(create(*state, "t", pairs, &table));
    assert_error(pontis_table_assign(table, PONTIS_KEYS_INTEGERS, &(uint64_t){0}, 2048, 65536, &(float){0}),
                 PT_ELIMIT, "at most 2,047 rows");
    assert_error(pontis_table_pull(table, PONTIS_KEYS_INTEGERS, NULL, 1, 65536, NULL, NULL), PT_EINVAL,
                 "NULL");
    assert_ok(pontis_table_pull(table, PONTIS_KEYS_INTEGERS, NULL, 0, 65536, NULL, NULL));
    for (uint64_t t = 1; t < 512; t++) {
        pontis_table_close(table);
        assert_ok(create(*state, pt_count_text(t).text, pairs, &table));
    }
    pontis_table_close(table);
    assert_error(create(*state, "one more", pairs, &table), PT_ELIMIT, "at most 512 tables");
}

static void a_forked_child_is_refused(void **state) {
    pontis_table *table = NULL;
    assert_ok(create(*state, "t", (const char *[]){"width", "1", NULL}, &table));
    const pid_t child = fork();
    if (!child)
        _exit(!strstr(pontis_error_message(pontis_table_describe(table, NULL, NULL)), "before fork()"));
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    pontis_table_close(table);
}

#define with_store(test) cmocka_unit_test_setup_teardown(test, open_store, close_store)

int main(void) {
    const struct CMUnitTest tests[] = {
        with_store(settings_that_would_be_ignored_are_refused),
        with_store(ids_whose_first_halves_are_equal_have_rows_of_their_own),
        cmocka_unit_test(a_copied_row_replaces_by_stamp_only_where_that_is_part_of_the_key),
        with_store(limits_are_refused_before_anything_is_read), with_store(a_forked_child_is_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
