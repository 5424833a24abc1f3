#include "trainer/batches/batch.h"

#include "client/core/options.h"
#include "common/base/clock.h"
#include "trainer/options/query_options.h"

pontis_error *pt_batch_init(pt_batch *batch, const pt_batch_source *source, bool training) {
    const pt_sampling *sampling = &source->sampling[training];
    *batch = (pt_batch){.source = source,
                        .model = source->model,
                        .training = training,
                        .own = calloc(1, source->own_bytes + 1)};
    pontis_error *err =
        batch->own ? pt_options_from(sampling->options, &batch->sampling) : pt_out_of_memory();
    if (!err) err = pontis_result_new(&batch->read);
    if (!err) err = pontis_result_new(&batch->scratch);
    if (!err && sampling->fanouts.hop_count) err = pontis_blocks_new(&batch->blocks);
    if (!err && source->edge_inputs && !(batch->edges = calloc(PT_MAX_HOPS, sizeof *batch->edges)))
        err = pt_out_of_memory();
    return err ? err : pt_fetched_inputs_init(&batch->inputs, source->inputs);
}

int64_t pt_batch_cutoff(const pt_batch *batch, size_t seed) {
    return batch->sampling->cutoffs.size ? ((const int64_t *)batch->sampling->cutoffs.data)[seed] : INT64_MAX;
}

static pontis_error *fetch_edges(pt_batch *batch, size_t hop) {
    const pontis_blocks *blocks = batch->blocks;
    const size_t rows = pontis_blocks_rows(blocks, hop);
    const uint64_t *offsets = pontis_blocks_offsets(blocks, hop), *handles = pontis_blocks_edges(blocks, hop);
    const uint32_t *seeds = pontis_blocks_node_seeds(blocks), *types = pontis_blocks_types(blocks, hop);
    const float *weights = pontis_blocks_weights(blocks, hop);
    const int64_t *times = pontis_blocks_times(blocks, hop);
    pontis_error *err =
        pt_edge_list_resize(&batch->edges[hop], batch->source->edge_inputs, rows ? offsets[rows] : 0);
    for (size_t row = 0; !err && row < rows; row++) {
        const int64_t cutoff = seeds ? pt_batch_cutoff(batch, seeds[row]) : INT64_MAX;
        for (size_t e = offsets[row]; e < offsets[row + 1]; e++)
            pt_edge_list_set(&batch->edges[hop], e,
                             (pt_listed_edge){handles[e], types[e], weights ? weights[e] : 1,
                                              times ? times[e] : 0, cutoff});
    }
    return err ? err : pt_edge_list_fetch(&batch->edges[hop]);
}

static pontis_error *check_size(const pt_batch *batch) {
    size_t rows = batch->node_count;
    for (size_t hop = 0; batch->edges && hop < pontis_blocks_hops(batch->blocks); hop++) {
        const pt_adjacency edges = pt_blocks_edges(batch->blocks, hop);
        rows += pt_edge_count(&edges);
    }
    return rows > batch->max_rows ? PT_ERROR(PT_ELIMIT, "a batch has %zu rows of inputs", rows) : NULL;
}

/* Seeds without any cut-offs share one window, and so can share their neighbours. */
static void set_window(pt_batch *batch) {
    const pt_batch_source *source = batch->source;
    pontis_options *sampling = batch->sampling;
    const int64_t now = source->clock->window_end;
    int64_t *cutoffs = sampling->cutoffs.data, start = 0;
    for (size_t i = 0; i < sampling->cutoffs.size / sizeof *cutoffs; i++)
        if (cutoffs[i] > now && (cutoffs[i] == INT64_MAX || (source->sees_only_train && !batch->training)))
            cutoffs[i] = now + (now < INT64_MAX);
    const bool has_start =
        !sampling->cutoffs.size && !__builtin_sub_overflow(now, source->time_window, &start);
    snprintf(batch->window_start.text, sizeof batch->window_start.text, "%" PRId64, start);
    sampling->after = has_start ? batch->window_start.text : NULL;
    sampling->window = sampling->cutoffs.size ? source->settings->time_window : NULL;
}

