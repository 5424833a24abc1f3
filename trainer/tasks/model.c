#include "trainer/tasks/model.h"

#include "client/queries/shard_pass.h"
#include "common/base/log.h"
#include "graph_engine/format/graph_sets.h"
#include "trainer/models/relations.h"
#include "trainer/tasks/catalog.h"
#include "trainer/tasks/cold_rows.h"
#include "trainer/tasks/conditions.h"
#include "trainer/tasks/edge_labels.h"
#include "trainer/tasks/events.h"
#include "trainer/tasks/learned_examples.h"
#include "trainer/tasks/temporal.h"

/* A batch in use and two on their way keep the arithmetic busy, and each holds the rows that it fetched. */
#define USUAL_PREFETCH 2
#define MAX_DEVICE_PREFETCH 32
#define NARROWEST_DROPPED 256 /* numbers: a bag of words or a text's embedding, and no table */

static const char encoder_options[] = "fanouts replace eval_fanouts eval_edge_types dropout";
static const char input_options[] =
    "features numerical categorical normalize_features standardize id_embedding embedding_dim";

/* "all" for each layer. */
static const char *all_fanouts(pt_model *model) {
    const char *text = "all";
    for (size_t layer = 1; text && layer < model->layers; layer++)
        text = pt_arena_printf(&model->objective.memory, "%s,all", text);
    return text;
}

static pontis_error *choose_sampling(pt_model *model, bool training) {
    const pt_settings *settings = model->settings;
    pt_sampling *sampling = &model->batches.sampling[training];
    const char *types =
        !training && settings->eval_edge_types ? settings->eval_edge_types : settings->edge_types;
    const char *fanouts = training                             ? settings->fanouts
                          : settings->eval_fanouts             ? settings->eval_fanouts
                          : model->architecture->scores_on_all ? all_fanouts(model)
                                                               : settings->fanouts;
    const bool has_edge_inputs = model->batches.edge_inputs;
    const bool has_times = model->edge_inputs.clock || (model->task->has_pair_head && settings->temporal);
    enum {
        EDGE_TYPES,
        EDGE_SPLITS,
        EDGE_WHERE,
        WEIGHTED,
        REPLACE,
        ORDER,
        WITH_EDGES,
        WITH_TYPES,
        WITH_WEIGHTS,
        WITH_TIMES,
        PLANNED
    };
    *sampling = (pt_sampling){
        .options = {[EDGE_TYPES] = {"edge_types", types},
                    /* A graph of a set is seen whole, whatever split its edges were given. */
                    [EDGE_SPLITS] = {"edge_splits", model->task->pool ? "train,valid,test" : NULL},
                    [EDGE_WHERE] = {"edge_where", settings->edge_where},
                    [WEIGHTED] = {"weighted", settings->weighted ? "true" : NULL},
                    [ORDER] = {"order", settings->recent ? "recent" : NULL},
                    [WITH_EDGES] = {"with_edges", has_edge_inputs ? "true" : NULL},
                    [WITH_TYPES] = {"with_types", has_edge_inputs ? "true" : NULL},
                    [WITH_WEIGHTS] = {"with_weights", model->edge_inputs.reads_weights ? "true" : NULL},
                    [WITH_TIMES] = {"with_times", has_times ? "true" : NULL}}};
    const pt_architecture *architecture = model->architecture;
    pontis_error *err =
        architecture->plan ? architecture->plan(settings, training, &sampling->options[PLANNED]) : NULL;
    if (!err) err = pt_fanouts_parse(fanouts, &model->objective.memory, &sampling->fanouts);
    if (err) return err;
    /* The sampler refuses to draw all neighbours with replacement. */
    const bool replaces = settings->replace && (fanouts == settings->fanouts || !sampling->fanouts.has_all);
    sampling->options[REPLACE] = (pt_named_value){"replace", replaces ? "true" : NULL};
    if (training) model->layers = sampling->fanouts.hop_count;
    if (!model->layers) return PT_ERROR(PT_EINVAL, "--fanouts must have an entry for each layer");
    if (sampling->fanouts.hop_count == model->layers) return NULL;
    return PT_ERROR(PT_EINVAL, "--eval_fanouts %s must have an entry for each of the model's %zu layers",
                    fanouts, model->layers);
}

