/* Everything that one graph_trainer process has. The files of this folder each do one part of its work. */
#pragma once

#include "client/core/conf.h"
#include "trainer/checkpoint/index.h"
#include "trainer/job/job.h"
#include "trainer/job/model_dir.h"
#include "trainer/loop/scalars.h"
#include "trainer/options/device_options.h"
#include "trainer/options/run_options.h"
#include "trainer/tasks/training.h"
#include "trainer/variables/collective.h"

/* Seconds that this process's training steps have spent. The first two are on the loader's threads. */
typedef struct {
    double sampling, fetching, waiting, arithmetic, variables;
} pt_time_spent;

typedef struct {
    pontis_conf conf;
    pt_settings settings;
    pt_run_options run_options;
    pt_job_place place;
    pt_device_options device_options;

    pt_job *job;               /* with parameter servers */
    pt_collective *collective; /* under MPI */
    pt_device *device;         /* NULL for the CPU */
    pontis_graph *graph;
    pt_model model;
    pt_context context;
    pt_training training;
    pt_model_dir dir;
    pt_checkpoint_index index;
    yajl_val saved; /* the description in model.bin, when that is what is used */
    pt_scalars *scalars;
    bool replaces_logs; /* an earlier run's are to go before this one's are written */

    /* Of the run under way. */
    pt_run_shape shape;
    uint64_t batches_per_epoch, end_batch;
    bool out_of_patience; /* the chief ends the run early */
    pt_position position;
    pt_table_store *store;     /* without parameter servers */
    struct pt_ps_client *link; /* with them */

    uint64_t batches_learned, batches_reassigned;
    double step_seconds;
    pt_time_spent spent;
    uint64_t logged_tenth; /* of the epochs */
    pt_tally recent;       /* of the batches that this process had in its latest epoch */
    pt_tally unlogged;     /* and of those since scalars were last written */
    pt_buffer result;
} pt_session;

static inline bool pt_session_is_chief(const pt_session *session) {
    return session->place.role == PT_WORKER && !session->place.task_index;
}

/* Whether the variables stand still between two steps of this process. */
static inline bool pt_session_in_lockstep(const pt_session *session) {
    return !session->job || session->shape.sync;
}

/* open.c: the graph, and the model on it. With an index, the model's options and the graph's build are its.
 */
pontis_error *pt_session_open(pt_session *session, bool pin_build);
/* For all but the chief: waits to be let into a run, and opens the model with the chief's options. */
pontis_error *pt_session_join(pt_session *session);
/* Opens the graph early if this process serves a shard of it, which the chief cannot begin without. */
pontis_error *pt_session_host_shard(pt_session *session);
void pt_session_close(pt_session *session);
pontis_error *pt_session_log_scalars(pt_session *session, uint64_t step, const pt_scalar *values,
                                     size_t count);

/* worker.c and evaluator.c: a process's whole work. A result for standard output is left in `result`. */
pontis_error *pt_session_train(pt_session *session);
pontis_error *pt_session_run_evaluator(pt_session *session);

/* saved.c: each opens the best model in model_dir on this graph, and scores or exports it. */
pontis_error *pt_session_evaluate(pt_session *session);
pontis_error *pt_session_export(pt_session *session);

/* steps.c: from the position to the end of the run. */
pontis_error *pt_session_take_steps(pt_session *session);
/* Waits for a device to finish the steps so far, and counts them in full. */
pontis_error *pt_session_catch_up(pt_session *session);

/* scoring.c: each works on a checkpoint. To score the live variables instead, give NULL. */
pontis_error *pt_session_validate(pt_session *session, const pt_checkpoint *checkpoint, pt_validation *out);
pontis_error *pt_session_write_model(pt_session *session, const pt_checkpoint *checkpoint);
/* The validation and test scores, and for a run that `trained` all else of result.json. */
pontis_error *pt_session_report(pt_session *session, const pt_checkpoint *checkpoint, uint64_t epoch,
                                bool trained);

pontis_error *pt_session_log_validation(pt_session *session, uint64_t step, pt_validation valid);

/* The epochs that are complete, or 1 within the first. */
static inline uint64_t pt_session_epoch_of(const pt_session *session, pt_position position) {
    return PT_MAX(position.batches / session->batches_per_epoch, 1);
}
