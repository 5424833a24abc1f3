/* A graph's edges as pairs: those that the link task trains on, and the held-out ones that score both tasks.
 */
#include <string.h>

#include "common/base/log.h"
#include "graph_engine/format/schema.h"
#include "trainer/options/query_options.h"
#include "trainer/tasks/pairs.h"

pontis_error *pt_pair_options(const pontis_graph *graph, const pt_pair *pair, unsigned filters,
                              pt_named_value more, pontis_options **out) {
    pt_buffer nodes = {0}, edges = {0};
    pontis_error *err = NULL;
    if (filters & PT_CANDIDATES)
        err = pt_type_list_add(&nodes, pontis_type_name(graph, PONTIS_NODES, pair->target_type));
    if (!err && filters & PT_KNOWN_EDGES)
        err = pt_type_list_add(&edges, pontis_type_name(graph, PONTIS_EDGES, pair->edge_type));
    const pt_named_value values[] = {{"node_types", nodes.data},
                                     {"edge_types", edges.data},
                                     {"edge_splits", edges.data ? "train,valid,test" : NULL},
                                     more,
                                     {0}};
    if (!err) err = pt_options_from(values, out);
    pt_buffer_free(&nodes);
    pt_buffer_free(&edges);
    return err;
}

pontis_error *pt_pairs_list_types(const pontis_graph *graph, bool only_held_out, pt_buffer *list) {
    pontis_error *err = NULL;
    for (uint32_t type = 0; !err && type < pontis_type_count(graph, PONTIS_EDGES); type++)
        if (!pt_is_added_reverse(graph, type) &&
            (!only_held_out || pontis_graph_count(graph, PONTIS_EDGES, type, PONTIS_SPLIT_ANY) >
                                   pontis_graph_count(graph, PONTIS_EDGES, type, PONTIS_SPLIT_TRAIN)))
            err = pt_type_list_add(list, pontis_type_name(graph, PONTIS_EDGES, type));
    return err;
}

static pontis_error *open_passes(pt_model *model, const char *edge_types) {
    const pontis_graph *graph = model->graph;
    const uint64_t *counts = model->objective.seeds;
    pt_pair_state *state = model->objective.state;
    pt_buffer usual = {0};
    pontis_error *err = NULL;
    if (!edge_types && model->settings->temporal && !model->strict_cutoffs)
        err = pt_pairs_list_types(graph, true, &usual);
    if (!err && !edge_types && !usual.size) err = pt_pairs_list_types(graph, false, &usual);
    if (!edge_types) edge_types = usual.data;
    for (size_t split = PONTIS_SPLIT_TRAIN; !err && split <= PONTIS_SPLIT_TEST; split++) {
        const pt_named_value selection[] = {
            {"edge_types", edge_types}, {"edge_splits", pt_split_names[split]}, {0}};
        err = pt_options_from(selection, &state->edges[split]);
        if (!err)
            err =
                pontis_pass_length(graph, PONTIS_EDGES, state->edges[split], &model->objective.seeds[split]);
    }
    if (!err && counts[PONTIS_SPLIT_VALID] + counts[PONTIS_SPLIT_TEST])
        err = pt_options_from(
            (pt_named_value[]){{"edge_types", edge_types}, {"edge_splits", "valid,test"}, {0}},
            &state->held_out);
    pt_buffer_free(&usual);
    return err;
}

pontis_error *pt_pairs_open(pt_model *model, const char *edge_types) {
    const pt_settings *settings = model->settings;
    pt_objective *objective = &model->objective;
    pt_pair_state *state = objective->state;
    objective->outputs = settings->dim;
    objective->unit = "edges";
    objective->if_empty = "no edge of these types is in the train split, so there is nothing to learn from";
    objective->tally_name = "auc";
    state->softmax = !strcmp(settings->loss, "softmax");
    if (!state->softmax && strcmp(settings->loss, "sigmoid") != 0)
        return PT_ERROR(PT_EINVAL, "--loss is sigmoid or softmax, not \"%s\"", settings->loss);
    pontis_error *err = pt_model_offer_metrics(
        model, 1U << PT_AUC | 1U << PT_AVERAGE_PRECISION | 1U << PT_MRR | 1U << PT_HITS, PT_AUC);
    if (!err) err = open_passes(model, edge_types);
    if (!err && state->held_out) err = pt_pairs_choose_ranking(model);
    if (!err && state->held_out)
        err = pt_find_overlaps(model->graph, state->held_out, model->layers ? 0 : PT_KEEP_GIVEN_REVERSES,
                               &state->overlaps);
    if (!err && state->overlaps.size)
        pt_log(PT_LOG_INFO, "%s train edges repeat or reverse a held-out edge, and are left out",
               pt_count_text(state->overlaps.size / sizeof(pt_edge_key)).text);
    if (!err && (!model->saved || model->is_warm_start) && !objective->seeds[PONTIS_SPLIT_VALID] &&
        !objective->seeds[PONTIS_SPLIT_TEST])
        pt_log(PT_LOG_INFO, "no edges are held out, so the last epoch's model is kept: graph_partition "
                            "--split_edges 0.85,0.05,0.1 would give scores");
    return err;
}

