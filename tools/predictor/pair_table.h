/* A table of pairs, imported as the edges of a small graph of its own. So it may be written in any way that
 * graph_partition reads, and a model reads its columns as it reads those of stored edges. */
#pragma once

#include <pontis/pontis.h>

#include "tools/partition/schema/settings.h"

/* What a model reads of a pair. */
typedef struct {
    const pontis_graph *graph; /* gives the columns their kinds */
    pt_text_list columns;
    bool reads_weights;
} pt_pair_inputs;

/* Zeroed is closed. */
typedef struct {
    pontis_graph *graph; /* NULL if there are no rows */
    pt_buffer edges;     /* the handle of each row, in the table's order */
    bool names_types;    /* otherwise its edges' type means nothing */
} pt_pair_table;

/* `path` is as for --edges, and `spelling` has the options that say how to read it. Close *out even after a
 * failure. */
pontis_error *pt_pair_table_open(const char *path, pt_partition_settings spelling,
                                 const pt_pair_inputs *inputs, pt_pair_table *out);
void pt_pair_table_close(pt_pair_table *table);
