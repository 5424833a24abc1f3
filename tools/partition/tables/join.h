/* Joins tables of nodes by id. The rows of an id space's tables are sorted into one stored table that has the
 * columns of all, so memory stays bounded. That is needed where tables have different columns, and where
 * nodes are added or dropped by their ids. */
#pragma once

#include "tools/partition/tables/table_set.h"

/* Replaces the tables that need it with their join. The set is closed. */
pontis_error *pt_join_node_tables(pt_table_set *set);
/* After a pass over a table: notes what was joined, or refuses a join that matched nothing. */
pontis_error *pt_report_join(const pt_table *table);
