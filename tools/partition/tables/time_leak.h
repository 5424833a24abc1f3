/* Finds times under a heading that is not `time`. Training hides later edges only by that column, so a split
 * by any other would leak the future. */
#pragma once

#include "tools/partition/tables/table_set.h"

typedef struct pt_time_check pt_time_check;

/* The set is closed, and owns *out. */
pontis_error *pt_time_check_new(pt_table_set *set, pt_time_check **out);
/* `fields` has the table's field for each feature, or PT_NO_FIELD. Threads: any. */
pontis_error *pt_time_check_add(pt_time_check *check, const pt_table *table, const size_t *fields,
                                const pt_table_row *row, pt_string_view type, pt_split split);
/* Refuses a feature that may be the time that a split needs, until --column says what it is. */
pontis_error *pt_time_check_finish(const pt_time_check *check, const pt_schema *schema);
