#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "sampler/random.h"
#include "tests/unit/check.h"
#include "tools/partition/schema/cell.h"
#include "tools/partition/schema/dates.h"
#include "tools/partition/schema/numbers.h"

static void check_against_strtof(const char *text) {
    float value = 0;
    const float expected = strtof(text, NULL);
    if (!pt_parse_float(pt_string_view_of(text), &value)) fail_msg("%s was refused", text);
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
        if (pt_parse_float(pt_string_view_of(texts[i]), &value)) fail_msg("\"%s\" gave %g", texts[i], value);
}

static void written_floats_are_short_and_read_back(void **state) {
    (void)state;
    static const struct {
        float value;
        const char *text;
    } cases[] = {{0, "0"},
                 {-0.0F, "-0"},
                 {0.1F, "0.1"},
                 {-2.5F, "-2.5"},
                 {1e10F, "10000000000"},
                 {1.0F / 3, "0.33333334"},
                 {8388607.5F, "8388607.5"},
                 {0.001F, "0.001"},
                 {1e-7F, "0.0000001"},
                 {1.25e-15F, "1.25e-15"},
                 {1e-30F, "1e-30"},
                 {3e38F, "3e+38"},
                 {-INFINITY, "-inf"},
                 {NAN, "nan"}};
    char text[24];
    for (size_t i = 0; i < PT_COUNT(cases); i++) {
        assert_int_equal(pt_write_float(cases[i].value, text), strlen(cases[i].text));
        assert_string_equal(text, cases[i].text);
    }
    for (uint32_t bits = 0; bits < 0x7f800000; bits += 20011) {
        float value = 0;
        memcpy(&value, &bits, sizeof value);
        pt_write_float(value, text);
        if (strtof(text, NULL) != value) fail_msg("%a became %s", value, text);
        check_against_strtof(text);
    }
}

static void each_decimal_reads_commas_its_way(void **state) {
    (void)state;
    /* Under UNKNOWN, POINT, COMMA, EITHER and LIKELY_COMMA. "?" is ambiguous, and "!" is text. */
    static const char *const cases[][6] = {
        {"-0,5", "?", "-0 5", "-0.5", "-0.5", "-0.5"},
        {"0,5 1,5e3", "?", "0 5 1 5e3", "0.5 1.5e3", "0.5 1.5e3", "0.5 1.5e3"},
        {"1.5", "1.5", "1.5", "?", "1.5", "1.5"},
        {"1.234", "1.234", "1.234", "1234", "1.234", "?"},
        {"0.234", "0.234", "0.234", "?", "0.234", "0.234"},
        {"1.234,5", "?", "1.234 5", "1234.5", "?", "1234.5"},
        {"1.234.567", "?", "!", "1234567", "?", "1234567"},
        {"1,234.5", "?", "1 234.5", "?", "?", "?"},
        {"1,234,567", "?", "1 234 567", "?", "?", "?"},
        {"1\u00a0234,5", "1234.5", "1234 5", "1234.5", "1234.5", "1234.5"},
        {"[1,5]", "1 5", "1 5", "1.5", "1 5", "1 5"},
        {"[0,5; 1,5]", "?", "0 5 1 5", "0.5 1.5", "0.5 1.5", "0.5 1.5"},
        {"(1,5)", "1 5", "1 5", "!", "1 5", "!"},
    };
    static const char *const alike[][2] = {{"1,2,3", "1 2 3"},
                                           {"0.1,0.2", "0.1 0.2"},
                                           {"1, 5", "1 5"},
                                           {"1;2;", "1 2"},
                                           {"{1,2,3}", "1 2 3"},
                                           {"(1, 2)", "1 2"},
                                           {"(1,)", "1"},
                                           {"[1.234, 2]", "1.234 2"},
                                           {"{}", ""},
                                           {"TRUE false", "1 0"},
                                           {"\u22121e\u22122", "-1e-2"},
                                           {"1\u202f234\u202f567", "1234567"},
                                           {"1'234", "1234"},
                                           {"1\u00a02\u00a0", "1 2"},
                                           {"(3)", "!"},
                                           {"1,,3", "!"},
                                           {"[1, , 3]", "!"},
                                           {"1;;3", "!"},
                                           {"12:30", "!"},
                                           {"1,5 kg", "!"},
                                           {"\u00a0", "!"}};
    for (pt_decimal decimal = 0; decimal <= PT_DECIMAL_LIKELY_COMMA; decimal++) {
        for (size_t i = 0; i < PT_COUNT(cases) + PT_COUNT(alike); i++) {
            const char *const *row = i < PT_COUNT(cases) ? cases[i] : alike[i - PT_COUNT(cases)];
            char room[32] = {0};
            pt_string_view plain;
            const unsigned saw =
                pt_normalize(pt_string_view_of(row[0]), (pt_number_style){.decimal = decimal}, room, &plain);
            const char *got = saw & PT_SAW_TEXT ? "!" : saw & PT_SAW_AMBIGUITY ? "?" : room;
            if (strcmp(got, row[i < PT_COUNT(cases) ? 1 + decimal : 1]) != 0)
                fail_msg("%s gave %s with decimal %d", row[0], got, decimal);
        }
    }
}

