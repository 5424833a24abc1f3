#include <math.h>

#include "common/base/float_type.h"
#include "tests/unit/check.h"

#define RUN                                                                                                  \
    13 /* the same values go through the CPU's conversions, by eight and by four, and the portable one */

static const struct {
    pt_float_type type;
    int fraction_bits, bias;
    uint16_t infinity;
} formats[] = {{PT_F16, 10, 15, 0x7c00}, {PT_BF16, 7, 127, 0x7f80}};

/* By IEEE 754's definition, and with infinity as the next power of two. */
static double value_of(size_t format, unsigned bits) {
    const int fraction_bits = formats[format].fraction_bits, exponent = (int)(bits >> fraction_bits);
    const unsigned fraction = bits % (1U << fraction_bits);
    return ldexp(exponent ? fraction + (1U << fraction_bits) : fraction,
                 PT_MAX(exponent, 1) - formats[format].bias - fraction_bits);
}

static void check_narrowing(size_t format, float value, unsigned wanted) {
    float values[RUN];
    uint16_t halves[RUN];
    for (size_t i = 0; i < RUN; i++) values[i] = i % 2 ? -value : value;
    const bool fits = wanted < formats[format].infinity;
    assert_int_equal(pt_narrow(halves, values, formats[format].type, RUN), fits ? RUN : 0);
    for (size_t i = 0; fits && i < RUN; i++)
        if (halves[i] != (wanted | i % 2 << 15))
            fail_msg("%a became %04x, not %04x", values[i], halves[i], wanted);
}

static void values_round_to_the_nearest_and_ties_to_even(void **state) {
    (void)state;
    for (size_t f = 0; f < PT_COUNT(formats); f++) {
        for (unsigned bits = 0; bits < formats[f].infinity; bits++) {
            const float tie = (float)((value_of(f, bits) + value_of(f, bits + 1)) / 2);
            check_narrowing(f, (float)value_of(f, bits), bits);
            check_narrowing(f, nextafterf(tie, 0), bits);
            check_narrowing(f, tie, bits + bits % 2);
            check_narrowing(f, nextafterf(tie, INFINITY), bits + 1);
        }
        check_narrowing(f, 0x1p-149F, 0);
        check_narrowing(f, INFINITY, formats[f].infinity);
        check_narrowing(f, NAN, formats[f].infinity);
        assert_true(pt_float_max(formats[f].type) == value_of(f, formats[f].infinity - 1U));
    }
}

static void the_first_value_that_does_not_fit_is_found(void **state) {
    (void)state;
    uint16_t halves[RUN];
    for (size_t at = 0; at < RUN; at++) {
        float values[RUN] = {[RUN - 1] = 1e9F};
        values[at] = -65520;
        assert_int_equal(pt_narrow(halves, values, PT_F16, RUN), at);
        assert_int_equal(pt_narrow(halves, values, PT_BF16, RUN), RUN);
    }
}

static void widening_is_exact(void **state) {
    (void)state;
    for (size_t f = 0; f < PT_COUNT(formats); f++)
        for (unsigned bits = 0; bits < 0x8000; bits++) {
            const unsigned infinity = formats[f].infinity;
            const float size = bits < infinity ? (float)value_of(f, bits) : bits == infinity ? INFINITY : NAN;
            char halves[1 + 2 * RUN]; /* not aligned */
            float values[RUN], sums[RUN];
            for (size_t i = 0; i < RUN; i++) {
                memcpy(halves + 1 + 2 * i, &(uint16_t){(uint16_t)(bits | i % 2 << 15)}, 2);
                sums[i] = (float)i;
            }
            pt_widen(values, halves + 1, formats[f].type, RUN);
            pt_add_widened(sums, halves + 1, formats[f].type, 0.3F, RUN);
            for (size_t i = 0; i < RUN; i++) {
                const float wanted = i % 2 ? -size : size;
                if (isnan(wanted) ? !isnan(values[i]) || !isnan(sums[i])
                                  : values[i] != wanted || !signbit(values[i]) != !signbit(wanted) ||
                                        sums[i] != (float)i + 0.3F * wanted)
                    fail_msg("%04x became %a and the sum %a at %zu", bits, values[i], sums[i], i);
            }
        }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(values_round_to_the_nearest_and_ties_to_even),
                                       cmocka_unit_test(the_first_value_that_does_not_fit_is_found),
                                       cmocka_unit_test(widening_is_exact)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