/* `only` is the task of a model that has no other. */
static pontis_error *find_task(pt_model *model, const pt_learning_task *only) {
    pt_settings *settings = model->settings;
    pontis_error *err = pt_settings_suggest(settings, model->architecture->defaults);
    const pt_named_task *named = err ? NULL : pt_catalog_find(&pt_tasks, settings->task, &err);
    if (err) return err;
    for (const pt_named_value *usual = model->architecture->defaults; only && usual->name; usual++)
        if (!strcmp(usual->name, "task") && strcmp(usual->value, settings->task) != 0)
            return PT_ERROR(PT_EINVAL, "%s learns only --task %s", settings->model, usual->value);
    model->task = only                                                  ? only
                  : named->task == &pt_link_task && settings->pair_head ? &pt_pair_link_task
                                                                        : named->task;
    return pt_settings_suggest(settings, model->task->defaults);
}

pontis_error *pt_model_init(pt_model *model, pt_settings *settings, pt_device *device,
                            pt_precision precision) {
    pontis_error *err = NULL;
    *model = (pt_model){.settings = settings, .device = device, .precision = precision};
    const pt_named_architecture *named = pt_catalog_find(&pt_models, settings->model, &err);
    if (err) return err;
    const pt_architecture *architecture = model->architecture = named->architecture;
    err = find_task(model, named->only_task);
    if (err) return err;
    const pt_learning_task *task = model->task;
    model->batches = (pt_batch_source){.settings = settings,
                                       .inputs = &model->inputs,
                                       .clock = &model->clock,
                                       .sees_only_train = task == &pt_link_task,
                                       .model = model,
                                       .own_bytes = task->batch_bytes,
                                       .prepare = task->prepare,
                                       .find_members = task->find_members,
                                       .release = task->release_batch};
    const char *const taken[] = {architecture->options, task->options,
                                 architecture->layer ? encoder_options : NULL,
                                 architecture->layer && !architecture->reads_only_ids ? input_options : NULL};
    err = pt_settings_refuse_unused(settings, taken, PT_COUNT(taken));
    if (!err && settings->time_window)
        err = pt_settings_suggest(settings, (const pt_named_value[]){{"temporal", "true"}, {0}});
    if (!err && settings->time_window && !settings->temporal)
        err =
            PT_ERROR(PT_EINVAL, "--time_window counts back from each example's time, so it needs --temporal");
    if (!err && architecture->keeps_history && (settings->temporal || task != &pt_node_task))
        err = PT_ERROR(
            PT_EINVAL,
            "%s stores rows that have seen every edge, so it learns only --task node, without --temporal",
            settings->model);
    if (!err && device && task->learn)
        err =
            PT_ERROR(PT_EINVAL, "%s is a skip-gram model, and those run only on the CPU: leave out --device",
                     settings->model);
    if (!err && precision != PT_FLOAT32 && task->learn)
        err = PT_ERROR(PT_EINVAL,
                       "%s is a skip-gram model, and those compute only in float32: leave out --precision",
                       settings->model);
    if (!err && architecture->layer) err = choose_sampling(model, true);
    return err || !architecture->layer ? err : choose_sampling(model, false);
}

pontis_error *pt_model_check_followed(const pt_model *model, const char *text) {
    for (const char *at = model->task->pool ? text : NULL; at && *at; at += strspn(at, ",+|: ")) {
        const size_t length = strcspn(at, ",+|: ");
        pt_short_text name;
        snprintf(name.text, sizeof name.text, "%.*s", (int)PT_MIN(length, sizeof name.text - 1), at);
        if (pt_is_membership(name.text))
            return PT_ERROR(PT_EINVAL,
                            "\"%s\" edges only say which nodes a graph has, so no layer follows them",
                            name.text);
        at += length;
    }
    return NULL;
}

pontis_error *pt_model_offer_metrics(pt_model *model, unsigned offered, pt_metric_kind usual) {
    return pt_metrics_choose(offered, usual, model->settings->metric, model->settings->hits,
                             &model->objective.metrics);
}

