#include "trainer/tasks/target_edges.h"

#include "common/base/log.h"

pontis_error *pt_target_edges_select(pt_model *model, const char *types, pontis_options **held_out) {
    const pontis_graph *graph = model->graph;
    const uint64_t *counts = model->objective.seeds;
    pt_buffer usual = {0};
    pontis_error *err = NULL;
    if (!types && model->settings->temporal && !model->strict_cutoffs)
        err = pt_pairs_list_types(graph, true, &usual);
    if (!err && !types && !usual.size) err = pt_pairs_list_types(graph, false, &usual);
    if (!types) types = usual.data;
    for (pontis_split split = PONTIS_SPLIT_TRAIN; !err && split <= PONTIS_SPLIT_TEST; split++) {
        const pt_named_value selection[] = {
            {"edge_types", types}, {"edge_splits", pt_split_names[split]}, {0}};
        err = pt_model_select_pass(model, split, PONTIS_EDGES, selection);
    }
    if (!err && counts[PONTIS_SPLIT_VALID] + counts[PONTIS_SPLIT_TEST])
        err = pt_model_options(model,
                               (pt_named_value[]){{"edge_types", types},
                                                  {"edge_where", pt_target_condition(model->settings)},
                                                  {"edge_splits", "valid,test"},
                                                  {0}},
                               held_out);
    pt_buffer_free(&usual);
    return err;
}

/* Cut-offs hide the overlaps of an event, and a list would hide their pairs' earlier edges too. */
static bool cutoffs_hide_overlaps(const pt_model *model) {
    return model->task->has_pair_head && model->settings->temporal;
}

/* A pair's later event has an answer of its own. Its true copies can only have come by update. */
static bool avoids_only_copies(const pt_model *model) {
    return model->task == &pt_edge_task || cutoffs_hide_overlaps(model);
}

unsigned pt_overlap_flags(const pt_model *model) {
    return avoids_only_copies(model) ? PT_KEEP_LATER_EVENTS | PT_KEEP_GIVEN_REVERSES
           : model->layers           ? 0
                                     : PT_KEEP_GIVEN_REVERSES;
}

pontis_error *pt_target_edges_find_overlaps(pt_model *model, const pontis_options *held_out) {
    if (avoids_only_copies(model) && !pontis_graph_version(model->graph)) return NULL;
    const unsigned flags = pt_overlap_flags(model);
    pt_buffer *overlaps = &model->objective.overlaps;
    pontis_error *err = held_out ? pt_find_overlaps(model->graph, held_out, flags, overlaps) : NULL;
    for (size_t split = PONTIS_SPLIT_VALID; !err && !held_out && split <= PONTIS_SPLIT_TEST; split++)
        err = pt_find_overlaps(model->graph, model->objective.passes[split], flags, overlaps);
    if (!err && overlaps->size)
        pt_log(PT_LOG_INFO, "%s train edges repeat or reverse a held-out edge, and are left out",
               pt_count_text(overlaps->size / sizeof(pt_edge_key)).text);
    return err;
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

pontis_error *pt_target_edges_exclude(const pt_model *model, pt_pair_batch *own, pontis_options *options) {
    const pt_edge_key *keys = model->objective.overlaps.data;
    const size_t count = cutoffs_hide_overlaps(model) ? 0 : model->objective.overlaps.size / sizeof *keys;
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < count; i++)
        err = hide(own, keys[i].source, keys[i].target, (uint32_t)keys[i].type);
    return err ? err
               : pontis_options_exclude_edges(options, own->sources.data, own->others.data, own->numbers.data,
                                              own->numbers.size / sizeof(uint32_t));
}

/* Where the graph does not know a type's reverse, any other type may be it. A pair head would
 * also read the pair's answer off a row that mirrors it, under whatever type. */
