/* Scores of the live variables or of a checkpoint, and the report that ends a run. */
#include <math.h>

#include "common/log.h"
#include "graph_engine/format/schema.h"
#include "trainer/loop/session.h"
#include "trainer/model_file.h"

/* Points the trainer at a checkpoint, if there is one, and gives what it had. */
static pontis_error *look_at(pt_session *session, const pt_checkpoint *checkpoint, pt_variables **live) {
    pt_trainer *trainer = &session->trainer;
    const pt_optimizer optimizer = {.kind = session->index.model ? session->index.optimizer
                                                                 : session->settings.optimizer.kind};
    pt_variables *saved = NULL;
    *live = trainer->variables;
    pontis_error *err = checkpoint ? pt_checkpoint_variables_new(session->index.folder, checkpoint,
                                                                 &trainer->weights, &optimizer, &saved)
                                   : NULL;
    if (saved) trainer->variables = saved;
    return err;
}

static void look_back(pt_session *session, pt_variables *live) {
    if (session->trainer.variables != live) pt_variables_free(session->trainer.variables);
    session->trainer.variables = live;
}

pontis_error *pt_session_validate(pt_session *session, const pt_checkpoint *checkpoint, pt_validation *out) {
    pt_variables *live = NULL;
    pt_tally tally = {0};
    pontis_error *err = look_at(session, checkpoint, &live);
    if (!err) err = pt_trainer_score(&session->trainer, PONTIS_SPLIT_VALID, UINT64_MAX, &tally);
    look_back(session, live);
    *out = tally.examples ? (pt_validation){tally.examples, pt_tally_score(&tally), pt_tally_loss(&tally)}
                          : (pt_validation){0};
    return err;
}

pontis_error *pt_session_write_model(pt_session *session, const pt_checkpoint *checkpoint) {
    pt_variables *live = NULL;
    pontis_error *err = look_at(session, checkpoint, &live);
    if (!err) err = pt_variables_pull(session->trainer.variables);
    look_back(session, live);
    return err ? err
               : pt_model_file_write(session->dir.model_path, &session->trainer,
                                     pt_session_epoch_of(session, checkpoint->position));
}

static void warn_of_unlabelled(const pt_tally *tally, pontis_split split) {
    if (tally->examples < tally->seeds)
        pt_log(PT_LOG_WARNING, "%s of the %s nodes have no label, and were left out",
               pt_count_text(tally->seeds - tally->examples).text, pt_split_names[split]);
}

static pontis_error *score_split(pt_trainer *trainer, pontis_split split, uint64_t epoch, pt_tally *tally) {
    pontis_error *err = pt_trainer_score(trainer, split, UINT64_MAX, tally);
    if (err) return err;
    warn_of_unlabelled(tally, split);
    if (tally->examples)
        pt_log(PT_LOG_INFO, "%s %s %.4f, by the model of epoch %" PRIu64, pt_split_names[split],
               trainer->objective.metric, pt_tally_score(tally), epoch);
    else
        pt_log(PT_LOG_WARNING, "no labelled node is in the %s split, so it has no score",
               pt_split_names[split]);
    return NULL;
}

/* Reads "test_accuracy". */
static pt_short_text key(pontis_split split, const char *quantity) {
    pt_short_text name;
    snprintf(name.text, sizeof name.text, "%s_%s", pt_split_names[split], quantity);
    return name;
}

static void write_training(const pt_session *session, pt_json_writer *json) {
    pt_json_u64(json, "epochs", pt_session_epoch_of(session, session->position));
    pt_json_u64(json, "steps", session->position.steps);
    if (session->recent.examples) pt_json_float(json, "train_loss", (float)pt_tally_loss(&session->recent));
    pt_json_double(json, "train_seconds", round(session->step_seconds * 1e6) / 1e6);
    pt_json_u64(json, "sampled_edges", session->trainer.sampled_edges);
    if (!session->job) return;
    pt_restarts_write(&session->index, json);
    pt_json_u64(json, "batches_reassigned", session->batches_reassigned);
}

pontis_error *pt_session_report(pt_session *session, const pt_checkpoint *checkpoint, uint64_t epoch,
                                bool trained) {
    pt_trainer *trainer = &session->trainer;
    pt_tally scores[PONTIS_SPLIT_TEST + 1] = {0};
    pt_variables *live = NULL;
    if (trained && session->shape.worker_num == 1) warn_of_unlabelled(&session->recent, PONTIS_SPLIT_TRAIN);
    pontis_error *err = look_at(session, checkpoint, &live);
    for (pontis_split split = PONTIS_SPLIT_VALID; !err && split <= PONTIS_SPLIT_TEST; split++)
        err = score_split(trainer, split, epoch, &scores[split]);
    look_back(session, live);
    if (err) return err;
    if (!trained && !scores[PONTIS_SPLIT_VALID].examples && !scores[PONTIS_SPLIT_TEST].examples)
        return PT_ERROR(PT_EDATA,
                        "there is nothing to score: no labelled node is in the valid or test split");

    pt_json_writer json = {0};
    pt_json_begin_object(&json, NULL);
    pt_json_string(&json, "model", trainer->settings->model);
    pt_json_hex(&json, "graph_fingerprint", pontis_graph_fingerprint(trainer->graph));
    for (pontis_split split = PONTIS_SPLIT_TEST; split >= PONTIS_SPLIT_VALID; split--) {
        if (!scores[split].examples) continue;
        pt_json_double(&json, key(split, trainer->objective.metric).text, pt_tally_score(&scores[split]));
        pt_json_float(&json, key(split, "loss").text, (float)pt_tally_loss(&scores[split]));
        pt_json_u64(&json, key(split, "examples").text, scores[split].examples);
    }
    pt_json_u64(&json, "best_epoch", epoch);
    if (trained) write_training(session, &json);
    pt_json_end_object(&json);
    return pt_json_finish(&json, &session->result);
}
