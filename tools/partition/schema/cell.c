#include "tools/partition/schema/cell.h"

#include <math.h>

#include "tools/partition/schema/dates.h"

#define MAX_NUMBER 160

/* 1.23457E+17, or R's 1e+05. Without the sign it may be a hash. */
static bool has_exponent(pt_string_view id) {
    pt_scanner text = pt_scan(id);
    if (pt_skip_digits(&text) != 1) return false;
    const bool has_point = (pt_skip(&text, '.') || pt_skip(&text, ',')) && pt_skip_digits(&text);
    return (pt_skip(&text, 'E') || pt_skip(&text, 'e')) && (pt_skip(&text, '+') || has_point) &&
           pt_skip_digits(&text) && text.at == text.end;
}

/* "1,234", "1 2 3" or "7:" */
static bool has_several_numbers(pt_string_view id) {
    pt_scanner text = pt_scan(id);
    size_t marks = 0;
    for (; pt_skip_digits(&text) && (pt_skip_text(&text, ", ") || pt_skip(&text, ',') || pt_skip(&text, ' '));
         marks++)
        continue;
    return (pt_skip(&text, ':') || marks) && text.at == text.end;
}

/* -1, -999, or anything without a digit. */
static bool is_no_number(pt_string_view id) {
    pt_scanner text = pt_scan(id);
    if (pt_skip(&text, '-'))
        while (pt_skip(&text, '9')) continue;
    while (text.at < text.end && !pt_is_digit(*text.at)) text.at++;
    return text.at == text.end || pt_string_view_is(id, "-1");
}

pontis_error *pt_check_text_id(pt_string_view id, bool is_listed, bool among_numbers) {
    static const char as_typed[] = "--ids text takes ids as they are typed";
    if (!is_listed && (pt_is_na(id) || pt_is_sheet_error(id) || (among_numbers && is_no_number(id))))
        return PT_ERROR(PT_EDATA, "%s seems to stand for a missing id; if it is a name, %s", pt_show(id).text,
                        as_typed);
    if (!pt_is_digit(id.text[0]) && id.text[0] != '-') return NULL;
    if (pt_is_whole_float(id))
        return PT_ERROR(PT_EMISMATCH, "the id %s looks like %s: --ids integers reads it so, and %s",
                        pt_show(id).text, pt_show(pt_whole_part(id)).text, as_typed);
    if (has_exponent(id))
        return PT_ERROR(PT_EMISMATCH,
                        "the id %s was saved as a float, which may have rounded several ids to one: save the "
                        "column again as text or whole numbers. If that is its true name, %s",
                        pt_show(id).text, as_typed);
    if (has_several_numbers(id))
        return PT_ERROR(PT_EMISMATCH,
                        "the id %s seems to be a list, or a number with marks: write one id a cell, in plain "
                        "digits. If that is its true name, %s",
                        pt_show(id).text, as_typed);
    return NULL;
}

/* Returns PT_SAW_TEXT, PT_SAW_AMBIGUITY or 0. */
static unsigned normalize_one(pt_string_view cell, pt_decimal decimal, char scratch[static MAX_NUMBER],
                              pt_string_view *plain) {
    if (cell.length > MAX_NUMBER) return PT_SAW_TEXT;
    return pt_normalize(cell, (pt_number_style){.decimal = decimal, .use = PT_ONE_NUMBER}, scratch, plain) &
           (PT_SAW_TEXT | PT_SAW_AMBIGUITY);
}

pontis_error *pt_with_advice(pontis_error *err, const char *advice) {
    pontis_error *longer = err ? PT_ERROR(err->code, "%s; %s", err->message, advice) : NULL;
    pt_error_free(err);
    return longer;
}

pontis_error *pt_check_weight(float weight) {
    if (weight >= 0 && isfinite(weight)) return NULL;
    if (isnan(weight)) return PT_ERROR(PT_EDATA, "the weight is NaN");
    return PT_ERROR(PT_EDATA, "the weight %g is %s", weight, weight < 0 ? "negative" : "beyond float32");
}

