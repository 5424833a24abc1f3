/* The tables of one graph, wherever they come from. Importers add them. Closing the set then finds the id
 * spaces and the features that they have between them: a feature is known by its name, in all tables. */
#pragma once

#include "tools/partition/tables/table.h"

/* Zeroed is empty. Release `at` with free(). */
typedef struct {
    pt_table **at;
    size_t count;
} pt_table_list;

pontis_error *pt_table_list_add(pt_table_list *list, pt_table *table);

typedef struct {
    pt_partition_settings *settings;
    pt_builder *builder;
    pt_file_finder finder;
    pt_table_options options;
    pt_table_list tables[PT_ENTITIES];
    pt_table_list all_tables; /* also those that are empty, or that a join has replaced */
    pt_buffer named;          /* a pt_named_table for each that the user has named, for --write_tables */
    pontis_error *refusal;    /* of the first that failed: it waits, so that all are described */
    pt_arena memory;          /* for importers too */

    /* Once all tables are there. */
    pt_names id_spaces; /* in order; none if all nodes share one */
    bool *declared;     /* of each id space: a table lists its nodes */
    pt_names feature_names[PT_ENTITIES];
    pt_buffer features[PT_ENTITIES]; /* a pt_feature for each name */
} pt_table_set;

/* Free *out in any case. */
pontis_error *pt_table_set_open(pt_partition_settings *settings, pt_builder *builder, pt_table_set *out);
void pt_table_set_free(pt_table_set *set);

/* A table of text, Parquet or Arrow, which may be in several parts. The files and the plan's texts are kept.
 */
pontis_error *pt_table_set_add_files(pt_table_set *set, pt_table_plan plan, const pt_input_file *parts,
                                     size_t count);
/* Adds a new table whose store has been filled. Its columns have these names, read as a header would be. */
pontis_error *pt_table_set_add_stored(pt_table_set *set, pt_table *table, const pt_string_view *names,
                                      size_t count);

/* An empty table that belongs to the set, but is in none of its lists. */
pontis_error *pt_table_set_new_table(pt_table_set *set, pt_table_plan plan, pt_table **out);
/* After the last table: finds the id spaces and the features. */
pontis_error *pt_table_set_close(pt_table_set *set);
/* The number of the feature that a field holds, or PT_NO_NAME. */
uint32_t pt_table_set_feature(const pt_table_set *set, const pt_table *table, size_t field);
/* The id space of a table's ids, `end` being 0 for a node's. PT_NO_NAME if each id starts with its type. */
uint32_t pt_table_set_space(const pt_table_set *set, const pt_table *table, size_t end);
/* Reads the id in `row->field`, and takes the type off its cell where `space` is PT_NO_NAME. */
pontis_error *pt_table_set_read_id(const pt_table_set *set, pt_table_row *row, uint32_t space,
                                   bool among_numbers, pt_id *id);
