/* A model: an architecture and a task on one graph, with its inputs and weights.
 *
 * Once it is open it is only read, so any number of threads may use it, each through its own pt_context. Only
 * training changes it, while nothing else uses it: a pull changes the weights' values, and at the end the
 * task may calibrate its outputs. */
#pragma once

#include "trainer/batches/batches.h"
#include "trainer/models/history.h"
#include "trainer/options/query_options.h"
#include "trainer/tasks/task.h"

/* What the user's seed is split into. The batches of a split use the split's own number. */
enum { PT_WEIGHTS_STREAM = PONTIS_SPLIT_TEST + 1, PT_DROPOUT_STREAM, PT_REFRESH_STREAM };

struct pt_model {
    pontis_graph *graph;
    pt_settings *settings;
    const pt_architecture *architecture;
    const pt_learning_task *task;
    size_t layers;          /* 0 for a shallow model */
    pt_device *device;      /* NULL for the CPU */
    pt_precision precision; /* of its matrix products */

    yajl_val saved;                /* while it opens: its description, if it was trained before */
    pontis_result *read, *scratch; /* while it opens: for the task's queries */
    bool is_warm_start;            /* it is to train on from there, and so may gain classes and types */
    bool strict_cutoffs;           /* the rule of some saved models: see choose_cutoff_rule() in temporal.c */
    bool skips_input_dropout;
    bool is_overtaken; /* its held-out examples are: see time_split.h */
    const char
        *untimed_type; /* of edges that updates added without a time, if those are what overtakes them */

    /* Set before it opens, if they hold. */
    bool is_of_other_version; /* the saved model is, of this graph's lineage */
    bool may_move;            /* its run may go on to another version of the graph, */
    bool has_moved;           /* or has just done so */

    pt_statistics statistics;
    pt_inputs inputs;
    pt_edge_inputs edge_inputs, example_inputs; /* of messages, and of the pairs that a head scores */
    pt_clock clock;
    pt_text_list learned_examples; /* see learned_examples.h */
    struct {
        uint64_t count; /* of a split's examples that the saved model has learned; 0 if too few to tell */
        pontis_split split;
        bool is_exact;
    } leaked;
    uint32_t cold_table; /* see cold_rows.h */
    pt_relations relations;
    pt_objective objective;
    pt_weights weights;
    pt_history_plan history; /* it has no layers unless the architecture keeps one */
    pt_batch_source batches;
    pt_buffer options; /* all that pt_model_options() has made */
};

/* Finds the architecture and the task and applies their defaults. That needs no graph, so a wrong call is
 * refused before one is loaded. It borrows the settings and the device, which is NULL for the CPU. The model
 * must not move, and is to be closed even after a failure. */
pontis_error *pt_model_init(pt_model *model, pt_settings *settings, pt_device *device,
                            pt_precision precision);
/* Borrows the graph, whose edge weights it frees if it has no use for them, and notes in the settings what it
 * chose. `saved` is NULL for a new model. With a device, as many batches are made ahead as there are
 * `threads`. */
pontis_error *pt_model_open(pt_model *model, pontis_graph *graph, yajl_val saved, bool is_warm_start,
                            size_t threads);
void pt_model_close(pt_model *model);

/* A copy that can look at another version or an overlay of the model's build. It owns nothing, and must not
 * move. */
void pt_model_view(const pt_model *model, pt_model *view);
void pt_model_look_at(pt_model *view, pontis_graph *graph);

/* What the examples of a task with labels must meet, or NULL. */
static inline const char *pt_example_condition(const pt_model *model) {
    return model->task->examples == PONTIS_NODES ? model->settings->where
                                                 : pt_target_condition(model->settings);
}

/* Refuses fan-outs or a list of edge types that name a type which the layers must not follow. NULL is none.
 */
pontis_error *pt_model_check_followed(const pt_model *model, const char *text);

/* For a task's `open`: `offered` has a bit for each kind, and --metric may choose another than `usual`. */
pontis_error *pt_model_offer_metrics(pt_model *model, unsigned offered, pt_metric_kind usual);
/* Also for `open`: query options that are freed with the model, */
pontis_error *pt_model_options(pt_model *model, const pt_named_value *values, pontis_options **out);
/* and an array of them, with one for each node type that selects only its nodes. */
pontis_error *pt_model_options_by_type(pt_model *model, const pt_named_value *values, pontis_options ***out);
/* Sets the objective's pass over a split, and its length. It adds the user's condition on examples. */
pontis_error *pt_model_select_pass(pt_model *model, pontis_split split, pontis_entity entity,
                                   const pt_named_value *values);
/* For a task's `prepare`: reads the batch's part of that pass into its `read`. */
pontis_error *pt_model_read_pass(pt_batch *batch, pontis_entity entity);
/* Refuses a split without examples. Close *out even after a failure. */
pontis_error *pt_model_batches(const pt_model *model, pontis_split split, pt_batches **out);
/* The oldest version of a model's files that can hold it. */
uint64_t pt_model_version(const pt_model *model);
/* For running its forward code on a tape. */
pt_net pt_model_net(const pt_model *model, pt_tape *tape);
