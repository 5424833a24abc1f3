/* JSON objects as aligned text on standard output. Null reads "-", a list is its items with spaces between,
 * and a text that could be taken for anything else is quoted. */
#pragma once

#include "common/json/json.h"

/* A column for each member that any of the rows has. Long lists wrap inside their column. */
pontis_error *pt_table_print(const yajl_val *rows, size_t count);
/* A line for each member, then a table for each member that lists objects. */
pontis_error *pt_summary_print(yajl_val object);
