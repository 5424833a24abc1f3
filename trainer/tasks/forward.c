/* A batch's way through the model and the task, in training and in scoring. */
#include <math.h>

#include "common/base/clock.h"
#include "common/base/stop.h"
#include "common/cli/progress.h"
#include "graph_engine/format/schema.h"
#include "trainer/nn/cuda/backend.h"
#include "trainer/tasks/trainer.h"

/* What the user's seed is split into, after the splits and the weights. */
enum { DROPOUT_STREAM = PONTIS_SPLIT_TEST + 2, REFRESH_STREAM };

static uint64_t batch_key(const pt_batch *batch, uint64_t stream) {
    return pt_subkey(pt_subkey(batch->trainer->settings->seed, stream), batch->number);
}

static pontis_error *check_stop(void *context) {
    (void)context;
    return pt_check_stop();
}

void pt_pass_begin(pt_pass *pass, pt_trainer *trainer, const pt_batch *batch) {
    const pt_settings *settings = trainer->settings;
    pt_tape_begin(&trainer->tape, batch->training);
    /* All scoring, ranking and exporting comes through here. */
    if (!batch->training) pt_tape_fail(&trainer->tape, pt_check_stop());
    trainer->tape.watch = batch->training ? trainer->step_watch : pt_watch_from_now(check_stop, NULL);
    if (batch->staging) pt_tape_send_ahead(&trainer->tape, batch->staging);
    *pass = (pt_pass){batch,
                      {.tape = &trainer->tape,
                       .weights = &trainer->weights,
                       .settings = settings,
                       .layers = trainer->layers,
                       .dim = settings->dim,
                       .outputs = trainer->objective.outputs,
                       .relations = trainer->relations,
                       .dropout = settings->dropout,
                       .dropout_key = batch_key(batch, DROPOUT_STREAM)},
                      {.tape = &trainer->tape, .variables = trainer->variables},
                      .tally.seeds = batch->count};
}

pt_tensor *pt_pass_inputs(pt_pass *pass) {
    const pt_batch *batch = pass->batch;
    const pt_history *history = pass->net.history;
    pt_input_nodes nodes = {batch->trainer->graph, &batch->inputs,    batch->nodes,
                            batch->node_count,     batch->node_count, NULL};
    if (history) {
        nodes.nodes = history->merged.nodes;
        nodes.count = history->merged.edges.sources;
        nodes.origins = history->origins;
    }
    return pt_inputs_read(&batch->trainer->inputs, &nodes, &pass->net, &pass->lookups);
}

static const pt_adjacency *edges_by_layer(pt_tape *tape, const pontis_blocks *blocks) {
    const size_t hops = blocks ? pontis_blocks_hops(blocks) : 0;
    pt_adjacency *edges = pt_tape_alloc(tape, hops, sizeof *edges);
    for (size_t hop = 0; edges && hop < hops; hop++) edges[hops - 1 - hop] = pt_blocks_hop(blocks, hop).edges;
    return edges;
}

pt_tensor *pt_pass_forward(pt_pass *pass) {
    pt_net *net = &pass->net;
    pt_tensor *features = pt_pass_inputs(pass);
    net->edges =
        net->history ? pt_history_edges(net->history) : edges_by_layer(net->tape, pass->batch->blocks);
    return net->tape->error ? &net->tape->empty
                            : pt_model_forward(pass->batch->trainer->model, net, features);
}

/* Asks for the values that `outcome` points to, and does not wait for them. */
static pt_tensor *find_losses(pt_pass *pass, pt_outcome *outcome) {
    pt_tape *tape = pass->net.tape;
    pt_tensor *rows = pt_pass_forward(pass);
    pt_tensor *losses = tape->error ? rows : pass->batch->trainer->task->loss(pass, rows);
    *outcome = (pt_outcome){.loss_count = losses->rows * losses->cols, .predictions = pass->predictions};
    if (pass->predictions.count) outcome->outputs = pt_download_later(tape, pass->predictions.outputs);
    outcome->losses = pt_download_later(tape, losses);
    if (pass->batch->trainer->device) outcome->mark = pt_device_mark(pass->batch->trainer->device);
    return losses;
}

static pontis_error *count_outcome(pt_device *device, const pt_outcome *outcome, pt_tally *tally,
                                   pt_scorecard *card) {
    pontis_error *err = outcome->mark ? pt_device_await(device, outcome->mark) : NULL;
    if (err) return err;
    pt_tally own = {0};
    for (size_t i = 0; i < outcome->loss_count; i++) own.loss += outcome->losses[i];
    if (!isfinite(own.loss))
        return PT_ERROR(
            PT_EDATA,
            "the loss is not finite: lower --learning_rate, or look for huge or NaN feature values");
    if (outcome->predictions.count)
        outcome->predictions.count(&outcome->predictions, outcome->outputs, &own, card);
    pt_tally_add(tally, &own);
    return NULL;
}

