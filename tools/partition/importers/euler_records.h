/* Turns the records of Euler 1 and Euler 2 into stored rows of nodes and edges. Files are read side by side,
 * and a feature gets its column when any of them first has it. A record is stored whole or not at all. */
#pragma once

#include "tools/partition/sources/json_tree.h"
#include "tools/partition/tables/table_set.h"

#define PT_EULER_KEYS_LISTED 8 /* of those that are unknown */

/* In the order of a .dat file. */
typedef enum { PT_EULER_SPARSE, PT_EULER_DENSE, PT_EULER_BINARY, PT_EULER_KINDS } pt_euler_kind;

extern const char *const pt_euler_kind_names[PT_EULER_KINDS];

/* One file, and what it had besides rows. */
typedef struct {
    const pt_input_file *input;
    bool is_binary;
    pt_origin origins[PT_ENTITIES];
    bool is_meta;
    pt_names unknown_keys; /* the first few, in quotes */
    uint64_t unmatched_edges;
    pt_origin first_unmatched;
} pt_euler_file;

/* What all files add to. The columns are the ids, the type and the weight, and then the features. */
typedef struct {
    pt_table_set *set;
    pt_table *stored[PT_ENTITIES];
    atomic_bool has_rows[PT_ENTITIES];
    pt_progress progress;
    pthread_mutex_t lock;           /* for the features */
    pt_names features[PT_ENTITIES]; /* "dense_f3", as Euler names them */
} pt_euler_tables;

/* Threads: one to a lane. */
pontis_error *pt_euler_read_file(pt_euler_tables *tables, pt_euler_file *file, size_t lane);

static inline uint32_t pt_euler_fixed_columns(pt_entity entity) {
    return entity == PT_NODES ? 3 : 4;
}
