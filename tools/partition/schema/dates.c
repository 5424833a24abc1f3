#include "tools/partition/schema/dates.h"

#include <ctype.h>
#include <time.h>

#include "tools/partition/sources/scanner.h"

#define MAX_DATE 48
#define DAYS_BEFORE_1970 719528 /* from the year 0 */
#define BILLION 1000000000
#define MAX_EPOCH_DIGITS 18
#define MAX_DIGITS_OF_SECONDS 11

const int64_t pt_per_second[] = {1, 1000, 1000000, BILLION};

static bool scan_field(pt_scanner *text, size_t fewest, size_t most, int64_t *out) {
    uint64_t value = 0;
    const size_t digits = pt_scan_digits(text, &value);
    *out = digits <= most ? (int64_t)value : 0;
    return digits >= fewest && digits <= most;
}

static bool scan_day(pt_scanner *text, pt_date *date) {
    static const int before[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365};
    int64_t year = 0, month = 0, day = 0;
    if (!scan_field(text, 4, 4, &year) || !(pt_skip(text, '-') || pt_skip(text, '/'))) return false;
    const char mark = text->at[-1];
    if (mark == '-' && text->end - text->at == 2 && scan_field(text, 2, 2, &month))
        day = 1; /* a month counts from its start */
    else if (!scan_field(text, 1, 2, &month) || !pt_skip(text, mark) || !scan_field(text, 1, 2, &day))
        return false;
    const bool leap = year % 4 == 0 && (year % 100 || year % 400 == 0);
    date->exists = month >= 1 && month <= 12 && day >= 1 &&
                   day <= before[month] - before[month - 1] + (leap && month == 2);
    if (!date->exists) return true;
    const int64_t leap_days = (year + 3) / 4 - (year + 99) / 100 + (year + 399) / 400 + (leap && month > 2);
    date->seconds = (365 * year + leap_days + before[month - 1] + day - 1 - DAYS_BEFORE_1970) * 86400;
    return true;
}

static bool scan_clock(pt_scanner *text, pt_date *date) {
    int64_t hour = 0, minute = 0, second = 0;
    if (!scan_field(text, 1, 2, &hour) || !pt_skip(text, ':') || !scan_field(text, 2, 2, &minute))
        return false;
    if (pt_skip(text, ':')) {
        if (!scan_field(text, 2, 2, &second)) return false;
        const bool fraction = pt_skip(text, '.') || pt_skip(text, ',');
        for (int64_t worth = BILLION / 10; fraction && text->at < text->end && pt_is_digit(*text->at);
             worth /= 10)
            date->nanoseconds += worth * (*text->at++ - '0');
    }
    /* ISO 8601 has leap seconds, and 24:00 for the end of a day. */
    date->exists &=
        minute < 60 && second <= 60 && (hour < 24 || hour + minute + second + date->nanoseconds == 24);
    date->seconds += hour * 3600 + minute * 60 + second;
    return true;
}

static bool scan_zone(pt_scanner *text, pt_date *date) {
    pt_skip(text, ' ');
    if (pt_skip(text, 'Z') || pt_skip(text, 'z')) return true;
    if (!pt_skip_text(text, "UTC")) pt_skip_text(text, "GMT");
    const bool ahead = pt_skip(text, '+');
    if (!ahead && !pt_skip(text, '-')) return true;
    int64_t hours = 0, minutes = 0;
    const char *start = text->at;
    if (!scan_field(text, 1, 4, &hours)) return false;
    if (text->at - start > 2) {
        minutes = hours % 100;
        hours /= 100;
    } else if (pt_skip(text, ':') && !scan_field(text, 2, 2, &minutes)) {
        return false;
    }
    date->exists &= hours < 24 && minutes < 60;
    date->seconds += (ahead ? -60 : 60) * (hours * 60 + minutes);
    return true;
}

bool pt_parse_date(pt_string_view cell, pt_date *out) {
    pt_scanner text = pt_scan(cell);
    *out = (pt_date){0};
    if (!scan_day(&text, out)) return false;
    const bool has_clock = pt_skip(&text, 'T') || pt_skip(&text, 't') || pt_skip(&text, ' ');
    return (!has_clock || (scan_clock(&text, out) && scan_zone(&text, out))) && text.at == text.end;
}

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

bool pt_count_units(pt_date date, pt_time_unit unit, int64_t *out) {
    return !__builtin_mul_overflow(date.seconds, pt_per_second[unit], out) &&
           !__builtin_add_overflow(*out, date.nanoseconds / (BILLION / pt_per_second[unit]), out);
}

/* Digit by digit, since no float holds 6.386. False if it has more than `most` digits before the point. */
static bool scan_seconds(pt_string_view cell, int64_t most, pt_date *out) {
    pt_scanner text = pt_scan(cell);
    const bool negative = pt_skip(&text, '-');
    pt_scanner digits = text;
    int64_t whole_digits = (int64_t)pt_skip_digits(&text), exponent = 0;
    if (pt_skip(&text, '.') || pt_skip(&text, ',')) pt_skip_digits(&text);
    digits.end = text.at;
    const bool has_exponent = pt_skip(&text, 'E') || pt_skip(&text, 'e'),
               shrinks = has_exponent && pt_skip(&text, '-');
    if (!whole_digits || (has_exponent && !scan_field(&text, 1, 2, &exponent)) || text.at != text.end)
        return false;
    whole_digits += shrinks ? -exponent : exponent;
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