pontis_error *pt_batch_fetch(pt_batch *batch, const char *fanouts) {
    const pt_batch_source *source = batch->source;
    const double started = pt_now();
    batch->nodes = batch->seeds.data;
    batch->node_count = pt_batch_seed_count(batch);
    pontis_error *err = source->find_members ? source->find_members(batch) : NULL;
    if (source->time_window) set_window(batch);
    if (!err && batch->blocks) {
        err = pontis_sample_blocks(source->inputs->graph, batch->nodes, batch->node_count,
                                   fanouts ? fanouts : source->sampling[batch->training].fanouts.text,
                                   batch->key, batch->sampling, batch->blocks);
        batch->nodes = pontis_blocks_nodes(batch->blocks);
        batch->node_count = pontis_blocks_rows(batch->blocks, pontis_blocks_hops(batch->blocks));
    }
    batch->sample_seconds = pt_now() - started;
    if (!err && batch->max_rows) err = check_size(batch);
    if (!err && !batch->without_inputs)
        err = pt_inputs_fetch(source->inputs, batch->nodes, batch->node_count, &batch->inputs);
    for (size_t hop = 0; !err && batch->edges && hop < pontis_blocks_hops(batch->blocks); hop++)
        err = fetch_edges(batch, hop);
    return err;
}

pontis_error *pt_batch_stage(pt_batch *batch) {
    pt_staging_pool *pool = batch->source->staging;
    if (!pool || batch->without_inputs) return NULL;
    pt_host_array arrays[1 + 4 * PT_MAX_HOPS] = {{batch->inputs.slots.data, batch->inputs.slots.size}};
    size_t count = 1;
    for (size_t hop = 0; hop < pontis_blocks_hops(batch->blocks); hop++) {
        const pt_adjacency edges = pt_blocks_edges(batch->blocks, hop);
        arrays[count++] = (pt_host_array){edges.offsets, (edges.rows + 1) * sizeof *edges.offsets};
        arrays[count++] = (pt_host_array){edges.neighbors, pt_edge_count(&edges) * sizeof *edges.neighbors};
        arrays[count++] = (pt_host_array){edges.coefficients, pt_edge_count(&edges) * sizeof(float)};
        arrays[count++] = (pt_host_array){edges.self_coefficients, edges.rows * sizeof(float)};
    }
    pt_staging_drop(batch->staging);
    return pt_staging_fill(pool, arrays, count, &batch->staging);
}

void pt_batch_free(pt_batch *batch) {
    if (!batch->source) return;
    if (batch->own && batch->source->release) batch->source->release(batch->own);
    pt_fetched_inputs_free(&batch->inputs, batch->source->inputs);
    for (size_t hop = 0; batch->edges && hop < PT_MAX_HOPS; hop++) pt_edge_list_free(&batch->edges[hop]);
    free(batch->edges);
    pontis_result_free(batch->labels.values);
    pontis_result_free(batch->labels.types);
    pt_staging_drop(batch->staging);
    free(batch->own);
    pontis_blocks_free(batch->blocks);
    pontis_options_free(batch->sampling);
    pontis_result_free(batch->read);
    pontis_result_free(batch->scratch);
    pt_buffer_free(&batch->seeds);
}

pt_adjacency pt_blocks_edges(const pontis_blocks *blocks, size_t hop) {
    return (pt_adjacency){.rows = pontis_blocks_rows(blocks, hop),
                          .sources = pontis_blocks_rows(blocks, hop + 1),
                          .offsets = pontis_blocks_offsets(blocks, hop),
                          .neighbors = pontis_blocks_neighbors(blocks, hop),
                          .coefficients = pontis_blocks_coefficients(blocks, hop),
                          .self_coefficients = pontis_blocks_self_coefficients(blocks, hop),
                          .weights = pontis_blocks_weights(blocks, hop),
                          .times = pontis_blocks_times(blocks, hop),
                          .types = pontis_blocks_types(blocks, hop)};
}