pontis_error *pt_trainer_learn(pt_trainer *trainer, const pt_batch *batch, pt_tally *tally) {
    if (trainer->task->learn) return trainer->task->learn(trainer, batch, tally);
    pt_pass pass;
    pt_pass_begin(&pass, trainer, batch);
    pt_history history = {&trainer->history, &pass.lookups, batch->number + 1, .batch = {0}};
    if (trainer->history.hidden_layers) {
        history.batch = pt_blocks_hop(batch->blocks, 0);
        pass.net.history = &history;
        pt_refresh(&trainer->refresher, &history, batch_key(batch, REFRESH_STREAM));
    }
    pt_outcome outcome;
    pt_tensor *losses = find_losses(&pass, &outcome);
    if (trainer->tape.error) return pt_tape_end(&trainer->tape);
    if (pass.net.history)
        pt_history_backward(&history, losses);
    else
        pt_tape_backward(&trainer->tape, losses);
    pt_lookups_write_gradients(&pass.lookups);
    /* With history, the layers share the first one's edges. */
    for (size_t layer = 0; layer < (pass.net.history ? 1 : trainer->layers); layer++)
        trainer->sampled_edges += pt_edge_count(&pass.net.edges[layer]);
    pt_tally_add(tally, &pass.tally);
    trainer->step_watch = trainer->tape.watch;
    pontis_error *err = pt_tape_end(&trainer->tape);
    if (!err) err = pt_trainer_catch_up(trainer, tally);
    if (err) return err;
    trainer->uncounted = outcome;
    /* Variables that others read must never take a step whose loss was not finite. */
    return trainer->variables->on_device ? NULL : pt_trainer_catch_up(trainer, tally);
}

pontis_error *pt_trainer_catch_up(pt_trainer *trainer, pt_tally *tally) {
    const pt_outcome outcome = trainer->uncounted;
    trainer->uncounted = (pt_outcome){0};
    return count_outcome(trainer->device, &outcome, tally, NULL);
}

pontis_error *pt_trainer_score_batches(pt_trainer *trainer, pontis_split split, uint64_t most_batches,
                                       pt_scorecard *card) {
    pt_batches *batches = NULL;
    pontis_error *err = pt_batches_open(trainer, split, &batches);
    if (!err) err = pt_batches_request_range(batches, 0, PT_MIN(pt_batches_per_epoch(batches), most_batches));
    pt_progress progress;
    pt_progress_start(&progress, split == PONTIS_SPLIT_VALID ? "validating" : "testing",
                      trainer->objective.unit, trainer->objective.seeds[split]);
    const double quiet_until = progress.started + 1; /* or it would flicker over the training's bar */
    progress.next_report = PT_MAX(progress.next_report, quiet_until);
    for (const pt_batch *batch = NULL; !err && !(err = pt_batches_next(batches, &batch)) && batch;) {
        pt_pass pass;
        pt_pass_begin(&pass, trainer, batch);
        pt_outcome outcome;
        find_losses(&pass, &outcome);
        err = pt_tape_end(&trainer->tape);
        if (!err) err = count_outcome(trainer->device, &outcome, &pass.tally, card);
        pt_tally_add(&card->tally, &pass.tally);
        pt_progress_add(&progress, batch->count, NULL);
    }
    if (pt_now() >= quiet_until) pt_progress_finish(&progress);
    pt_batches_close(batches);
    return err;
}

pontis_error *pt_trainer_score(pt_trainer *trainer, pontis_split split, uint64_t most_batches,
                               pt_scores *out) {
    const pt_objective *objective = &trainer->objective;
    *out = (pt_scores){0};
    if (!objective->seeds[split]) return NULL;
    pt_scorecard card;
    pontis_error *err = pt_scorecard_init(&card, &objective->metrics, objective->outputs);
    if (!err) err = pt_variables_pull(trainer->variables);
    if (!err)
        err = trainer->task->score ? trainer->task->score(trainer, split, &card)
                                   : pt_trainer_score_batches(trainer, split, most_batches, &card);
    if (!err) *out = pt_scorecard_read(&card);
    pt_scorecard_free(&card);
    return pt_error_prefix(err, "scoring the %s %s", pt_split_names[split], objective->unit);
}