pontis_error *pt_model_options(pt_model *model, const pt_named_value *values, pontis_options **out) {
    pontis_error *err = pt_options_from(values, out);
    if (!err) err = pt_buffer_append(&model->options, (const void *)out, sizeof(pontis_options *));
    if (err) pontis_options_free(*out);
    return err;
}

pontis_error *pt_model_options_by_type(pt_model *model, const pt_named_value *values, pontis_options ***out) {
    const uint32_t types = pontis_type_count(model->graph, PONTIS_NODES);
    *out = (pontis_options **)pt_arena_alloc(&model->objective.memory, types, sizeof(pontis_options *));
    pontis_error *err = *out ? NULL : pt_out_of_memory();
    for (uint32_t type = 0; !err && type < types; type++) {
        err = pt_model_options(model, values, &(*out)[type]);
        if (!err) err = pt_options_set_type((*out)[type], model->graph, PONTIS_NODES, type);
    }
    return err;
}

pontis_error *pt_model_select_pass(pt_model *model, pontis_split split, pontis_entity entity,
                                   const pt_named_value *values) {
    pontis_options **pass = &model->objective.passes[split];
    const char *condition =
        entity == PONTIS_NODES ? model->settings->where : pt_target_condition(model->settings);
    pontis_error *err = pt_model_options(model, values, pass);
    if (!err && condition) err = pt_conditions_narrow_examples(model, split, entity, condition);
    return err ? err : pontis_pass_length(model->graph, entity, *pass, &model->objective.seeds[split]);
}

pontis_error *pt_model_read_pass(pt_batch *batch, pontis_entity entity) {
    const pt_model *model = batch->model;
    const pontis_options *pass = model->objective.passes[batch->split];
    pt_shard_turns turns = {.shards = model->settings->seed_shards,
                            .batch_size = model->settings->batch_size};
    if (!batch->training || turns.shards < 2)
        return pontis_pass_read(model->graph, entity, batch->first, batch->count, batch->pass_seed, pass,
                                batch->read);
    /* Through all epochs, a batch's shard is its number modulo the shards. */
    turns.first_shard = (batch->number - batch->first / turns.batch_size) % turns.shards;
    return pt_shard_pass_read(model->graph, entity, turns, batch->first, batch->pass_seed, pass, batch->read);
}

/* Training then samples only the first hop. A model of one layer has no hidden one to keep. */
static pontis_error *open_history(pt_model *model) {
    const pt_settings *settings = model->settings;
    pt_fanouts *fanouts = &model->batches.sampling[true].fanouts;
    if (!model->architecture->keeps_history || model->layers == 1) return NULL;
    model->history = (pt_history_plan){.hidden_layers = model->layers - 1,
                                       .refresh = settings->refresh,
                                       .float_type = settings->history_type,
                                       .keeps_gradients = settings->history_gradients,
                                       .gradient_max_age = settings->gradient_max_age};
    pontis_error *err = pt_history_declare(&model->history, &model->weights, settings->dim);
    return err ? err : pt_fanouts_parse(fanouts->hops[0].text, &model->objective.memory, fanouts);
}

/* An empty batch of each kind: or a mistake in the fan-outs would show only once files have been written. */
static pontis_error *try_sampling(const pt_model *model) {
    pontis_error *err = NULL;
    for (size_t training = 0; !err && training < 2; training++) {
        pt_batch batch;
        err = pt_batch_init(&batch, &model->batches, training);
        if (!err) err = pt_batch_fetch(&batch, NULL);
        pt_batch_free(&batch);
    }
    return err;
}

/* Options that suit the model, but not this graph or depth. One file of options may serve several. */
static void warn_of_idle_options(const pt_model *model) {
    const pt_settings *settings = model->settings;
    const pt_inputs *inputs = &model->inputs;
    size_t numbers = 0, embeddings = 0;
    for (size_t i = 0; i < inputs->layout_count; i++) {
        numbers += inputs->layouts[i].numbers;
        embeddings += inputs->layouts[i].embeddings;
    }
    const bool has_hidden = model->layers > 1;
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
        {"history_type", one_layer, settings->history_type && !has_hidden},
        {"refresh", one_layer, pt_options_given(&settings->training_options, "refresh") && !has_hidden}};
    for (size_t i = 0; i < PT_COUNT(options); i++)
        if (options[i].is_idle)
            pt_log(PT_LOG_WARNING, "--%s has no effect: %s", options[i].name, options[i].reason);
}

