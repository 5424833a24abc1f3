/* pontis_loader: batches of seed nodes, with their sampled blocks and features, made ahead of their use. A
 * batch depends only on the loader's options, its seed and the batch's number. */

#include "client/blocks/blocks.h"
#include "client/core/prefetcher.h"
#include "client/queries/population.h"
#include "client/queries/result.h"
#include "common/base/clock.h"
#include "sampler/permutation.h"

#define LOADER_OPTIONS                                                                                       \
    "node_types node_splits batch_size epochs shuffle features labels prefetch first_batch worker workers "  \
    "on_request expand_once neighbor_where " PT_CONDITION_OPTIONS " "                                        \
    "weighted replace order coefficients layerwise edge_types edge_splits excluded " PT_EDGE_DETAIL_OPTIONS

enum { SHUFFLE_STREAM, SAMPLE_STREAM };

struct pontis_batch {
    pontis_loader *loader;
    uint64_t number;
    double sample_seconds, fetch_seconds;
    pt_buffer seeds;
    pontis_blocks *blocks;
    pontis_result *fetched; /* the features, then the labels; they share the router of the blocks */
};

struct pontis_loader {
    pontis_graph *graph;
    pt_arena memory;
    pt_block_plan plan;
    pt_population population;
    pt_text_list features;
    bool labels, shuffle, on_request;
    uint64_t seed, batch_size, batches_per_epoch;
    uint64_t next_number, end_number, stride;

    size_t ring_size;
    pontis_batch *ring;
    pt_prefetcher *prefetcher;
    pontis_batch *delivered; /* NULL unless the batch delivered last is still whole */
};

static pontis_error *choose_seeds(pontis_batch *batch, size_t *count) {
    const pontis_loader *loader = batch->loader;
    const uint64_t total = loader->population.count,
                   first = batch->number % loader->batches_per_epoch * loader->batch_size;
    const uint64_t key =
        pt_subkey(pt_subkey(loader->seed, SHUFFLE_STREAM), batch->number / loader->batches_per_epoch);
    *count = PT_MIN(loader->batch_size, total - first);
    pontis_error *err = pt_buffer_resize(&batch->seeds, *count, sizeof(uint64_t));
    uint64_t *seeds = batch->seeds.data;
    for (size_t i = 0; !err && i < *count; i++)
        seeds[i] = pt_population_rank(&loader->population,
                                      loader->shuffle ? pt_permute(key, total, first + i) : first + i);
    if (err || !loader->population.counts_by_partition) return err;
    pt_reply nodes = {0};
    err = pt_population_describe(loader->graph, &batch->blocks->router, &loader->population, seeds, *count,
                                 &nodes);
    if (!err) memcpy(seeds, pt_reply_array(&nodes, PT_ARRAY_NODES), *count * sizeof *seeds);
    pt_reply_free(&nodes);
    return err;
}

static pt_request feature_request(const pontis_loader *loader, size_t index, const uint64_t *nodes,
                                  size_t count) {
    const char *name = index < loader->features.count ? loader->features.items[index] : PT_LABEL_COLUMN;
    return (pt_request){
        .query = &pt_node_features_query, .rows = count, .arguments = {nodes}, .feature = name};
}

static pontis_error *make_batch(pontis_graph *graph, void *context) {
    pontis_batch *batch = context;
    pontis_loader *loader = batch->loader;
    const double started = pt_now();
    pontis_blocks *blocks = batch->blocks;
    const uint64_t seed = pt_subkey(pt_subkey(loader->seed, SAMPLE_STREAM), batch->number);
    size_t seed_count = 0;
    pontis_error *err = choose_seeds(batch, &seed_count);
    if (!err) err = pt_blocks_sample(blocks, graph, &loader->plan, batch->seeds.data, seed_count, seed);
    batch->sample_seconds = pt_now() - started;
    for (size_t i = 0; !err && i < loader->features.count + loader->labels; i++) {
        const pt_request request = feature_request(
            loader, i, blocks->nodes.data, i < loader->features.count ? blocks->node_count : seed_count);
        err = pt_route_node_features(graph, &blocks->router, &request, &batch->fetched[i].reply);
    }
    batch->fetch_seconds = pt_now() - started - batch->sample_seconds;
    return err;
}

