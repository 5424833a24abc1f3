/* A task says what a model's rows should predict: which nodes are examples, the loss and the score. */
#pragma once

#include "common/catalog.h"
#include "trainer/columns.h"
#include "trainer/nn/ops.h"
#include "trainer/settings.h"

/* Sums over examples, so those of batches or workers can be added. */
typedef struct {
    uint64_t seeds, examples; /* a seed without a label is no example */
    double loss;
    uint64_t predicted, actual, correct; /* pairs of an example and a class */
} pt_tally;

void pt_tally_add(pt_tally *sum, const pt_tally *part);
double pt_tally_loss(const pt_tally *tally);
/* Micro-F1, which with one class to an example is the accuracy. */
double pt_tally_score(const pt_tally *tally);

/* A task on one graph. */
typedef struct {
    const char *metric; /* names the score in results; higher is better */
    size_t outputs;
    pt_text_list classes; /* names the outputs, or is empty */
    pt_buffer node_types; /* of the seeds: "a,b" */
    uint64_t seeds[PONTIS_SPLIT_TEST + 1];
    /* Gives each seed's loss, and counts all else in `tally`. */
    pt_tensor *(*judge)(pt_tape *tape, pt_tensor *outputs, const pontis_batch *batch, pt_tally *tally);
    pt_arena memory;
} pt_objective;

/* `objective` starts zeroed, and is to be freed even after a failure. */
typedef pontis_error *pt_objective_opener(pt_objective *objective, const pontis_graph *graph,
                                          const pt_settings *settings);

typedef struct {
    pt_catalog_entry entry;
    pt_objective_opener *open;
} pt_learning_task;

extern const pt_catalog pt_tasks;
pt_objective_opener pt_node_task;

void pt_objective_free(pt_objective *objective);
