#include "trainer/trainer.h"

#include <math.h>
#include <string.h>

#include "common/clock.h"
#include "common/progress.h"
#include "graph_engine/format/schema.h"
#include "sampler/random.h"
#include "trainer/nn/matmul.h"

/* A batch in use and two on their way keep the arithmetic busy, and each holds a matrix of features. */
#define USUAL_PREFETCH 2

/* What the user's seed is split into. Splits' batches use their own numbers. */
enum { WEIGHTS_STREAM = PONTIS_SPLIT_TEST + 1, DROPOUT_STREAM, REFRESH_STREAM };

static pontis_error *refuse_idle_options(const pt_model *model, const pt_settings *settings) {
    const pt_options *training = &settings->training_options;
    if (!model->keeps_history && (settings->history_gradients || pt_options_given(training, "refresh")))
        return PT_ERROR(PT_EINVAL,
                        "%s keeps no history, so it takes neither --refresh nor --history_gradients",
                        settings->model);
    if (!settings->history_gradients && pt_options_given(training, "gradient_max_age"))
        return PT_ERROR(PT_EINVAL, "--gradient_max_age needs --history_gradients");
    return NULL;
}

pontis_error *pt_trainer_init(pt_trainer *trainer, pt_settings *settings) {
    pontis_error *err = NULL;
    *trainer =
        (pt_trainer){.settings = settings, .model = pt_catalog_find(&pt_models, settings->model, &err)};
    if (!err) trainer->task = pt_catalog_find(&pt_tasks, settings->task, &err);
    if (!err && settings->aggregator && strcmp(settings->aggregator, trainer->model->coefficients) != 0)
        err = PT_ERROR(PT_EINVAL, "%s has no aggregator \"%s\"", settings->model, settings->aggregator);
    return err ? err : refuse_idle_options(trainer->model, settings);
}

static pt_net net_of(pt_trainer *trainer) {
    const pt_settings *settings = trainer->settings;
    return (pt_net){.tape = &trainer->tape,
                    .weights = &trainer->weights,
                    .layers = pt_settings_layers(settings),
                    .dim = settings->dim,
                    .outputs = trainer->objective.outputs,
                    .dropout = settings->dropout};
}

static void choose_sampling(pt_trainer *trainer) {
    const pt_settings *settings = trainer->settings;
    const pt_named_value sampling[PT_COUNT(trainer->sampling)] = {
        {"coefficients", trainer->model->coefficients},
        {"edge_types", settings->edge_types},
        {"weighted", settings->weighted ? "true" : NULL},
        {"replace", settings->replace ? "true" : NULL},
        {0},
    };
    memcpy(trainer->sampling, sampling, sizeof sampling);
}

/* A model of one layer has no hidden one to keep. */
static pontis_error *open_history(pt_trainer *trainer) {
    const pt_settings *settings = trainer->settings;
    const size_t hidden_layers = pt_settings_layers(settings) - 1;
    if (!trainer->model->keeps_history || !hidden_layers) return NULL;
    trainer->history = (pt_history_plan){.hidden_layers = hidden_layers,
                                         .refresh = settings->refresh,
                                         .keeps_gradients = settings->history_gradients,
                                         .gradient_max_age = settings->gradient_max_age};
    pontis_error *err = pt_history_declare(&trainer->history, &trainer->weights, settings->dim);
    return err ? err
               : pt_refresher_open(&trainer->refresher, trainer->graph, settings->fanouts, trainer->sampling);
}

pontis_error *pt_trainer_open(pt_trainer *trainer, pontis_graph *graph, size_t threads) {
    pt_settings *settings = trainer->settings;
    trainer->graph = graph;
    if (!threads) threads = pt_cpu_count();
    choose_sampling(trainer);
    pontis_error *err = trainer->task->open(&trainer->objective, graph, settings);
    if (!err) err = pt_inputs_choose(&trainer->inputs, graph, settings, &trainer->weights);
    if (!err) err = open_history(trainer);
    if (!err) err = pt_pool_new(PT_MIN(threads, PT_MOST_MATMUL_THREADS), &trainer->tape.pool);
    if (!err)
        err = pt_model_initialize(trainer->model, net_of(trainer), trainer->inputs.width,
                                  pt_subkey(settings->seed, WEIGHTS_STREAM));
    return err;
}

