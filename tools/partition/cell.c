#include "tools/partition/cell.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/text.h"

#define LONGEST_NUMBER 127
#define EXACT_DIGITS 15 /* in a double */
#define EXACT_POWERS 22
#define FLOAT_DROPS_BITS 29

pt_tokens pt_tokens_of(pt_span cell) {
    const size_t bracketed = cell.length > 1 && cell.text[0] == '[' && cell.text[cell.length - 1] == ']';
    return (pt_tokens){cell.text + bracketed, cell.text + cell.length - bracketed, bracketed};
}

typedef struct {
    const char *at, *end;
} scanner;

static bool skip(scanner *text, char c) {
    const bool found = text->at < text->end && *text->at == c;
    text->at += found;
    return found;
}

static bool skip_sign(scanner *text) {
    return !skip(text, '+') && skip(text, '-');
}

/* Returns how many there were. With too many, *value wraps. */
static size_t scan_digits(scanner *text, uint64_t *value) {
    const char *start = text->at;
    for (; text->at < text->end && *text->at >= '0' && *text->at <= '9'; text->at++)
        *value = *value * 10 + (uint64_t)(*text->at - '0');
    return (size_t)(text->at - start);
}

static bool parse_word(pt_span word, bool negative, float *out) {
    if (pt_span_is(word, "nan")) {
        *out = NAN;
        return true;
    }
    *out = negative ? -INFINITY : INFINITY;
    return pt_span_is(word, "inf") || pt_span_is(word, "infinity");
}

/* Two exact doubles give a correctly rounded one (Clinger, 1990). Rounding that again to a float can go wrong
 * only when it lies halfway between two. */
static bool scale_exactly(uint64_t digits, int64_t power, float *out) {
    static const double powers[EXACT_POWERS + 1] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                                    1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                                    1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    if (power < -EXACT_POWERS || power > EXACT_POWERS) return false;
    const double value = power < 0 ? (double)digits / powers[-power] : (double)digits * powers[power];
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    *out = (float)value;
    return bits % (1U << FLOAT_DROPS_BITS) != 1U << (FLOAT_DROPS_BITS - 1);
}

bool pt_parse_float(pt_span token, float *out) {
    scanner text = {token.text, token.text + token.length};
    uint64_t digits = 0, exponent = 0;
    const bool negative = skip_sign(&text);
    const pt_span unsigned_part = {text.at, (size_t)(text.end - text.at)};
    const size_t whole = scan_digits(&text, &digits),
                 decimals = skip(&text, '.') ? scan_digits(&text, &digits) : 0;
    if (!whole && !decimals) return parse_word(unsigned_part, negative, out);
    const bool has_exponent = skip(&text, 'e') || skip(&text, 'E'),
               shrinks = has_exponent && skip_sign(&text);
    const size_t exponent_digits = has_exponent ? scan_digits(&text, &exponent) : 0;
    if (text.at != text.end || (has_exponent && !exponent_digits) || token.length > LONGEST_NUMBER)
        return false;
    if (whole + decimals <= EXACT_DIGITS && exponent_digits <= 2 &&
        scale_exactly(digits, (shrinks ? -1 : 1) * (int64_t)exponent - (int64_t)decimals, out)) {
        *out = negative ? -*out : *out;
        return true;
    }
    char copy[LONGEST_NUMBER + 1];
    memcpy(copy, token.text, token.length);
    copy[token.length] = '\0';
    *out = strtof(copy, NULL);
    return true;
}

bool pt_is_missing_mark(pt_span cell) {
    static const char *const marks[] = {"na", "nan", "n/a", "#n/a", "<na>", "null", "none", "\\n"};
    if (!cell.length || (cell.text[0] >= '0' && cell.text[0] <= '9')) return false;
    for (size_t i = 0; i < PT_COUNT(marks); i++)
        if (pt_span_is(cell, marks[i])) return true;
    return false;
}

bool pt_is_comma_number(pt_span cell) {
    bool digit = false;
    for (size_t i = 0; i < cell.length; i++) {
        if (!cell.text[i] || !strchr("0123456789,.+-eE ", cell.text[i])) return false;
        digit |= cell.text[i] >= '0' && cell.text[i] <= '9';
    }
    return digit && memchr(cell.text, ',', cell.length);
}

static pontis_error *not_a_number(pt_span text) {
    return PT_ERROR(PT_EDATA, "%s is not a number%s", pt_show(text).text,
                    pt_is_comma_number(text) ? ": write it with a decimal point, and no commas" : "");
}

pontis_error *pt_cell_float(pt_span token, float *out) {
    if (!pt_parse_float(token, out)) return not_a_number(token);
    return isfinite(*out) ? NULL : PT_ERROR(PT_EDATA, "%s is not a finite float32", pt_show(token).text);
}

pontis_error *pt_cell_int64(pt_span cell, int64_t *out) {
    size_t end = cell.length;
    while (end && cell.text[end - 1] == '0') end--;
    if (pt_parse_i64(cell.text, end && cell.text[end - 1] == '.' ? end - 1 : cell.length, out)) return NULL;
    return PT_ERROR(PT_EDATA, "%s is not a whole number that fits in 64 bits", pt_show(cell).text);
}

pontis_error *pt_check_weight(float weight) {
    if (weight >= 0 && isfinite(weight)) return NULL;
    if (isnan(weight)) return PT_ERROR(PT_EDATA, "the weight is NaN");
    return PT_ERROR(PT_EDATA, "the weight %g is %s", weight, weight < 0 ? "negative" : "beyond float32");
}

pontis_error *pt_cell_weight(pt_span cell, float *out) {
    if (!cell.length) return PT_ERROR(PT_EDATA, "the weight is empty");
    if (!pt_parse_float(cell, out)) return not_a_number(cell);
    *out += 0.0F; /* -0 becomes 0 */
    return pt_check_weight(*out);
}

pontis_error *pt_cell_time(pt_span cell, int64_t *out) {
    *out = PT_NO_TIME;
    if (!cell.length || pt_is_missing_mark(cell)) return NULL;
    pontis_error *err = pt_cell_int64(cell, out);
    if (!err && *out != PT_NO_TIME) return NULL;
    pt_error_free(err);
    return PT_ERROR(PT_EDATA,
                    "%s is not a time: write a whole number above -2^63, such as seconds since 1970",
                    pt_show(cell).text);
}

pontis_error *pt_cell_split(pt_span cell, pt_split *out) {
    static const struct {
        const char *word;
        pt_split split;
    } words[] = {{"", PT_NO_SPLIT}, {"train", PT_TRAIN},      {"valid", PT_VALID},    {"test", PT_TEST},
                 {"val", PT_VALID}, {"validation", PT_VALID}, {"training", PT_TRAIN}, {"testing", PT_TEST}};
    for (size_t i = 0; i < PT_COUNT(words); i++) {
        *out = words[i].split;
        if (pt_span_is(cell, words[i].word)) return NULL;
    }
    *out = PT_NO_SPLIT;
    if (pt_is_missing_mark(cell)) return NULL;
    return PT_ERROR(PT_EDATA, "%s is not a split: write train, valid, test or nothing", pt_show(cell).text);
}
