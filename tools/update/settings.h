/* The options of graph_update and pontis_update_tables(). */
#pragma once

#include "tools/partition/schema/settings.h"

typedef struct {
    pt_partition_settings tables; /* first, so that a description of tables can use the same options */
    const char *batch_id, *remove_by;
    size_t batch_rows; /* 0: all in one batch */
    bool clear_empty_cells;
    pt_options input_options, update_options;
} pt_table_update;

/* Release both tables of options with pt_options_free(), as pt_program_main() does. */
void pt_table_update_init(pt_table_update *update);
/* Checks the options, and takes those that were not given from the graph's import. */
pontis_error *pt_table_update_complete(pt_table_update *update, const pt_manifest *graph);
/* Whether an unknown end of an edge becomes a node of this type. */
bool pt_table_update_adds(const pt_table_update *update, const char *type);
