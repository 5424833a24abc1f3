#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "tests/unit/check.h"
#include "trainer/export/fields.h"

static void numbers_are_spelled_as_printf_would(void **state) {
    (void)state;
    const float values[] = {0,        -0.0F,        1,    -0.5F,    100,          0.1F,    1e-4F,
                            0.00025F, 123456792.0F, 1e9F, -FLT_MAX, FLT_TRUE_MIN, INFINITY};
    pt_buffer text = {0};
    assert_ok(pt_numbers_append(&text, values, PT_COUNT(values), ' '));
    assert_ok(pt_buffer_append(&text, "", 1));
    assert_string_equal(text.data,
                        " 0 -0 1 -0.5 100 0.100000001 9.99999975e-05 0.000250000012 123456792 1e+09 "
                        "-3.40282347e+38 1.40129846e-45 inf\n");
    pt_buffer_free(&text);
}

static void expect_to_read_back(pt_buffer *text, float value) {
    char *end = NULL;
    text->size = 0;
    assert_ok(pt_numbers_append(text, &value, 1, '\t'));
    assert_in_range(text->size, 3, 17);
    if (strtof(text->data, &end) != value || *end != '\n')
        fail_msg("%.9g became %.17s", value, (char *)text->data);
}

static void every_float_reads_back(void **state) {
    (void)state;
    pt_buffer text = {0};
    for (uint64_t bits = 0; bits <= UINT32_MAX; bits += 40009) {
        const union {
            uint32_t bits;
            float value;
        } number = {(uint32_t)bits};
        if (isfinite(number.value)) expect_to_read_back(&text, number.value);
    }
    for (int exponent = -45; exponent <= 38; exponent++) {
        const float power = (float)pow(10, exponent);
        expect_to_read_back(&text, nextafterf(power, 0));
        expect_to_read_back(&text, power);
        expect_to_read_back(&text, nextafterf(power, INFINITY));
    }
    pt_buffer_free(&text);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(numbers_are_spelled_as_printf_would),
                                       cmocka_unit_test(every_float_reads_back)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
