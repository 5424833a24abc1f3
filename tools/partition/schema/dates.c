#include "tools/partition/schema/dates.h"

#include <ctype.h>
#include <time.h>

#include "tools/partition/sources/scanner.h"

#define MAX_DATE 48
#define DAYS_BEFORE_1970 719528 /* from the year 0 */
#define BILLION 1000000000
#define FEWEST_EPOCH_DIGITS 9 /* seconds since 1973 */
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
    if (pt_skip(&text, 'T') || pt_skip(&text, 't') || pt_skip(&text, ' '))
        return scan_clock(&text, out) && scan_zone(&text, out) && text.at == text.end;
    return text.at == text.end;
}

bool pt_reformat_date(pt_string_view cell, const char *format, pt_short_text *out) {
    char text[2 * MAX_DATE] = "";
    struct tm parts = {.tm_year = 70, .tm_mday = 1};
    if (cell.length < sizeof text) memcpy(text, cell.text, cell.length);
    return *text && strptime(text, format, &parts) == text + cell.length &&
           strftime(out->text, sizeof out->text, "%Y-%m-%d %T%z", &parts);
}

bool pt_count_units(pt_date date, pt_time_unit unit, int64_t *out) {
    return !__builtin_mul_overflow(date.seconds, pt_per_second[unit], out) &&
           !__builtin_add_overflow(*out, date.nanoseconds / (BILLION / pt_per_second[unit]), out);
}

pontis_error *pt_date_in_unit(pt_string_view cell, pt_date date, pt_time_unit unit, int64_t *out) {
    if (!date.exists) return PT_ERROR(PT_EDATA, "%s is not in the calendar", pt_show(cell).text);
    if (pt_count_units(date, unit, out)) return NULL;
    return PT_ERROR(PT_EDATA, "%s is too far from 1970 for 64 bits: choose a longer --time_unit",
                    pt_show(cell).text);
}

bool pt_parse_fractional_epoch(pt_string_view cell, int64_t *out) {
    pt_scanner text = pt_scan(cell);
    uint64_t value = 0;
    int64_t exponent = 0;
    const size_t whole_digits = pt_scan_digits(&text, &value);
    if (!whole_digits || !(pt_skip(&text, '.') || pt_skip(&text, ','))) return false;
    const char *fraction = text.at;
    const size_t fraction_digits = pt_skip_digits(&text);
    if (pt_skip(&text, 'E') && !scan_field(&text, 1, 2, &exponent)) return false;
    const size_t digits = whole_digits + (size_t)exponent;
    if (text.at != text.end || digits < FEWEST_EPOCH_DIGITS || digits > MAX_EPOCH_DIGITS) return false;
    for (size_t i = 0; i < (size_t)exponent; i++)
        value = value * 10 + (i < fraction_digits ? (uint64_t)(fraction[i] - '0') : 0);
    *out = (int64_t)value;
    return true;
}

/* Digit by digit, since no float holds 6.386. */
static bool scan_seconds(pt_string_view cell, pt_date *out) {
    pt_scanner text = pt_scan(cell);
    const bool negative = pt_skip(&text, '-');
    const char *first = text.at;
    int64_t whole_digits = (int64_t)pt_skip_digits(&text), exponent = 0;
    if (pt_skip(&text, '.') || pt_skip(&text, ',')) pt_skip_digits(&text);
    const char *end = text.at;
    if (pt_skip(&text, 'E') || pt_skip(&text, 'e')) {
        const bool shrinks = pt_skip(&text, '-');
        if (!scan_field(&text, 1, 2, &exponent)) return false;
        if (shrinks) exponent = -exponent;
    }
    if (!whole_digits || text.at != text.end || whole_digits + exponent > MAX_DIGITS_OF_SECONDS) return false;
    *out = (pt_date){.exists = true};
    for (int64_t place = PT_MAX(whole_digits + exponent, 0); place > -9; place--) {
        const bool has_digit = place <= whole_digits + exponent && first < end;
        if (has_digit && !pt_is_digit(*first)) first++;
        int64_t *part = place > 0 ? &out->seconds : &out->nanoseconds;
        *part = *part * 10 + (has_digit && first < end ? *first++ - '0' : 0);
    }
    if (negative)
        *out = (pt_date){.seconds = -out->seconds - (out->nanoseconds > 0),
                         .nanoseconds = (BILLION - out->nanoseconds) % BILLION,
                         .exists = true};
    return true;
}

bool pt_parse_seconds(pt_string_view cell, pt_time_unit unit, int64_t *out) {
    pt_date time;
    return scan_seconds(cell, &time) && pt_count_units(time, unit, out);
}

bool pt_has_fraction_of_second(pt_string_view cell) {
    pt_date time;
    return scan_seconds(cell, &time) && time.nanoseconds;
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

static bool is_month(pt_string_view word) {
    static const char *const months[] = {"january",   "february", "march",    "april",
                                         "may",       "june",     "july",     "august",
                                         "september", "october",  "november", "december"};
    for (size_t i = 0; word.length >= 3 && i < PT_COUNT(months); i++)
        if (!strncasecmp(word.text, months[i], word.length)) return true;
    return false;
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
