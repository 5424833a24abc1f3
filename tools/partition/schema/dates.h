/* Times as tables spell them, besides plain dates. */
#pragma once

#include "graph_engine/format/date.h"
#include "tools/partition/schema/settings.h"

#define PT_MIN_EPOCH 100000000 /* seconds: 1973. Below it are years, 20240131 and Excel's days */

/* Rewrites a cell that has this format of strptime() as pt_parse_date() reads it. */
bool pt_reformat_date(pt_string_view cell, const char *format, pt_short_text *out);
pt_date pt_date_of(int64_t seconds,
                   int64_t nanoseconds); /* which may be negative, and are less than a second */
/* A clock's 1700000000.25, or 1.70000000025E9 as Java writes it, rounded down as a date is. Not 0.25, whose
 * fraction may be all that orders the rows, nor 1.7E+09, which a spreadsheet has rounded. */
bool pt_parse_fractional_epoch(pt_string_view cell, int64_t *out);
/* Seconds such as 7, 6.386 or 1e-05 in `unit`, rounded down. Twelve digits or more count something finer. */
bool pt_parse_seconds(pt_string_view cell, pt_time_unit unit, int64_t *out);
bool pt_has_fraction_of_second(pt_string_view cell);
/* Such as 31/01/2024 or Jan 31, 2024, which countries do not read alike. */
bool pt_resembles_date(pt_string_view cell);
