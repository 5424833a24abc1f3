#include "trainer/loop/steps.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/cli/program.h"
#include "common/cli/progress.h"
#include "trainer/loop/chief.h"
#include "trainer/loop/schedule.h"

#define SECONDS_BETWEEN_TIME_REPORTS 60.0

typedef struct {
    pt_session *session;
    pt_schedule schedule;
    pt_chief chief; /* zero in any other worker */
    pt_progress progress;
    uint64_t epoch;          /* the highest of this process's batches so far */
    pt_position before_push; /* where this process was until its latest step */
    double next_time_report;
} loop;

static pontis_error *learn_batch(loop *self, uint64_t *examples) {
    pt_session *session = self->session;
    const pt_batch *batch = NULL;
    const double asked = pt_now(), exchanged = session->context.variables->seconds;
    pontis_error *err = pt_schedule_take(&self->schedule, &batch);
    if (err) return err;
    if (batch->epoch > self->epoch) {
        pt_time_spent late = {0}; /* of the epoch that has ended */
        err = pt_training_catch_up(&session->training, &late.tally);
        pt_train_log_add(&session->log, &late);
        session->log.epoch = (pt_tally){0};
        self->epoch = batch->epoch;
    }
    const double started = pt_now();
    pt_time_spent own = {.batches = 1,
                         .waiting = started - asked,
                         .sampling = batch->sample_seconds,
                         .fetching = batch->fetch_seconds};
    if (!err) err = pt_training_learn(&session->training, batch, &own.tally);
    own.arithmetic = pt_now() - started - (session->context.variables->seconds - exchanged);
    pt_train_log_add(&session->log, &own);
    *examples += own.tally.examples;
    const pt_tally *recent = &session->log.epoch;
    const bool saw_all = recent->seeds == session->model.objective.seeds[PONTIS_SPLIT_TRAIN];
    return err || !saw_all || recent->examples
               ? err
               : PT_ERROR(PT_EDATA, session->model.task->labels_seeds
                                        ? "no node of the train split has a label"
                                        : "a whole epoch had nothing to learn from");
}

/* A synchronous worker goes on while its job lets it, since a last checkpoint needs its push. */
static pontis_error *check_stop(const pt_session *session) {
    return session->job && session->shape.sync && !session->collective && !pt_session_is_chief(session)
               ? NULL
               : pt_check_stop();
}

/* Called in the midst of a long step's arithmetic. A failure abandons the step. */
static pontis_error *watch_step(void *context) {
    loop *self = context;
    pt_session *session = self->session;
    if (session->collective) return pt_collective_check_stop(session->collective);
    pontis_error *err = check_stop(session);
    if (!err && session->job) err = pt_job_poll(session->job);
    /* The servers still hold the last whole step. */
    return !err && pt_session_is_chief(session) && pt_chief_has_last_chance(&self->chief)
               ? pt_chief_checkpoint(&self->chief)
               : err;
}

static pontis_error *take_step(loop *self, size_t batches) {
    pt_session *session = self->session;
    pt_variables *variables = session->context.variables;
    const double exchanged = variables->seconds;
    uint64_t examples = 0;
    pontis_error *err = pt_variables_pull(variables);
    session->training.watch = pt_watch_from_now(watch_step, self);
    for (size_t i = 0; !err && i < batches; i++) err = learn_batch(self, &examples);
    session->training.watch = session->context.tape.watch = (pt_watch){0};
    if (!err) err = pt_schedule_push(&self->schedule, examples);
    pt_train_log_add(&session->log,
                     &(pt_time_spent){.steps = 1, .push_pull = variables->seconds - exchanged});
    return pt_error_prefix(err, "step %" PRIu64, session->position.steps + 1);
}

static pontis_error *write_scalars(pt_session *session) {
    pontis_error *err = pt_session_catch_up(session);
    return err ? err : pt_train_log_write_steps(&session->log, session->position.steps);
}

static pontis_error *show_progress(loop *self, uint64_t steps_before) {
    pt_session *session = self->session;
    const pt_tally *recent = &session->log.epoch;
    const pt_checkpoint *best = pt_session_is_chief(session) ? pt_index_best(&session->index) : NULL;
    const bool validated = best && best->validation.examples;
    char note[120];
    snprintf(note, sizeof note, "loss %.3f", pt_tally_loss(recent));
    if (validated || session->model.objective.tally_name)
        snprintf(note + strlen(note), sizeof note - strlen(note), ", %s %.3f",
                 validated ? "best valid" : "train score",
                 validated ? best->validation.score : pt_tally_score(recent));
    pt_progress_add(&self->progress, session->position.steps - PT_MIN(steps_before, session->position.steps),
                    note);
    if (pt_now() >= self->next_time_report) {
        pt_train_log_print_time(&session->log);
        self->next_time_report = pt_now() + SECONDS_BETWEEN_TIME_REPORTS;
    }
    return session->log.unwritten.steps >= session->run_options.log_steps ? write_scalars(session) : NULL;
}