void pt_trainer_close(pt_trainer *trainer) {
    pt_refresher_close(&trainer->refresher);
    pt_weights_free(&trainer->weights);
    pt_tape_free(&trainer->tape);
    pt_pool_free(trainer->tape.pool);
    pt_objective_free(&trainer->objective);
    pt_inputs_free(&trainer->inputs);
}

size_t pt_trainer_prefetch(const pt_trainer *trainer) {
    return trainer->settings->prefetch ? trainer->settings->prefetch : USUAL_PREFETCH;
}

static pontis_error *open_loader(const pt_trainer *trainer, pontis_split split, pt_loader_plan plan,
                                 pontis_loader **out) {
    const pt_settings *settings = trainer->settings;
    const pt_named_value options[] = {
        {"node_types", trainer->objective.node_types.data},
        {"node_splits", pt_split_names[split]},
        {"on_request", plan.epochs ? NULL : "true"},
        {"labels", "true"},
        {"features", settings->features},
        {0},
    };
    plan.sampling = trainer->sampling;
    plan.seed = pt_subkey(settings->seed, split);
    plan.prefetch = pt_trainer_prefetch(trainer);
    return pt_loader_open(trainer->graph, &plan, options, out);
}

pontis_error *pt_trainer_batches(const pt_trainer *trainer, uint64_t first_batch, uint64_t epochs,
                                 pontis_loader **out) {
    *out = NULL;
    if (!trainer->objective.seeds[PONTIS_SPLIT_TRAIN])
        return PT_ERROR(PT_EDATA,
                        "no labelled node is in the train split: give the node table a \"split\" column "
                        "of train, valid and test");
    const pt_settings *settings = trainer->settings;
    const pt_loader_plan plan = {.fanouts = trainer->history.hidden_layers ? trainer->refresher.fanout
                                                                           : settings->fanouts,
                                 .batch_size = settings->batch_size,
                                 .first_batch = first_batch,
                                 .epochs = epochs};
    return open_loader(trainer, PONTIS_SPLIT_TRAIN, plan, out);
}

static const pt_adjacency *edges_by_layer(pt_tape *tape, const pontis_blocks *blocks) {
    const size_t hops = pontis_blocks_hops(blocks);
    pt_adjacency *edges = pt_tape_alloc(tape, hops, sizeof *edges);
    for (size_t hop = 0; edges && hop < hops; hop++) edges[hops - 1 - hop] = pt_blocks_hop(blocks, hop).edges;
    return edges;
}

static uint64_t batch_key(const pt_trainer *trainer, uint64_t stream, const pontis_batch *batch) {
    return pt_subkey(pt_subkey(trainer->settings->seed, stream), pontis_batch_number(batch));
}

/* Sets the net's edges, and gives the input of its first layer. */
static pt_tensor *feed(pt_trainer *trainer, const pontis_batch *batch, pt_net *net, pt_lookups *lookups) {
    const pontis_blocks *blocks = pontis_batch_blocks(batch);
    const size_t count = pontis_blocks_rows(blocks, pontis_blocks_hops(blocks));
    pt_input_nodes nodes = {trainer->graph, batch, pontis_blocks_nodes(blocks), count, count, NULL};
    pt_history *history = net->history;
    if (history) {
        pt_refresh(&trainer->refresher, history, batch_key(trainer, REFRESH_STREAM, batch));
        nodes.nodes = history->merged.nodes;
        nodes.count = history->merged.edges.sources;
        nodes.origins = history->origins;
    }
    pt_tensor *features = pt_inputs_read(&trainer->inputs, &nodes, lookups);
    net->edges = history ? pt_history_edges(history) : edges_by_layer(net->tape, blocks);
    return features;
}

