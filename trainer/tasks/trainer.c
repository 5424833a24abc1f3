/* Putting a model and a task together. pass.c runs them. */
#include "trainer/tasks/trainer.h"

#include <string.h>

#include "common/base/log.h"
#include "trainer/models/relations.h"
#include "trainer/nn/cpu/matmul.h"
#include "trainer/nn/cuda/backend.h"
#include "trainer/tasks/edge_labels.h"
#include "trainer/tasks/temporal.h"

/* A batch in use and two on their way keep the arithmetic busy, and each holds the rows that it fetched. */
#define USUAL_PREFETCH 2
#define MAX_DEVICE_PREFETCH 32
#define WEIGHTS_STREAM (PONTIS_SPLIT_TEST + 1) /* the splits' batches use their own numbers */

static const char encoder_options[] =
    "fanouts features normalize_features standardize id_embedding embedding_dim "
    "replace eval_fanouts eval_edge_types dropout";

static pontis_error *choose_sampling(pt_trainer *trainer, bool training) {
    const pt_settings *settings = trainer->settings;
    pt_sampling *sampling = &trainer->sampling[training];
    const char *types =
        !training && settings->eval_edge_types ? settings->eval_edge_types : settings->edge_types;
    pt_named_value wanted[PT_COUNT(sampling->options)] = {{"edge_types", types},
                                                          {"weighted", settings->weighted ? "true" : NULL},
                                                          {"replace", settings->replace ? "true" : NULL}};
    pontis_error *err = trainer->model->plan(settings, training, wanted + 3);
    memcpy(sampling->options, wanted, sizeof wanted);
    sampling->fanouts = !training && settings->eval_fanouts ? settings->eval_fanouts : settings->fanouts;
    if (!training && !settings->eval_fanouts && trainer->model->scores_on_all)
        sampling->fanouts = pt_all_fanouts(trainer->layers);
    /* The sampler refuses to draw all neighbours with replacement. */
    if (sampling->fanouts != settings->fanouts && pt_fanouts_have_all(sampling->fanouts))
        sampling->options[2].value = NULL;
    if (!err && pt_fanout_hops(sampling->fanouts) != trainer->layers)
        err = PT_ERROR(PT_EINVAL, "--eval_fanouts %s must have an entry for each of the model's %zu layers",
                       sampling->fanouts, trainer->layers);
    return err;
}

static pontis_error *find_task(pt_trainer *trainer) {
    pt_settings *settings = trainer->settings;
    const pt_model *model = trainer->model;
    pontis_error *err = pt_settings_suggest(settings, model->defaults);
    const pt_named_task *named = err ? NULL : pt_catalog_find(&pt_tasks, settings->task, &err);
    if (err) return err;
    for (const pt_named_value *usual = model->defaults; model->task && usual->name; usual++)
        if (!strcmp(usual->name, "task") && strcmp(usual->value, settings->task) != 0)
            return PT_ERROR(PT_EINVAL, "%s learns only --task %s", settings->model, usual->value);
    trainer->task = model->task ? model->task : named->task;
    return pt_settings_suggest(settings, trainer->task->defaults);
}

pontis_error *pt_trainer_init(pt_trainer *trainer, pt_settings *settings) {
    pontis_error *err = NULL;
    *trainer = (pt_trainer){.settings = settings};
    const pt_named_model *named = pt_catalog_find(&pt_models, settings->model, &err);
    if (err) return err;
    const pt_model *model = trainer->model = named->model;
    err = find_task(trainer);
    if (err) return err;
    const char *const taken[] = {model->options, trainer->task->options,
                                 model->layer ? encoder_options : NULL};
    err = pt_settings_refuse_idle(settings, taken, PT_COUNT(taken));
    if (!err && model->keeps_history && (settings->temporal || trainer->task != &pt_node_task))
        err = PT_ERROR(
            PT_EINVAL,
            "%s stores rows that have seen every edge, so it learns only --task node, without --temporal",
            settings->model);
    trainer->layers = model->layer ? pt_fanout_hops(settings->fanouts) : 0;
    for (size_t training = 0; !err && model->layer && training < 2; training++)
        err = choose_sampling(trainer, training);
    return err;
}

pontis_error *pt_trainer_use_device(pt_trainer *trainer, pt_device *device) {
    if (device && trainer->task->learn)
        return PT_ERROR(PT_EINVAL,
                        "%s is a skip-gram model, and those run only on the CPU: leave out --device",
                        trainer->settings->model);
    trainer->device = device;
    return NULL;
}

pontis_error *pt_trainer_offer_metrics(pt_trainer *trainer, unsigned offered, pt_metric_kind usual) {
    return pt_metrics_choose(offered, usual, trainer->settings->metric, trainer->settings->hits,
                             &trainer->objective.metrics);
}

/* A model of one layer has no hidden one to keep. */
static pontis_error *open_history(pt_trainer *trainer) {
    const pt_settings *settings = trainer->settings;
    pt_sampling *sampling = &trainer->sampling[true];
    if (!trainer->model->keeps_history || trainer->layers == 1) return NULL;
    trainer->history = (pt_history_plan){.hidden_layers = trainer->layers - 1,
                                         .refresh = settings->refresh,
                                         .keeps_gradients = settings->history_gradients,
                                         .gradient_max_age = settings->gradient_max_age};
    pontis_error *err = pt_history_declare(&trainer->history, &trainer->weights, settings->dim);
    if (!err)
        err = pt_refresher_open(&trainer->refresher, trainer->graph, sampling->fanouts, sampling->options);
    sampling->fanouts = trainer->refresher.fanout;
    return err;
}

