/* What a graph has: its types of nodes and edges, and their columns. A type or column is known by its
 * position, so those never change within a build. */
#pragma once

#include "common/base/arena.h"
#include "common/base/float_type.h"
#include "common/json/json.h"

/* These enums are append only: <pontis/pontis.h> publishes the same numbers. */
typedef enum { PT_NODES, PT_EDGES, PT_ENTITIES } pt_entity;
typedef enum { PT_NO_SPLIT, PT_TRAIN, PT_VALID, PT_TEST, PT_SPLITS } pt_split;
typedef enum {
    PT_DENSE,
    PT_INT64,
    PT_CATEGORY,
    PT_ID_LIST,
    PT_FLOAT_LIST,
    PT_BYTES,
    PT_CATEGORIES,
    PT_COLUMN_KINDS
} pt_column_kind;
typedef enum {
    PT_NOT_A_LABEL,
    PT_LABEL_CLASS,
    PT_LABEL_MULTIHOT,
    PT_LABEL_SET,
    PT_LABEL_VALUE,
    PT_LABEL_KINDS
} pt_label_kind;

extern const char *const pt_entity_names[PT_ENTITIES]; /* "node", "edge" */
extern const char *const pt_split_names[PT_SPLITS];
extern const char *const pt_column_kind_names[PT_COLUMN_KINDS];
extern const char *const pt_label_kind_names[PT_LABEL_KINDS];

#define PT_NO_TYPE UINT32_MAX
#define PT_ABSENT_COLUMN UINT32_MAX
#define PT_MAX_TYPES 65535
#define PT_MAX_COLUMN_WIDTH (1 << 24)
#define PT_LABEL_COLUMN "label"
#define PT_TIME_COLUMN "time" /* of nodes; an edge's time is part of the edge */
#define PT_NO_TIME INT64_MIN  /* of an edge without one: before every cut-off */

typedef struct {
    const char *name;
    uint32_t reverse; /* of an edge type: itself if undirected, its partner under --reverse, or PT_NO_TYPE */
    bool added;       /* the "rev_" one of two partners */
} pt_type;

typedef struct {
    const char *name;
    pt_entity entity;
    uint32_t type;
    pt_column_kind kind;
    uint32_t width; /* values to a row; 0 for lists and bytes */
    pt_label_kind label_kind;
    pt_float_type float_type; /* PT_F32 unless pt_holds_float_features() */
    size_t class_count;       /* see pt_has_classes() */
    const char **classes;
    size_t sorted_classes; /* so many of the first rise by their bytes */
    bool is_indexed;
} pt_column;

typedef struct {
    bool id_space_per_type;
    bool weighted[PT_ENTITIES];
    bool timed_edges;
    bool held_out_edges; /* some edges are in the valid or test split */
    uint32_t type_count[PT_ENTITIES];
    pt_type *types[PT_ENTITIES];
    size_t column_count;
    pt_column *columns;      /* those of one entity and name all have one kind and float type */
    const uint32_t *by_name; /* of one that was read: their numbers, by entity, name and type */
} pt_schema;

/* Whether its values number its classes. */
static inline bool pt_has_classes(const pt_column *column) {
    return column->kind == PT_CATEGORY || column->kind == PT_CATEGORIES || column->label_kind == PT_LABEL_SET;
}

/* Whether a cell is one number, class or text. */
static inline bool pt_is_scalar(const pt_column *column) {
    return column->width == 1 || column->kind == PT_BYTES;
}

static inline bool pt_holds_float_features(const pt_column *column) {
    return (column->kind == PT_DENSE || column->kind == PT_FLOAT_LIST) && !column->label_kind;
}

/* The bytes of one value, as it is stored. */
static inline size_t pt_column_value_size(const pt_column *column) {
    static const size_t sizes[PT_COLUMN_KINDS] = {4, 8, 4, 8, 4, 1, 8};
    return column->float_type ? pt_float_size(column->float_type) : sizes[column->kind];
}

/* PT_ENOTFOUND lists the types that there are. */
pontis_error *pt_schema_find_type(const pt_schema *schema, pt_entity entity, const char *name, uint32_t *out);

/* Makes a schema's `by_name`. */
pontis_error *pt_schema_sort_by_name(const pt_schema *schema, pt_arena *memory, const uint32_t **out);

/* The columns of one entity and name, by type. Only for a schema that has `by_name`. */
typedef struct {
    const uint32_t *numbers;
    size_t count;
} pt_named_columns;

pt_named_columns pt_schema_columns_named(const pt_schema *schema, pt_entity entity, const char *name);
/* PT_ENOTFOUND, with the names that there are. */
pontis_error *pt_schema_refuse_name(const pt_schema *schema, pt_entity entity, const char *what,
                                    const char *name);
/* The one that has the name of `column` in another type, or PT_ABSENT_COLUMN. */
uint32_t pt_schema_column_of_type(const pt_schema *schema, uint32_t column, uint32_t type);

pontis_error *pt_schema_check(const pt_schema *schema);
void pt_schema_write(const pt_schema *schema, pt_json_writer *json, const char *key);
/* Texts stay in `object`; arrays come from `memory`. The schema is checked. */
pontis_error *pt_schema_read(yajl_val object, pt_arena *memory, pt_schema *out);