static pontis_error *hide_edges(pontis_graph *graph, const pt_batch *batch) {
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < pontis_result_rows(batch->read); i++) {
        const uint32_t type = pontis_result_types(batch->read)[i];
        err = hide(batch->own, pontis_result_sources(batch->read)[i], pontis_result_nodes(batch->read)[i],
                   pontis_type_reverse(graph, type) == PONTIS_NO_TYPE || batch->model->task->has_pair_head
                       ? PONTIS_ANY_TYPE
                       : type);
    }
    return err;
}

/* A cut-off hides a pair's edge and leaves its past. It would leave a copy that has no time, too. */
static pontis_error *hide_untimed(pontis_graph *graph, const pt_batch *batch, bool reversed) {
    pt_pair_batch *own = batch->own;
    const size_t count = pontis_result_rows(batch->read);
    const uint64_t *ends[] = {pontis_result_sources(batch->read), pontis_result_nodes(batch->read)};
    const uint64_t *sources = ends[reversed], *targets = ends[!reversed];
    const uint32_t *types = reversed ? NULL : pontis_result_types(batch->read);
    pontis_options *untimed = NULL;
    pontis_error *err = pt_buffer_resize(&own->cutoffs, count, sizeof(int64_t));
    for (size_t i = 0; !err && i < count; i++) ((int64_t *)own->cutoffs.data)[i] = PT_NO_TIME + 1;
    if (!err) err = pontis_options_new(&untimed);
    if (!err) err = pontis_options_set_cutoffs(untimed, own->cutoffs.data, count);
    if (!err) err = pontis_find_edges(graph, sources, targets, types, count, untimed, batch->scratch);
    pontis_options_free(untimed);
    own->cutoffs.size = 0;
    const uint64_t *offsets = pontis_result_offsets(batch->scratch);
    for (size_t i = 0; !err && i < count; i++)
        for (size_t e = offsets[i]; !err && e < offsets[i + 1]; e++) {
            const uint32_t type = pontis_result_types(batch->scratch)[e];
            if (!pt_is_added_reverse(graph, type)) err = hide(own, sources[i], targets[i], type);
        }
    return err;
}

static pontis_error *hide_untimed_copies(pontis_graph *graph, const pt_batch *batch) {
    pontis_error *err = hide_untimed(graph, batch, true);
    const bool has_unlisted = cutoffs_hide_overlaps(batch->model) && batch->model->objective.overlaps.size;
    return err || !has_unlisted ? err : hide_untimed(graph, batch, false);
}

pontis_error *pt_target_edges_read(pt_batch *batch) {
    pontis_error *err = pt_model_read_pass(batch, PONTIS_EDGES);
    return err ? err : pt_target_edges_take(batch);
}

pontis_error *pt_target_edges_take(pt_batch *batch) {
    const pt_model *model = batch->model;
    const bool temporal = model->settings->temporal;
    pt_pair_batch *own = batch->own;
    pt_pairs_begin(own);
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < pontis_result_rows(batch->read); i++) {
        const uint32_t type = pontis_result_types(batch->read)[i];
        const pt_pair pair = {pontis_result_sources(batch->read)[i],
                              pontis_result_nodes(batch->read)[i],
                              .edge_type = batch->training && !model->task->has_pair_head ? 0 : type,
                              .edge = pontis_result_edges(batch->read)[i],
                              .edge_weight = pontis_result_weights(batch->read)[i],
                              .time = temporal ? pontis_result_times(batch->read)[i] : 0,
                              .edge_time =
                                  pt_goes_by_recency(model) ? pontis_result_times(batch->read)[i] : 0};
        if (batch->training &&
            pt_is_overlap(&model->objective.overlaps, (pt_edge_key){pair.source, pair.target, type}))
            continue;
        err = pair.time == PT_NO_TIME ? refuse_untimed(model->graph, &pair, batch->scratch)
                                      : pt_buffer_append(&own->pairs, &pair, sizeof pair);
    }
    if (!err)
        err = (temporal && !model->strict_cutoffs ? hide_untimed_copies : hide_edges)(model->graph, batch);
    if (!err) err = pt_target_edges_exclude(model, own, batch->sampling);
    return err ? err : pt_pairs_sort(batch);
}
