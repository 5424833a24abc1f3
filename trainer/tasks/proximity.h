/* What deepwalk, node2vec, metapath2vec and line share. Each gives a batch of sentences, which are walks or
 * edges; proximity_batch.c makes a corpus of them, and proximity.c learns it by skip-gram. */
#pragma once

#include "trainer/nn/cpu/skip_gram.h"
#include "trainer/nn/numbering.h"
#include "trainer/tasks/training.h"

/* A node's row has a part for each order of proximity that is learned, in this order. Nodes are alike in the
 * first if they meet, and in the second if they meet the same others, whose rows are in a table of contexts.
 */
typedef enum { PT_FIRST_ORDER = 1, PT_SECOND_ORDER = 2, PT_BOTH_ORDERS = 3 } pt_orders;

enum { PT_SENTENCE_STREAM, PT_NEGATIVE_STREAM, PT_LEARNING_STREAM }; /* of a batch's key */

/* The task's state. */
typedef struct {
    pt_orders orders;
    size_t part_width;
    size_t window; /* as in pt_corpus */
    uint32_t context_table;
    pontis_options *sentences, *starts; /* the model's own, or NULL; freed with the rest */

    uint32_t node_types;
    pontis_options **negatives; /* for each of those */
    bool may_have_sinks;
} pt_proximity;

/* A batch's own. */
typedef struct {
    pontis_result *drawn, *scratch;
    pt_tape memory;
    pt_numbering nodes;    /* the corpus's words */
    size_t sentence_nodes; /* how many of those are in a sentence. The rest are only negatives */
    pt_corpus corpus;
} pt_proximity_batch;

extern const pt_named_value pt_proximity_defaults[];

/* Ends a model's `open`, which has set the state's orders, window and options, and the train split's length.
 */
pontis_error *pt_proximity_open(pt_model *model);
void pt_proximity_close(void *state);
pontis_error *pt_proximity_learn(pt_training *training, const pt_batch *batch, pt_tally *tally);

/* A model's `prepare` calls these two. Sentence i is nodes[offsets[i]] to nodes[offsets[i + 1]], which may
 * lie in `drawn` or `memory`. One with a single node is left out. */
pontis_error *pt_proximity_batch_begin(pt_proximity_batch *own);
pontis_error *pt_proximity_batch_end(pt_batch *batch, const uint64_t *nodes, const uint64_t *offsets,
                                     size_t count);
void pt_proximity_batch_release(void *own);
