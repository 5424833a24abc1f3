/* A task says what a model's rows should predict: which nodes or edges are examples, the loss and the scores.
 * Its state is written while the model opens, and only read from then on. */
#pragma once

#include "trainer/batches/batch.h"
#include "trainer/inputs/columns.h"
#include "trainer/models/architecture.h"
#include "trainer/tasks/metrics.h"
#include "trainer/variables/lookups.h"

typedef struct pt_model pt_model;       /* model.h */
typedef struct pt_context pt_context;   /* context.h */
typedef struct pt_training pt_training; /* training.h */

/* A task on one graph. Its `open` fills this in. */
typedef struct {
    size_t outputs;                 /* the width of the model's rows */
    pt_text_list classes;           /* names them, or is empty */
    pontis_label_kind label_kind;   /* of a task that has predictions */
    pt_text_list trained_types;     /* of the nodes that it has learned to predict for */
    struct pt_label_map *label_map; /* private to labels.c */
    /* If not NULL: how far weighing or balancing the classes has raised each output above the true log-odds.
     * Classes are chosen by the outputs as they are, which is the point of weights, and probabilities have
     * this taken off. */
    float *shifts;
    float *scale; /* with the shifts: what outputs are multiplied by before those come off */
    pontis_options *passes[PONTIS_SPLIT_TEST + 1]; /* select the examples of each split */
    uint64_t seeds[PONTIS_SPLIT_TEST + 1];         /* the length of each of those passes */
    const char *unit;                              /* what those are, such as "nodes" */
    const char *if_empty;                          /* the error for a train split without any */
    pt_metrics metrics;                            /* see pt_model_offer_metrics() */
    const char *tally_name; /* of pt_tally_score() in training; NULL if that means nothing */
    pt_buffer overlaps;     /* pt_edge_key: see target_edges.h */
    void *state;            /* the task's own: `state_bytes`, zero at first */
    pt_arena memory;
} pt_objective;

/* What a batch's outputs are to be compared with. The loss does not depend on that, so it can wait until a
 * device has sent them back. By then the batch is gone, and the labels must be in the tape's memory. */
typedef struct pt_predictions pt_predictions;
struct pt_predictions {
    /* Notes what they got right. `outputs` are the tensor's values, and `card` is NULL in training. */
    void (*count)(const pt_predictions *predictions, const float *outputs, pt_tally *tally,
                  pt_scorecard *card);
    const pt_model *model;
    const pt_tensor *outputs;
    const void *labels;
};

/* One batch's way through the model. */
typedef struct {
    pt_context *context;
    const pt_batch *batch;
    void *own; /* in scoring: from the task's `score` */
    pt_net net;
    pt_lookups lookups;
    pt_tally tally;             /* the task counts the examples, */
    pt_predictions predictions; /* and sets these if it has any */
} pt_forward;

typedef struct {
    const char *options;            /* that it takes, of those that not all do */
    const pt_named_value *defaults; /* where it wants others than the usual; the model's come first */
    size_t state_bytes, batch_bytes;
    pontis_entity examples; /* of a task with labels */
    bool labels_seeds;      /* it predicts for each seed, and not for pairs */
    bool has_pair_head;     /* see pair_head.h */

    /* Runs before the inputs are chosen, and may declare tables. A shallow model's task chooses the inputs
     * too. */
    pontis_error *(*open)(pt_model *model);
    void (*close)(void *state);       /* or NULL. Also after a failure */
    void (*release_batch)(void *own); /* or NULL */

    /* Sets the batch's seeds, and fetches what `loss` will need. Threads: the graph's, several at once. */
    pontis_error *(*prepare)(pt_batch *batch);
    /* Both or neither, where a seed stands for a whole graph. The first sets the batch's `nodes` to those
     * that the layers are to compute, and the second turns their rows into one for each seed. */
    pontis_error *(*find_members)(pt_batch *batch);
    pt_tensor *(*pool)(pt_forward *forward, pt_tensor *rows);
    /* Or NULL: from the seeds' rows, which are then --dim wide, to the outputs. */
    pt_tensor *(*head)(pt_forward *forward, pt_tensor *rows);
    void (*declare)(pt_net *net); /* or NULL: asks for the variables that follow the last layer */
    /* From a row for each seed, or from the head's, gives losses, whose sum is the batch's. */
    pt_tensor *(*loss)(pt_forward *forward, pt_tensor *rows);

    /* Each may be NULL. The first two stand in for the tape and `loss`: in a training step, and in scoring.
     */
    pontis_error *(*learn)(pt_training *training, const pt_batch *batch, pt_tally *tally);
    pontis_error *(*score)(pt_context *context, pontis_split split, pt_scorecard *card);
    /* Runs on the model that training ends with, before that is scored and saved. */
    pontis_error *(*calibrate)(pt_model *model, pt_context *context);
    /* Turns a row of outputs, in place, into probabilities or into values in the labels' units. */
    void (*predict)(const pt_model *model, float *row);
    /* Turns a shallow model's row, in place, into the embedding that is exported. */
    void (*embed)(const pt_model *model, float *row);
} pt_learning_task;

extern const pt_learning_task pt_node_task, pt_edge_task, pt_link_task, pt_pair_link_task, pt_graph_task,
    pt_unsupervised_task, pt_dgi_task, pt_lightgcn_task;
/* Those of the shallow models. */
extern const pt_learning_task pt_walk_task, pt_line_task, pt_triples_task;

#define PT_TRAINED_TYPES "trained_types" /* in a model's description */
/* For a task with predictions: whether they mean anything for examples of this type. */
bool pt_predicts_type(const pt_model *model, uint32_t type);
