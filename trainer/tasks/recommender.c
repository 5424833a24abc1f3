#include "trainer/tasks/recommender.h"

#include "common/base/log.h"
#include "trainer/tasks/link_encoder.h"

#define SAMPLE_SIZE 512

static pontis_error *types_of(pt_model *model, const uint64_t *nodes, uint32_t out[static SAMPLE_SIZE]) {
    const size_t count = pontis_result_rows(model->read);
    pontis_error *err = pontis_describe_nodes(model->graph, nodes, count, model->scratch);
    if (!err) memcpy(out, pontis_result_types(model->scratch), count * sizeof *out);
    return err;
}

/* Whether most of a sample of the train edges lead to another type, and are their pair's only one. */
static pontis_error *looks_like_recommending(pt_model *model, bool *out) {
    const pontis_result *edges = model->read;
    uint32_t from[SAMPLE_SIZE], to[SAMPLE_SIZE];
    pontis_error *err = pontis_pass_read(model->graph, PONTIS_EDGES, 0, SAMPLE_SIZE, 0,
                                         model->objective.passes[PONTIS_SPLIT_TRAIN], model->read);
    const size_t count = pontis_result_rows(edges);
    if (!err) err = types_of(model, pontis_result_sources(edges), from);
    if (!err) err = types_of(model, pontis_result_nodes(edges), to);
    if (!err)
        err = pontis_find_edges(model->graph, pontis_result_sources(edges), pontis_result_nodes(edges),
                                pontis_result_types(edges), count, NULL, model->scratch);
    const uint64_t *offsets = pontis_result_offsets(model->scratch);
    size_t fitting = 0;
    for (size_t i = 0; !err && i < count; i++)
        fitting += from[i] != to[i] && offsets[i + 1] - offsets[i] == 1;
    *out = 2 * fitting > count;
    return err;
}

static pontis_error *suggest(pt_model *model, const char *name, const char *value) {
    return pt_settings_suggest(model->settings, (const pt_named_value[]){{name, value}, {0}});
}

/* A split at random asks for old edges as often as for new ones. Without a split, the future is asked for. */
static pontis_error *suggest_recency(pt_model *model) {
    const uint64_t *counts = model->objective.seeds;
    if (!pontis_graph_has_edge_times(model->graph) ||
        pt_options_given(&model->settings->model_options, "recency"))
        return NULL;
    pt_buffer types = {0};
    int looks_ahead = !counts[PONTIS_SPLIT_VALID] && !counts[PONTIS_SPLIT_TEST];
    pontis_error *err = pt_pairs_list_types(model->graph, true, &types);
    const char *targets = model->settings->target_edge_type;
    if (!err && !looks_ahead)
        err = pontis_needs_cutoffs(model->graph, PONTIS_EDGES, targets ? targets : types.data, NULL, NULL,
                                   &looks_ahead);
    pt_buffer_free(&types);
    if (err || !looks_ahead) return err;
    pt_log(PT_LOG_INFO, "the edges have times, so a node's latest ones count most (--recency)");
    return suggest(model, "recency", "10");
}

/* Columns such as genres cannot tell an item that everyone likes from one that nobody does. */
static pontis_error *suggest_for_encoder(pt_model *model) {
    const uint64_t nodes = pontis_graph_count(model->graph, PONTIS_NODES, PONTIS_ANY_TYPE, PONTIS_SPLIT_ANY);
    const size_t sources = pt_link_sources_at_once(model),
                 groups = pt_ceil_div(sources, pt_pairs_group_size(model, sources, sources));
    pontis_error *err = suggest(model, "negatives", "32");
    if (!err && !model->settings->features) err = suggest(model, "id_embedding", "true");
    /* Under cut-offs examples share no neighbours, so a second hop costs ten times the first. */
    if (!err && model->settings->temporal && !model->settings->eval_fanouts)
        err = suggest(model, "fanouts", "15");
    return err || !pt_link_can_afford(model, (double)groups * (double)nodes)
               ? err
               : suggest(model, "metric", "ndcg@10");
}

pontis_error *pt_recommender_suggest(pt_model *model) {
    const bool is_encoder = !model->architecture->reads_only_ids;
    bool recommends = true;
    if (model->saved || !model->objective.seeds[PONTIS_SPLIT_TRAIN]) return NULL;
    pontis_error *err = is_encoder ? looks_like_recommending(model, &recommends) : NULL;
    if (err || !recommends) return err;
    err = suggest_recency(model);
    return err || !is_encoder ? err : suggest_for_encoder(model);
}
