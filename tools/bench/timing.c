/* Timing a workload that makes batches, and counting what is in them. */
#include <math.h>

#include "common/base/clock.h"
#include "sampler/index.h"
#include "tools/bench/bench.h"

void pt_json_rounded(pt_json_writer *json, const char *key, double value, int decimals) {
    const double scale = pow(10, decimals);
    pt_json_double(json, key, round(value * scale) / scale);
}

void pt_json_percentiles(pt_json_writer *json, const char *name, uint64_t *micros, size_t count) {
    qsort(micros, count, sizeof *micros, pt_compare_handles);
    for (size_t i = 0; i < 2; i++) {
        const size_t percent = i ? 99 : 50, place = count * percent / 100;
        char key[64];
        snprintf(key, sizeof key, "%s_p%zu_ms", name, percent);
        pt_json_rounded(json, key, (double)micros[place] / 1e3, 3);
    }
}

static void count_batch(pt_batch_timing *timing, const pontis_blocks *blocks) {
    const size_t hops = pontis_blocks_hops(blocks);
    timing->batches++;
    timing->seeds += pontis_blocks_rows(blocks, 0);
    timing->nodes += pontis_blocks_rows(blocks, hops);
    for (size_t hop = 0; hop < hops; hop++)
        timing->edges += pontis_blocks_offsets(blocks, hop)[pontis_blocks_rows(blocks, hop)];
}

/* The loader is made after the clock starts, so none of its batches can have been prepared earlier. */
static pontis_error *run_batches(const pt_batch_work *work, uint64_t first, uint64_t count,
                                 pt_batch_timing *out) {
    *out = (pt_batch_timing){0};
    const double started = pt_now();
    pontis_error *err = work->open(work->context, first, count);
    while (!err && out->batches < count) {
        const pontis_blocks *blocks = NULL;
        err = work->next(work->context, &blocks);
        if (!err) count_batch(out, blocks);
    }
    if (!err && work->device) err = pt_device_finish(work->device);
    out->seconds = pt_now() - started;
    work->close(work->context);
    return err;
}

static void write_figures(pt_json_writer *json, const pt_batch_timing *timing) {
    /* An epoch ends with a short batch, which must not count as a whole one. */
    const double full_batches = (double)timing->seeds / PT_BENCH_BATCH_SIZE;
    pt_json_rounded(json, "seconds", timing->seconds, 6);
    pt_json_string(json, "items", "batches");
    pt_json_rounded(json, "items_per_second", full_batches / timing->seconds, 3);
    pt_json_u64(json, "batches", timing->batches);
    pt_json_i64(json, "edges_per_second", llround((double)timing->edges / timing->seconds));
    pt_json_i64(json, "edges_per_batch", llround((double)timing->edges / full_batches));
    pt_json_i64(json, "nodes_per_batch", llround((double)timing->nodes / full_batches));
}

uint64_t pt_bench_batches_per_epoch(const pontis_graph *graph) {
    return pt_ceil_div(pontis_graph_count(graph, PONTIS_NODES, PONTIS_ANY_TYPE, PONTIS_SPLIT_TRAIN),
                       PT_BENCH_BATCH_SIZE);
}

pontis_error *pt_time_batches(pt_bench *bench, const pt_batch_work *work, pt_batch_timing *out) {
    const uint64_t per_epoch = pt_bench_batches_per_epoch(bench->graph);
    if (!per_epoch) return PT_ERROR(PT_EDATA, "the graph has no train nodes, which are the workload's seeds");

    pontis_error *err = run_batches(work, 0, PT_BENCH_WARM_UP, out);
    const uint64_t spent = work->warm_up_is_part_of_epoch ? PT_MIN(PT_BENCH_WARM_UP, per_epoch - 1) : 0;
    const uint64_t count = bench->batches ? bench->batches : per_epoch - spent;
    if (!err) err = run_batches(work, PT_BENCH_WARM_UP, count, out);
    if (!err) write_figures(&bench->json, out);
    return err;
}
