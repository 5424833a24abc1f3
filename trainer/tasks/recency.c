#include "trainer/tasks/recency.h"

#include "client/core/options.h"

/* Into the own `others`: how many train examples of each pair's source are later than the pair. */
static pontis_error *count_later_edges(pt_batch *batch, const pt_pair *pairs, size_t count) {
    pontis_graph *graph = batch->model->graph;
    pt_pair_batch *own = batch->own;
    const char *types = batch->model->objective.passes[PONTIS_SPLIT_TRAIN]->edge_types;
    pontis_error *err = pt_pairs_select(batch, pairs, 0, (pt_named_value){"edge_types", types});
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

pontis_error *pt_recency_weigh_pairs(pt_batch *batch) {
    pt_pair_batch *own = batch->own;
    const size_t count = pt_pair_count(own);
    pontis_error *err = count ? count_later_edges(batch, own->pairs.data, count) : NULL;
    if (!err) err = pt_buffer_resize(&own->weights, count, sizeof(float));
    if (err) return err;
    const uint64_t *later = own->others.data;
    float *weights = own->weights.data;
    double sum = 0;
    for (size_t i = 0; i < count; i++) sum += pt_recency_weight(batch->model->settings, later[i]);
    for (size_t i = 0; i < count; i++)
        weights[i] = (float)(pt_recency_weight(batch->model->settings, later[i]) / sum * (double)count);
    return NULL;
}