/* A worker that has no batch to lease waits, since one that is lost may leave some. */
static pontis_error *step_or_wait(loop *self, double *idle_since) {
    pt_session *session = self->session;
    const uint64_t steps_before = session->position.steps;
    const size_t batches = pt_schedule_step_size(&self->schedule);
    const bool idle = !batches && !pt_session_in_lockstep(session);
    const double started = pt_now();
    if (!idle) *idle_since = started;
    pontis_error *err = idle ? pt_job_pause(session->job) : take_step(self, batches);
    if (!err) self->before_push = session->position;
    if (!err) err = pt_schedule_advance(&self->schedule);
    if (!idle) pt_train_log_add(&session->log, &(pt_time_spent){.seconds = pt_now() - started});
    if (session->position.steps != steps_before) *idle_since = pt_now();
    if (!err && pt_now() - *idle_since > session->place.step_timeout && idle)
        err = PT_ERROR(PT_ETIMEOUT, "no worker has finished a step for %g s (--step_timeout)",
                       session->place.step_timeout);
    return err ? err : show_progress(self, steps_before);
}

/* Before the first step and after each: fails if this process is to stop. Under MPI the ranks all learn here
 * whether any is to stop, and whether rank 0 ends the run early. */
static pontis_error *agree_to_go_on(pt_session *session) {
    pontis_error *stop = check_stop(session);
    if (!session->collective) return stop;
    /* Workers with parameter servers learn of an early end as of any other: the job has succeeded. */
    bool any_stops = stop != NULL;
    pontis_error *err = pt_collective_any(session->collective, &session->out_of_patience, &any_stops);
    if (!err && any_stops && !stop) stop = PT_ERROR(PT_ECANCELLED, "another rank was told to stop");
    return pt_error_first(stop, err);
}

/* A synchronous step is whole once every worker has pushed. If one is too slow, the servers still hold the
 * step before. */
static pontis_error *save_last_whole_step(loop *self) {
    pt_session *session = self->session;
    pontis_error *err = pt_chief_checkpoint(&self->chief);
    if (!err || !session->job || !session->job->is_stuck || !pt_ps_client_is_ahead(session->ps_client))
        return err;
    pt_error_free(err);
    session->job->is_stuck = false;
    session->position = self->before_push;
    return pt_chief_checkpoint(&self->chief);
}

/* A stop can cut short a validation, or a step before its push. Neither has changed the variables, but for
 * skip-gram's rows, which are fit to keep after any sentence. */
static pontis_error *save_for_stop(loop *self, pontis_error *stop) {
    const pt_session *session = self->session;
    if (stop->code != PT_ECANCELLED || !(pt_stop_signal() || session->collective)) return stop;
    if (session->job && session->job->state != PT_JOB_GOES_ON) return stop;
    if (pt_session_is_chief(session)) {
        pontis_error *err = save_last_whole_step(self);
        if (!err && session->position.steps)
            pt_log(PT_LOG_INFO, "step %" PRIu64 " is saved: the same command, without --overwrite, resumes",
                   session->position.steps);
        return pt_error_first(err, stop);
    }
    /* mpirun ends all ranks when one exits, and rank 0 needs time to save. */
    if (session->collective) pt_sleep(PT_STOP_GRACE);
    return stop;
}

pontis_error *pt_take_steps(pt_session *session) {
    const bool is_chief = pt_session_is_chief(session);
    loop self = {.session = session,
                 .schedule.session = session,
                 .before_push = session->position,
                 .next_time_report = pt_now() + SECONDS_BETWEEN_TIME_REPORTS};
    session->context.variables->pool = session->context.tape.pool;
    session->log.unwritten = (pt_time_spent){0}; /* of a run that was cut short */
    pontis_error *err = is_chief ? pt_chief_begin(&self.chief, session) : NULL;
    if (!err) err = agree_to_go_on(session);
    if (!err) err = pt_schedule_open(&self.schedule);
    const uint64_t batches_left =
        session->pause_batch - PT_MIN(session->position.batches, session->pause_batch);
    pt_progress_start(&self.progress, "training", "steps",
                      pt_ceil_div(batches_left, pt_batches_per_step(session)));
    double idle_since = pt_now();
    for (bool at_end = false; !err && !at_end && !session->out_of_patience;) {
        if (session->position.batches < session->pause_batch) err = step_or_wait(&self, &idle_since);
        at_end = session->position.batches >= session->pause_batch;
        if (!err && is_chief) err = pt_chief_after_step(&self.chief);
        if (!err) err = agree_to_go_on(session);
    }
    if (err) err = save_for_stop(&self, err);
    pt_progress_finish(&self.progress);
    pt_schedule_close(&self.schedule);
    if (!err && session->log.unwritten.steps) err = write_scalars(session);
    if (!err && !pt_session_goes_on(session)) pt_train_log_print_time(&session->log);
    return err;
}