static void a_decimal_comma_is_one_number(void **state) {
    (void)state;
    static const char *const yes[] = {"-0,5", "1.234,5", "1,5E-03", "1\u00a0234,5"},
                             *const no[] = {"", "5", "1.5", "5,", "1,2,3", "1, 5", "0.1,2", "1,234.5", "a,1"};
    for (size_t i = 0; i < PT_COUNT(yes); i++) assert_true(pt_is_decimal_comma(pt_string_view_of(yes[i])));
    for (size_t i = 0; i < PT_COUNT(no); i++) assert_false(pt_is_decimal_comma(pt_string_view_of(no[i])));
}

static void dates_agree_with_the_c_library(void **state) {
    (void)state;
    for (time_t second = -30000000000; second < 40000000000; second += 1000003) {
        struct tm parts;
        char text[32];
        pt_date date;
        strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S", gmtime_r(&second, &parts));
        if (!pt_parse_date(pt_string_view_of(text), &date) || !date.exists || date.seconds != second)
            fail_msg("%s is not %ld", text, (long)second);
    }
}

static void times_in_each_spelling_and_unit(void **state) {
    (void)state;
    static const struct {
        const char *text;
        pt_time_unit unit;
        int64_t value;
        int code;
    } cases[] = {
        {"-5.0", PT_MILLISECONDS, -5, 0},
        {"NaT", PT_SECONDS, PT_NO_TIME, 0},
        {"1970/1/2", PT_SECONDS, 86400, 0},
        {"1970-01-01 24:00", PT_SECONDS, 86400, 0},
        {"1970-01-01 0:01 UTC", PT_MILLISECONDS, 60000, 0},
        {"1970-01-01T01:30:00+01:30", PT_SECONDS, 0, 0},
        {"1970-01-01 00:00:00 -0130", PT_SECONDS, 5400, 0},
        {"1970-01-01 00:00:00+01", PT_SECONDS, -3600, 0},
        {"1969-12-31T23:59:59.75Z", PT_SECONDS, -1, 0},
        {"1969-12-31T23:59:59,75Z", PT_MICROSECONDS, -250000, 0},
        {"2262-04-11T23:47:16.8547758079", PT_NANOSECONDS, INT64_MAX, 0},
        {"2262-04-11T23:47:16.854775808", PT_NANOSECONDS, .code = PT_EDATA},
        {"1900-02-29", .code = PT_EDATA},
        {"2024-13-01", .code = PT_EDATA},
        {"2024-01-31 24:01", .code = PT_EDATA},
        {"2024-01-31 10:00+25:00", .code = PT_EDATA},
        {"-9223372036854775808", .code = PT_EDATA},
        {"1700000000.75", PT_SECONDS, 1700000000, 0},
        {"1700000000123,5", PT_MILLISECONDS, 1700000000123, 0},
        {"1.70000253375E9", PT_SECONDS, 1700002533, 0},
        {"1.7E12", PT_MILLISECONDS, 1700000000000, 0},
        {"1.7E+09", .code = PT_EDATA},
        {"1.7E19", .code = PT_EDATA},
        {"1700000000.5x", .code = PT_EDATA},
        {"45322.7708333333", .code = PT_EMISMATCH},
        {"1.5", .code = PT_EMISMATCH},
        {"6.386", PT_MILLISECONDS, 6386, 0},
        {"-0.0015", PT_MILLISECONDS, -2, 0},
        {"1.5e-05", PT_MICROSECONDS, 15, 0},
        {"1.70000253375E9", PT_MILLISECONDS, 1700002533750, 0},
        {"2024-01-31 10:00 PST", .code = PT_EMISMATCH},
        {"01/02/2024", .code = PT_EMISMATCH},
        {"31-Jan-24", .code = PT_EMISMATCH},
    };
    for (size_t i = 0; i < PT_COUNT(cases); i++) {
        int64_t value = 0;
        pontis_error *err = pt_cell_time(pt_string_view_of(cases[i].text), cases[i].unit, &value);
        if (err ? (int)err->code != cases[i].code : cases[i].code || value != cases[i].value)
            fail_msg("%s gave %" PRId64 ": %s", cases[i].text, value, err ? err->message : "no error");
        pt_error_free(err);
    }
}

static void messages_show_any_bytes_safely(void **state) {
    (void)state;
    char bytes[100];
    memset(bytes, 0xff, sizeof bytes);
    assert_string_equal(pt_show(pt_string_view_of("\xc3\xa9\x1b\xc3")).text, "\"\xc3\xa9\\x1b\\xc3\"");
    assert_string_equal(pt_show((pt_string_view){bytes, sizeof bytes}).text + 1 + 39 * 4, "\\xff...\"");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(floats_round_as_strtof_does),
        cmocka_unit_test(other_text_is_not_a_float),
        cmocka_unit_test(written_floats_are_short_and_read_back),
        cmocka_unit_test(each_decimal_reads_commas_its_way),
        cmocka_unit_test(a_decimal_comma_is_one_number),
        cmocka_unit_test(dates_agree_with_the_c_library),
        cmocka_unit_test(times_in_each_spelling_and_unit),
        cmocka_unit_test(messages_show_any_bytes_safely),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
