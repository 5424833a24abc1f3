/* Dates, written year first: 2024-01-31, 2024/01/31 09:30, 2024-01-31T09:30:00.25+01:00. A date without a
 * zone is in UTC, so that a graph does not depend on the machine. */
#pragma once

#include "common/base/text.h"
#include "graph_engine/format/import_settings.h"

typedef struct {
    int64_t seconds; /* since 1970, in UTC */
    int64_t nanoseconds;
    bool exists; /* the calendar and the clock have it */
} pt_date;

extern const int64_t pt_per_second[PT_NANOSECONDS + 1];

bool pt_parse_date(pt_string_view cell, pt_date *out);
/* Rounded down. False if 64 bits are too few. */
bool pt_count_units(pt_date date, pt_time_unit unit, int64_t *out);
