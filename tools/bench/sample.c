/* The workloads that only make batches. */
#include "tools/bench/bench.h"
#include "trainer/inputs/inputs.h"
#include "trainer/options/query_options.h"

typedef struct {
    pontis_graph *graph;
    const char *edge_where;
    pt_named_value extra;
    pontis_loader *loader;
} sampling;

static pontis_error *open_loader(void *context, uint64_t first_batch, uint64_t count) {
    sampling *what = context;
    const pt_short_text size = pt_double_text(PT_BENCH_BATCH_SIZE),
                        first = pt_double_text((double)first_batch),
                        epochs = pt_double_text((double)pt_ceil_div(first_batch + count,
                                                                    pt_bench_batches_per_epoch(what->graph)));
    const pt_named_value values[] = {{"node_splits", "train"},
                                     {"batch_size", size.text},
                                     {"first_batch", first.text},
                                     {"epochs", epochs.text},
                                     {"edge_where", what->edge_where},
                                     what->extra,
                                     {0}};
    pontis_options *options = NULL;
    pontis_error *err = pt_options_from(values, &options);
    if (!err) err = pontis_loader_new(what->graph, PT_BENCH_FANOUTS, 0, options, &what->loader);
    pontis_options_free(options);
    return err;
}

static pontis_error *take_batch(void *context, const pontis_blocks **blocks) {
    const pontis_batch *batch = NULL;
    pontis_error *err = pontis_loader_next(((sampling *)context)->loader, &batch);
    if (!err) *blocks = pontis_batch_blocks(batch);
    return err;
}

static void close_loader(void *context) {
    pontis_loader_free(((sampling *)context)->loader);
    ((sampling *)context)->loader = NULL;
}

static pontis_error *time_sampling(pt_bench *bench, pt_named_value extra) {
    pt_batch_timing timing;
    const pt_batch_work work = {.open = open_loader,
                                .next = take_batch,
                                .close = close_loader,
                                .context = &(sampling){bench->graph, bench->edge_where, extra, NULL}};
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
