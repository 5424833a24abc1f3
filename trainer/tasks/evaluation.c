#include "trainer/tasks/evaluation.h"

#include "common/base/clock.h"
#include "common/cli/progress.h"

pontis_error *pt_evaluate_batches(pt_context *context, pontis_split split, uint64_t max_batches,
                                  pt_scorecard *card, void *own) {
    const pt_model *model = context->model;
    pt_batches *batches = NULL;
    pontis_error *err = pt_model_batches(model, split, &batches);
    if (!err) pt_batches_request_range(batches, 0, PT_MIN(pt_batches_per_epoch(batches), max_batches));
    pt_progress progress;
    pt_progress_start(&progress, split == PONTIS_SPLIT_VALID ? "validating" : "testing",
                      model->objective.unit, model->objective.seeds[split]);
    const double quiet_until = progress.started + 1; /* or it would flicker over the training's bar */
    progress.next_report = PT_MAX(progress.next_report, quiet_until);
    for (const pt_batch *batch = NULL; !err && !(err = pt_batches_next(batches, &batch)) && batch;) {
        pt_forward forward;
        pt_forward_begin(&forward, context, batch);
        forward.own = own;
        pt_outcome outcome;
        pt_forward_losses(&forward, &outcome);
        err = pt_tape_end(&context->tape);
        if (!err) err = pt_outcome_count(&outcome, model->device, &forward.tally, card);
        pt_tally_add(&card->tally, &forward.tally);
        pt_progress_add(&progress, batch->count, NULL);
    }
    if (pt_now() >= quiet_until) pt_progress_finish(&progress);
    pt_batches_close(batches);
    return err;
}

pontis_error *pt_evaluate(pt_context *context, pontis_split split, uint64_t max_batches,
                          bool first_metric_only, pt_scores *out) {
    const pt_model *model = context->model;
    const pt_objective *objective = &model->objective;
    *out = (pt_scores){0};
    if (!objective->seeds[split]) return NULL;
    pt_scorecard card;
    pontis_error *err = pt_scorecard_init(&card, &objective->metrics, objective->outputs);
    card.first_metric_only = first_metric_only;
    if (!err) err = pt_variables_pull(context->variables);
    if (!err)
        err = model->task->score ? model->task->score(context, split, &card)
                                 : pt_evaluate_batches(context, split, max_batches, &card, NULL);
    if (!err) *out = pt_scorecard_read(&card);
    pt_scorecard_free(&card);
    return pt_error_prefix(err, "scoring the %s %s", pt_split_names[split], objective->unit);
}