/* Dropout counts on other values to stand in for a dropped one, and a table's columns do not. The model would
 * learn a column only as 0 or scaled up, and so understate its effect on a prediction from the true value.
 * A projection spreads each number over all its outputs, and the scores of pairs predict no quantity. */
static bool skips_input_dropout(const pt_model *model) {
    const pt_inputs *inputs = &model->inputs;
    return model->task->labels_seeds && !inputs->is_typed && inputs->layouts->numbers &&
           inputs->layouts->numbers < NARROWEST_DROPPED;
}

/* What is sampled depends on them, so it is chosen again. */
static pontis_error *open_edge_inputs(pt_model *model, const pt_input_setup *setup) {
    const pt_settings *settings = model->settings;
    const bool has_names = settings->edge_features && *settings->edge_features,
               has_head = model->task->has_pair_head;
    pontis_error *err =
        (has_names || has_head || settings->time_window) && pontis_graph_has_edge_times(model->graph)
            ? pt_clock_set(&model->clock, setup)
            : NULL;
    if (!err && (has_names || has_head)) err = pt_events_require_directions(model);
    if (!err && has_names) {
        model->batches.edge_inputs = &model->edge_inputs;
        err = pt_edge_inputs_open(&model->edge_inputs, *setup, "edge_input", "--edge_features",
                                  settings->edge_features, &model->clock);
    }
    if (!err && has_head)
        err = pt_edge_inputs_open(&model->example_inputs, *setup, "example_input", "--example_features",
                                  settings->example_features, NULL);
    if (!err) err = choose_sampling(model, true);
    return err ? err : choose_sampling(model, false);
}

static pontis_error *open_parts(pt_model *model) {
    pt_input_setup setup = {.inputs = &model->inputs,
                            .graph = model->graph,
                            .settings = model->settings,
                            .weights = &model->weights,
                            .statistics = &model->statistics,
                            .saved = model->saved,
                            .is_warm_start = model->is_warm_start,
                            .is_on_device = model->device != NULL,
                            .reads_members = model->task->pool != NULL};
    model->objective.state = pt_arena_alloc(&model->objective.memory, 1, model->task->state_bytes + 1);
    pontis_error *err = model->objective.state ? pt_temporal_choose(model) : pt_out_of_memory();
    if (!err) err = pt_conditions_check(model);
    if (!err) err = pt_edge_labels_check(model);
    if (!err) err = model->task->open(model);
    if (!err && model->layers) err = pt_events_suggest_inputs(model);
    /* A dot product has nothing but the rows by which to know a partner. */
    setup.avoids_node_rows = setup.reads_members || (pt_learns_events(model) && model->settings->temporal &&
                                                     model->task != &pt_link_task);
    if (!err && model->layers)
        err = model->architecture->reads_only_ids ? pt_cold_rows_open(model) : pt_inputs_open(&setup);
    if (!err && model->layers) err = open_edge_inputs(model, &setup);
    if (!err && model->task == &pt_node_task && !model->settings->weighted && !model->batches.edge_inputs &&
        !model->settings->edge_where && !model->may_move)
        pontis_graph_shed_edge_weights(model->graph);
    if (!err && model->architecture->has_relations)
        err = pt_relations_choose(model->graph, model->settings, model->saved != NULL,
                                  &model->objective.memory, &model->relations);
    if (!err) err = pt_learned_examples_open(model);
    if (!err) err = open_history(model);
    if (!err) err = try_sampling(model);
    if (!err) err = pt_temporal_check(model);
    if (err) return err;
    if (model->layers && !model->saved) warn_of_idle_options(model);
    model->skips_input_dropout = skips_input_dropout(model);
    return NULL;
}

