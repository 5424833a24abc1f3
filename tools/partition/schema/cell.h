/* Cells that hold one value: an id, a weight, a whole number, a time or a split. An error gives the cause,
 * and the caller adds the place. PT_EDATA is one bad row, which may be skipped. PT_EMISMATCH says that the
 * whole column may be misread, and is never skipped. */
#pragma once

#include "tools/partition/schema/numbers.h"

/* Refuses an id that a spreadsheet or a data frame seems to have made of another, or of none. Only if a table
 * lists the nodes may NA be one of them, or among numbers ? or -1. */
pontis_error *pt_check_text_id(pt_string_view id, bool is_listed, bool among_numbers);

/* Puts "; advice" after the message. Success passes through. */
pontis_error *pt_with_advice(pontis_error *err, const char *advice);

pontis_error *pt_cell_weight(pt_string_view cell, pt_decimal decimal, float *out);
/* A whole number as it is, or an ISO date in `unit` since 1970, rounded down. */
pontis_error *pt_cell_int64(pt_string_view cell, pt_decimal decimal, pt_time_unit unit, int64_t *out);
/* Likewise, or seconds with a fraction, in `unit`. PT_NO_TIME for a missing one. */
pontis_error *pt_cell_time(pt_string_view cell, pt_time_unit unit, int64_t *out);
pontis_error *pt_cell_split(pt_string_view cell, pt_split *out);
