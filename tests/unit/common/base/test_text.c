#include <float.h>
#include <stdlib.h>

#include "common/base/text.h"
#include "tests/unit/check.h"

static void whole_numbers_parse_exactly_or_not_at_all(void **state) {
    (void)state;
    static const struct {
        const char *text;
        bool is_u64, is_i64;
        uint64_t bits;
    } cases[] = {
        {"0", true, true, 0},
        {"+7", false, true, 7},
        {"-1", false, true, UINT64_MAX},
        {"9223372036854775807", true, true, INT64_MAX},
        {"9223372036854775808", true, false, 1ULL << 63},
        {"-9223372036854775808", false, true, 1ULL << 63},
        {"18446744073709551615", true, false, UINT64_MAX},
        {.text = "-9223372036854775809"},
        {.text = "18446744073709551616"},
        {.text = "184467440737095516150"},
        {.text = ""},
        {.text = "-"},
        {.text = " 1"},
        {.text = "1.0"},
    };
    for (size_t c = 0; c < PT_COUNT(cases); c++) {
        uint64_t u64 = 0;
        int64_t i64 = 0;
        const bool is_u64 = pt_parse_u64(cases[c].text, strlen(cases[c].text), &u64);
        const bool is_i64 = pt_parse_i64(cases[c].text, strlen(cases[c].text), &i64);
        if (is_u64 != cases[c].is_u64 || (is_u64 && u64 != cases[c].bits)) fail_msg("u64 %s", cases[c].text);
        if (is_i64 != cases[c].is_i64 || (is_i64 && (uint64_t)i64 != cases[c].bits))
            fail_msg("i64 %s", cases[c].text);
    }
}

static void every_byte_of_a_long_number_counts(void **state) {
    (void)state;
    for (size_t at = 0; at < 19; at++)
        for (int byte = 0; byte < 256; byte++) {
            char text[] = "9081726354453627180";
            uint64_t value = 0;
            text[at] = (char)byte;
            const bool is_digit = byte >= '0' && byte <= '9';
            if (pt_parse_u64(text, 19, &value) != is_digit || (is_digit && value != strtoull(text, NULL, 10)))
                fail_msg("byte %d at %zu", byte, at);
        }
}

static void reals_are_finite_and_fill_their_text(void **state) {
    (void)state;
    static const char *const refused[] = {"", " 1", "1 ", "1,5", "nan", "inf", "1e999", "e"};
    double value = 0;
    for (size_t i = 0; i < PT_COUNT(refused); i++)
        if (pt_parse_double(refused[i], &value)) fail_msg("took \"%s\"", refused[i]);
    assert_true(pt_parse_double("-2.5e-1", &value) && value == -0.25);
}

static void reals_are_written_short_and_read_back(void **state) {
    (void)state;
    assert_string_equal(pt_float_text(0.1F).text, "0.1");
    assert_string_equal(pt_float_text(16777215.0F).text, "16777215");
    assert_string_equal(pt_double_text(0.1 + 0.2).text, "0.30000000000000004");
    static const double hard[] = {DBL_MAX, -DBL_MIN, DBL_TRUE_MIN, 1.0 / 3};
    for (size_t i = 0; i < PT_COUNT(hard); i++) {
        double back = 0;
        assert_true(pt_parse_double(pt_double_text(hard[i]).text, &back) && back == hard[i]);
    }
}

static void utf8_ends_at_the_first_fault(void **state) {
    (void)state;
    static const struct {
        const char *name, *text;
        size_t valid;
    } cases[] = {
        {"every length", "a\xc3\xa9\xe2\x82\xac\xf4\x8f\xbf\xbf", 10},
        {"cut short", "a\xe2\x82", 1},
        {"stray continuation", "ab\x80", 2},
        {"missing continuation", "\xc3z", 0},
        {"overlong", "\xc0\xaf", 0},
        {"surrogate", "\xed\xa0\x80", 0},
        {"beyond Unicode", "\xf4\x90\x80\x80", 0},
    };
    for (size_t c = 0; c < PT_COUNT(cases); c++)
        if (pt_utf8_prefix(cases[c].text, strlen(cases[c].text)) != cases[c].valid)
            fail_msg("%s", cases[c].name);
}

static void amounts_read_as_people_write_them(void **state) {
    (void)state;
    assert_string_equal(pt_count_text(999).text, "999");
    assert_string_equal(pt_count_text(UINT64_MAX).text, "18,446,744,073,709,551,615");
    assert_string_equal(pt_bytes_text(1023).text, "1023 B");
    assert_string_equal(pt_bytes_text(1536).text, "1.5 KiB");
    assert_string_equal(pt_bytes_text(UINT64_MAX).text, "16.0 EiB");
    assert_string_equal(pt_seconds_text(4.21).text, "4.2 s");
    assert_string_equal(pt_seconds_text(185).text, "3 min 05 s");
    assert_string_equal(pt_seconds_text(7800).text, "2 h 10 min");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(whole_numbers_parse_exactly_or_not_at_all),
        cmocka_unit_test(every_byte_of_a_long_number_counts),
        cmocka_unit_test(reals_are_finite_and_fill_their_text),
        cmocka_unit_test(reals_are_written_short_and_read_back),
        cmocka_unit_test(utf8_ends_at_the_first_fault),
        cmocka_unit_test(amounts_read_as_people_write_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
