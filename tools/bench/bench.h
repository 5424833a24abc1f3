/* The workloads that Pontis shares with the scripts for DGL and PyG, and how they are timed. */
#pragma once

#include "client/core/conf.h"
#include "common/json/json.h"
#include "trainer/options/device_options.h"

#define PT_BENCH_FANOUTS "15,10,5"
#define PT_BENCH_BATCH_SIZE 1024
#define PT_BENCH_WARM_UP 3 /* batches */

typedef struct {
    const char *predictor;
    uint64_t nodes, connections;
    double rate, seconds;
} pt_request_settings;

typedef struct {
    pontis_conf conf;
    pt_device_options device_options;
    uint64_t batches; /* 0: an epoch */
    uint64_t test_batches;
    const char *edge_where;
    pt_request_settings requests;
    pontis_graph *graph;
    pt_json_writer json; /* a workload adds its figures to the open object */
} pt_bench;

typedef pontis_error *pt_workload(pt_bench *bench);
pt_workload pt_bench_sample, pt_bench_sample_weighted, pt_bench_sample_temporal, pt_bench_sample_recent,
    pt_bench_hub, pt_bench_matches, pt_bench_load, pt_bench_walk, pt_bench_node2vec, pt_bench_train,
    pt_bench_stream, pt_bench_grow_hub, pt_bench_requests, pt_bench_limits;

/* A workload that takes batches from a loader. */
typedef struct {
    pontis_error *(*open)(void *context, uint64_t first_batch, uint64_t count);
    /* Takes a batch and does the work on it. */
    pontis_error *(*next)(void *context, const pontis_blocks **blocks);
    void (*close)(void *context);
    void *context;
    pt_device *device; /* whose work is waited for before the clock is read; or NULL */
    bool warm_up_is_part_of_epoch;
} pt_batch_work;

typedef struct {
    double seconds;
    uint64_t batches, seeds, edges, nodes;
} pt_batch_timing;

uint64_t pt_bench_batches_per_epoch(const pontis_graph *graph);
/* Warms up, times the batches that follow, and writes their figures. */
pontis_error *pt_time_batches(pt_bench *bench, const pt_batch_work *work, pt_batch_timing *out);
void pt_json_rounded(pt_json_writer *json, const char *key, double value, int decimals);
/* Sorts the microseconds, and writes NAME_p50_ms and NAME_p99_ms. */
void pt_json_percentiles(pt_json_writer *json, const char *name, uint64_t *micros, size_t count);