static void learn_from(pt_trainer *trainer, const pt_net *net, pt_lookups *lookups, pt_tensor *losses) {
    if (net->history)
        pt_history_backward(net->history, losses);
    else
        pt_tape_backward(net->tape, losses);
    pt_lookups_write_gradients(lookups);
    /* With history, the layers share the first one's edges. */
    for (size_t layer = 0; layer < (net->history ? 1 : net->layers); layer++)
        trainer->sampled_edges += pt_edge_count(&net->edges[layer]);
}

/* The forward pass and, in training, the backward one. */
static pontis_error *run_batch(pt_trainer *trainer, const pontis_batch *batch, bool training, pt_tally *out) {
    pt_tape *tape = &trainer->tape;
    const pontis_blocks *blocks = pontis_batch_blocks(batch);
    *out = (pt_tally){.seeds = pontis_blocks_rows(blocks, 0)};
    pt_tape_begin(tape, training);
    pt_lookups lookups = {.tape = tape, .variables = trainer->variables};
    pt_history history = {&trainer->history, &lookups, pontis_batch_number(batch) + 1,
                          .batch = pt_blocks_hop(blocks, 0)};
    pt_net net = net_of(trainer);
    net.dropout_key = batch_key(trainer, DROPOUT_STREAM, batch);
    net.history = training && trainer->history.hidden_layers ? &history : NULL;
    pt_tensor *features = feed(trainer, batch, &net, &lookups);
    if (tape->error) return pt_tape_end(tape);

    pt_tensor *losses = trainer->objective.judge(tape, trainer->model->forward(&net, features), batch, out);
    for (size_t i = 0; i < losses->rows; i++) out->loss += losses->values[i];
    if (!isfinite(out->loss))
        pt_tape_fail(tape,
                     PT_ERROR(PT_EDATA, "the loss is not finite: lower --learning_rate, or look for huge or "
                                        "NaN feature values"));
    if (training) learn_from(trainer, &net, &lookups, losses);
    return pt_tape_end(tape);
}

pontis_error *pt_trainer_learn(pt_trainer *trainer, const pontis_batch *batch, pt_tally *tally) {
    pt_tally own = {0};
    pontis_error *err = run_batch(trainer, batch, true, &own);
    pt_tally_add(tally, &own);
    return err;
}

/* Small batches repeat work on shared neighbours, but may have been chosen to save memory. */
static uint64_t scoring_batch_size(uint64_t batch_size) {
    return PT_MAX(batch_size, PT_MIN(4 * batch_size, 512));
}

pontis_error *pt_trainer_score(pt_trainer *trainer, pontis_split split, uint64_t most_batches,
                               pt_tally *out) {
    *out = (pt_tally){0};
    const uint64_t seeds = trainer->objective.seeds[split];
    if (!seeds) return NULL;
    const pt_loader_plan plan = {.fanouts = trainer->settings->fanouts,
                                 .batch_size = scoring_batch_size(trainer->settings->batch_size),
                                 .epochs = 1};
    pontis_loader *loader = NULL;
    pontis_error *err = pt_variables_pull(trainer->variables);
    if (!err) err = open_loader(trainer, split, plan, &loader);
    pt_progress progress;
    pt_progress_start(&progress, split == PONTIS_SPLIT_VALID ? "validating" : "testing", "nodes", seeds);
    const double quiet_until = progress.started + 1; /* or it would flicker over the training's bar */
    progress.next_report = PT_MAX(progress.next_report, quiet_until);
    for (uint64_t done = 0; !err && done < most_batches; done++) {
        const pontis_batch *batch = NULL;
        pt_tally part = {0};
        err = pontis_loader_next(loader, &batch);
        if (!batch) break;
        err = run_batch(trainer, batch, false, &part);
        pt_tally_add(out, &part);
        pt_progress_add(&progress, part.seeds, NULL);
    }
    if (pt_now() >= quiet_until) pt_progress_finish(&progress);
    pontis_loader_free(loader);
    return pt_error_prefix(err, "scoring the %s nodes", pt_split_names[split]);
}
