/* The parts of the importer of Euler's files. */
#pragma once

#include "tools/partition/sources/json_tree.h"
#include "tools/partition/tables/table_set.h"

#define PT_EULER_KEYS_LISTED 8 /* of those that are unknown */

/* In the order of a .dat file. */
typedef enum { PT_EULER_SPARSE, PT_EULER_DENSE, PT_EULER_BINARY, PT_EULER_KINDS } pt_euler_kind;

extern const char *const pt_euler_kind_names[PT_EULER_KINDS];

/* The columns of nodes or of edges: first the ids, the type and the weight, and then the features as they are
 * discovered. Initialise `lock` and leave the rest zero. */
typedef struct {
    pthread_mutex_t lock;
    pt_names features; /* "dense_f3", as Euler names them */
} pt_euler_columns;

/* Threads: any. */
pontis_error *pt_euler_column(pt_euler_columns *columns, pt_entity entity, pt_string_view typed_name,
                              uint32_t *column);
/* The names of an entity's columns, as a table's header would have them. `columns` has both entities'. */
pontis_error *pt_euler_header(pt_table_set *set, const pt_euler_columns *columns, pt_entity entity,
                              pt_string_view **names, size_t *count);

/* What one file had besides rows. */
typedef struct {
    pt_feed feed;
    pt_origin origins[PT_ENTITIES];
    bool is_meta;
    pt_names unknown_keys; /* the first few, in quotes */
    uint64_t unmatched_edges;
    pt_origin first_unmatched;
} pt_euler_file;

/* The rows of one record, which are held back until all of it is known to be good. Set `columns`, and leave
 * the rest zero. After a failure it ignores what it is given, so `err` can be checked, and taken, once. */
typedef struct {
    pt_euler_columns *columns; /* for each entity */

    pt_euler_file *file;
    const pt_tree *tree;
    pontis_error *err;
    pt_string_view ids[2]; /* of the node or the edge, as far as they are known */
    bool is_node;
    pt_buffer text, cells; /* pt_stored_cell, of which only the lengths are set; column 0 starts a row */

    pt_entity entity; /* of the current row */
    uint64_t row_number;
    pt_names known[PT_ENTITIES]; /* the features that have been met here, */
    pt_buffer uses[PT_ENTITIES]; /* and for each its column and its latest row */
    pt_buffer name, links[2];
} pt_euler_rows;

/* Each object is read through a list of its keys, ended by NULL. found[i] is NULL for one that is absent. */
void pt_euler_members(pt_euler_rows *rows, const pt_item *object, const char *const *keys,
                      const pt_item **found);
/* Whether it is there and of that kind; anything else is a fault. */
bool pt_euler_require(pt_euler_rows *rows, const pt_item *item, const char *key, pt_item_kind kind);
/* Likewise, but it may be absent or null. */
bool pt_euler_given(pt_euler_rows *rows, const pt_item *item, const char *key, pt_item_kind kind);
/* An id or a name, from a string or a whole number. */
pt_string_view pt_euler_name(pt_euler_rows *rows, const pt_item *item, const char *key);
/* 12.0 is 12, unless it is so large that it may have been rounded. */
pt_string_view pt_euler_exact(pt_euler_rows *rows, pt_string_view text, const char *what);
/* The text of a number, which may be in quotes. */
pt_string_view pt_euler_number(pt_euler_rows *rows, const pt_item *item, const char *key);

/* `cells` are the one or two ids, the type and the weight. */
void pt_euler_begin_row(pt_euler_rows *rows, pt_entity entity, const pt_string_view *cells);
void pt_euler_add_feature(pt_euler_rows *rows, pt_euler_kind kind, pt_string_view name, const pt_item *value);
/* Gives the rows to the store of their entity. */
pontis_error *pt_euler_store_rows(pt_euler_rows *rows, pt_row_store *const *stores, size_t lane,
                                  uint64_t line);
void pt_euler_rows_free(pt_euler_rows *rows);

/* Makes the rows of a record of either version. */
void pt_euler_convert(pt_euler_rows *rows, const pt_tree_record *record);

static inline uint32_t pt_euler_fixed_columns(pt_entity entity) {
    return entity == PT_NODES ? 3 : 4;
}
