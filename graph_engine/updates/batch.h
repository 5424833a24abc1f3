/* A record of the update log, read against a schema. docs/reference/update-records.md has the format. Reading
 * refuses all that needs no graph to refuse; plan.h does the rest. */
#pragma once

#include "graph_engine/format/id.h"
#include "graph_engine/format/schema.h"

#define PT_RECORD_FORMAT 1
#define PT_MAX_BATCH_ID 256 /* bytes */

/* In the order that they take effect. */
typedef enum {
    PT_REMOVE_EDGES,
    PT_REMOVE_NODES,
    PT_PUT_NODES,
    PT_ADD_EDGES,
    PT_UPDATE_TABLES
} pt_update_table;

extern const char *const pt_update_table_names[PT_UPDATE_TABLES];

typedef struct {
    uint32_t column; /* the first of its name: which one is meant depends on the row's type */
    uint32_t count;
    const void
        *values; /* as they will be stored, but a class as its name, a `const char *`. NULL if missing */
} pt_update_cell;

typedef struct {
    pt_id ids[2];        /* a node's, or an edge's source and target */
    uint64_t handles[2]; /* of those, once it is planned */
    int64_t time;        /* of an edge, or PT_NO_TIME */
    size_t first_cell;
    uint32_t cell_count;
    uint32_t type;       /* or PT_NO_TYPE */
    uint32_t found_type; /* of a node that the graph had before the batch */
    float weight;        /* 1 unless given */
    uint8_t split;
    bool has_split, has_weight, has_time;
} pt_update_row;

/* Zeroed is empty. */
typedef struct {
    const char *id; /* or NULL */
    bool add_missing_nodes, merge_edges;
    bool *open_types;                   /* if add_missing_nodes is a list: whether it has each node type */
    pt_buffer tables[PT_UPDATE_TABLES]; /* of pt_update_row */
    pt_buffer cells;
    pt_arena memory;
} pt_update_batch;

/* PT_EDATA names the table, the row and the cause. Free *out in any case. */
pontis_error *pt_update_batch_read(const pt_schema *schema, pt_string_view record, pt_update_batch *out);
void pt_update_batch_free(pt_update_batch *batch);

/* Whether a row's key of this name is no feature. */
bool pt_is_reserved_key(pt_entity entity, const char *name);
/* That of an edge which names none: the only one, apart from what --reverse added. Or else PT_NO_TYPE. */
uint32_t pt_default_edge_type(const pt_schema *schema);

static inline size_t pt_update_row_count(const pt_update_batch *batch, pt_update_table table) {
    return batch->tables[table].size / sizeof(pt_update_row);
}

static inline pt_update_row *pt_update_row_at(const pt_update_batch *batch, pt_update_table table,
                                              size_t row) {
    return (pt_update_row *)batch->tables[table].data + row;
}

static inline const pt_update_cell *pt_update_cell_at(const pt_update_batch *batch, const pt_update_row *row,
                                                      size_t i) {
    return (const pt_update_cell *)batch->cells.data + row->first_cell + i;
}