static pontis_error *make_weights(pt_model *model) {
    pt_tape tape = {0};
    pontis_error *err =
        pt_net_initialize(pt_model_net(model, &tape), &model->weights, model->inputs.width,
                          model->task->declare, pt_subkey(model->settings->seed, PT_WEIGHTS_STREAM));
    pt_tape_free(&tape);
    if (err || !model->device) return err;
    err = pt_weights_use_device(&model->weights, model->device);
    return err || !model->layers ? err : pt_staging_pool_new(model->device, &model->batches.staging);
}

pontis_error *pt_model_open(pt_model *model, pontis_graph *graph, yajl_val saved, bool is_warm_start,
                            size_t threads) {
    const pt_settings *settings = model->settings;
    model->graph = graph;
    model->saved = model->statistics.saved = saved;
    model->is_warm_start = is_warm_start;
    /* A device leaves all threads free to sample, and needs them. */
    const size_t samplers =
        model->device ? PT_MIN(threads ? threads : pt_cpu_count(), MAX_DEVICE_PREFETCH) : 0;
    model->batches.prefetch = settings->prefetch ? settings->prefetch : PT_MAX(USUAL_PREFETCH, samplers);
    pontis_error *err = pt_error_first(pontis_result_new(&model->read), pontis_result_new(&model->scratch));
    if (!err) err = open_parts(model);
    pontis_result_free(model->read);
    pontis_result_free(model->scratch);
    model->read = model->scratch = NULL;
    model->saved = model->statistics.saved = NULL;
    return err ? err : make_weights(model);
}

void pt_model_close(pt_model *model) {
    if (model->objective.state && model->task->close) model->task->close(model->objective.state);
    for (size_t i = 0; i < model->options.size / sizeof(pontis_options *); i++)
        pontis_options_free(((pontis_options **)model->options.data)[i]);
    pt_buffer_free(&model->options);
    pt_buffer_free(&model->objective.overlaps);
    pt_arena_free(&model->objective.memory);
    pt_weights_free(&model->weights);
    pt_staging_pool_free(model->batches.staging);
    pt_statistics_free(&model->statistics);
    pt_inputs_free(&model->inputs);
    pt_edge_inputs_free(&model->edge_inputs);
    pt_edge_inputs_free(&model->example_inputs);
}

void pt_model_view(const pt_model *model, pt_model *view) {
    *view = *model;
    view->batches.model = view;
    view->batches.inputs = &view->inputs;
    view->batches.clock = &view->clock;
    if (view->batches.edge_inputs) view->batches.edge_inputs = &view->edge_inputs;
    if (view->edge_inputs.clock) view->edge_inputs.clock = &view->clock;
}

void pt_model_look_at(pt_model *view, pontis_graph *graph) {
    view->graph = view->inputs.graph = graph;
    view->edge_inputs.columns.graph = view->example_inputs.columns.graph = graph;
}

uint64_t pt_model_version(const pt_model *model) {
    const pt_settings *settings = model->settings;
    return model->batches.edge_inputs || settings->recent || pt_learns_events(model) || settings->where ||
                   pt_target_condition(settings) || settings->time_window || model->task->pool ||
                   pontis_graph_version(model->graph)
               ? 2
               : pt_inputs_version(&model->inputs);
}

pontis_error *pt_model_batches(const pt_model *model, pontis_split split, pt_batches **out) {
    const pt_objective *objective = &model->objective;
    *out = NULL;
    if (objective->seeds[split]) return pt_batches_open(&model->batches, split, objective->seeds[split], out);
    return PT_ERROR(PT_EDATA, "%s",
                    objective->if_empty ? objective->if_empty : "there is nothing to learn from");
}

pt_net pt_model_net(const pt_model *model, pt_tape *tape) {
    return (pt_net){.architecture = model->architecture,
                    .tape = tape,
                    .weights = &model->weights,
                    .settings = model->settings,
                    .layers = model->layers,
                    .dim = model->settings->dim,
                    .outputs = model->task->head ? model->settings->dim : model->objective.outputs,
                    .head_outputs = model->objective.outputs,
                    .relations = model->relations,
                    .dropout = model->settings->dropout};
}