/* False if the ring is full. */
static bool start_batch(pontis_loader *loader, uint64_t number) {
    pontis_batch *batch = pt_prefetcher_vacant(loader->prefetcher);
    if (!batch) return false;
    batch->number = number;
    pt_prefetcher_start(loader->prefetcher);
    return true;
}

static void fill_ring(pontis_loader *loader) {
    while (!loader->on_request && loader->next_number < loader->end_number &&
           start_batch(loader, loader->next_number))
        loader->next_number += loader->stride;
}

static pontis_error *plan_batches(pontis_loader *loader, const char *fanouts, const pontis_options *options) {
    const pt_manifest *manifest = loader->graph->manifest;
    pontis_options of_hops = *options; /* "where" chooses the seeds, as "node_types" does */
    of_hops.where = options->neighbor_where;
    pontis_error *err =
        pt_block_plan_make(loader->graph, fanouts, &of_hops, 0, &loader->memory, &loader->plan);
    if (!err)
        err = pt_population_select(loader->graph, PT_NODES, options, &loader->memory, &loader->population);
    if (!err) err = pt_select_names(options->features, &loader->memory, &loader->features);
    for (size_t i = 0; !err && i < loader->features.count + loader->labels; i++) {
        const pt_request request = feature_request(loader, i, NULL, 0);
        err = pt_request_check(manifest, &request, &(pt_shape){0});
    }
    loader->batches_per_epoch = pt_ceil_div(loader->population.count, loader->batch_size);
    if (__builtin_mul_overflow(loader->batches_per_epoch, options->epochs, &loader->end_number) ||
        loader->end_number > INT64_MAX)
        loader->end_number = INT64_MAX;
    /* A batch goes to the worker that its number names, wherever the loader starts. */
    loader->next_number =
        options->first_batch +
        (options->worker + loader->stride - options->first_batch % loader->stride) % loader->stride;
    return err;
}

static pontis_error *make_ring(pontis_loader *loader, size_t size) {
    loader->ring = pt_arena_alloc(&loader->memory, size, sizeof *loader->ring);
    if (!loader->ring) return pt_out_of_memory();
    for (; loader->ring_size < size; loader->ring_size++) {
        pontis_batch *batch = &loader->ring[loader->ring_size];
        batch->loader = loader;
        batch->fetched = pt_arena_alloc(&loader->memory, loader->features.count + 1, sizeof *batch->fetched);
        pontis_error *err = batch->fetched ? pontis_blocks_new(&batch->blocks) : pt_out_of_memory();
        if (err) return err;
    }
    return pt_prefetcher_new(loader->graph, make_batch, loader->ring, sizeof *loader->ring, size,
                             &loader->prefetcher);
}

pontis_error *pontis_loader_new(pontis_graph *graph, const char *fanouts, uint64_t seed,
                                const pontis_options *options, pontis_loader **out) {
    *out = NULL;
    pontis_error *err = pt_graph_check(graph);
    if (!err) err = pt_query_options_accept(&options, "a loader", LOADER_OPTIONS);
    if (err) return err;
    if (options->on_request && (options->epochs > 1 || options->first_batch || options->workers > 1))
        return PT_ERROR(
            PT_EINVAL,
            "with on_request you choose the batches: it cannot go with epochs, first_batch or workers");
    pontis_loader *loader = malloc(sizeof *loader);
    if (!loader) return pt_out_of_memory();
    *loader = (pontis_loader){.graph = graph,
                              .labels = options->labels,
                              .shuffle = options->shuffle,
                              .on_request = options->on_request,
                              .seed = seed,
                              .batch_size = options->batch_size,
                              .stride = options->workers};
    err = plan_batches(loader, fanouts, options);
    /* One more than those made ahead, for the batch that the caller holds. */
    if (!err)
        err = make_ring(loader, 1 + (options->prefetch ? options->prefetch : pt_pool_threads(graph->pool)));
    if (err) {
        pontis_loader_free(loader);
        return err;
    }
    fill_ring(loader);
    *out = loader;
    return NULL;
}