/* An empty batch of each kind: or a mistake in the fan-outs would show only once files have been written. */
static pontis_error *try_sampling(const pt_trainer *trainer) {
    pontis_error *err = NULL;
    for (size_t training = 0; !err && training < 2; training++) {
        pt_batch batch;
        err = pt_batch_init(&batch, trainer, training);
        if (!err) err = pt_batch_fetch(&batch, NULL);
        pt_batch_free(&batch);
    }
    return err;
}

/* Options that suit the model, but not this graph or depth. One file of options may serve several. */
static void warn_of_idle_options(const pt_trainer *trainer) {
    const pt_settings *settings = trainer->settings;
    const pt_inputs *inputs = &trainer->inputs;
    size_t numbers = 0, embeddings = 0;
    for (size_t i = 0; i < inputs->layout_count; i++) {
        numbers += inputs->layouts[i].numbers;
        embeddings += inputs->layouts[i].embeddings;
    }
    const bool has_hidden = trainer->layers > 1;
    static const char no_numbers[] = "no input is a dense column", one_layer[] = "the model has one layer";
    const struct {
        const char *name, *reason;
        bool is_idle;
    } options[] = {
        {"standardize", no_numbers, settings->standardize && !numbers},
        {"normalize_features", no_numbers, settings->normalize_features && !numbers},
        {"embedding_dim", "no input is learned",
         pt_options_given(&settings->model_options, "embedding_dim") && !embeddings},
        {"residual", one_layer, settings->residual && !has_hidden},
        {"history_gradients", one_layer, settings->history_gradients && !has_hidden},
        {"refresh", one_layer, pt_options_given(&settings->training_options, "refresh") && !has_hidden}};
    for (size_t i = 0; i < PT_COUNT(options); i++)
        if (options[i].is_idle)
            pt_log(PT_LOG_WARNING, "--%s has no effect: %s", options[i].name, options[i].reason);
}

static pontis_error *move_to_device(pt_trainer *trainer) {
    pontis_error *err = pt_weights_use_device(&trainer->weights, trainer->device);
    if (!err && trainer->layers) err = pt_staging_pool_new(trainer->device, &trainer->staging);
    return err ? err : pt_tape_use_device(&trainer->tape, trainer->device);
}

pontis_error *pt_trainer_open(pt_trainer *trainer, pontis_graph *graph, size_t threads) {
    pt_settings *settings = trainer->settings;
    trainer->graph = graph;
    if (trainer->task == &pt_node_task && !settings->weighted) pontis_graph_shed_edge_weights(graph);
    trainer->objective.state = pt_arena_alloc(&trainer->objective.memory, 1, trainer->task->state_bytes + 1);
    if (!trainer->objective.state) return pt_out_of_memory();
    pontis_error *err =
        pt_pool_new(PT_MIN(threads ? threads : pt_cpu_count(), PT_MAX_MATMUL_THREADS), &trainer->tape.pool);
    if (!err) err = pt_temporal_choose(trainer);
    if (!err) err = pt_edge_labels_check(trainer);
    if (!err) err = trainer->task->open(trainer);
    if (!err && trainer->layers) err = pt_inputs_open(trainer);
    if (!err && trainer->model->has_relations)
        err = pt_relations_choose(graph, settings, trainer->saved != NULL, &trainer->objective.memory,
                                  &trainer->relations);
    if (!err) err = open_history(trainer);
    if (!err) err = try_sampling(trainer);
    if (!err) err = pt_temporal_check(trainer);
    if (err) return err;
    if (trainer->layers && !trainer->saved) warn_of_idle_options(trainer);
    pt_pass pass;
    pt_pass_begin(&pass, trainer, &(pt_batch){.trainer = trainer});
    err = pt_model_initialize(trainer->model, pass.net, trainer->inputs.width,
                              pt_subkey(settings->seed, WEIGHTS_STREAM));
    return err || !trainer->device ? err : move_to_device(trainer);
}

void pt_trainer_close(pt_trainer *trainer) {
    if (trainer->objective.state && trainer->task->close) trainer->task->close(trainer->objective.state);
    pt_arena_free(&trainer->objective.memory);
    pt_refresher_close(&trainer->refresher);
    pt_weights_free(&trainer->weights);
    pt_tape_free(&trainer->tape);
    pt_staging_pool_free(trainer->staging);
    pt_pool_free(trainer->tape.pool);
    pt_statistics_free(&trainer->statistics);
    pt_inputs_free(&trainer->inputs);
}

size_t pt_trainer_prefetch(const pt_trainer *trainer) {
    if (trainer->settings->prefetch) return trainer->settings->prefetch;
    /* A device leaves all threads free to sample, and needs them. */
    const size_t threads = trainer->device ? pt_pool_threads(trainer->tape.pool) : 0;
    return PT_MAX(USUAL_PREFETCH, PT_MIN(threads, MAX_DEVICE_PREFETCH));
}