pontis_error *pt_cell_weight(pt_string_view cell, pt_decimal decimal, float *out) {
    static const char as_feature[] = "--column weight:dense keeps the column as a feature";
    if (!cell.length) return pt_with_advice(PT_ERROR(PT_EDATA, "the weight is empty"), as_feature);
    if (!pt_may_be_plain(cell, decimal) || !pt_parse_float(cell, out)) {
        if (pt_is_na(cell))
            return pt_with_advice(PT_ERROR(PT_EDATA, "the weight is missing (%s)", pt_show(cell).text),
                                  as_feature);
        char scratch[MAX_NUMBER];
        pt_string_view plain = {0};
        const unsigned saw = normalize_one(cell, decimal, scratch, &plain);
        if (saw & PT_SAW_AMBIGUITY) return pt_refuse_numbers(cell, saw);
        if (saw || !pt_parse_float(plain, out))
            return pt_with_advice(pt_refuse_numbers(cell, saw),
                                  "--column weight:bytes keeps the column as text");
    }
    *out += 0.0F; /* -0 becomes 0 */
    pontis_error *err = pt_check_weight(*out);
    return err ? pt_with_advice(err, as_feature) : NULL;
}

static bool parse_whole(pt_string_view token, int64_t *out) {
    token = pt_whole_part(token);
    return pt_parse_i64(token.text, token.length, out);
}

/* `wanted` ends the sentence "... is not". */
static pontis_error *read_int64(pt_string_view cell, pt_decimal decimal, pt_time_unit unit,
                                const char *wanted, int64_t *out) {
    static const char as_text[] = "if the column is not the time, --column NAME:bytes keeps it as text";
    if (pt_may_be_plain(cell, decimal) && parse_whole(cell, out)) return NULL;
    pt_date date;
    if (pt_parse_date(cell, &date)) return pt_with_advice(pt_date_in_unit(cell, date, unit, out), as_text);
    if (pt_resembles_date(cell))
        return PT_ERROR(PT_EMISMATCH,
                        "%s is not a date as ISO 8601 has it: write 2024-01-31 or 2024-01-31 18:30:00+01:00, "
                        "or give a --date_format such as %%d/%%m/%%Y; %s",
                        pt_show(cell).text, as_text);
    char scratch[MAX_NUMBER];
    pt_string_view plain = {0};
    const unsigned saw = normalize_one(cell, decimal, scratch, &plain);
    if (!saw && parse_whole(plain, out)) return NULL;
    if (saw & PT_SAW_AMBIGUITY || pt_is_sheet_error(cell)) return pt_refuse_numbers(cell, saw);
    return PT_ERROR(PT_EDATA, "%s is not %s; %s", pt_show(cell).text, wanted, as_text);
}

pontis_error *pt_cell_int64(pt_string_view cell, pt_decimal decimal, pt_time_unit unit, int64_t *out) {
    return read_int64(cell, decimal, unit,
                      "a whole number that fits in 64 bits, or a date such as 2024-01-31", out);
}

pontis_error *pt_cell_time(pt_string_view cell, pt_time_unit unit, int64_t *out) {
    static const char wanted[] = "a time: write a date such as 2024-01-31, or a whole number above -2^63";
    *out = PT_NO_TIME;
    if (!cell.length || pt_is_na(cell)) return NULL;
    if (parse_whole(cell, out) && *out != PT_NO_TIME) return NULL;
    if (unit != PT_SECONDS && pt_has_fraction_of_second(cell) && pt_parse_seconds(cell, unit, out))
        return NULL;
    const bool is_count = pt_parse_fractional_epoch(cell, out);
    if (!is_count && pt_has_fraction_of_second(cell))
        return PT_ERROR(PT_EMISMATCH,
                        "the time %s has a fraction: --time_unit ms, us or ns keeps that of seconds",
                        pt_show(cell).text);
    pontis_error *err = is_count ? NULL : read_int64(cell, PT_DECIMAL_POINT, unit, wanted, out);
    return err || *out != PT_NO_TIME ? err : PT_ERROR(PT_EDATA, "%s is not %s", pt_show(cell).text, wanted);
}

pontis_error *pt_cell_split(pt_string_view cell, pt_split *out) {
    static const struct {
        const char *word;
        pt_split split;
    } words[] = {{"", PT_NO_SPLIT},      {"train", PT_TRAIN},  {"valid", PT_VALID},
                 {"test", PT_TEST},      {"val", PT_VALID},    {"validation", PT_VALID},
                 {"training", PT_TRAIN}, {"testing", PT_TEST}, {"dev", PT_VALID}};
    for (size_t i = 0; i < PT_COUNT(words); i++) {
        *out = words[i].split;
        if (pt_string_view_is(cell, words[i].word)) return NULL;
    }
    *out = PT_NO_SPLIT;
    if (pt_is_na(cell)) return NULL;
    return PT_ERROR(PT_EDATA, "%s is not a split: write train, valid, test or nothing", pt_show(cell).text);
}
