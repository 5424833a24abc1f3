#include "trainer/loop/evaluator.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "trainer/loop/scoring.h"

#define SECONDS_BETWEEN_LOOKS 0.05

static pontis_error *score_if_awaited(pt_session *session, const pt_checkpoint *checkpoint) {
    /* The run may have moved to another version since this process joined it. */
    if (checkpoint->state != PT_AWAITS_SCORE ||
        checkpoint->graph_key != pt_graph_key(pt_graph_id_of(session->graph)))
        return NULL;
    pt_validation valid = {0};
    bool done = false;
    pontis_error *err = pt_score_file_read(&session->index, checkpoint, &valid, &done);
    if (err || done) return err;
    err = pt_validate(session, checkpoint, &valid);
    /* If it is absent, the chief gave up on us, scored it and has removed it. */
    if (err) return pt_error_ignore(err, PT_ENOTFOUND);
    pt_log(PT_LOG_INFO, "step %" PRIu64 ": valid %s %.4f", checkpoint->position.steps,
           session->model.objective.metrics.items[0].name.text, valid.score);
    err = pt_train_log_write_validation(&session->log, checkpoint->position.steps, valid);
    return err ? err : pt_score_file_write(&session->index, checkpoint, valid);
}

static pontis_error *follow_run(pt_session *session) {
    pontis_error *err = pt_session_join(session);
    while (!err) {
        for (size_t i = 0; !err && i < pt_index_count(&session->index); i++)
            err = score_if_awaited(session, pt_checkpoint_at(&session->index, i));
        if (!err) pt_sleep(SECONDS_BETWEEN_LOOKS);
        if (!err) err = pt_job_poll(session->job);
        if (!err) err = pt_index_read(&session->index);
    }
    return err;
}

pontis_error *pt_evaluator_run(pt_session *session) {
    pontis_error *err = NULL;
    while (!err || pt_job_restarts(session->job, &err)) err = follow_run(session);
    return err;
}
