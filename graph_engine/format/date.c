#include "graph_engine/format/date.h"

#include "common/base/scanner.h"

#define DAYS_BEFORE_1970 719528 /* from the year 0 */
#define BILLION 1000000000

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

bool pt_count_units(pt_date date, pt_time_unit unit, int64_t *out) {
    return !__builtin_mul_overflow(date.seconds, pt_per_second[unit], out) &&
           !__builtin_add_overflow(*out, date.nanoseconds / (BILLION / pt_per_second[unit]), out);
}
