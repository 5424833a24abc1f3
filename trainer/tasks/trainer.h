/* A model and a task on one graph: a step of training, and a score. */
#pragma once

#include "trainer/inputs/inputs.h"
#include "trainer/inputs/statistics.h"
#include "trainer/models/refresh.h"
#include "trainer/tasks/task.h"
#include "trainer/variables/variables.h"

typedef struct {
    const char *fanouts;
    pt_named_value options[8]; /* of pontis_sample_blocks() */
} pt_sampling;

/* A batch's losses and outputs, in the host's memory. */
typedef struct {
    const float *losses, *outputs;
    size_t loss_count;
    pt_predictions predictions;
    uint64_t mark; /* with a device, they are there once it has passed this */
} pt_outcome;

typedef struct pt_trainer {
    pontis_graph *graph;
    pt_settings *settings;
    const pt_model *model;
    const pt_learning_task *task;
    size_t layers;  /* 0 for a shallow model */
    yajl_val saved; /* while it opens: the description of the model that this is, if it was trained before */
    bool is_warm_start;  /* it is to train on from that model, and so may outgrow it */
    bool strict_cutoffs; /* a seed sees no edge of its own time, and a pair none of its earlier edges */
    bool is_validating;  /* only the first metric of a score will be read */
    pt_statistics statistics;
    pt_inputs inputs;
    pt_relations relations;
    pt_objective objective;
    pt_weights weights;
    pt_variables *variables; /* borrowed: set it before a step or a score */
    uint64_t end_batch;      /* of the run, for a task whose rate falls */
    pt_tape tape;
    pt_watch step_watch;    /* of the training step under way, whose batches change nothing before its push */
    uint64_t sampled_edges; /* by the training steps of this process */

    pt_sampling sampling[2]; /* for scoring, and for training */
    pt_history_plan history; /* it has no layers unless the model keeps one */
    pt_refresher refresher;

    pt_device *device; /* borrowed; NULL for the CPU */
    pt_staging_pool *staging;
    pt_outcome uncounted; /* of the last batch, if the device was still at work on it */
} pt_trainer;

/* Finds the model and the task and applies their defaults, which needs no graph, so a wrong call is refused
 * before one is loaded. It borrows the settings. The trainer is to be closed even after a failure. */
pontis_error *pt_trainer_init(pt_trainer *trainer, pt_settings *settings);
/* Between those two. The device is borrowed, and may be NULL for the CPU. */
pontis_error *pt_trainer_use_device(pt_trainer *trainer, pt_device *device);
/* Borrows the graph, whose edge weights it frees if it has no use for them, and notes in the settings the
 * features that it chose. `threads` 0 is one per CPU. Set `saved` and `statistics.saved` first. */
pontis_error *pt_trainer_open(pt_trainer *trainer, pontis_graph *graph, size_t threads);
/* Before training on a device: takes a step that is thrown away, so that too little memory shows at once, and
 * fills what the steps leave free with at most `cache_bytes` of features. On the CPU it does nothing. */
pontis_error *pt_trainer_rehearse(pt_trainer *trainer, uint64_t cache_bytes);
void pt_trainer_close(pt_trainer *trainer);
/* For a task's `open`: `offered` has a bit for each kind, and --metric may choose another than `usual`. */
pontis_error *pt_trainer_offer_metrics(pt_trainer *trainer, unsigned offered, pt_metric_kind usual);
size_t pt_trainer_prefetch(const pt_trainer *trainer);

/* Begins the tape, which the caller ends with pt_tape_end(). The pass must not move afterwards. */
void pt_pass_begin(pt_pass *pass, pt_trainer *trainer, const pt_batch *batch);
/* The model's input for every node of the batch. */
pt_tensor *pt_pass_inputs(pt_pass *pass);
/* The model's row for every seed. */
pt_tensor *pt_pass_forward(pt_pass *pass);

/* Adds a batch to the step under way, which is between a pull and a push, and to `tally`. Where a device
 * keeps the variables, it does not wait for that: `tally` then gets the loss and the predictions of the batch
 * before. */
pontis_error *pt_trainer_learn(pt_trainer *trainer, const pt_batch *batch, pt_tally *tally);
/* Adds what the last batch has left uncounted. Call it before the tape is used for anything but the next one.
 */
pontis_error *pt_trainer_catch_up(pt_trainer *trainer, pt_tally *tally);
/* Pulls the variables and scores them on at most `most_batches` of a split, with the same neighbours every
 * time. */
pontis_error *pt_trainer_score(pt_trainer *trainer, pontis_split split, uint64_t most_batches,
                               pt_scores *out);
/* What that does by default, for a task's `score` that adds to it. */
pontis_error *pt_trainer_score_batches(pt_trainer *trainer, pontis_split split, uint64_t most_batches,
                                       pt_scorecard *card);
