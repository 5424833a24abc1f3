/* What one group keeps of users' tables: each name's version, and its share of each generation's rows.
 * pontis_ps.proto explains names and generations. */
#pragma once

#include "trainer/ps/machine.h"
#include "trainer/tables/config.h"
#include "trainer/variables/snapshot.h"

typedef enum { PT_TABLE_LIVE, PT_TABLE_CREATING, PT_TABLE_LOADING, PT_TABLE_ROLES } pt_table_role;

typedef struct {
    char name[PT_MAX_TABLE_NAME + 1];
    uint64_t number, generation, steps;
    uint64_t role;
    pt_table_config config;
    pt_row_map rows; /* a summary has all that comes before */
} pt_table_share;

/* Of a save. Only the primary has any. */
typedef struct {
    uint64_t id;
    pt_table_share *table;
    pt_row_snapshot *rows;
    size_t first_row; /* that may still be read */
    double read_at, lapse_seconds;
} pt_table_snapshot;

typedef struct {
    pt_ps_group place;
    uint64_t next_number;
    pt_buffer
        names; /* with their versions. Those of dropped tables stay, so that no late change revives one */
    pt_buffer tables;    /* pt_table_share *, by number */
    pt_buffer snapshots; /* pt_table_snapshot */
} pt_table_group;

/* As in pt_ps_machine. */
pontis_error *pt_table_group_open(void *context, pt_ps_group place, void **state);
pontis_error *pt_table_group_restore(void *context, pt_ps_group place, pt_string_view summary, void **state);
pontis_error *pt_table_group_summarize(void *state, pt_buffer *summary);
void pt_table_group_close(void *state);
pt_row_map *pt_table_group_rows(void *state, uint64_t *number);

/* The methods TableFind and TableChange. */
pt_ps_step pt_table_group_find, pt_table_group_check_change, pt_table_group_change;

/* The generation that the call names, if it has that role. */
pontis_error *pt_table_group_share(const pt_table_group *group, const pt_ps_call *call, pt_table_role role,
                                   pt_table_share **out);
/* Ends the snapshots that have lapsed, and those with this id or table. Each may be 0. */
void pt_table_group_end_snapshots(pt_table_group *group, uint64_t id, const pt_table_share *table);
