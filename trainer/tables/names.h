/* A client's side of names and generations. A new generation is begun in every group before group 0 makes it
 * live, and whoever next looks the name up passes that on. So a client may die at any point, and a group that
 * still lacks the live generation afterwards has lost it. */
#pragma once

#include <stdatomic.h>

#include "trainer/tables/store.h"

struct pontis_table {
    pontis_table_store *store;
    char name[PT_MAX_TABLE_NAME + 1];
    pt_table_config config;
    pt_short_text settings[PT_TABLE_SETTINGS];
    _Atomic uint64_t generation; /* as last seen */
};

/* What all groups have of a name, once they agree. */
typedef struct {
    uint64_t version;
    uint64_t live; /* these three are generations, or 0 */
    uint64_t creating, loading;
    pt_table_config config; /* these three are of the live one */
    uint64_t rows, steps;
    uint64_t loaded_rows;
    bool is_lost;
} pt_table_facts;

pontis_error *pt_table_look_up(pt_table_caller *caller, const char *name, pt_table_facts *out);
/* Begins a generation in every group, by CREATE or LOAD. It is 0 if there is nothing left to create. */
pontis_error *pt_table_begin(pt_table_caller *caller, const char *name, Pontis__Ps__TableAction action,
                             const pt_table_config *config, const pt_table_facts *facts,
                             uint64_t *generation);
/* Has group 0 do COMMIT, DISCARD or DROP, and looks the name up again. */
pontis_error *pt_table_end(pt_table_caller *caller, const char *name, Pontis__Ps__TableAction action,
                           uint64_t generation, pt_table_facts *facts);

pontis_error *pt_table_new(pontis_table_store *store, const char *name, const pt_table_facts *facts,
                           pontis_table **out);
/* Refuses NULL, and takes a caller from the table's store. */
pontis_error *pt_table_take_caller(const pontis_table *table, pt_table_caller **out);
/* After a call for `generation`: whether to repeat it, because the table has been loaded or made anew since.
 * If it is gone for good, *err becomes the reason. */
bool pt_table_has_moved(pontis_table *table, pt_table_caller *caller, uint64_t generation,
                        pontis_error **err);
