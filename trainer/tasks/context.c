#include "trainer/tasks/context.h"

#include <math.h>

#include "common/base/stop.h"
#include "trainer/nn/cuda/backend.h"
#include "trainer/tasks/cold_rows.h"

pontis_error *pt_context_open(pt_context *context, const pt_model *model, size_t threads) {
    *context = (pt_context){.model = model, .tape.precision = model->precision};
    pontis_error *err = pt_pool_new(threads, &context->tape.pool);
    if (!err) err = pt_input_reader_init(&context->reader, &model->inputs);
    if (!err) err = pt_input_reader_init(&context->edge_reader, &model->edge_inputs.columns);
    if (!err) err = pt_input_reader_init(&context->example_reader, &model->example_inputs.columns);
    return err || !model->device ? err : pt_tape_use_device(&context->tape, model->device);
}

void pt_context_close(pt_context *context) {
    pt_input_reader_free(&context->reader);
    pt_input_reader_free(&context->edge_reader);
    pt_input_reader_free(&context->example_reader);
    pontis_blocks_free(context->refreshed);
    pt_tape_free(&context->tape);
    pt_pool_free(context->tape.pool);
}

static pontis_error *check_stop(void *unused) {
    (void)unused;
    return pt_check_stop();
}

void pt_forward_begin(pt_forward *forward, pt_context *context, const pt_batch *batch) {
    const pt_model *model = context->model;
    pt_tape *tape = &context->tape;
    pt_tape_begin(tape, batch->training);
    /* All scoring, ranking and exporting comes through here. Training has a watch of its own. */
    if (!batch->training) {
        pt_tape_fail(tape, pt_check_stop());
        tape->watch = pt_watch_from_now(check_stop, NULL);
    }
    if (batch->staging) pt_tape_send_ahead(tape, batch->staging);
    *forward = (pt_forward){.context = context,
                            .batch = batch,
                            .net = pt_model_net(model, tape),
                            .lookups = {.tape = tape, .variables = context->variables},
                            .tally.seeds = batch->count};
    forward->net.dropout_key = pt_subkey(pt_subkey(model->settings->seed, PT_DROPOUT_STREAM), batch->number);
}

pt_tensor *pt_forward_inputs(pt_forward *forward) {
    const pt_batch *batch = forward->batch;
    pt_net *net = &forward->net;
    if (batch->model->architecture->reads_only_ids) return pt_cold_rows_read(forward);
    pt_input_nodes nodes = {.fetched = &batch->inputs,
                            .nodes = batch->nodes,
                            .count = batch->node_count,
                            .batch_count = batch->node_count};
    if (net->history) {
        nodes.nodes = net->history->merged.nodes;
        nodes.count = net->history->merged.edges.sources;
        nodes.origins = net->history->origins;
    }
    pt_tensor *rows =
        pt_inputs_read(&forward->context->reader, &nodes, net->weights, &forward->lookups, net->dropout_key);
    if (batch->model->skips_input_dropout) net->undropped = rows;
    return rows;
}

void pt_forward_set_edges(pt_forward *forward, size_t first) {
    const pt_batch *batch = forward->batch;
    pt_net *net = &forward->net;
    const size_t hops = batch->blocks ? pontis_blocks_hops(batch->blocks) : 0;
    pt_adjacency *edges = pt_tape_zeros(net->tape, net->layers, sizeof *edges);
    net->edges = edges;
    if (batch->edges)
        net->edge_rows = (pt_tensor **)pt_tape_alloc(net->tape, net->layers, sizeof(pt_tensor *));
    for (size_t hop = 0; !net->tape->error && hop < hops; hop++) {
        edges[first + hops - 1 - hop] = pt_blocks_edges(batch->blocks, hop);
        if (batch->edges)
            net->edge_rows[first + hops - 1 - hop] =
                pt_edge_list_read(&batch->edges[hop], &forward->context->edge_reader, net->weights,
                                  &forward->lookups, net->dropout_key);
    }
}

pt_tensor *pt_forward_rows(pt_forward *forward) {
    pt_net *net = &forward->net;
    pt_tensor *features = pt_forward_inputs(forward);
    if (net->history)
        net->edges = pt_history_edges(net->history);
    else
        pt_forward_set_edges(forward, 0);
    return net->tape->error ? &net->tape->empty : pt_forward_pool(forward, pt_net_forward(net, features));
}

pt_tensor *pt_forward_pool(pt_forward *forward, pt_tensor *rows) {
    const pt_learning_task *task = forward->batch->model->task;
    return task->pool && !forward->net.tape->error ? task->pool(forward, rows) : rows;
}

pt_tensor *pt_forward_head(pt_forward *forward, pt_tensor *rows) {
    const pt_learning_task *task = forward->batch->model->task;
    return task->head && !forward->net.tape->error ? task->head(forward, rows) : rows;
}

pt_tensor *pt_forward_outputs(pt_forward *forward) {
    return pt_forward_head(forward, pt_forward_rows(forward));
}

pt_tensor *pt_forward_losses(pt_forward *forward, pt_outcome *outcome) {
    pt_tape *tape = forward->net.tape;
    pt_tensor *rows = pt_forward_outputs(forward);
    pt_tensor *losses = tape->error ? rows : forward->batch->model->task->loss(forward, rows);
    *outcome = (pt_outcome){.loss_count = losses->rows * losses->cols, .predictions = forward->predictions};
    if (forward->predictions.count) outcome->outputs = pt_download_later(tape, forward->predictions.outputs);
    outcome->losses = pt_download_later(tape, losses);
    if (forward->batch->model->device) outcome->mark = pt_device_mark(forward->batch->model->device);
    return losses;
}

pontis_error *pt_outcome_count(const pt_outcome *outcome, pt_device *device, pt_tally *tally,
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
