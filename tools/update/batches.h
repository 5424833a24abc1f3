/* Tables to records, and those to a graph. */
#pragma once

#include <pontis/pontis.h>

#include "tools/update/settings.h"

/* Applies the tables, and gives the version of their last batch. With `print`, the records go there instead,
 * a line for each. */
pontis_error *pt_apply_tables(pontis_graph *graph, pt_table_update *update, FILE *print, uint64_t *version);
