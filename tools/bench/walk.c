/* The workloads that walk: one call, into a new result, as the peers make it. */
#include "common/clock.h"
#include "tools/bench/bench.h"

#define WALKS 100000
#define WARM_UP_WALKS 1000
#define LENGTH 80

static pontis_error *time_walks(pt_bench *bench, const char *p, const char *q) {
    pontis_options *options = NULL;
    pontis_result *starts = NULL, *paths = NULL;
    pontis_error *err = pontis_options_new(&options);
    if (!err) err = pontis_options_set(options, "p", p);
    if (!err) err = pontis_options_set(options, "q", q);
    if (!err) err = pontis_result_new(&starts);
    if (!err) err = pontis_result_new(&paths);
    if (!err) err = pontis_pass_read(bench->graph, PONTIS_NODES, 0, WALKS, 0, NULL, starts);
    const size_t count = err ? 0 : pontis_result_rows(starts);
    const uint64_t *nodes = err ? NULL : pontis_result_nodes(starts);
    if (!err) err = pontis_walk(bench->graph, nodes, PT_MIN(count, WARM_UP_WALKS), LENGTH, 0, options, paths);
    const double started = pt_now();
    if (!err) err = pontis_walk(bench->graph, nodes, count, LENGTH, 1, options, paths);
    const double seconds = pt_now() - started;
    if (!err) {
        const uint64_t steps = pontis_result_items(paths) - count;
        pt_json_rounded(&bench->json, "seconds", seconds, 6);
        pt_json_string(&bench->json, "items", "steps");
        pt_json_u64(&bench->json, "items_per_second", (uint64_t)((double)steps / seconds));
        pt_json_u64(&bench->json, "steps", steps);
    }
    pontis_result_free(paths);
    pontis_result_free(starts);
    pontis_options_free(options);
    return err;
}

pontis_error *pt_bench_walk(pt_bench *bench) {
    return time_walks(bench, "1", "1");
}

pontis_error *pt_bench_node2vec(pt_bench *bench) {
    return time_walks(bench, "0.5", "2");
}
