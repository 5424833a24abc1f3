/* Finds the fields of a table whose source names and types its columns. */
#pragma once

#include "tools/partition/tables/table.h"

/* Opens the table's `batches`. If they are of another format, its `open_batches` stays NULL. */
pontis_error *pt_name_typed_table(pt_table *table, pt_batches_opener *open);
/* The same from the headings of a table that has been stored. */
pontis_error *pt_name_typed_fields(pt_table *table, const pt_typed_heading *headings, size_t count);
/* After that: notes whether its ids are numbers, from its first rows. */
pontis_error *pt_sample_ids(pt_table *table);
