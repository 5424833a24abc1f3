/* The workload that draws under a condition. Each call's is new, so no cache has its matches. */
#include "common/base/clock.h"
#include "tools/bench/bench.h"
#include "trainer/options/query_options.h"

#define DRAWS 1000
#define USUAL_CALLS 200

static pontis_error *draw(pontis_graph *graph, pontis_options *options, uint64_t code,
                          pontis_result *result) {
    const pt_short_text value = pt_double_text((double)code);
    pontis_error *err = pontis_options_bind(options, "code", (const char *[]){value.text}, 1);
    return err ? err : pontis_sample_nodes(graph, DRAWS, code, options, result);
}

pontis_error *pt_bench_matches(pt_bench *bench) {
    const uint64_t calls = bench->batches ? bench->batches : USUAL_CALLS;
    pontis_options *options = NULL;
    pontis_result *result = NULL;
    pontis_error *err = pt_options_from((pt_named_value[]){{"where", "code = :code"}, {0}}, &options);
    if (!err) err = pontis_result_new(&result);
    for (uint64_t call = 0; !err && call < PT_BENCH_WARM_UP; call++)
        err = draw(bench->graph, options, call, result);
    const double started = pt_now();
    for (uint64_t call = 0; !err && call < calls; call++)
        err = draw(bench->graph, options, PT_BENCH_WARM_UP + call, result);
    pt_json_rounded(&bench->json, "call_us", (pt_now() - started) * 1e6 / (double)calls, 1);
    pontis_result_free(result);
    pontis_options_free(options);
    return err;
}
