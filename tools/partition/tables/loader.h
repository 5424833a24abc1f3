/* Gives the rows of a set of tables to the builder. Tables that have types or features are read twice: once
 * for the statistics that the schema is inferred from, and once for their values. Nodes come before edges. */
#pragma once

#include "tools/partition/tables/table_set.h"

/* Closes the set first. A dry run ends once the builder has the schema. */
pontis_error *pt_load_tables(pt_table_set *set);
