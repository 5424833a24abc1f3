/* Tables to a graph: one pass over them finds the schema, and a second feeds the builder. For an update the
 * schema is the graph's, and the rows go to the caller. */
#pragma once

#include "graph_engine/updates/batch.h"
#include "tools/partition/schema/encoder.h"
#include "tools/partition/tables/table_set.h"

/* Begins the build and adds all nodes and edges; the caller finishes it. A dry run stops at the schema. */
pontis_error *pt_load_tables(pt_table_set *set);

typedef struct {
    pt_update_table list;
    const pt_table *table;
    /* For a node too. Its type is the graph's number, or PT_NO_TYPE. A node's weight is NaN if the cell is
     * empty. Its values are one cell for each of the encoders, whose classes they number. */
    pt_input_edge record;
    const pt_encoder *const *encoders;
    size_t encoder_count;
} pt_loaded_row;

typedef struct {
    pontis_error *(*row)(void *context, size_t lane, const pt_loaded_row *row); /* in any order */
    void *context;
    size_t max_bytes; /* unless 0, PT_ELIMIT for rows that no JSON of this size could hold */
} pt_update_sink;

/* For a set whose settings have a `graph`. */
pontis_error *pt_load_update(pt_table_set *set, pt_update_sink sink);
pontis_error *pt_refuse_large_batch(size_t max_bytes);
