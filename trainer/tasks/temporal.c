#include "trainer/tasks/temporal.h"

#include "client/queries/time_split.h"
#include "common/base/log.h"
#include "common/base/stop.h"
#include "trainer/tasks/pairs.h"

/* A model without cut-offs takes every type, and one that was not split may
 * go on into the test period. */
static pontis_error *refuse_later_types(pontis_graph *graph, const char *split_types, bool are_triples) {
    pt_period held_out, train;
    pontis_error *err = pt_edge_period(graph, split_types, PONTIS_SPLIT_TEST, &held_out);
    for (uint32_t type = 0; !err && type < pontis_type_count(graph, PONTIS_EDGES); type++) {
        if (pt_is_added_reverse(graph, type) ||
            pontis_graph_count(graph, PONTIS_EDGES, type, PONTIS_SPLIT_ANY) >
                pontis_graph_count(graph, PONTIS_EDGES, type, PONTIS_SPLIT_TRAIN))
            continue;
        const char *name = pontis_type_name(graph, PONTIS_EDGES, type);
        pt_buffer only = {0};
        err = pt_type_list_add(&only, name);
        if (!err) err = pt_edge_period(graph, only.data, PONTIS_SPLIT_TRAIN, &train);
        if (!err && train.last > held_out.first)
            err = PT_ERROR(
                PT_EINVAL,
                "the edges are split by time, but the train edges of the type \"%s\" go on into the "
                "held-out period: split that type too, or %s%s",
                name, are_triples ? "learn only --target_edge_type " : "leave it out of --edge_types",
                are_triples ? split_types : "");
        pt_buffer_free(&only);
    }
    return err;
}

static pontis_error *turn_on(pt_model *model) {
    pt_settings *settings = model->settings;
    const char *examples = model->task == &pt_node_task ? "nodes are split by time"
                           : model->task->has_pair_head ? "edges have times"
                                                        : "edges are split by time";
    pt_named_value unused[4] = {0};
    pontis_error *err = pt_options_set(&settings->model_options, "temporal", "true");
    if (err) return err;
    pontis_error *objection =
        !model->architecture->plan ? NULL : model->architecture->plan(settings, true, unused);
    if (objection || model->architecture->keeps_history || model->task == &pt_unsupervised_task)
        err = PT_ERROR(PT_EINVAL,
                       "the %s, and %s with --task %s cannot hide later edges from an example: "
                       "choose another --%s, or let examples see their future with --temporal=false",
                       examples, settings->model, settings->task,
                       model->task == &pt_unsupervised_task ? "task" : "model");
    else
        pt_log(PT_LOG_INFO, "the %s, so each sees the graph as of its own time (--temporal)", examples);
    pt_error_free(objection);
    return err;
}

typedef struct {
    pontis_entity entity;
    const char *types;
    bool may_be_held_out;
} example_kind;

static pontis_error *hide_the_future(pt_model *model, example_kind examples, int *is_split) {
    const pt_settings *settings = model->settings;
    const pontis_entity entity = examples.entity;
    const char *types = examples.types;
    pontis_options *sampling = NULL;
    pontis_error *err = examples.may_be_held_out
                            ? pontis_needs_cutoffs(model->graph, entity, types, NULL, NULL, is_split)
                            : NULL;
    if (!err && !*is_split && model->task->has_pair_head) { /* later events would tell of this one */
        pt_period train;
        err = pt_edge_period(model->graph, types, PONTIS_SPLIT_TRAIN, &train);
        *is_split = !err && train.first < train.last;
    }
    /* A learned row holds all of a node's train edges, so cut-offs would hide nothing from such a model. */
    const bool reads_only_ids = model->architecture->reads_only_ids;
    if (!err && *is_split && model->task->has_pair_head && model->saved)
        err = PT_ERROR(PT_EINVAL,
                       "these edges have times, and the model's pair head has learned without cut-offs: "
                       "train afresh, or let examples see their future with --temporal=false");
    if (!err && *is_split && model->layers && !reads_only_ids) err = turn_on(model);
    if (model->is_overtaken) return err; /* the rest guards scores, and it will have none */
    if (!err && *is_split && reads_only_ids && !settings->edge_types)
        err = refuse_later_types(model->graph, types, false);
    /* Only now is the model's way of sampling known to take cut-offs. */
    if (!err && entity == PONTIS_NODES)
        err = pt_options_from(model->batches.sampling[true].options, &sampling);
    if (!err && sampling)
        err = pontis_needs_cutoffs(model->graph, entity, types, model->batches.sampling[true].fanouts.text,
                                   sampling, is_split);
    if (!err && *is_split && !model->layers && !settings->target_edge_type)
        err = refuse_later_types(model->graph, types, true);
    pontis_options_free(sampling);
    return err;
}

/* A warm start is a new run, so it does not inherit the absence of cut-offs. */
static bool is_undecided(const pt_model *model) {
    const pt_settings *settings = model->settings;
    const pt_options *options = &settings->model_options;
    if (settings->temporal) return false;
    if (!model->saved) return !pt_options_given(options, "temporal");
    return model->is_warm_start &&
           settings->restored >> (pt_options_find(options, "temporal") - options->table) & 1;
}

/* They matter only where times do. */
static pontis_error *look_for_untimed_updates(pt_model *model, example_kind examples) {
    int times_matter = model->settings->temporal;
    pontis_error *err =
        times_matter || !pontis_graph_version(model->graph)
            ? NULL
            : pontis_needs_cutoffs(model->graph, examples.entity, examples.types, NULL, NULL, &times_matter);
    if (!err && times_matter) err = pt_find_untimed_updates(model->graph, &model->untimed_type);
    model->is_overtaken |= model->untimed_type != NULL;
    return err;
}

