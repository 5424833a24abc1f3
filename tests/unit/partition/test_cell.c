#include <stdio.h>
#include <stdlib.h>

#include "sampler/random.h"
#include "tests/unit/check.h"
#include "tools/partition/cell.h"

static void check_against_strtof(const char *text) {
    float value = 0;
    const float expected = strtof(text, NULL);
    if (!pt_parse_float(pt_span_of(text), &value)) fail_msg("%s was refused", text);
    if (value != expected) fail_msg("%s gave %a, not %a", text, value, expected);
}

static void floats_round_as_strtof_does(void **state) {
    (void)state;
    static const char *const texts[] = {"1.",
                                        "+.5",
                                        "1E+2",
                                        "16777217",
                                        "1e39",
                                        "-1e-46",
                                        "1e-40",
                                        "-Infinity",
                                        "1e18446744073709551617",
                                        "123456789012345678901234567890"};
    for (size_t i = 0; i < PT_COUNT(texts); i++) check_against_strtof(texts[i]);
    pt_random random = {1};
    for (int i = 0; i < 100000; i++) {
        /* Halfway between two floats, where rounding twice goes wrong. */
        const double middle = (double)((1 << 24) + 2 * pt_random_below(&random, 1 << 23) + 1) /
                              (double)(UINT64_C(1) << pt_random_below(&random, 50));
        char text[40];
        snprintf(text, sizeof text, "%.*g", 5 + i % 13, i % 2 ? middle : -middle);
        check_against_strtof(text);
    }
}

static void other_text_is_not_a_float(void **state) {
    (void)state;
    static const char *const texts[] = {"",    "-",     ".",   "e5", "1e", "1e+", "0x10",
                                        "1,5", "1.2.3", "+-1", "1f", " 1", "info"};
    float value = 0;
    for (size_t i = 0; i < PT_COUNT(texts); i++)
        if (pt_parse_float(pt_span_of(texts[i]), &value)) fail_msg("\"%s\" gave %g", texts[i], value);
}

static void messages_show_any_bytes_safely(void **state) {
    (void)state;
    char bytes[100];
    memset(bytes, 0xff, sizeof bytes);
    assert_string_equal(pt_show(pt_span_of("\xc3\xa9\x1b\xc3")).text, "\"\xc3\xa9\\x1b\\xc3\"");
    assert_string_equal(pt_show((pt_span){bytes, sizeof bytes}).text + 1 + 39 * 4, "\\xff...\"");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(floats_round_as_strtof_does),
        cmocka_unit_test(other_text_is_not_a_float),
        cmocka_unit_test(messages_show_any_bytes_safely),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
