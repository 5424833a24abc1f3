/* A model and a task on one graph: their batches, a step of training, and a score. */
#pragma once

#include "trainer/inputs.h"
#include "trainer/models/model.h"
#include "trainer/refresh.h"
#include "trainer/tasks/task.h"
#include "trainer/variables/variables.h"

typedef struct {
    pontis_graph *graph;
    pt_settings *settings;
    const pt_model *model;
    const pt_learning_task *task;
    pt_inputs inputs;
    pt_objective objective;
    pt_weights weights;
    pt_variables *variables; /* borrowed: set it before a step or a score */
    pt_tape tape;
    uint64_t sampled_edges; /* by the training steps of this process */

    pt_named_value sampling[5];
    pt_history_plan history; /* it has no layers unless the model keeps one */
    pt_refresher refresher;
} pt_trainer;

/* Finds the model and the task, which needs no graph, so a wrong call is refused before one is loaded. It
 * borrows the settings. The trainer is to be closed even after a failure. */
pontis_error *pt_trainer_init(pt_trainer *trainer, pt_settings *settings);
/* Borrows the graph, and notes in the settings the features that it chose. `threads` 0 is one per CPU. */
pontis_error *pt_trainer_open(pt_trainer *trainer, pontis_graph *graph, size_t threads);
void pt_trainer_close(pt_trainer *trainer);

/* The train nodes' batches from number `first_batch` to the end of `epochs`; or with `epochs` 0, those that
 * pontis_loader_request() asks for, of which pt_trainer_prefetch() may be on their way. */
pontis_error *pt_trainer_batches(const pt_trainer *trainer, uint64_t first_batch, uint64_t epochs,
                                 pontis_loader **out);
size_t pt_trainer_prefetch(const pt_trainer *trainer);
/* Adds one of them to the step under way, which is between a pull and a push, and to `tally`. */
pontis_error *pt_trainer_learn(pt_trainer *trainer, const pontis_batch *batch, pt_tally *tally);
/* Pulls the variables and scores them on at most `most_batches` of a split, with the same neighbours every
 * time. */
pontis_error *pt_trainer_score(pt_trainer *trainer, pontis_split split, uint64_t most_batches, pt_tally *out);
