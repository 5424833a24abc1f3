/* Dates, written year first: 2024-01-31, 2024/01/31 09:30, 2024-01-31T09:30:00.25+01:00. A date without a
 * zone is in UTC, so that a graph does not depend on the machine. */
#pragma once

#include "tools/partition/schema/settings.h"

typedef struct {
    int64_t seconds; /* since 1970, in UTC */
    int64_t nanoseconds;
    bool exists; /* the calendar and the clock have it */
} pt_date;

extern const int64_t pt_per_second[PT_NANOSECONDS + 1];

bool pt_parse_date(pt_string_view cell, pt_date *out);
/* Rewrites a cell that has this format of strptime() as pt_parse_date() reads it. */
bool pt_reformat_date(pt_string_view cell, const char *format, pt_short_text *out);
/* Rounded down. False if 64 bits are too few. */
bool pt_count_units(pt_date date, pt_time_unit unit, int64_t *out);
pontis_error *pt_date_in_unit(pt_string_view cell, pt_date date, pt_time_unit unit, int64_t *out);
/* A clock's 1700000000.25, or 1.70000000025E9 as Java writes it, rounded down as a date is. Not 0.25, whose
 * fraction may be all that orders the rows, nor 1.7E+09, which a spreadsheet has rounded. */
bool pt_parse_fractional_epoch(pt_string_view cell, int64_t *out);
/* Seconds such as 7, 6.386 or 1e-05 in `unit`, rounded down. Twelve digits or more count something finer. */
bool pt_parse_seconds(pt_string_view cell, pt_time_unit unit, int64_t *out);
bool pt_has_fraction_of_second(pt_string_view cell);
/* Such as 31/01/2024 or Jan 31, 2024, which countries do not read alike. */
bool pt_resembles_date(pt_string_view cell);
