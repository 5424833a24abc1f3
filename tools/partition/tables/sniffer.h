/* Finds the dialect, the first line and the fields of a table in a text file, from the top of the file. No
 * line that may be a row is dropped on a guess: what can be read in two ways is refused, with the option that
 * decides. */
#pragma once

#include "tools/partition/tables/table.h"

/* An empty file gets no fields. A later part of a table may take those of `first_part`. */
pontis_error *pt_sniff_table(pt_table *table, const pt_table *first_part);