static pontis_error *look_at_split(pt_model *model, int *is_split) {
    const pt_settings *settings = model->settings;
    pt_buffer held_out = {0};
    pontis_error *err = pt_pairs_list_types(model->graph, true, &held_out);
    const example_kind examples =
        model->task == &pt_node_task
            ? (example_kind){PONTIS_NODES, settings->node_types, true}
            : (example_kind){PONTIS_EDGES,
                             settings->target_edge_type ? settings->target_edge_type : held_out.data,
                             held_out.size > 0};
    if (!err && examples.may_be_held_out)
        err = pt_is_overtaken(model->graph, examples.entity, examples.types, &model->is_overtaken);
    if (!err && is_undecided(model)) err = hide_the_future(model, examples, is_split);
    if (!err && examples.may_be_held_out) err = look_for_untimed_updates(model, examples);
    pt_buffer_free(&held_out);
    return err;
}

/* The rule is saved with the model, since its weights fit no other. A model without the note has the strict
 * one. */
static pontis_error *choose_cutoff_rule(pt_model *model, bool is_new) {
    float *is_strict = NULL;
    bool known = false;
    pontis_error *err = pt_statistics_get(&model->statistics, "strict_cutoffs", 1, &is_strict, &known);
    if (err) return err;
    if (!known) *is_strict = is_new ? 0 : 1;
    model->strict_cutoffs = *is_strict > 0;
    return NULL;
}

pontis_error *pt_temporal_choose(pt_model *model) {
    const bool has_times = pontis_graph_has_edge_times(model->graph);
    if (model->settings->temporal && !has_times)
        return PT_ERROR(PT_EINVAL, "--temporal needs a graph whose edges have a \"time\" column");
    if (model->task->pool) return NULL; /* a graph is seen whole, and sees no other */
    int is_split = 0;
    if (model->task == &pt_dgi_task) return NULL; /* it holds nothing out */
    pontis_error *err =
        (has_times || model->task == &pt_node_task) && (model->layers || model->task == &pt_triples_task)
            ? look_at_split(model, &is_split)
            : NULL;
    return err || !model->settings->temporal ? err : choose_cutoff_rule(model, is_split || !model->saved);
}

static pontis_error *count_first_hop(pt_batch *batch, uint64_t *edges) {
    pontis_error *err = pt_batch_fetch(batch, NULL);
    if (!err) *edges += pontis_blocks_offsets(batch->blocks, 0)[pontis_blocks_rows(batch->blocks, 0)];
    return err;
}

/* It ends at the first batch that sees an edge, so only a run that is refused pays for a whole pass. */
pontis_error *pt_temporal_check(const pt_model *model) {
    if (!model->settings->temporal || (model->saved && !model->is_warm_start)) return NULL;
    const uint64_t examples = model->objective.seeds[PONTIS_SPLIT_TRAIN];
    uint64_t seen = 0, without_cutoffs = 0;
    pt_batch batch;
    pontis_error *err = pt_batch_init(&batch, &model->batches, true);
    batch.split = PONTIS_SPLIT_TRAIN;
    batch.without_inputs = true;
    for (; !err && !seen && batch.first < examples; batch.first += batch.count) {
        batch.count = PT_MIN(model->settings->batch_size, examples - batch.first);
        batch.seeds.size = 0;
        err = pt_check_stop();
        if (!err) err = model->task->prepare(&batch);
        if (err || !batch.seeds.size) continue;
        err = count_first_hop(&batch, &seen);
        if (!err) err = pontis_options_set_cutoffs(batch.sampling, NULL, 0);
        if (!err && !seen && !without_cutoffs) err = count_first_hop(&batch, &without_cutoffs);
    }
    pt_batch_free(&batch);
    if (err || seen || !without_cutoffs) return err;
    return PT_ERROR(
        PT_EDATA,
        "the cut-offs hide every edge, since no train example has an edge from before its time: "
        "check that all times have one unit, or let examples see their future with --temporal=false");
}

static pontis_error *refuse_untimed(pontis_graph *graph, uint64_t node, pontis_result *id) {
    pontis_error *err = pontis_node_ids(graph, &node, 1, id);
    if (err) return err;
    return PT_ERROR(PT_EDATA,
                    "--temporal needs the time of each seed, and node \"%s\" has none: give it one, or let "
                    "examples see their future with --temporal=false",
                    (const char *)pontis_result_values(id));
}

pontis_error *pt_temporal_cut_off_seeds(pt_batch *batch, bool are_examples) {
    pontis_graph *graph = batch->model->graph;
    pontis_result *times = batch->scratch;
    const uint64_t *seeds = batch->seeds.data;
    const size_t count = pt_batch_seed_count(batch);
    pt_buffer cutoffs = {0};
    pontis_error *err =
        pt_error_prefix(pontis_features(graph, PONTIS_NODES, PT_TIME_COLUMN, seeds, count, times),
                        "--temporal needs the time of each seed");
    if (!err) err = pt_buffer_append(&cutoffs, pontis_result_values(times), count * sizeof(int64_t));
    for (size_t i = 0; !err && i < count; i++) {
        if (pontis_result_status(times)[i] == PONTIS_ROW_OK) continue;
        if (are_examples) err = refuse_untimed(graph, seeds[i], times);
        ((int64_t *)cutoffs.data)[i] = INT64_MAX;
    }
    if (!err) err = pontis_options_set_cutoffs(batch->sampling, cutoffs.data, count);
    if (!err && !batch->model->strict_cutoffs)
        err = pontis_options_set(batch->sampling, "seeds_inclusive", "true");
    pt_buffer_free(&cutoffs);
    return err;
}
