/* A split by time is recognised from a sample of the times, so it does not matter who made it. */
#include "client/queries/time_split.h"

#include "client/core/graph.h"
#include "client/core/options.h"
#include "graph_engine/format/schema.h"

#define SAMPLE_SIZE 4096
#define STRAYS_AMONG 20       /* one example in so many may be on the wrong side of a split by time */
#define CONVINCING_SOURCES 32 /* under a random split, each has at most an even chance to look ordered */
#define COMPARED_SOURCES ((size_t)16 * CONVINCING_SOURCES)
#define SEEDS_TO_FOLLOW 512
#define SEEDS_AT_ONCE 64 /* few, since under a cut-off each has its own copy of what it reaches */

typedef struct {
    pontis_graph *graph;
    pontis_entity entity;
    const char *types;
    pontis_result *drawn, *asked;
} time_sample;

static int by_time(const void *left, const void *right) {
    const int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static pt_period period_of(const int64_t *times, size_t count) {
    int64_t known[SAMPLE_SIZE];
    size_t n = 0;
    for (size_t i = 0; i < count; i++)
        if (times[i] != PT_NO_TIME) known[n++] = times[i];
    if (!n) return (pt_period){INT64_MAX, INT64_MIN, INT64_MAX, INT64_MIN};
    qsort(known, n, sizeof *known, by_time);
    return (pt_period){known[0], known[n - 1], known[n / STRAYS_AMONG], known[n - 1 - n / STRAYS_AMONG]};
}

static bool precedes(pt_period a, pt_period b) {
    return (a.last <= b.first && a.first < b.last) ||
           (a.usual_last <= b.usual_first && a.usual_first < b.usual_last);
}

static pontis_error *sample_period(const time_sample *sample, pontis_split split, pt_period *out) {
    const bool of_nodes = sample->entity == PONTIS_NODES;
    pontis_options options;
    pt_query_options_init(&options);
    *(of_nodes ? &options.node_types : &options.edge_types) = sample->types;
    *(of_nodes ? &options.node_splits : &options.edge_splits) = pt_split_names[split];
    pontis_error *err =
        pontis_pass_read(sample->graph, sample->entity, 0, SAMPLE_SIZE, 0, &options, sample->drawn);
    const size_t count = pontis_result_rows(sample->drawn);
    if (!err && of_nodes)
        err = pontis_features(sample->graph, PONTIS_NODES, PT_TIME_COLUMN, pontis_result_nodes(sample->drawn),
                              count, sample->asked);
    const int64_t *times =
        of_nodes ? pontis_result_values(sample->asked) : pontis_result_times(sample->drawn);
    *out = period_of(times, err ? 0 : count);
    if (err || split != PONTIS_SPLIT_TEST || out->first <= out->last) return err;
    return sample_period(sample, PONTIS_SPLIT_VALID, out);
}

/* Whether the drawn edges are later than their sources' train edges. Each type of source is judged by itself,
 * since an undirected edge is also drawn from the item's side. */
static pontis_error *compare_with_own_edges(const time_sample *sample, bool *out) {
    const uint64_t *sources = pontis_result_sources(sample->drawn);
    const size_t count = PT_MIN(pontis_result_rows(sample->drawn), COMPARED_SOURCES);
    pontis_options *options = NULL;
    pontis_error *err = pontis_options_new(&options);
    if (!err && sample->types) err = pontis_options_set(options, "edge_types", sample->types);
    if (!err) err = pontis_options_set(options, "order", "recent");
    if (!err) err = pontis_options_set(options, "with_times", "true");
    if (!err) err = pontis_neighbors(sample->graph, sources, count, 1, options, sample->asked);
    pontis_options_free(options);
    const uint64_t *offsets = pontis_result_offsets(sample->asked);
    int64_t latest[COMPARED_SOURCES];
    for (size_t i = 0; !err && i < count; i++)
        latest[i] = offsets[i] < offsets[i + 1] ? pontis_result_times(sample->asked)[offsets[i]] : PT_NO_TIME;
    if (!err) err = pontis_describe_nodes(sample->graph, sources, count, sample->asked);
    const uint32_t *types = pontis_result_types(sample->asked);
    const int64_t *times = pontis_result_times(sample->drawn);
    for (size_t first = 0; !err && !*out && first < count; first++) {
        size_t earlier = 0, later = 0;
        for (size_t i = 0; i < count; i++) {
            earlier += types[i] == types[first] && latest[i] != PT_NO_TIME && latest[i] < times[i];
            later += types[i] == types[first] && latest[i] > times[i];
        }
        *out = earlier >= CONVINCING_SOURCES && later <= earlier / STRAYS_AMONG;
    }
    return err;
}

/* Whether the held-out examples follow the train ones: all of them, or each source's own. */
static pontis_error *is_split_by_time(const time_sample *sample, bool *out) {
    pt_period train, held_out;
    pontis_error *err = sample_period(sample, PONTIS_SPLIT_TRAIN, &train);
    if (!err) err = sample_period(sample, PONTIS_SPLIT_TEST, &held_out);
    *out = !err && precedes(train, held_out);
    return err || *out || sample->entity == PONTIS_NODES ? err : compare_with_own_edges(sample, out);
}

static bool has_node_times(const pontis_graph *graph) {
    for (size_t f = 0; f < pontis_feature_count(graph); f++)
        if (pontis_feature_entity(graph, f) == PONTIS_NODES &&
            !strcmp(pontis_feature_name(graph, f), PT_TIME_COLUMN))
            return pontis_feature_storage(graph, f) == (pontis_feature_kind)PT_INT64;
    return false;
}

static bool has_untimed_edge_past(int64_t time, const pontis_blocks *blocks, const int64_t *node_times) {
    for (size_t hop = 0; hop < pontis_blocks_hops(blocks); hop++) {
        const int64_t *times = pontis_blocks_times(blocks, hop);
        const uint32_t *neighbors = pontis_blocks_neighbors(blocks, hop);
        const uint64_t edges = pontis_blocks_offsets(blocks, hop)[pontis_blocks_rows(blocks, hop)];
        for (uint64_t e = 0; e < edges; e++)
            if (times[e] == PT_NO_TIME && node_times[neighbors[e]] > time) return true;
    }
    return false;
}

/* Edges without times cannot be cut off. That is harmless unless they lead from train nodes to later ones. */
static pontis_error *refuse_later_neighbors(const time_sample *sample, const char *fanouts,
                                            const pontis_options *given) {
    pt_period train;
    pontis_blocks *blocks = NULL;
    pontis_error *err = sample_period(sample, PONTIS_SPLIT_TRAIN, &train);
    if (!err) err = pontis_blocks_new(&blocks);
    int64_t cutoffs[SEEDS_AT_ONCE];
    for (size_t i = 0; i < SEEDS_AT_ONCE; i++) cutoffs[i] = train.last;
    pontis_options options; /* only borrows its texts and arrays */
    pt_query_options_init(&options);
    if (given) options = *given;
    options.with_times = true;
    const size_t seeds = PT_MIN(pontis_result_rows(sample->drawn), SEEDS_TO_FOLLOW);
    for (size_t first = 0; !err && first < seeds; first += SEEDS_AT_ONCE) {
        const size_t count = PT_MIN(seeds - first, SEEDS_AT_ONCE);
        if (pontis_graph_has_edge_times(sample->graph))
            options.cutoffs = (pt_buffer){.data = cutoffs, .size = count * sizeof *cutoffs};
        err = pontis_sample_blocks(sample->graph, pontis_result_nodes(sample->drawn) + first, count, fanouts,
                                   0, &options, blocks);
        if (!err)
            err = pontis_features(sample->graph, PONTIS_NODES, PT_TIME_COLUMN, pontis_blocks_nodes(blocks),
                                  pontis_blocks_rows(blocks, pontis_blocks_hops(blocks)), sample->asked);
        if (!err && has_untimed_edge_past(train.last, blocks, pontis_result_values(sample->asked)))
            err = PT_ERROR(
                PT_EINVAL,
                "the nodes are split by time, and edges without times lead from train nodes to later ones: "
                "give the edges a \"time\" column, or let examples see their future with --temporal=false "
                "(in Python, temporal=False)");
    }
    pontis_blocks_free(blocks);
    return err;
}

pontis_error *pt_edge_period(pontis_graph *graph, const char *types, pontis_split split, pt_period *out) {
    time_sample sample = {graph, PONTIS_EDGES, .types = types};
    pontis_error *err = pontis_result_new(&sample.drawn);
    if (!err) err = sample_period(&sample, split, out);
    pontis_result_free(sample.drawn);
    return err;
}

pontis_error *pontis_needs_cutoffs(pontis_graph *graph, pontis_entity entity, const char *types,
                                   const char *fanouts, const pontis_options *options, int *out) {
    time_sample sample = {graph, entity, .types = types};
    bool is_split = false;
    pontis_error *err = pt_graph_check(graph);
    if (!err) err = pontis_result_new(&sample.drawn);
    if (!err) err = pontis_result_new(&sample.asked);
    if (!err && (entity == PONTIS_NODES ? has_node_times(graph) : pontis_graph_has_edge_times(graph)))
        err = is_split_by_time(&sample, &is_split);
    if (!err && is_split && entity == PONTIS_NODES && fanouts)
        err = refuse_later_neighbors(&sample, fanouts, options);
    *out = !err && is_split && pontis_graph_has_edge_times(graph);
    pontis_result_free(sample.drawn);
    pontis_result_free(sample.asked);
    return err;
}
