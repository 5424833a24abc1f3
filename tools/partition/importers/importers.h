/* An importer reads one kind of input. A new one is a file here, and a line in import.c. */
#pragma once

#include "tools/partition/tables/table_set.h"

/* Each adds the tables that its options name. */
pontis_error *pt_add_table_files(pt_table_set *set);
pontis_error *pt_add_described_tables(pt_table_set *set);
pontis_error *pt_add_euler_tables(pt_table_set *set);
pontis_error *pt_add_ogb_tables(pt_table_set *set);
pontis_error *pt_add_tu_tables(pt_table_set *set);
/* After all others: adds --graphs. If some table lists graphs, it ties each node to its own. */
pontis_error *pt_add_graph_set(pt_table_set *set);
/* Close *out, which may be NULL, after the tables have been read. */
struct pt_numpy_import;
pontis_error *pt_add_numpy_tables(pt_table_set *set, struct pt_numpy_import **out);
void pt_close_numpy(struct pt_numpy_import *job);

/* The options that name a table's files. */
typedef enum {
    PT_OF_NODES,
    PT_OF_EDGES,
    PT_OF_TRIPLES,
    PT_OF_REMOVED_NODES,
    PT_OF_REMOVED_EDGES,
    PT_TABLE_OPTIONS
} pt_table_option;
extern const char *const pt_table_option_names[PT_TABLE_OPTIONS];

/* A table as the user has named it. `prefix` is its types or its split, or NULL. */
typedef struct {
    pt_table_option option;
    const char *prefix, *path;
    pt_table_options *options; /* its own, or NULL */
    size_t first, end;         /* of what it has put in `all_tables` */
} pt_named_table;

pontis_error *pt_add_named_table(pt_table_set *set, pt_named_table named);
/* Adds the files of `plan.path`, whatever their format. */
pontis_error *pt_add_table_at_path(pt_table_set *set, pt_table_plan plan);
/* For --write_tables. `schema` is NULL if the input was refused. */
pontis_error *pt_write_description(const pt_table_set *set, const pt_schema *schema);

/* Adds the parts if they are JSON Lines. */
pontis_error *pt_add_json_lines(pt_table_set *set, pt_table_plan plan, const pt_input_file *parts,
                                size_t count, bool *added);
/* Adds a file of edges if it is in the Matrix Market format. */
pontis_error *pt_add_matrix_market(pt_table_set *set, pt_table_plan plan, const pt_input_file *file,
                                   bool *added);

/* The ends of a bipartite graph become the types "row" and "column", unless the user has named theirs. */
bool pt_has_two_end_types(pt_table_plan *plan, bool is_bipartite);
/* For a file that declares itself so. --undirected holds for all edges, so others beside it are refused. */
pontis_error *pt_make_undirected(pt_partition_settings *settings, const pt_input_file *file, bool two_types);
/* Follows what the first line of a file of edges declares, as KONECT and SNAP write it. */
pontis_error *pt_read_declaration(pt_table_set *set, const pt_input_file *file, pt_table_plan *plan);

/* In PyG and OGB a node aggregates along its in-edges, and here along its out-edges. So their edges are
 * flipped, unless both directions are stored. */
static inline bool pt_flips_edges(const pt_partition_settings *settings) {
    return !settings->build.undirected && !settings->build.reverse;
}
#define PT_FLIPPED_NOTE                                                                                      \
    "%s: each edge is stored from its target to its source, so that messages flow as in PyG"