void pt_pairs_close(void *context) {
    pt_pair_state *state = context;
    for (size_t split = 0; split < PT_COUNT(state->edges); split++) pontis_options_free(state->edges[split]);
    pontis_options_free(state->held_out);
    pt_buffer_free(&state->overlaps);
    pontis_options_free(state->starts);
    pontis_options_free(state->walks);
}

static pontis_error *refuse_untimed(pontis_graph *graph, const pt_pair *pair, pontis_result *ids) {
    pontis_error *err = pontis_node_ids(graph, (const uint64_t[]){pair->source, pair->target}, 2, ids);
    if (err) return err;
    const char *text = pontis_result_values(ids);
    return PT_ERROR(PT_EDATA,
                    "--temporal needs the time of each target edge, and that from \"%s\" to \"%s\" has none: "
                    "give it one, leave its type out of --target_edge_type, or let examples see their future "
                    "with --temporal=false",
                    text, text + pontis_result_offsets(ids)[1]);
}

static pontis_error *hide(pt_pair_batch *own, uint64_t source, uint64_t target, uint32_t type) {
    pontis_error *err = pt_buffer_append(&own->sources, &source, sizeof source);
    if (!err) err = pt_buffer_append(&own->others, &target, sizeof target);
    return err ? err : pt_buffer_append(&own->numbers, &type, sizeof type);
}

pontis_error *pt_pairs_exclude(const pt_pair_state *state, pt_pair_batch *own, pontis_options *options) {
    const pt_edge_key *keys = state->overlaps.data;
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < state->overlaps.size / sizeof *keys; i++)
        err = hide(own, keys[i].source, keys[i].target, (uint32_t)keys[i].type);
    return err ? err
               : pontis_options_exclude_edges(options, own->sources.data, own->others.data, own->numbers.data,
                                              own->numbers.size / sizeof(uint32_t));
}

/* Where the graph does not know a type's reverse, any other type may be it. */
static pontis_error *hide_edges(pontis_graph *graph, pt_pair_batch *own) {
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < pontis_result_rows(own->read); i++) {
        const uint32_t type = pontis_result_types(own->read)[i];
        err = hide(own, pontis_result_sources(own->read)[i], pontis_result_nodes(own->read)[i],
                   pontis_type_reverse(graph, type) == PONTIS_NO_TYPE ? PONTIS_ANY_TYPE : type);
    }
    return err;
}

/* A cut-off hides a pair's edge and leaves its past. It would leave a reverse that has no time, too. */
static pontis_error *hide_untimed_reverses(pontis_graph *graph, pt_pair_batch *own) {
    const size_t count = pontis_result_rows(own->read);
    const uint64_t *sources = pontis_result_sources(own->read), *targets = pontis_result_nodes(own->read);
    pontis_options *untimed = NULL;
    pontis_error *err = pt_buffer_resize(&own->cutoffs, count, sizeof(int64_t));
    for (size_t i = 0; !err && i < count; i++) ((int64_t *)own->cutoffs.data)[i] = PT_NO_TIME + 1;
    if (!err) err = pontis_options_new(&untimed);
    if (!err) err = pontis_options_set_cutoffs(untimed, own->cutoffs.data, count);
    if (!err) err = pontis_find_edges(graph, targets, sources, NULL, count, untimed, own->asked);
    pontis_options_free(untimed);
    own->cutoffs.size = 0;
    const uint64_t *offsets = pontis_result_offsets(own->asked);
    for (size_t i = 0; !err && i < count; i++)
        for (size_t e = offsets[i]; !err && e < offsets[i + 1]; e++) {
            const uint32_t type = pontis_result_types(own->asked)[e];
            if (!pt_is_added_reverse(graph, type)) err = hide(own, targets[i], sources[i], type);
        }
    return err;
}

pontis_error *pt_pairs_read_edges(pt_batch *batch) {
    const pt_model *model = batch->model;
    const pt_pair_state *state = model->objective.state;
    const bool temporal = model->settings->temporal;
    pt_pair_batch *own = batch->own;
    pontis_error *err = pt_pairs_begin(own);
    if (!err)
        err = pontis_pass_read(model->graph, PONTIS_EDGES, batch->first, batch->count, batch->pass_seed,
                               state->edges[batch->split], own->read);
    for (size_t i = 0; !err && i < pontis_result_rows(own->read); i++) {
        const uint32_t type = pontis_result_types(own->read)[i];
        const pt_pair pair = {pontis_result_sources(own->read)[i], pontis_result_nodes(own->read)[i],
                              .edge_type = batch->training ? 0 : type,
                              .time = temporal ? pontis_result_times(own->read)[i] : 0};
        if (batch->training && pt_is_overlap(&state->overlaps, (pt_edge_key){pair.source, pair.target, type}))
            continue;
        err = pair.time == PT_NO_TIME ? refuse_untimed(model->graph, &pair, own->asked)
                                      : pt_buffer_append(&own->pairs, &pair, sizeof pair);
    }
    if (!err)
        err = (temporal && !model->strict_cutoffs ? hide_untimed_reverses : hide_edges)(model->graph, own);
    if (!err) err = pt_pairs_exclude(state, own, batch->sampling);
    return err ? err : pt_pairs_sort(own, model->graph);
}

pontis_error *pt_pairs_prepare_edges(pt_batch *batch) {
    pontis_error *err = pt_pairs_read_edges(batch);
    return err ? err : pt_pairs_choose_seeds(batch);
}
