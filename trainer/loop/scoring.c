#include "trainer/loop/scoring.h"

#include <math.h>

#include "common/base/log.h"
#include "trainer/tasks/evaluation.h"

/* Points the context at a checkpoint's variables, if there is one. restore_variables() undoes that. */
static pontis_error *use_checkpoint(pt_session *session, const pt_checkpoint *checkpoint) {
    if (!checkpoint) return NULL;
    const pt_optimizer optimizer = {.kind = session->index.model ? session->index.optimizer
                                                                 : session->settings.optimizer.kind};
    return pt_checkpoint_variables_new(session->index.folder.text, checkpoint, &session->model.weights,
                                       &optimizer, &session->context.variables);
}

static void restore_variables(pt_session *session, pt_variables *live) {
    if (session->context.variables != live) pt_variables_free(session->context.variables);
    session->context.variables = live;
}

pontis_error *pt_validate(pt_session *session, const pt_checkpoint *checkpoint, pt_validation *out) {
    pt_variables *live = session->context.variables;
    pt_scores scores = {0};
    pontis_error *err = use_checkpoint(session, checkpoint);
    if (!err) err = pt_evaluate(&session->context, PONTIS_SPLIT_VALID, UINT64_MAX, true, &scores);
    restore_variables(session, live);
    *out = scores.tally.examples
               ? (pt_validation){scores.tally.examples, scores.values[0], pt_tally_loss(&scores.tally)}
               : (pt_validation){0};
    if (!err && !isfinite(out->score))
        err = PT_ERROR(PT_EDATA,
                       "the valid split does not define %s, as with only one class: choose another --metric",
                       session->model.objective.metrics.items[0].name.text);
    return err;
}

pontis_error *pt_write_model(pt_session *session, const pt_checkpoint *checkpoint) {
    pt_variables *live = session->context.variables;
    pontis_error *err = use_checkpoint(session, checkpoint);
    if (!err) err = pt_variables_pull(session->context.variables);
    restore_variables(session, live);
    return err ? err
               : pt_model_file_write(session->dir.model_path.text, &session->model,
                                     pt_session_epoch_of(session, checkpoint->position));
}

static void warn_of_unlabelled(const pt_objective *objective, const pt_tally *tally, pontis_split split) {
    if (objective->label_kind && tally->examples < tally->seeds)
        pt_log(PT_LOG_WARNING, "%s of the %s %s have no label, and were left out",
               pt_count_text(tally->seeds - tally->examples).text, pt_split_names[split], objective->unit);
}

/* Beside the first metric goes popularity's score: by that metric, or else by the last one of lists. */
static void log_scores(const pt_metrics *metrics, const pt_scores *scores, pontis_split split,
                       uint64_t epoch) {
    const size_t shown = pt_metric_is_of_lists(metrics->items) ? 0 : metrics->count - 1;
    char baseline[128] = "";
    if (scores->lists && shown)
        snprintf(baseline, sizeof baseline, "; %s %.4f, where popularity gives %.4f",
                 metrics->items[shown].name.text, scores->values[shown], scores->by_popularity[shown]);
    else if (scores->lists)
        snprintf(baseline, sizeof baseline, "; popularity gives %.4f", scores->by_popularity[0]);
    pt_log(PT_LOG_INFO, "%s %s %.4f, by the model of epoch %" PRIu64 "%s", pt_split_names[split],
           metrics->items[0].name.text, scores->values[0], epoch, baseline);
}

static pontis_error *score_split(pt_context *context, pontis_split split, uint64_t epoch, pt_scores *scores) {
    const pt_objective *objective = &context->model->objective;
    pontis_error *err = pt_evaluate(context, split, UINT64_MAX, false, scores);
    if (err) return err;
    warn_of_unlabelled(objective, &scores->tally, split);
    if (scores->tally.examples)
        log_scores(&objective->metrics, scores, split, epoch);
    else if (objective->label_kind && !context->model->is_overtaken)
        pt_log(PT_LOG_WARNING, "no labelled %s%s is in the %s split, so it has no score",
               pt_entity_word(context->model->task->examples),
               pt_example_condition(context->model) ? " that meets the condition" : "",
               pt_split_names[split]);
    return NULL;
}

typedef struct {
    char text[64];
} result_key;

