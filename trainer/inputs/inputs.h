/* A model's input: which columns of the graph it reads, and their values for a batch as one matrix. Dense
 * numbers come first, then an indicator for each dense column that has gaps, and then the learned embeddings:
 * of categories, of lists of ids, and of the node. Where node types differ in these, each type's are
 * projected to --dim. */
#pragma once

#include "trainer/inputs/columns.h"
#include "trainer/models/model.h"
#include "trainer/variables/lookups.h"

struct pt_trainer;

/* The names of all tables whose keys are the handles of nodes start so, as "nodes/context" does. */
#define PT_NODE_TABLE "nodes"
/* The row that stands in for all that were never trained. Arbitrary, and too large for a handle. */
#define PT_UNKNOWN_KEY UINT64_C(0x9ae16a3b2f90404f)

typedef struct {
    pontis_feature_kind kind;
    bool is_read;           /* not if only a saved model's absent types have it */
    bool is_located;        /* read in place: it is dense, wide, and of one width */
    uint32_t table;         /* unless it is dense */
    size_t *features;       /* its number on each node type, or PT_NO_COLUMN */
    pontis_result *fetched; /* for nodes that the batch lacks */
    uint64_t read, unseen;  /* keys, in scoring */
} pt_input_column;

/* A column in a layout. */
typedef struct {
    size_t column;
    size_t width; /* 0 unless it is dense */
} pt_input_part;

#define PT_LARGEST_INPUT 8

/* The input of one node type, or of all. */
typedef struct {
    const char *type; /* NULL for all */
    pt_input_part *parts;
    size_t part_count;
    bool embeds_nodes;
    size_t numbers, indicators, embeddings;

    float *means; /* of each number */
    float *centres,
        *deviations;     /* that are taken off it and that it is divided by; NULL if none is rescaled */
    float *gaps;         /* of each part: not zero if it has an indicator */
    bool tames_outliers; /* a rescaled number grows only by its logarithm past PT_LARGEST_INPUT */
    bool is_sparse;
    pt_variable of_dense, of_learned, bias; /* the projection */
} pt_input_layout;

typedef struct {
    pt_text_list names;
    pt_input_column *columns; /* one for each name, and then one for the node's own row */
    pt_input_layout *layouts;
    size_t layout_count;
    size_t *layout_of_type;
    size_t width, embedding_dim;
    pt_buffer summary; /* "x (100), y (3)" */
    bool normalize, standardize, is_typed, embeds_nodes;
    bool skips_dropout;
    uint32_t node_table;
    pontis_result *types; /* of a batch's nodes; NULL if nothing depends on them */
    bool *warned_of_gap;
    struct pt_resident_inputs *resident; /* NULL unless a device keeps some: see inputs_resident.h */
    pt_arena memory;
} pt_inputs;

/* Notes in the settings every column that can be an input, if there is any, and says what it leaves out. */
pontis_error *pt_features_choose(const pontis_graph *graph, pt_settings *settings);
/* Does that if the settings name no features, and declares the inputs' tables and variables. A saved model's
 * inputs are its own, and the graph must have them. They are to be freed even after a failure. */
pontis_error *pt_inputs_open(struct pt_trainer *trainer);
/* In its place, for a shallow model: nothing but this table's row for each node. Its name is set here. */
pontis_error *pt_inputs_choose_ids(pt_inputs *inputs, const pontis_graph *graph, pt_table_spec table,
                                   pt_weights *weights);
/* As a member of a model's description. */
void pt_inputs_describe(const pt_inputs *inputs, pt_json_writer *json);
void pt_inputs_free(pt_inputs *inputs);

/* A batch's values of each column. Zeroed is empty. */
typedef struct {
    pontis_result **columns;
    /* With resident inputs, the dense columns are fetched only for the nodes that the device lacks. */
    pt_buffer absent; /* their handles */
    pt_buffer slots; /* of each node: its row on the device, or with PT_UPLOADED_SLOT its place among those */
} pt_fetched_inputs;

/* Free them even after a failure. */
pontis_error *pt_fetched_inputs_init(pt_fetched_inputs *fetched, const pt_inputs *inputs);
void pt_fetched_inputs_free(pt_fetched_inputs *fetched, const pt_inputs *inputs);
/* Threads: any. */
pontis_error *pt_inputs_fetch(const pt_inputs *inputs, pontis_graph *graph, const uint64_t *nodes,
                              size_t count, pt_fetched_inputs *out);

/* The nodes of a batch, perhaps in another order, and perhaps followed by others. */
typedef struct {
    pontis_graph *graph;
    const pt_fetched_inputs *fetched; /* for the nodes of the batch */
    const uint64_t *nodes;
    size_t count, batch_count;
    const uint32_t *origins; /* the row in the batch of each of the first `batch_count`; NULL if in order */
} pt_input_nodes;

/* [count, width]. Fetches all waiting lookups with its own. Threads: one at a time. */
pt_tensor *pt_inputs_read(const pt_inputs *inputs, const pt_input_nodes *nodes, pt_net *net,
                          pt_lookups *lookups);

/* Scoring counts the keys that were never trained. The first starts the count again. */
void pt_inputs_forget_unseen(const pt_inputs *inputs);
void pt_inputs_warn_of_unseen(const pt_inputs *inputs);
