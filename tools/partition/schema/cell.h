/* What the text of a cell means. Errors give the cause, and the caller adds the place. */
#pragma once

#include "tools/partition/schema/settings.h"
#include "tools/partition/sources/float_text.h"

/* "12" of "12.0", which is how data frames write integers once one is missing. */
pt_string_view pt_whole_part(pt_string_view token);

/* Such as "12.0". */
bool pt_is_whole_float(pt_string_view cell);
/* Refuses an id that a spreadsheet or a data frame seems to have made of another, or of none. Only if a table
 * lists the nodes may NA or None be one of them. */
pontis_error *pt_check_text_id(pt_string_view id, bool is_listed);

/* NA, NaN, null and the like: how programs write a missing number. */
bool pt_is_missing_mark(pt_string_view cell);
/* #DIV/0!, #VALUE! and the like, in any language. */
bool pt_is_sheet_error(pt_string_view cell);
/* One number such as -0,5 or 1.234,5. */
bool pt_is_decimal_comma(pt_string_view cell);

pontis_error *pt_check_weight(float weight);
pontis_error *pt_cell_weight(pt_string_view cell, pt_decimal decimal, float *out);
/* A whole number as it is, or an ISO date in `unit` since 1970, rounded down. */
pontis_error *pt_cell_int64(pt_string_view cell, pt_decimal decimal, pt_time_unit unit, int64_t *out);
/* Likewise, or seconds with a fraction, in `unit`. PT_NO_TIME for a missing one. */
pontis_error *pt_cell_time(pt_string_view cell, pt_time_unit unit, int64_t *out);
pontis_error *pt_cell_split(pt_string_view cell, pt_split *out);
