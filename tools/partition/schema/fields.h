/* The fields of one table: which columns are its ids, which are the other reserved ones, and which are
 * features. --column decides first, then a marker in the heading, then the name, and last an alias such as
 * "source". */
#pragma once

#include "tools/partition/schema/heading.h"

#define PT_NO_FIELD SIZE_MAX
#define PT_PANDAS_INDEX "__index_level_0__" /* in Parquet, if it has no name */

/* One --column. */
typedef struct {
    const char *name;
    pt_role role;
    pt_column_kind kind;
    bool used;
} pt_override;

/* --column and --vector. Zeroed is empty. */
typedef struct pt_column_options {
    struct pt_column_options *shared; /* under a described table's own: the command line's, which win */
    size_t count;
    pt_override *overrides;
    pt_text_list vectors;
    bool *vectors_used;
} pt_column_options;

pontis_error *pt_column_options_parse(const pt_partition_settings *settings, pt_arena *memory,
                                      pt_column_options *out);
/* NULL if no --column has that name, and suits such a table. */
pt_override *pt_column_options_find(const pt_column_options *options, pt_entity entity, const char *name);
/* An option that no table had a use for is probably a mistake. */
pontis_error *pt_column_options_check_use(const pt_column_options *options);

/* What is known of a table before it is read. Only `entity` is required. */
typedef struct {
    pt_entity entity;
    const char *type;         /* of all its rows; for nodes, that gives the type its own ids */
    const char *end_types[2]; /* of all its edges */
    pt_split split;           /* of all its rows */
    const char *columns;      /* for a table without a header, as --columns has them */
    bool generated;           /* an importer made its text: cells between tabs, no header, decimal points */
    bool triples;             /* one of its columns is the type, by whatever name */
    bool only_joins;          /* an id that no other table of nodes has is an error */
    bool lists_graphs;        /* its rows are those of a set, and its ids may be headed as elsewhere: */
    const char *graph_column; /* so, or NULL for the usual names */
    bool is_placement;        /* options for all tables are not for this one */
    bool is_removal;          /* it has ids and perhaps a type, and the rest is skipped */
    unsigned remove_by;       /* but for these roles, a bit for each */
    const pt_manifest *graph; /* that it updates, or NULL */
    const char *path;         /* as the user gave it: a file, a folder or a pattern */
    char delimiter;           /* if the format says; it then has no header either */
    struct pt_table_options *options; /* if a description gives it its own */
} pt_table_plan;

/* Set `plan` and leave the rest zero. */
typedef struct {
    pt_table_plan *plan; /* a header may add node types to it */
    size_t count;        /* 0 for a file with nothing in it */
    pt_field *at;
    size_t of_role[PT_ROLE_FEATURE]; /* PT_NO_FIELD for a role that none has */
    bool has_ids, has_unnamed, has_vectors;
    unsigned skipped_roles; /* of a removal, a bit for each */
    bool open_ended;        /* the last field takes all further cells of a row */
    pt_arena memory;
} pt_fields;

/* Takes `names` for the columns, and sets `has_ids`. It may be tried many times. */
pontis_error *pt_fields_name(pt_fields *fields, const pt_column_options *options, const pt_string_view *names,
                             size_t count);
/* Likewise, after the columns that it has. */
pontis_error *pt_fields_append(pt_fields *fields, const pt_column_options *options,
                               const pt_string_view *names, size_t count);
/* Likewise from "id,x*100,label". */
pontis_error *pt_fields_parse(pt_fields *fields, const pt_column_options *options, const char *list);
/* Settles on the fields: gathers vectors, checks, and notes which options were of use. */
pontis_error *pt_fields_accept(pt_fields *fields, pt_column_options *options);
/* For edges without ends: the refusal below, if two neighbouring headings seem to be theirs. */
pontis_error *pt_fields_refuse_two_ids(const pt_fields *fields);
/* If these headings of the ends may name two kinds of node, says how to give each its own ids. */
pontis_error *pt_fields_refuse_two_kinds(const pt_fields *fields, const char *src, const char *dst);

/* Whether it is a feature whose name says that it holds the ids of graphs. `name` is NULL for the usual ones.
 */
bool pt_field_names_graphs(const pt_field *field, const char *name);

static inline bool pt_is_open_ended(const char *list) {
    return list && *list && list[strlen(list) - 1] == '*';
}