uint64_t pontis_loader_batches_per_epoch(const pontis_loader *loader) {
    return loader->batches_per_epoch;
}

pontis_error *pontis_loader_request(pontis_loader *loader, uint64_t number) {
    if (!loader->on_request)
        return PT_ERROR(PT_EINVAL, "only a loader with the option on_request takes requests");
    if (!loader->batches_per_epoch)
        return PT_ERROR(PT_ENOTFOUND, "the loader has no seeds, and so no batches");
    pontis_error *err = pt_graph_check(loader->graph);
    if (err || start_batch(loader, number)) return err;
    return PT_ERROR(PT_ELIMIT, "%zu batches are waiting to be delivered, which is all that prefetch allows",
                    loader->ring_size - 1);
}

pontis_error *pontis_loader_next(pontis_loader *loader, const pontis_batch **out) {
    *out = loader->delivered = NULL;
    pontis_error *err = pt_graph_check(loader->graph);
    if (err) return err;
    pontis_batch *batch = pt_prefetcher_take(loader->prefetcher);
    fill_ring(loader);
    err = pt_prefetcher_wait(loader->prefetcher);
    if (!err) *out = loader->delivered = batch;
    return err;
}

pontis_error *pontis_loader_take(pontis_loader *loader, pontis_blocks *blocks, pontis_result *const *results,
                                 size_t count) {
    if (!loader->delivered) return PT_ERROR(PT_EINVAL, "the loader has no delivered batch to take");
    if (count != loader->features.count + loader->labels)
        return PT_ERROR(PT_EINVAL, "a batch needs %zu results, not %zu",
                        loader->features.count + loader->labels, count);
    bool given = blocks && (results || !count);
    for (size_t i = 0; given && i < count; i++) given = results[i] != NULL;
    if (!given) return PT_ERROR(PT_EINVAL, "pontis_loader_take() was given NULL");
    pontis_batch *batch = loader->delivered;
    pt_blocks_move(batch->blocks, blocks);
    for (size_t i = 0; i < count; i++) {
        const pt_reply spare = results[i]->reply;
        results[i]->reply = batch->fetched[i].reply;
        batch->fetched[i].reply = spare;
        batch->fetched[i].reply.rows = batch->fetched[i].reply.shape.arrays = 0;
    }
    loader->delivered = NULL;
    return NULL;
}

void pontis_loader_free(pontis_loader *loader) {
    if (!loader) return;
    pontis_error *forked = pt_graph_check(loader->graph);
    pt_error_free(forked);
    if (forked) return;
    pt_prefetcher_free(loader->prefetcher);
    for (pontis_batch *batch = loader->ring; batch < loader->ring + loader->ring_size; batch++) {
        pt_buffer_free(&batch->seeds);
        pontis_blocks_free(batch->blocks);
        for (size_t f = 0; f <= loader->features.count; f++) pt_reply_free(&batch->fetched[f].reply);
    }
    pt_arena_free(&loader->memory);
    free(loader);
}

uint64_t pontis_batch_number(const pontis_batch *batch) {
    return batch->number;
}

double pontis_batch_sample_seconds(const pontis_batch *batch) {
    return batch->sample_seconds;
}

double pontis_batch_fetch_seconds(const pontis_batch *batch) {
    return batch->fetch_seconds;
}

const pontis_blocks *pontis_batch_blocks(const pontis_batch *batch) {
    return batch->blocks;
}

const pontis_result *pontis_batch_features(const pontis_batch *batch, size_t index) {
    return index < batch->loader->features.count ? &batch->fetched[index] : NULL;
}

const pontis_result *pontis_batch_labels(const pontis_batch *batch) {
    return batch->loader->labels ? &batch->fetched[batch->loader->features.count] : NULL;
}
