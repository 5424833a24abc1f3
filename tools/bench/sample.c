/* The workloads that only make batches. */
#include "tools/bench/bench.h"
#include "trainer/inputs.h"
#include "trainer/loader_plan.h"

typedef struct {
    pontis_graph *graph;
    pt_named_value extra;
} sampling;

static pontis_error *open_loader(void *context, uint64_t first_batch, uint64_t epochs, pontis_loader **out) {
    const sampling *what = context;
    const pt_named_value options[] = {{"node_splits", "train"}, what->extra, {0}};
    const pt_loader_plan plan = {.fanouts = PT_BENCH_FANOUTS,
                                 .batch_size = PT_BENCH_BATCH_SIZE,
                                 .epochs = epochs,
                                 .first_batch = first_batch};
    return pt_loader_open(what->graph, &plan, options, out);
}

static pontis_error *time_sampling(pt_bench *bench, pt_named_value extra) {
    pt_batch_timing timing;
    const pt_batch_work work = {.open = open_loader, .context = &(sampling){bench->graph, extra}};
    return pt_time_batches(bench, &work, &timing);
}

pontis_error *pt_bench_sample(pt_bench *bench) {
    return time_sampling(bench, (pt_named_value){0});
}

pontis_error *pt_bench_sample_weighted(pt_bench *bench) {
    if (!pontis_graph_has_weights(bench->graph, PONTIS_EDGES))
        return PT_ERROR(PT_EDATA, "the edges have no weights");
    return time_sampling(bench, (pt_named_value){"weighted", "true"});
}

/* Fetches the columns that the trainer would. */
pontis_error *pt_bench_load(pt_bench *bench) {
    pt_settings settings;
    pt_settings_init(&settings);
    pontis_error *err = pt_features_choose(bench->graph, &settings);
    if (!err && !settings.features) err = PT_ERROR(PT_EDATA, "the nodes have no features to load");
    if (!err) err = time_sampling(bench, (pt_named_value){"features", settings.features});
    pt_options_free(&settings.model_options);
    return err;
}