/* Reads "test_accuracy". */
static result_key key(pontis_split split, const char *ranker, const char *quantity) {
    result_key name;
    snprintf(name.text, sizeof name.text, "%s_%s%s", pt_split_names[split], ranker, quantity);
    return name;
}

static void write_scores(const pt_model *model, pontis_split split, const pt_scores *scores,
                         pt_json_writer *json) {
    const pt_metrics *metrics = &model->objective.metrics;
    for (size_t i = 0; i < metrics->count; i++) {
        const pt_metric *metric = &metrics->items[i];
        const bool is_of_lists = pt_metric_is_of_lists(metric);
        if (is_of_lists && !scores->lists) continue;
        if (metric->kind == PT_LOSS)
            pt_json_float(json, key(split, "", metric->name.text).text, (float)scores->values[i]);
        else
            pt_json_double(json, key(split, "", metric->name.text).text, scores->values[i]);
        if (is_of_lists)
            pt_json_double(json, key(split, "popularity_", metric->name.text).text, scores->by_popularity[i]);
    }
    pt_json_u64(json, key(split, "", "examples").text, scores->tally.examples);
    if (scores->lists) {
        pt_json_u64(json, key(split, "", "lists").text, scores->lists);
        pt_json_string(json, key(split, "", "lists_for").text, scores->lists_are_sampled ? "sample" : "all");
    }
    if (!scores->candidates) return;
    pt_json_string(json, key(split, "", "ranked_among").text,
                   model->settings->eval_negatives ? "sample" : "all");
    pt_json_double(json, key(split, "", "candidates").text, scores->candidates);
}

static void write_training(const pt_session *session, pt_json_writer *json) {
    pt_json_u64(json, "epochs", pt_session_epoch_of(session, session->position));
    if (session->out_of_patience) pt_json_bool(json, "stopped_early", true);
    pt_json_u64(json, "steps", session->position.steps);
    const pt_tally *last_epoch = &session->log.epoch;
    if (last_epoch->examples) pt_json_float(json, "train_loss", (float)pt_tally_loss(last_epoch));
    pt_json_double(json, "train_seconds", round(session->log.total.seconds * 1e6) / 1e6);
    pt_json_u64(json, "sampled_edges", session->training.sampled_edges);
    if (!session->job) return;
    pt_restarts_write(&session->index, json);
    pt_json_u64(json, "batches_reassigned", session->batches_reassigned);
}

pontis_error *pt_report(pt_session *session, const pt_checkpoint *checkpoint, uint64_t epoch, bool trained) {
    pt_model *model = &session->model;
    pt_scores scores[PONTIS_SPLIT_TEST + 1] = {0};
    pt_variables *live = session->context.variables;
    if (trained && session->shape.worker_num == 1)
        warn_of_unlabelled(&model->objective, &session->log.epoch, PONTIS_SPLIT_TRAIN);
    pontis_error *err = use_checkpoint(session, checkpoint);
    if (!err && trained && model->task->calibrate) err = model->task->calibrate(model, &session->context);
    for (pontis_split split = PONTIS_SPLIT_VALID; !err && split <= PONTIS_SPLIT_TEST; split++)
        err = score_split(&session->context, split, epoch, &scores[split]);
    restore_variables(session, live);
    if (err) return err;
    if (!trained && !scores[PONTIS_SPLIT_VALID].tally.examples && !scores[PONTIS_SPLIT_TEST].tally.examples)
        return PT_ERROR(PT_EDATA, "there is nothing to score: %s in the valid or test split",
                        model->task == &pt_edge_task  ? "no labelled edge is"
                        : model->objective.label_kind ? "no labelled node is"
                                                      : "this task has nothing");

    pt_json_writer json = {0};
    pt_json_begin_object(&json, NULL);
    pt_json_string(&json, "model", model->settings->model);
    pt_json_hex(&json, "graph_fingerprint", pontis_graph_fingerprint(model->graph));
    pt_graph_version_write(pt_graph_id_of(model->graph), &json);
    if (trained && model->is_overtaken) pt_json_bool(&json, "scores_withheld", true);
    for (pontis_split split = PONTIS_SPLIT_TEST; split >= PONTIS_SPLIT_VALID; split--)
        if (scores[split].tally.examples) write_scores(model, split, &scores[split], &json);
    pt_json_u64(&json, "best_epoch", epoch);
    if (trained) write_training(session, &json);
    pt_json_end_object(&json);
    return pt_json_finish(&json, &session->result);
}
