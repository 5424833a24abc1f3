#include "trainer/trainer.h"

#include <math.h>
#include <string.h>

#include "common/clock.h"
#include "common/progress.h"
#include "graph_engine/format/schema.h"
#include "sampler/random.h"
#include "trainer/loader_plan.h"
#include "trainer/nn/matmul.h"

/* A batch in use and two on their way keep the arithmetic busy, and each holds a matrix of features. */
#define USUAL_PREFETCH 2

/* What the user's seed is split into. Splits' batches use their own numbers. */
enum { WEIGHTS_STREAM = PONTIS_SPLIT_TEST + 1, DROPOUT_STREAM };

pontis_error *pt_trainer_init(pt_trainer *trainer, pt_settings *settings) {
    pontis_error *err = NULL;
    *trainer =
        (pt_trainer){.settings = settings, .model = pt_catalog_find(&pt_models, settings->model, &err)};
    if (!err) trainer->task = pt_catalog_find(&pt_tasks, settings->task, &err);
    if (!err && settings->aggregator && strcmp(settings->aggregator, trainer->model->coefficients) != 0)
        err = PT_ERROR(PT_EINVAL, "%s has no aggregator \"%s\"", settings->model, settings->aggregator);
    return err;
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

pontis_error *pt_trainer_open(pt_trainer *trainer, pontis_graph *graph, size_t threads) {
    pt_settings *settings = trainer->settings;
    trainer->graph = graph;
    if (!threads) threads = pt_cpu_count();
    pontis_error *err = trainer->task->open(&trainer->objective, graph, settings);
    if (!err) err = pt_inputs_choose(&trainer->inputs, graph, settings);
    if (!err) err = pt_pool_new(PT_MIN(threads, PT_MOST_MATMUL_THREADS), &trainer->tape.pool);
    if (!err)
        err = pt_model_initialize(trainer->model, net_of(trainer), trainer->inputs.width,
                                  pt_subkey(settings->seed, WEIGHTS_STREAM));

    return err;
}

void pt_trainer_close(pt_trainer *trainer) {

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
        {"coefficients", trainer->model->coefficients},
        {"edge_types", settings->edge_types},
        {"weighted", settings->weighted ? "true" : NULL},
        {"replace", settings->replace ? "true" : NULL},
        {0},
    };
    plan.fanouts = settings->fanouts;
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
    const pt_loader_plan plan = {
        .batch_size = trainer->settings->batch_size, .first_batch = first_batch, .epochs = epochs};
    return open_loader(trainer, PONTIS_SPLIT_TRAIN, plan, out);
}

static const pt_adjacency *edges_by_layer(pt_tape *tape, const pontis_blocks *blocks) {
    const size_t hops = pontis_blocks_hops(blocks);
    pt_adjacency *edges = pt_tape_alloc(tape, hops, sizeof *edges);
    for (size_t hop = 0; edges && hop < hops; hop++)
        edges[hops - 1 - hop] =
            (pt_adjacency){.rows = pontis_blocks_rows(blocks, hop),
                           .sources = pontis_blocks_rows(blocks, hop + 1),
                           .offsets = pontis_blocks_offsets(blocks, hop),
                           .neighbors = pontis_blocks_neighbors(blocks, hop),
                           .coefficients = pontis_blocks_coefficients(blocks, hop),
                           .self_coefficients = pontis_blocks_self_coefficients(blocks, hop)};
    return edges;
}

/* The forward pass and, in training, the backward one. */
static pontis_error *run_batch(pt_trainer *trainer, const pontis_batch *batch, bool training, pt_tally *out) {
    pt_tape *tape = &trainer->tape;
    const pontis_blocks *blocks = pontis_batch_blocks(batch);
    *out = (pt_tally){.seeds = pontis_blocks_rows(blocks, 0)};
    pt_tape_begin(tape, training);
    pt_net net = net_of(trainer);
    net.edges = edges_by_layer(tape, blocks);
    net.dropout_key =
        pt_subkey(pt_subkey(trainer->settings->seed, DROPOUT_STREAM), pontis_batch_number(batch));
    pt_tensor *features = pt_inputs_read(&trainer->inputs, trainer->graph, batch, tape);
    if (tape->error) return pt_tape_end(tape);

    pt_tensor *losses = trainer->objective.judge(tape, trainer->model->forward(&net, features), batch, out);
    for (size_t i = 0; i < losses->rows; i++) out->loss += losses->values[i];
    if (!isfinite(out->loss))
        pt_tape_fail(tape,
                     PT_ERROR(PT_EDATA, "the loss is not finite: lower --learning_rate, or look for huge or "
                                        "NaN feature values"));
    if (training) pt_tape_backward(tape, losses);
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
    const pt_loader_plan plan = {.batch_size = scoring_batch_size(trainer->settings->batch_size),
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
