/* A model's input: which columns of the graph it reads, and their values for a batch as one matrix. Dense
 * columns come first, and then the learned embeddings: of categories, of lists of ids, and of the node. */
#pragma once

#include "trainer/columns.h"
#include "trainer/models/lookups.h"
#include "trainer/settings.h"

typedef struct {
    pontis_feature_kind kind;
    size_t width;           /* in the matrix */
    uint32_t table;         /* unless it is dense */
    size_t *features;       /* its number on each node type, or PT_NO_COLUMN */
    pontis_result *fetched; /* for nodes that the batch lacks */
} pt_input_column;

typedef struct {
    pt_text_list names;
    pt_input_column *columns;
    size_t dense_width, width;
    pt_buffer summary; /* "x (100), y (3)"; equal if the same weights fit */
    bool normalize, embeds_nodes;
    uint32_t node_table;
    pontis_result *types; /* of a batch's nodes; NULL unless categories need them */
    pt_arena memory;
} pt_inputs;

/* Notes in the settings every column that can be an input, if there is any, and says what it leaves out. */
pontis_error *pt_features_choose(const pontis_graph *graph, pt_settings *settings);
/* Does that if the settings name no features, and declares the embeddings' tables. `inputs` starts zeroed,
 * and is to be freed even after a failure. */
pontis_error *pt_inputs_choose(pt_inputs *inputs, const pontis_graph *graph, pt_settings *settings,
                               pt_weights *weights);
void pt_inputs_free(pt_inputs *inputs);

/* The nodes of a batch, perhaps in another order, and perhaps followed by others. */
typedef struct {
    pontis_graph *graph;
    const pontis_batch *batch;
    const uint64_t *nodes;
    size_t count, batch_count;
    const uint32_t *origins; /* the row in the batch of each of the first `batch_count`; NULL if in order */
} pt_input_nodes;

/* [count, width]. Fetches all waiting lookups with its own. A missing dense value fails the tape, naming the
 * node. */
pt_tensor *pt_inputs_read(const pt_inputs *inputs, const pt_input_nodes *nodes, pt_lookups *lookups);
