/* The workloads that walk: one call for all walks. The warm-up is a call of the same size, so that the timed
 * one reuses its result's memory, as a training loop does. The warm-up's own rate is given too. */
#include "common/base/clock.h"
#include "tools/bench/bench.h"
#include "trainer/options/query_options.h"

#define WALKS 100000
#define LENGTH 80

static pontis_error *time_walks(pt_bench *bench, const char *p, const char *q) {
    pontis_options *options = NULL;
    pontis_result *starts = NULL, *paths = NULL;
    pontis_error *err = pt_options_from((pt_named_value[]){{"p", p}, {"q", q}, {0}}, &options);
    if (!err) err = pontis_result_new(&starts);
    if (!err) err = pontis_result_new(&paths);
    double seconds = 0;
    uint64_t steps = 0;
    for (uint64_t seed = 0; !err && seed < 2; seed++) {
        err = pontis_pass_read(bench->graph, PONTIS_NODES, 0, WALKS, seed, NULL, starts);
        const size_t count = pontis_result_rows(starts);
        const double started = pt_now();
        if (!err)
            err = pontis_walk(bench->graph, pontis_result_nodes(starts), count, LENGTH, seed, options, paths);
        seconds = pt_now() - started;
        steps = err ? 0 : pontis_result_items(paths) - count;
        pt_json_u64(&bench->json, seed ? "items_per_second" : "first_call_items_per_second",
                    (uint64_t)((double)steps / seconds));
    }
    pt_json_string(&bench->json, "items", "steps");
    pt_json_u64(&bench->json, "steps", steps);
    pt_json_rounded(&bench->json, "seconds", seconds, 6);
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
