/* What one graph_trainer process holds open: its options, its place in a job, the graph, the model on it and
 * the model's folder, and how far the run has got. A worker (worker.h), an evaluator (evaluator.h) or a use
 * of a saved model (saved.h) then works on these.
 *
 * When a job restarts, the run's members are set anew. The graph and the model stay, unless the run has moved
 * to another version of the graph (versions.h).
 */
#pragma once

#include "client/core/conf.h"
#include "trainer/checkpoint/sweeper.h"
#include "trainer/export/export.h"
#include "trainer/job/job.h"
#include "trainer/job/model_dir.h"
#include "trainer/loop/train_log.h"
#include "trainer/options/device_options.h"
#include "trainer/options/run_options.h"
#include "trainer/tasks/training.h"
#include "trainer/variables/collective.h"

typedef struct {
    pontis_conf conf;
    pt_settings settings;
    pt_run_options run_options;
    pt_job_place place;
    pt_device_options device_options;

    pt_job *job;               /* with parameter servers */
    pt_collective *collective; /* under MPI */
    pt_export *export;         /* with --mode export */
    pt_device *device;         /* NULL for the CPU */
    pontis_graph *graph;
    pt_model model;
    pt_context context;
    pt_training training;
    pt_model_dir dir;
    pt_checkpoint_index index;
    pt_sweeper sweeper;
    pt_train_log log;
    bool has_withheld_scores; /* and has said so */
    pt_buffer result;         /* for standard output */

    /* Of the run under way. */
    pt_run_shape shape;
    pt_epochs epochs;
    uint64_t pause_batch; /* where steps end: the end of training, or with --follow_updates of the epoch */
    bool out_of_patience; /* the chief ends the run early */
    pt_position position;
    pt_table_store *store;          /* without parameter servers */
    struct pt_ps_client *ps_client; /* with them */
    pt_checkpoint unsaved;          /* which they are writing, if it has an id */
    uint64_t batches_reassigned;    /* from workers that were lost, as the servers tell */
} pt_session;

static inline bool pt_session_is_chief(const pt_session *session) {
    return session->place.role == PT_WORKER && !session->place.task_index;
}

/* Whether the variables stand still between two steps of this process. */
static inline bool pt_session_in_lockstep(const pt_session *session) {
    return !session->job || session->shape.sync;
}

/* Batches in all, of every worker, that make one step. */
static inline uint64_t pt_batches_per_step(const pt_session *session) {
    return (pt_session_in_lockstep(session) ? session->shape.worker_num : 1) *
           session->shape.accumulate_steps;
}

/* After its steps: whether they have only paused, for the next epoch's version of the graph. */
static inline bool pt_session_goes_on(const pt_session *session) {
    const uint64_t max_steps = session->shape.max_steps;
    return session->pause_batch < session->training.end_batch && !session->out_of_patience &&
           (!max_steps || session->position.steps < max_steps);
}

/* The epochs that are complete, or 1 within the first. */
static inline uint64_t pt_session_epoch_of(const pt_session *session, pt_position position) {
    return PT_MAX(pt_epochs_before(session->epochs, position.batches), 1);
}

/* Opens the graph and the model, unless they are open. `saved` describes a model to start from, or is NULL.
 * If the index has a run, the model gets that run's options, and the graph is at its version. `pin_build`
 * then asks the graph's servers for its build. */
pontis_error *pt_session_open(pt_session *session, yajl_val saved, bool pin_build);
/* Opens the model anew from its description, on a graph that the session then shares. */
pontis_error *pt_session_reopen(pt_session *session, pontis_graph *graph, yajl_val description);
/* Only the graph. `build` may be NULL. With `newest`, --graph_version is left to the caller. */
pontis_error *pt_session_open_graph(pt_session *session, const uint64_t *build, bool newest);
/* For all but the chief: waits to be let into a run, and opens the model with the chief's options. */
pontis_error *pt_session_join(pt_session *session);
/* Opens the graph early if this process serves a shard of it, which the chief cannot begin without. */
pontis_error *pt_session_host_shard(pt_session *session);
/* Waits for a device to finish the steps so far, and gives the log what they have left uncounted. */
pontis_error *pt_session_catch_up(pt_session *session);
void pt_session_close(pt_session *session);
