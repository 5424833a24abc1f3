/* The workloads that sample under cut-offs, which are drawn uniformly from the times of make_events.py. */
#include "client/core/prefetcher.h"
#include "common/base/clock.h"
#include "sampler/random.h"
#include "tools/bench/bench.h"
#include "trainer/options/query_options.h"

#define TIME_SPAN ((uint64_t)1 << 30)
#define HUB_FANOUT 10
#define HUB_CALLS 200

static pontis_error *draw_cutoffs(pontis_options *options, uint64_t number, size_t count) {
    int64_t cutoffs[PT_BENCH_BATCH_SIZE];
    pt_random random = pt_random_stream(TIME_SPAN, number);
    for (size_t i = 0; i < count; i++) cutoffs[i] = (int64_t)pt_random_below(&random, TIME_SPAN);
    return pontis_options_set_cutoffs(options, cutoffs, count);
}

typedef struct {
    uint64_t number;
    pontis_options *train_nodes, *sampling;
    pontis_result *seeds;
    pontis_blocks *blocks;
} timed_batch;

/* pontis_loader takes no cut-offs, so this drives the ring of batches that lies under it. */
typedef struct {
    pontis_graph *graph;
    pt_named_value extra;
    size_t ring_size;
    timed_batch *ring;
    pt_prefetcher *prefetcher;
    uint64_t next_number, end_number;
} timed_loader;

static pontis_error *make_batch(pontis_graph *graph, void *context) {
    timed_batch *batch = context;
    const uint64_t per_epoch = pt_bench_batches_per_epoch(graph);
    pontis_error *err =
        pontis_pass_read(graph, PONTIS_NODES, batch->number % per_epoch * PT_BENCH_BATCH_SIZE,
                         PT_BENCH_BATCH_SIZE, batch->number / per_epoch, batch->train_nodes, batch->seeds);
    const size_t count = pontis_result_rows(batch->seeds);
    if (!err) err = draw_cutoffs(batch->sampling, batch->number, count);
    return err ? err
               : pontis_sample_blocks(graph, pontis_result_nodes(batch->seeds), count, PT_BENCH_FANOUTS,
                                      batch->number, batch->sampling, batch->blocks);
}

static void fill_ring(timed_loader *loader) {
    timed_batch *batch = NULL;
    while (loader->next_number < loader->end_number && (batch = pt_prefetcher_vacant(loader->prefetcher))) {
        batch->number = loader->next_number++;
        pt_prefetcher_start(loader->prefetcher);
    }
}

static pontis_error *open_loader(void *context, uint64_t first_batch, uint64_t count) {
    timed_loader *loader = context;
    const pt_named_value train_nodes[] = {{"node_splits", "train"}, {0}},
                         sampling[] = {{"expand_once", "true"}, loader->extra, {0}};
    loader->next_number = first_batch;
    loader->end_number = first_batch + count;
    loader->ring = calloc(loader->ring_size, sizeof *loader->ring);
    if (!loader->ring) return pt_out_of_memory();
    pontis_error *err = NULL;
    for (timed_batch *batch = loader->ring; !err && batch < loader->ring + loader->ring_size; batch++) {
        err = pt_options_from(train_nodes, &batch->train_nodes);
        if (!err) err = pt_options_from(sampling, &batch->sampling);
        if (!err) err = pontis_result_new(&batch->seeds);
        if (!err) err = pontis_blocks_new(&batch->blocks);
    }
    if (!err)
        err = pt_prefetcher_new(loader->graph, make_batch, loader->ring, sizeof *loader->ring,
                                loader->ring_size, &loader->prefetcher);
    if (!err) fill_ring(loader);
    return err;
}

static pontis_error *take_batch(void *context, const pontis_blocks **blocks) {
    timed_loader *loader = context;
    *blocks = ((const timed_batch *)pt_prefetcher_take(loader->prefetcher))->blocks;
    fill_ring(loader);
    return pt_prefetcher_wait(loader->prefetcher);
}

static void close_loader(void *context) {
    timed_loader *loader = context;
    pt_prefetcher_free(loader->prefetcher);
    for (size_t i = 0; loader->ring && i < loader->ring_size; i++) {
        pontis_options_free(loader->ring[i].train_nodes);
        pontis_options_free(loader->ring[i].sampling);
        pontis_result_free(loader->ring[i].seeds);
        pontis_blocks_free(loader->ring[i].blocks);
    }
    free(loader->ring);
    loader->ring = NULL;
    loader->prefetcher = NULL;
}

static pontis_error *time_sampling(pt_bench *bench, pt_named_value extra) {
    timed_loader loader = {.graph = bench->graph, .extra = extra, .ring_size = 1 + bench->conf.threads};
    const pt_batch_work work = {
        .open = open_loader, .next = take_batch, .close = close_loader, .context = &loader};
    return pt_time_batches(bench, &work, &(pt_batch_timing){0});
}

pontis_error *pt_bench_sample_temporal(pt_bench *bench) {
    return time_sampling(bench, (pt_named_value){0});
}

pontis_error *pt_bench_sample_recent(pt_bench *bench) {
    return time_sampling(bench, (pt_named_value){"order", "recent"});
}

/* Writes the nanoseconds of a row, in calls of `rows` that all name the hub, each with its own cut-off. */
static pontis_error *time_hub(pt_bench *bench, uint64_t hub, size_t rows, pt_named_value how,
                              const char *key) {
    uint64_t nodes[PT_BENCH_BATCH_SIZE];
    for (size_t i = 0; i < rows; i++) nodes[i] = hub;
    const uint64_t calls = (bench->batches ? bench->batches : HUB_CALLS) * PT_BENCH_BATCH_SIZE / rows;
    const bool draws = !how.name || strcmp(how.name, "order") != 0;
    pontis_options *options = NULL;
    pontis_result *result = NULL;
    pontis_error *err = pt_options_from((pt_named_value[]){how, {0}}, &options);
    if (!err) err = pontis_result_new(&result);
    const double started = pt_now();
    for (uint64_t call = 0; !err && call < calls; call++) {
        err = draw_cutoffs(options, call, rows);
        if (err) break;
        err = draws ? pontis_sample_neighbors(bench->graph, nodes, rows, HUB_FANOUT, call, options, result)
                    : pontis_neighbors(bench->graph, nodes, rows, HUB_FANOUT, options, result);
    }
    pt_json_rounded(&bench->json, key, (pt_now() - started) * 1e9 / (double)(calls * rows), 1);
    pontis_result_free(result);
    pontis_options_free(options);
    return err;
}

pontis_error *pt_bench_hub(pt_bench *bench) {
    pontis_result *found = NULL;
    pontis_error *err = pontis_result_new(&found);
    if (!err) err = pontis_find_nodes(bench->graph, (const char *[]){"0"}, 1, found);
    const uint64_t hub = err ? 0 : pontis_result_nodes(found)[0];
    pontis_result_free(found);
    const pt_named_value uniform = {0}, recent = {"order", "recent"};
    if (!err) err = time_hub(bench, hub, 1, uniform, "uniform_alone_ns");
    if (!err) err = time_hub(bench, hub, 1, recent, "recent_alone_ns");
    if (!err) err = time_hub(bench, hub, PT_BENCH_BATCH_SIZE, uniform, "uniform_ns");
    return err ? err : time_hub(bench, hub, PT_BENCH_BATCH_SIZE, recent, "recent_ns");
}
