/* The roll of a store's tables, in ZooKeeper. It outlives the servers, so a table that they have all lost is
 * not taken for one that never was. A store in this process has none. */
#pragma once

#include "trainer/tables/store.h"

/* Each has a session of its own, and so sees every change that has ended. */
pontis_error *pt_table_roll_has(const pontis_table_store *store, const char *name, bool *out);
pontis_error *pt_table_roll_set(const pontis_table_store *store, const char *name, bool is_listed);
