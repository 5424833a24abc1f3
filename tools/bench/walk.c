/* The workloads that walk: one call for all walks, into a new result, as a user's first call is. The warm-up
 * is that of the peers: a hundredth of the walks. */
#include "common/base/clock.h"
#include "tools/bench/bench.h"
#include "trainer/options/query_options.h"

#define WALKS 100000
#define WARM_UP_WALKS 1000
#define LENGTH 80

static pontis_error *time_call(pontis_graph *graph, size_t walks, uint64_t seed,
                               const pontis_options *options, uint64_t *steps, double *seconds) {
    pontis_result *starts = NULL, *paths = NULL;
    pontis_error *err = pontis_result_new(&starts);
    if (!err) err = pontis_pass_read(graph, PONTIS_NODES, 0, walks, seed, NULL, starts);
    const size_t count = err ? 0 : pontis_result_rows(starts);
    const double started = pt_now();
    if (!err) err = pontis_result_new(&paths);
    if (!err) err = pontis_walk(graph, pontis_result_nodes(starts), count, LENGTH, seed, options, paths);
    *seconds = pt_now() - started;
    *steps = err ? 0 : pontis_result_items(paths) - count;
    pontis_result_free(paths);
    pontis_result_free(starts);
    return err;
}

static pontis_error *time_walks(pt_bench *bench, const char *p, const char *q) {
    pontis_options *options = NULL;
    uint64_t steps = 0;
    double seconds = 0;
    pontis_error *err = pt_options_from((pt_named_value[]){{"p", p}, {"q", q}, {0}}, &options);
    if (!err) err = time_call(bench->graph, WARM_UP_WALKS, 0, options, &steps, &seconds);
    if (!err) err = time_call(bench->graph, WALKS, 1, options, &steps, &seconds);
    pontis_options_free(options);
    if (err) return err;
    pt_json_rounded(&bench->json, "seconds", seconds, 6);
    pt_json_string(&bench->json, "items", "steps");
    pt_json_u64(&bench->json, "items_per_second", (uint64_t)((double)steps / seconds));
    pt_json_u64(&bench->json, "steps", steps);
    return NULL;
}

pontis_error *pt_bench_walk(pt_bench *bench) {
    return time_walks(bench, "1", "1");
}

pontis_error *pt_bench_node2vec(pt_bench *bench) {
    return time_walks(bench, "0.5", "2");
}
