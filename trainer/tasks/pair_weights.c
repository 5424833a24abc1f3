#include "trainer/tasks/pair_weights.h"

#include "client/core/options.h"

/* Into the own `others`: how many train examples of each pair's source are later than the pair. */
static pontis_error *count_later_edges(pt_batch *batch, const pt_pair *pairs, size_t count) {
    pontis_graph *graph = batch->model->graph;
    pt_pair_batch *own = batch->own;
    const char *types = batch->model->objective.passes[PONTIS_SPLIT_TRAIN]->edge_types;
    pontis_error *err = pt_pairs_select(batch, pairs, 0, (pt_named_value){"edge_types", types});
    const char *condition = pt_target_condition(batch->model->settings);
    if (!err && condition) err = pontis_options_set(own->options, "edge_where", condition);
    if (!err) err = pt_buffer_resize(&own->sources, count, sizeof(uint64_t));
    if (!err) err = pt_buffer_resize(&own->others, count, sizeof(uint64_t));
    if (err) return err;
    uint64_t *sources = own->sources.data, *later = own->others.data;
    int64_t *cutoffs = own->others.data; /* until the options have a copy */
    for (size_t i = 0; i < count; i++) sources[i] = pairs[i].source;
    for (size_t i = 0; i < count; i++) cutoffs[i] = pairs[i].edge_time + (pairs[i].edge_time < INT64_MAX);
    err = pontis_degrees(graph, sources, count, own->options, batch->scratch);
    if (!err) err = pontis_options_set_cutoffs(own->options, cutoffs, count);
    if (!err) memcpy(later, pontis_result_degrees(batch->scratch), count * sizeof *later);
    if (!err) err = pontis_degrees(graph, sources, count, own->options, batch->scratch);
    for (size_t i = 0; !err && i < count; i++) later[i] -= pontis_result_degrees(batch->scratch)[i];
    return err;
}

static double weight_of(const pt_batch *batch, size_t pair) {
    const pt_settings *settings = batch->model->settings;
    const pt_pair_batch *own = batch->own;
    const double given = settings->weighted ? ((const pt_pair *)own->pairs.data)[pair].edge_weight : 1;
    if (!pt_goes_by_recency(batch->model)) return given;
    return given * pt_recency_weight(settings, ((const uint64_t *)own->others.data)[pair]);
}

pontis_error *pt_pairs_weigh(pt_batch *batch) {
    pt_pair_batch *own = batch->own;
    const size_t count = pt_pair_count(own);
    const bool by_recency = pt_goes_by_recency(batch->model);
    if (!count || (!by_recency && !batch->model->settings->weighted)) return NULL;
    pontis_error *err = by_recency ? count_later_edges(batch, own->pairs.data, count) : NULL;
    if (!err) err = pt_buffer_resize(&own->weights, count, sizeof(float));
    if (err) return err;
    double sum = 0;
    for (size_t i = 0; i < count; i++) sum += weight_of(batch, i);
    for (size_t i = 0; i < count; i++)
        ((float *)own->weights.data)[i] = sum > 0 ? (float)(weight_of(batch, i) / sum * (double)count) : 0;
    return NULL;
}
