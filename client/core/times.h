/* Times and durations as users write them, in the unit that a graph counts in. */
#pragma once

#include "graph_engine/format/date.h"
#include "graph_engine/format/manifest.h"

/* For a date that is compared with this column, which may be PT_TIME_COLUMN. */
pontis_error *pt_date_in_column(const pt_manifest *manifest, pt_entity entity, const char *column,
                                pt_date date, int64_t *out);
/* An edge's time: a whole number, or a date. */
pontis_error *pt_parse_edge_time(const pt_manifest *manifest, const char *text, int64_t *out);
/* A whole number above 0, or a number and a unit, such as 30d. */
pontis_error *pt_parse_duration(const pt_manifest *manifest, const char *text, uint64_t *out);
