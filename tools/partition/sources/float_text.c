#include "tools/partition/sources/float_text.h"

#include <math.h>

#define MAX_NUMBER 127
#define EXACT_DIGITS 15 /* in a double */
#define EXACT_POWERS 22
#define FLOAT_DROPS_BITS 29

static const double powers[EXACT_POWERS + 1] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                                1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                                1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

static bool skip_sign(pt_scanner *text) {
    return !pt_skip(text, '+') && pt_skip(text, '-');
}

static bool parse_word(pt_string_view word, bool negative, float *out) {
    if (pt_string_view_is(word, "nan")) {
        *out = NAN;
        return true;
    }
    *out = negative ? -INFINITY : INFINITY;
    return PT_IS_ONE_OF(word, "inf", "infinity");
}

/* Two exact doubles give a correctly rounded one (Clinger, 1990). Rounding that again to a float can go wrong
 * only when it lies halfway between two. */
static bool scale_exactly(uint64_t digits, int64_t power, float *out) {
    if (power < -EXACT_POWERS || power > EXACT_POWERS) return false;
    const double value = power < 0 ? (double)digits / powers[-power] : (double)digits * powers[power];
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    *out = (float)value;
    return bits % (1U << FLOAT_DROPS_BITS) != 1U << (FLOAT_DROPS_BITS - 1);
}

bool pt_parse_float(pt_string_view token, float *out) {
    pt_scanner text = pt_scan(token);
    uint64_t digits = 0, exponent = 0;
    const bool negative = skip_sign(&text);
    const pt_string_view unsigned_part = pt_scan_rest(text);
    const size_t whole = pt_scan_digits(&text, &digits),
                 decimals = pt_skip(&text, '.') ? pt_scan_digits(&text, &digits) : 0;
    if (!whole && !decimals) return parse_word(unsigned_part, negative, out);
    const bool has_exponent = pt_skip(&text, 'e') || pt_skip(&text, 'E'),
               shrinks = has_exponent && skip_sign(&text);
    const size_t exponent_digits = has_exponent ? pt_scan_digits(&text, &exponent) : 0;
    if (text.at != text.end || (has_exponent && !exponent_digits) || token.length > MAX_NUMBER) return false;
    if (whole + decimals <= EXACT_DIGITS && exponent_digits <= 2 &&
        scale_exactly(digits, (shrinks ? -1 : 1) * (int64_t)exponent - (int64_t)decimals, out)) {
        *out = negative ? -*out : *out;
        return true;
    }
    char copy[MAX_NUMBER + 1];
    memcpy(copy, token.text, token.length);
    copy[token.length] = '\0';
    *out = strtof(copy, NULL);
    return true;
}

char *pt_write_decimal(uint64_t digits, int decimals, char *at) {
    char reversed[24];
    int count = 0;
    for (; digits || count <= decimals; digits /= 10) reversed[count++] = (char)('0' + digits % 10);
    while (count--) {
        *at++ = reversed[count];
        if (count && count == decimals) *at++ = '.';
    }
    return at;
}

/* Tries ever more decimals, so that 0.1 stays 0.1. */
size_t pt_write_float(float value, char text[static 24]) {
    const float size = fabsf(value);
    char *at = text;
    if (signbit(value) && !isnan(value)) *at++ = '-';
    for (int decimals = 0; decimals < EXACT_DIGITS && size < 0x1p63F; decimals++) {
        const uint64_t digits = (uint64_t)llrint(size * powers[decimals]);
        float back = 0;
        if (!scale_exactly(digits, -decimals, &back) || back != size) continue;
        at = pt_write_decimal(digits, decimals, at);
        *at = '\0';
        return (size_t)(at - text);
    }
    return (size_t)(stpcpy(at, pt_float_text(size).text) - text);
}
