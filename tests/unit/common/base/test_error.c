#include <errno.h>

#include "tests/unit/check.h"

static void os_errors_give_the_cause_and_a_code(void **state) {
    (void)state;
    assert_error(PT_OS_ERROR(EACCES, "open %s", "x.csv"), PT_EIO, "open x.csv: Permission denied");
    assert_error(PT_OS_ERROR(ENOENT, "open"), PT_ENOTFOUND, "open: No such file");
    assert_error(PT_OS_ERROR(ENOMEM, "map"), PT_ENOMEM, "map: ");
}

static void context_goes_before_the_message(void **state) {
    (void)state;
    pontis_error *err = pt_error_prefix(PT_ERROR(PT_EDATA, "%s", "100%s wrong"), "line %d", 3);
    pontis_error *copy = pt_error_copy(err);
    assert_error(pt_error_prefix(err, "a.csv"), PT_EDATA, "a.csv: line 3: 100%s wrong");
    assert_error(copy, PT_EDATA, "line 3: 100%s wrong");
    assert_ok(pt_error_prefix(NULL, "unused"));
    assert_ok(pt_error_copy(NULL));
}

static void the_first_error_wins(void **state) {
    (void)state;
    assert_error(pt_error_first(PT_ERROR(PT_EIO, "first"), PT_ERROR(PT_EDATA, "second")), PT_EIO, "first");
    assert_error(pt_error_first(NULL, PT_ERROR(PT_EDATA, "second")), PT_EDATA, "second");
}

static void the_static_error_survives_use(void **state) {
    (void)state;
    pt_error_free(pt_error_prefix(pt_out_of_memory(), "context"));
    assert_string_equal(pt_out_of_memory()->message, "out of memory");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(os_errors_give_the_cause_and_a_code),
        cmocka_unit_test(context_goes_before_the_message),
        cmocka_unit_test(the_first_error_wins),
        cmocka_unit_test(the_static_error_survives_use),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
