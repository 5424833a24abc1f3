/* Processes that only score: the evaluator of a job, and --mode evaluate. */
#include "common/clock.h"
#include "common/log.h"
#include "trainer/loop/session.h"
#include "trainer/model_file.h"

#define SECONDS_BETWEEN_LOOKS 0.05

static pontis_error *score_if_awaited(pt_session *session, const pt_checkpoint *checkpoint) {
    if (checkpoint->state != PT_AWAITS_SCORE) return NULL;
    pt_validation valid = {0};
    bool done = false;
    pontis_error *err = pt_score_file_read(&session->index, checkpoint, &valid, &done);
    if (err || done) return err;
    err = pt_session_validate(session, checkpoint, &valid);
    if (err && err->code == PT_ENOTFOUND) { /* the chief gave up on us, scored it and has removed it */
        pt_error_free(err);
        return NULL;
    }
    if (err) return err;
    const char *metric = session->trainer.objective.metric;
    char name[48];
    snprintf(name, sizeof name, "valid/%s", metric);
    pt_log(PT_LOG_INFO, "step %" PRIu64 ": valid %s %.4f", checkpoint->position.steps, metric, valid.score);
    const pt_scalar scalars[] = {{name, valid.score}, {"valid/loss", valid.loss}};
    err = pt_session_log_scalars(session, checkpoint->position.steps, scalars,
                                 valid.examples ? PT_COUNT(scalars) : 0);
    return err ? err : pt_score_file_write(&session->index, checkpoint, valid);
}

static pontis_error *follow_run(pt_session *session) {
    pontis_error *err = pt_job_join(session->job);
    if (!err) err = pt_index_read(&session->index);
    if (!err) err = pt_session_open(session, true);
    while (!err) {
        for (size_t i = 0; !err && i < pt_index_count(&session->index); i++)
            err = score_if_awaited(session, pt_index_at(&session->index, i));
        if (!err) pt_sleep(SECONDS_BETWEEN_LOOKS);
        if (!err) err = pt_job_poll(session->job);
        if (!err) err = pt_index_read(&session->index);
    }
    return err;
}

pontis_error *pt_session_run_evaluator(pt_session *session) {
    pontis_error *err = NULL;
    while (!err || pt_job_restarts(session->job, &err)) err = follow_run(session);
    return err;
}

/* Embeddings are keyed by handle and by class number, so they hold only for the build that they were learned
 * on. */
static pontis_error *report_with_tables(pt_session *session) {
    pontis_error *err = pt_index_read(&session->index);
    if (err) return err;
    const pt_checkpoint *best = pt_index_best(&session->index);
    if (!best)
        return PT_ERROR(PT_ENOTFOUND, "this model's embeddings are in its best checkpoint, which %s lacks",
                        session->index.folder);
    err = pt_session_open(session, false);
    return err ? err : pt_session_report(session, best, pt_session_epoch_of(session, best->position), false);
}

static pontis_error *report_from_file(pt_session *session, const pt_model_file *saved) {
    pt_trainer *trainer = &session->trainer;
    pt_store *store = NULL;
    pontis_error *err = pt_model_file_weights(saved, trainer);
    if (!err) err = pt_store_from_weights(&trainer->weights, &(pt_optimizer){.kind = PT_SGD}, &store);
    if (!err) err = pt_local_variables_new(&trainer->weights, store, &trainer->variables);
    if (!err) err = pt_session_report(session, NULL, saved->epoch, false);
    pt_variables_free(trainer->variables);
    pt_store_free(store);
    return err;
}

pontis_error *pt_session_evaluate(pt_session *session) {
    pt_model_file saved = {0};
    pontis_error *err = pt_model_file_read(&saved, session->dir.model_path);
    if (!err) err = pt_model_restore_settings(saved.description, saved.path, &session->settings);
    if (!err) err = pt_session_open(session, false);
    if (!err)
        err = pt_weights_tables_of(&session->trainer.weights, PT_TABLE_LEARNED)
                  ? report_with_tables(session)
                  : report_from_file(session, &saved);
    pt_model_file_free(&saved);
    return err;
}
