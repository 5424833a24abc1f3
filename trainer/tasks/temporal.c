/* A split by time is recognised from a sample of the times, so it does not matter who made it. */
#include "trainer/tasks/temporal.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/log.h"
#include "common/base/stop.h"
#include "graph_engine/format/schema.h"
#include "trainer/options/query_options.h"
#include "trainer/tasks/pairs.h"
#include "trainer/tasks/triples.h"

#define SAMPLE_SIZE 4096
#define STRAYS_AMONG 20       /* one example in so many may be on the wrong side of a split by time */
#define CONVINCING_SOURCES 32 /* under a random split, each has at most an even chance to look ordered */

typedef struct {
    pontis_graph *graph;
    pontis_entity entity;
    const char *types;
    pontis_result *drawn, *asked;
} time_sample;

typedef struct {
    int64_t first, last;             /* the first is the greater if there are no times */
    int64_t usual_first, usual_last; /* without the strays at either end */
} period;

static int by_time(const void *left, const void *right) {
    const int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static period period_of(const int64_t *times, size_t count) {
    int64_t known[SAMPLE_SIZE];
    size_t n = 0;
    for (size_t i = 0; i < count; i++)
        if (times[i] != PT_NO_TIME) known[n++] = times[i];
    if (!n) return (period){INT64_MAX, INT64_MIN, INT64_MAX, INT64_MIN};
    qsort(known, n, sizeof *known, by_time);
    return (period){known[0], known[n - 1], known[n / STRAYS_AMONG], known[n - 1 - n / STRAYS_AMONG]};
}

static bool precedes(period a, period b) {
    return (a.last <= b.first && a.first < b.last) ||
           (a.usual_last <= b.usual_first && a.usual_first < b.usual_last);
}

static pontis_error *sample_period(const time_sample *sample, pontis_split split, period *out) {
    const bool of_nodes = sample->entity == PONTIS_NODES;
    const pt_named_value selection[] = {{of_nodes ? "node_types" : "edge_types", sample->types},
                                        {of_nodes ? "node_splits" : "edge_splits", pt_split_names[split]},
                                        {0}};
    pontis_options *options = NULL;
    pontis_error *err = pt_options_from(selection, &options);
    if (!err)
        err = pontis_pass_read(sample->graph, sample->entity, 0, SAMPLE_SIZE, 0, options, sample->drawn);
    pontis_options_free(options);
    const size_t count = pontis_result_rows(sample->drawn);
    if (!err && of_nodes)
        err = pontis_features(sample->graph, PONTIS_NODES, PT_TIME_COLUMN, pontis_result_nodes(sample->drawn),
                              count, sample->asked);
    const int64_t *times =
        of_nodes ? pontis_result_values(sample->asked) : pontis_result_times(sample->drawn);
    *out = period_of(times, err ? 0 : count);
    return err;
}

static pontis_error *sample_held_out(const time_sample *sample, period *out) {
    pontis_error *err = sample_period(sample, PONTIS_SPLIT_TEST, out);
    return err || out->first <= out->last ? err : sample_period(sample, PONTIS_SPLIT_VALID, out);
}

/* How many of the drawn edges' sources have train edges earlier than the drawn one, and later. */
static pontis_error *compare_with_own_edges(const time_sample *sample, size_t *earlier, size_t *later) {
    const uint64_t *sources = pontis_result_sources(sample->drawn);
    const size_t count = PT_MIN(pontis_result_rows(sample->drawn), (size_t)16 * CONVINCING_SOURCES);
    pontis_options *options = NULL;
    pontis_error *err = pt_options_from(
        (pt_named_value[]){{"edge_types", sample->types}, {"order", "recent"}, {"with_times", "true"}, {0}},
        &options);
    if (!err) err = pontis_neighbors(sample->graph, sources, count, 1, options, sample->asked);
    pontis_options_free(options);
    const uint64_t *offsets = pontis_result_offsets(sample->asked);
    for (size_t i = 0; !err && i < count; i++) {
        const int64_t latest =
            offsets[i] < offsets[i + 1] ? pontis_result_times(sample->asked)[offsets[i]] : PT_NO_TIME;
        *earlier += latest != PT_NO_TIME && latest < pontis_result_times(sample->drawn)[i];
        *later += latest > pontis_result_times(sample->drawn)[i];
    }
    return err;
}

/* Whether the held-out examples follow the train ones: all of them, or each source's own. */
static pontis_error *is_split_by_time(const time_sample *sample, bool *out) {
    period train, held_out;
    pontis_error *err = sample_period(sample, PONTIS_SPLIT_TRAIN, &train);
    if (!err) err = sample_held_out(sample, &held_out);
    *out = !err && precedes(train, held_out);
    if (err || *out || sample->entity == PONTIS_NODES) return err;
    size_t earlier = 0, later = 0;
    err = compare_with_own_edges(sample, &earlier, &later);
    *out = earlier >= CONVINCING_SOURCES && later <= earlier / STRAYS_AMONG;
    return err;
}

static bool has_node_times(const pontis_graph *graph) {
    for (size_t f = 0; f < pontis_feature_count(graph); f++)
        if (pontis_feature_entity(graph, f) == PONTIS_NODES &&
            !strcmp(pontis_feature_name(graph, f), PT_TIME_COLUMN))
            return pontis_feature_storage(graph, f) == (pontis_feature_kind)PT_INT64;
    return false;
}

static bool has_untimed_edge_past(int64_t time, const pontis_blocks *blocks, const int64_t *node_times) {
    for (size_t hop = 0; hop < pontis_blocks_hops(blocks); hop++) {
        const int64_t *times = pontis_blocks_times(blocks, hop);
        const uint32_t *neighbors = pontis_blocks_neighbors(blocks, hop);
        const uint64_t edges = pontis_blocks_offsets(blocks, hop)[pontis_blocks_rows(blocks, hop)];
        for (uint64_t e = 0; e < edges; e++)
            if (times[e] == PT_NO_TIME && node_times[neighbors[e]] > time) return true;
    }
    return false;
}

/* Edges without times cannot be cut off. That is harmless unless they lead from train nodes to later ones. */
static pontis_error *refuse_later_neighbors(const pt_model *model, const time_sample *sample) {
    period train;
    pontis_options *options = NULL;
    pontis_blocks *blocks = NULL;
    pontis_error *err = sample_period(sample, PONTIS_SPLIT_TRAIN, &train);
    const size_t seeds = PT_MIN(pontis_result_rows(sample->drawn), model->settings->batch_size);
    int64_t cutoffs[SAMPLE_SIZE];
    for (size_t i = 0; i < seeds; i++) cutoffs[i] = train.last;
    if (!err) err = pt_options_from(model->batches.sampling[true].options, &options);
    if (!err) err = pontis_options_set(options, "with_times", "true");
    if (!err && pontis_graph_has_edge_times(sample->graph))
        err = pontis_options_set_cutoffs(options, cutoffs, seeds);
    if (!err) err = pontis_blocks_new(&blocks);
    if (!err)
        err = pontis_sample_blocks(sample->graph, pontis_result_nodes(sample->drawn), seeds,
                                   model->batches.sampling[true].fanouts.text, 0, options, blocks);
    if (!err)
        err = pontis_features(sample->graph, PONTIS_NODES, PT_TIME_COLUMN, pontis_blocks_nodes(blocks),
                              pontis_blocks_rows(blocks, pontis_blocks_hops(blocks)), sample->asked);
    if (!err && has_untimed_edge_past(train.last, blocks, pontis_result_values(sample->asked)))
        err = PT_ERROR(
            PT_EINVAL,
            "the nodes are split by time, and edges without times lead from train nodes to later ones: "
            "give the edges a \"time\" column, or let examples see their future with --temporal=false");
    pontis_blocks_free(blocks);
    pontis_options_free(options);
    return err;
}

/* A model of triples has no cut-offs. It learns every type, and one that was not split may go on into the
 * test period. */
static pontis_error *refuse_later_triples(time_sample sample) {
    const char *split_types = sample.types;
    period held_out, train;
    pontis_error *err = sample_held_out(&sample, &held_out);
    for (uint32_t type = 0; !err && type < pontis_type_count(sample.graph, PONTIS_EDGES); type++) {
        if (pt_is_added_reverse(sample.graph, type) ||
            pontis_graph_count(sample.graph, PONTIS_EDGES, type, PONTIS_SPLIT_ANY) >
                pontis_graph_count(sample.graph, PONTIS_EDGES, type, PONTIS_SPLIT_TRAIN))
            continue;
        const char *name = pontis_type_name(sample.graph, PONTIS_EDGES, type);
        pt_buffer only = {0};
        err = pt_type_list_add(&only, name);
        sample.types = only.data;
        if (!err) err = sample_period(&sample, PONTIS_SPLIT_TRAIN, &train);
        if (!err && train.last > held_out.first)
            err =
                PT_ERROR(PT_EINVAL,
                         "the edges are split by time, but the train edges of the type \"%s\" go on into the "
                         "held-out period: split that type too, or learn only --target_edge_type %s",
                         name, split_types);
        pt_buffer_free(&only);
    }
    return err;
}

static pontis_error *turn_on(pt_model *model) {
    pt_settings *settings = model->settings;
    const char *examples = model->task == &pt_node_task ? "nodes" : "edges";
    pt_named_value unused[4] = {0};
    pontis_error *err = pt_options_set(&settings->model_options, "temporal", "true");
    if (err) return err;
    pontis_error *objection = model->architecture->plan(settings, true, unused);
    if (objection || model->architecture->keeps_history || model->task == &pt_unsupervised_task)
        err = PT_ERROR(
            PT_EINVAL,
            "the %s are split by time, and %s with --task %s cannot hide later edges from an example: "
            "choose another --%s, or let examples see their future with --temporal=false",
            examples, settings->model, settings->task,
            model->task == &pt_unsupervised_task ? "task" : "model");
    else
        pt_log(PT_LOG_INFO,
               "the %s are split by time, so each sees the graph as of its own time (--temporal)", examples);
    pt_error_free(objection);
    return err;
}

static pontis_error *hide_the_future(pt_model *model, bool *is_split) {
    const pt_settings *settings = model->settings;
    time_sample sample = {model->graph, PONTIS_NODES, .types = settings->node_types};
    pt_buffer held_out_types = {0};
    pontis_error *err = NULL;
    if (model->task != &pt_node_task) {
        err = pt_pairs_list_types(model->graph, true, &held_out_types);
        sample.entity = PONTIS_EDGES;
        sample.types = settings->target_edge_type ? settings->target_edge_type : held_out_types.data;
    }
    if (!err) err = pontis_result_new(&sample.drawn);
    if (!err) err = pontis_result_new(&sample.asked);
    if (!err && (sample.entity == PONTIS_NODES ? has_node_times(model->graph) : held_out_types.size > 0))
        err = is_split_by_time(&sample, is_split);
    if (!err && *is_split && model->layers && pontis_graph_has_edge_times(model->graph)) err = turn_on(model);
    if (!err && *is_split && sample.entity == PONTIS_NODES) err = refuse_later_neighbors(model, &sample);
    if (!err && *is_split && !model->layers && !settings->target_edge_type)
        err = refuse_later_triples(sample);
    pontis_result_free(sample.drawn);
    pontis_result_free(sample.asked);
    pt_buffer_free(&held_out_types);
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
    bool is_split = false;
    pontis_error *err = NULL;
    if ((has_times || model->task == &pt_node_task) && (model->layers || model->task == &pt_triples_task) &&
        is_undecided(model))
        err = hide_the_future(model, &is_split);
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

pontis_error *pt_temporal_cut_off_seeds(pt_batch *batch, bool are_examples, pontis_result *times) {
    pontis_graph *graph = batch->model->graph;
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
