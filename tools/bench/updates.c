/* The workloads that write. They change the graph, whose ids are the numbers from 0. */
#include "common/base/clock.h"
#include "sampler/random.h"
#include "tools/bench/bench.h"

#define EDGES_PER_BATCH 200
#define BATCHES_PER_SECOND 50
#define STREAM_BATCHES 1000
#define HUB_BATCHES 100
#define HUB_NEIGHBORS 1000 /* the lowest ids, which a hub's graph has for certain */

typedef struct {
    uint64_t ids[2][EDGES_PER_BATCH];
    pt_buffer record;
} edge_batch;

/* Random edges among the first `nodes`, or from the node 0 to those. */
static pontis_error *write_batch(pontis_graph *graph, uint64_t number, uint64_t nodes, bool from_hub,
                                 edge_batch *batch) {
    pt_random random = pt_random_stream(pontis_graph_version(graph), number);
    batch->record.size = 0;
    pontis_error *err = pt_buffer_printf(&batch->record, "{\"pontis\":1,\"edges\":[");
    for (size_t i = 0; !err && i < EDGES_PER_BATCH; i++) {
        batch->ids[0][i] = from_hub ? 0 : pt_random_below(&random, nodes);
        batch->ids[1][i] = pt_random_below(&random, nodes);
        err = pt_buffer_printf(&batch->record, "%s{\"src\":%" PRIu64 ",\"dst\":%" PRIu64, i ? "," : "",
                               batch->ids[0][i], batch->ids[1][i]);
        if (!err && pontis_graph_has_edge_times(graph))
            err = pt_buffer_printf(&batch->record, ",\"time\":%" PRIu64, pt_random_bits(&random) >> 32);
        if (!err) err = pt_buffer_printf(&batch->record, "}");
    }
    if (!err) err = pt_buffer_printf(&batch->record, "]}");
    return err ? err : pontis_update(graph, batch->record.data, batch->record.size, NULL);
}

/* Moves the reader to the newest version, and looks for every edge of the batch. */
static pontis_error *look_for(const edge_batch *batch, pontis_graph **reader, pontis_result *results[3],
                              bool *is_seen) {
    pontis_graph *newest = NULL;
    pontis_error *err = pontis_graph_at(*reader, PONTIS_NEWEST, &newest);
    if (err) return err;
    pontis_graph_close(*reader);
    *reader = newest;
    for (size_t end = 0; !err && end < 2; end++)
        err = pontis_find_numbered_nodes(newest, PONTIS_ANY_TYPE, batch->ids[end], EDGES_PER_BATCH,
                                         results[end]);
    if (!err)
        err = pontis_find_edges(newest, pontis_result_nodes(results[0]), pontis_result_nodes(results[1]),
                                NULL, EDGES_PER_BATCH, NULL, results[2]);
    *is_seen = !err && !memchr(pontis_result_status(results[2]), PONTIS_ROW_UNKNOWN, EDGES_PER_BATCH);
    return err;
}

static uint64_t micros_since(double start) {
    return (uint64_t)((pt_now() - start) * 1e6);
}

/* The reader has connections of its own. A batch that is sent late still counts from when it was due. */
pontis_error *pt_bench_stream(pt_bench *bench) {
    const size_t count = bench->batches ? bench->batches : STREAM_BATCHES;
    const uint64_t nodes = pontis_graph_node_limit(bench->graph);
    uint64_t *after_due = malloc(2 * count * sizeof *after_due);
    if (!after_due) return pt_out_of_memory();
    uint64_t *after_answer = after_due + count;
    pontis_graph *reader = NULL;
    pontis_result *results[3] = {0};
    edge_batch batch = {0};
    pontis_error *err = pontis_graph_open(&bench->conf, &reader);
    for (size_t i = 0; !err && i < PT_COUNT(results); i++) err = pontis_result_new(&results[i]);
    if (!err) err = write_batch(bench->graph, count, nodes, false, &batch); /* it connects to the log */
    const double started = pt_now();
    for (size_t b = 0; !err && b < count; b++) {
        const double due = started + (double)b / BATCHES_PER_SECOND;
        if (due > pt_now()) pt_sleep(due - pt_now());
        err = write_batch(bench->graph, b, nodes, false, &batch);
        const double answered = pt_now();
        for (bool is_seen = false; !err && !is_seen;) {
            err = look_for(&batch, &reader, results, &is_seen);
            if (!err && pt_now() - answered > bench->conf.call_timeout)
                err = PT_ERROR(PT_EDATA, "an acknowledged batch was never seen");
        }
        after_due[b] = micros_since(due);
        after_answer[b] = micros_since(answered);
    }
    if (!err) {
        pt_json_rounded(&bench->json, "edges_per_second",
                        (double)(count * EDGES_PER_BATCH) / (pt_now() - started), 0);
        pt_json_percentiles(&bench->json, "visible_after_acknowledged", after_answer, count);
        pt_json_percentiles(&bench->json, "visible_after_due", after_due, count);
    }
    for (size_t i = 0; i < PT_COUNT(results); i++) pontis_result_free(results[i]);
    pontis_graph_close(reader);
    pt_buffer_free(&batch.record);
    free(after_due);
    return err;
}

/* In CPU time, which leaves out the wait for the disk. */
pontis_error *pt_bench_grow_hub(pt_bench *bench) {
    const size_t count = bench->batches ? bench->batches : HUB_BATCHES;
    edge_batch batch = {0};
    pontis_error *err = NULL;
    const double started = pt_seconds_on(CLOCK_PROCESS_CPUTIME_ID);
    for (size_t b = 0; !err && b < count; b++)
        err = write_batch(bench->graph, b, HUB_NEIGHBORS, true, &batch);
    const double seconds = pt_seconds_on(CLOCK_PROCESS_CPUTIME_ID) - started;
    pt_json_rounded(&bench->json, "edge_ns", seconds * 1e9 / (double)(count * EDGES_PER_BATCH), 0);
    pt_buffer_free(&batch.record);
    return err;
}
