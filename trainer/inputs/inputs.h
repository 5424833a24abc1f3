/* Which columns of the graph a model reads, and where each goes in a node's input row. reader.h makes the
 * rows.
 *
 * Numbers come first, then an indicator for each numeric column that has gaps, and then the learned
 * embeddings: of categories, of lists of ids, and of the node. Such an arrangement is a layout. Where node
 * types differ in their layouts, each type's row is projected to --dim.
 *
 * The columns of edges are read in the same way, and are always projected: see edge_inputs.h. */
#pragma once

#include "trainer/inputs/columns.h"
#include "trainer/inputs/statistics.h"
#include "trainer/options/settings.h"
#include "trainer/variables/weights.h"

/* The names of all tables whose keys are the handles of nodes start so, as "nodes/context" does. */
#define PT_NODE_TABLE "nodes"
/* The row that stands in for all that were never trained. Arbitrary, and too large for a handle. */
#define PT_UNKNOWN_KEY UINT64_C(0x9ae16a3b2f90404f)

typedef struct {
    pontis_feature_kind kind;
    bool is_numeric;          /* it is dense, or an int64 column of quantities */
    bool is_read;             /* not if only a saved model's absent types have it */
    bool is_located;          /* read in place: it is dense, wide, and of one width */
    pt_float_type float_type; /* in the model's graph, and so of located rows */
    uint32_t table;           /* unless it is numeric */
    size_t *features;         /* its number on each node type, or PT_NO_COLUMN */
} pt_input_column;

/* A column in a layout. */
typedef struct {
    size_t column;
    size_t width;  /* 0 unless it is numeric */
    int64_t shift; /* is subtracted first, so that a float32 keeps the differences between large values */
} pt_input_part;

#define PT_MAX_INPUT 8
#define PT_NEWEST_MODEL_VERSION 2

/* The input of one node type, or of all. */
typedef struct {
    const char *type; /* NULL for all */
    pt_input_part *parts;
    size_t part_count;
    bool embeds_nodes, is_saved;
    bool is_constant; /* it has no other input, so its row is the number 1 */
    size_t numbers, indicators, embeddings;

    float *means;                /* of each number */
    float *centres, *deviations; /* a number becomes (x - centre) / deviation; NULL if none is rescaled */
    float *gaps;                 /* of each part: not zero if it has an indicator */
    bool damps_outliers;         /* a rescaled number grows only by its logarithm past PT_MAX_INPUT */
    bool is_sparse;
    pt_variable of_dense, of_learned, bias; /* the projection */
} pt_input_layout;

typedef struct {
    pontis_graph *graph;
    pontis_entity entity;
    const char *scope; /* starts the names of what it saves, such as "input" */
    pt_text_list names;
    pt_input_column *columns; /* one for each name, and then one for the node's own row */
    pt_input_layout *layouts;
    size_t layout_count;
    size_t *layout_of_type;
    bool *reads_type; /* not one that was empty when the inputs were opened, or stands for whole graphs */
    size_t width, embedding_dim;
    pt_buffer summary; /* "x (100), y (3)" */
    bool normalize, is_typed, embeds_nodes;
    bool needs_types; /* of a batch's nodes */
    uint32_t node_table;
    struct pt_resident_inputs *resident; /* NULL unless a device keeps some: see resident.h */
    pt_arena memory;
} pt_inputs;

/* Whether a part's number must be worked out, and cannot be copied. */
static inline bool pt_part_is_converted(const pt_inputs *inputs, pt_input_part part) {
    return part.shift || inputs->columns[part.column].kind == PONTIS_INT64;
}

/* That number, from item `at` of the column's values. */
static inline float pt_part_convert(const pt_inputs *inputs, pt_input_part part, const void *values,
                                    size_t at) {
    if (inputs->columns[part.column].kind == PONTIS_DENSE)
        return (float)(((const float *)values)[at] - (double)part.shift);
    const int64_t value = ((const int64_t *)values)[at];
    const uint64_t above = (uint64_t)value - (uint64_t)part.shift;
    return value >= part.shift ? (float)above : -(float)-above;
}

/* The parts of a model that opening its inputs reads and adds to. */
typedef struct {
    pt_inputs *inputs;
    pontis_graph *graph;
    pt_settings *settings;
    pt_weights *weights;
    pt_statistics *statistics;
    yajl_val saved; /* the model's description, if it has been trained */
    bool is_warm_start, is_on_device;
    bool reads_members;    /* of a set of graphs, and not the nodes and edges that stand for those */
    bool avoids_node_rows; /* a node without features gets none, unless --id_embedding asks */
} pt_input_setup;

/* Chooses the columns if the settings name none, and declares the inputs' tables and variables. A saved
 * model's inputs are its own, and the graph must have them. They are to be freed even after a failure. */
pontis_error *pt_inputs_open(const pt_input_setup *setup);
/* Likewise for these columns of edges. Both arguments are borrowed. */
pontis_error *pt_inputs_open_for_edges(const pt_input_setup *setup, const char *scope, pt_text_list names);
/* A column's values, in which an unknown one of several labels reads as 0. */
pontis_error *pt_inputs_fetch_values(const pt_inputs *inputs, size_t column, const uint64_t *handles,
                                     size_t count, pontis_result *out);
/* In place of pt_inputs_open(), for a shallow model: nothing but this table's row for each node. Its name is
 * set here. */
pontis_error *pt_inputs_choose_ids(pt_inputs *inputs, pontis_graph *graph, pt_table_spec table,
                                   pt_weights *weights);
/* As a member of a model's description. */
void pt_inputs_describe(const pt_inputs *inputs, pt_json_writer *json);
/* The oldest version of a model's files that can hold that description. */
uint64_t pt_inputs_version(const pt_inputs *inputs);
void pt_inputs_free(pt_inputs *inputs);
