/* One row of a table as an object of an update record. It is written by hand, without spaces and without what
 * goes without saying, since the log keeps it and every server reads it. */
#pragma once

#include "tools/partition/tables/loader.h"

/* Writes it over `out`. *cells is where its members begin that follow the ids and the type. */
pontis_error *pt_row_json(const pt_schema *schema, const pt_loaded_row *row, bool clears_empty_cells,
                          pt_buffer *out, size_t *cells);
/* Appends a string, which is UTF-8. */
pontis_error *pt_append_json_string(pt_buffer *out, pt_string_view text);
