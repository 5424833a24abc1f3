#include "tools/partition/schema/dates.h"

#include <ctype.h>
#include <time.h>

#include "common/base/scanner.h"

#define MAX_DATE 48
#define BILLION 1000000000
#define MAX_EPOCH_DIGITS 18
#define MAX_DIGITS_OF_SECONDS 11

bool pt_reformat_date(pt_string_view cell, const char *format, pt_short_text *out) {
    char text[2 * MAX_DATE] = "";
    struct tm parts = {.tm_year = 70, .tm_mday = 1};
    if (cell.length < sizeof text) memcpy(text, cell.text, cell.length);
    return *text && strptime(text, format, &parts) == text + cell.length &&
           strftime(out->text, sizeof out->text, "%Y-%m-%d %T%z", &parts);
}

pt_date pt_date_of(int64_t seconds, int64_t nanoseconds) {
    return (pt_date){seconds - (nanoseconds < 0), nanoseconds + (nanoseconds < 0 ? BILLION : 0), true};
}

/* Digit by digit, since no float holds 6.386. False if it has more than `most` digits before the point. */
static bool scan_seconds(pt_string_view cell, int64_t most, pt_date *out) {
    pt_scanner text = pt_scan(cell);
    const bool negative = pt_skip(&text, '-');
    pt_scanner digits = text;
    int64_t whole_digits = (int64_t)pt_skip_digits(&text);
    if (pt_skip(&text, '.') || pt_skip(&text, ',')) pt_skip_digits(&text);
    digits.end = text.at;
    const bool has_exponent = pt_skip(&text, 'E') || pt_skip(&text, 'e'),
               shrinks = has_exponent && pt_skip(&text, '-');
    uint64_t exponent = 0;
    if (!whole_digits || (has_exponent && pt_scan_digits(&text, &exponent) - 1 >= 2) || text.at != text.end)
        return false;
    whole_digits += shrinks ? -(int64_t)exponent : (int64_t)exponent;
    *out = (pt_date){0};
    for (int64_t place = whole_digits; place > -9 && place <= most; place--) {
        if (!pt_skip(&digits, '.')) pt_skip(&digits, ',');
        int64_t *part = place > 0 ? &out->seconds : &out->nanoseconds;
        *part = *part * 10 + (digits.at < digits.end ? *digits.at++ - '0' : 0);
    }
    if (negative) *out = pt_date_of(-out->seconds, -out->nanoseconds);
    return whole_digits <= most;
}

bool pt_parse_fractional_epoch(pt_string_view cell, int64_t *out) {
    pt_date time = {0};
    const bool has_point = pt_string_view_has(cell, '.') || pt_string_view_has(cell, ',');
    if (!has_point || pt_string_view_has(cell, 'e') || !scan_seconds(cell, MAX_EPOCH_DIGITS, &time))
        return false;
    *out = time.seconds;
    return *out >= PT_MIN_EPOCH;
}

bool pt_parse_seconds(pt_string_view cell, pt_time_unit unit, int64_t *out) {
    pt_date time;
    return scan_seconds(cell, MAX_DIGITS_OF_SECONDS, &time) && pt_count_units(time, unit, out);
}

bool pt_has_fraction_of_second(pt_string_view cell) {
    pt_date time;
    return scan_seconds(cell, MAX_DIGITS_OF_SECONDS, &time) && time.nanoseconds;
}

/* Three numbers, of which the first or the last is a year. With points, short ones are rather a version. */
static bool starts_with_numbered_day(pt_scanner text) {
    const size_t first = pt_skip_digits(&text);
    if (!first || !(pt_skip(&text, '/') || pt_skip(&text, '-') || pt_skip(&text, '.'))) return false;
    const char mark = text.at[-1];
    const size_t second = pt_skip_digits(&text), third = pt_skip(&text, mark) ? pt_skip_digits(&text) : 0;
    if (!second || second > 2 || !third || pt_skip(&text, mark)) return false;
    if (first == 4) return third <= 2;
    return first <= 2 && (third == 4 || (third == 2 && (mark != '.' || first + second == 4)));
}

/* Or the start of one. */
static bool is_month(pt_string_view word) {
    static const char months[] =
        " january february march april may june july august september october november december";
    char spaced[MAX_DATE + 2] = " ";
    memcpy(spaced + 1, word.text, word.length);
    return word.length >= 3 && strcasestr(months, spaced);
}

bool pt_resembles_date(pt_string_view cell) {
    if (cell.length > MAX_DATE) return false;
    pt_scanner text = pt_scan(cell);
    if (starts_with_numbered_day(text)) return true;
    size_t numbers = 0, words = 0;
    bool month = false;
    while (text.at < text.end && words <= 4) {
        const char *start = text.at;
        while (text.at < text.end && isalpha((unsigned char)*text.at)) text.at++;
        words += text.at > start;
        month = month || is_month((pt_string_view){start, (size_t)(text.at - start)});
        numbers += pt_skip_digits(&text) > 0;
        text.at += text.at == start;
    }
    return month && numbers >= 2 && words <= 4;
}
