#include "trainer/tasks/recommender.h"

#include "client/queries/neighbors.h"
#include "common/base/log.h"
#include "trainer/tasks/link_encoder.h"

#define SAMPLE_SIZE 512
#define MANY_REPEATS_ONE_IN 4

static pontis_error *types_of(pt_model *model, const uint64_t *nodes, uint32_t out[static SAMPLE_SIZE]) {
    const size_t count = pontis_result_rows(model->read);
    pontis_error *err = pontis_describe_nodes(model->graph, nodes, count, model->scratch);
    if (!err) memcpy(out, pontis_result_types(model->scratch), count * sizeof *out);
    return err;
}

/* How many of a sample of the train edges do each. */
typedef struct {
    size_t all, recommend; /* the latter lead to another type, and are their pair's only one */
    size_t repeat;
    size_t lack_direction;  /* between two types */
    size_t end_in_own_type; /* at a node that is the source of no such edge */
} edge_survey;

static pontis_error *survey_edges(pt_model *model, edge_survey *out) {
    pontis_graph *graph = model->graph;
    const pontis_result *edges = model->read;
    pontis_options *pass = model->objective.passes[PONTIS_SPLIT_TRAIN];
    uint32_t from[SAMPLE_SIZE], to[SAMPLE_SIZE];
    pontis_error *err = pontis_pass_read(graph, PONTIS_EDGES, 0, SAMPLE_SIZE, 0, pass, model->read);
    const size_t count = out->all = pontis_result_rows(edges);
    if (!err) err = types_of(model, pontis_result_sources(edges), from);
    if (!err) err = types_of(model, pontis_result_nodes(edges), to);
    if (!err) err = pontis_degrees(graph, pontis_result_nodes(edges), count, pass, model->scratch);
    for (size_t i = 0; !err && i < count; i++)
        out->end_in_own_type += from[i] == to[i] && !pontis_result_degrees(model->scratch)[i];
    if (!err)
        err = pt_find_latest_edges(graph, pontis_result_sources(edges), pontis_result_nodes(edges),
                                   pontis_result_types(edges), count, 0, NULL, model->scratch);
    for (size_t i = 0; !err && i < count; i++) {
        const uint32_t type = pontis_result_types(edges)[i];
        const bool is_undirected = pontis_type_reverse(graph, type) == type,
                   repeats = pontis_result_degrees(model->scratch)[i] > 1;
        out->repeat += repeats;
        out->lack_direction += from[i] != to[i] && is_undirected;
        out->recommend += from[i] != to[i] && !is_undirected && !repeats;
    }
    return err;
}

static pontis_error *refuse_other_jobs(const pt_model *model, edge_survey edges) {
    const char *name = model->settings->model;
    if (edges.lack_direction)
        return PT_ERROR(PT_EDATA,
                        "the edges are undirected, so %s cannot tell the users from the items: import with "
                        "--reverse instead of --undirected",
                        name);
    if (edges.end_in_own_type == edges.all)
        return PT_ERROR(PT_EDATA,
                        "the edges lead from one kind of node to another, but all have one type, so %s would "
                        "recommend users to users: import them as --edges user:rates:item=FILE",
                        name);
    if (edges.repeat <= edges.all / MANY_REPEATS_ONE_IN) return NULL;
    return PT_ERROR(PT_EDATA,
                    "many edges repeat a pair, and %s would learn little but those pairs, which its lists "
                    "leave out: import with --merge_edges",
                    name);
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
    if ((model->saved && !model->is_warm_start) || !model->objective.seeds[PONTIS_SPLIT_TRAIN]) return NULL;
    edge_survey edges = {0};
    pontis_error *err = survey_edges(model, &edges);
    if (!err && !is_encoder) err = refuse_other_jobs(model, edges);
    if (err || model->saved || (is_encoder && 2 * edges.recommend <= edges.all)) return err;
    err = suggest_recency(model);
    return err || !is_encoder ? err : suggest_for_encoder(model);
}
