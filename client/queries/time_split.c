/* A split by time is recognised from a sample of the times, so it does not matter who made it. */
#include "client/queries/time_split.h"

#include <math.h>

#include "client/core/graph.h"
#include "client/core/options.h"
#include "client/core/selection.h"
#include "common/base/stop.h"
#include "graph_engine/format/schema.h"

#define SAMPLE_SIZE 4096
#define STRAYS_AMONG 20       /* one example in so many may be on the wrong side of a split by time */
#define CONVINCING_SOURCES 32 /* under a random split, each has at most an even chance to look ordered */
#define COMPARED_SOURCES ((size_t)16 * CONVINCING_SOURCES)
#define UNLIKELY 1e-6
#define NODES_AT_ONCE 4096
#define SEEDS_TO_FOLLOW 512
#define SEEDS_AT_ONCE 64 /* few, since under a cut-off each has its own copy of what it reaches */

typedef struct {
    pontis_graph *graph;
    pontis_entity entity;
    const char *types;
    pontis_result *drawn, *asked;
} time_sample;

typedef enum { NOT_BY_TIME, BY_TIME, OVERTAKEN } split_kind;

static pontis_error *open_sample(time_sample *sample) {
    return pt_error_first(pontis_result_new(&sample->drawn), pontis_result_new(&sample->asked));
}

static void close_sample(time_sample *sample) {
    pontis_result_free(sample->drawn);
    pontis_result_free(sample->asked);
}

/* Of the examples that were drawn last. */
static const int64_t *times_of(const time_sample *sample) {
    return sample->entity == PONTIS_NODES ? pontis_result_values(sample->asked)
                                          : pontis_result_times(sample->drawn);
}

/* How many of those have a time, and of these how many have one before `time`. */
static size_t count_timed(const time_sample *sample, int64_t time, size_t *earlier) {
    const int64_t *times = times_of(sample);
    size_t timed = *earlier = 0;
    for (size_t i = 0; i < pontis_result_rows(sample->drawn); i++) {
        timed += times[i] != PT_NO_TIME;
        *earlier += times[i] != PT_NO_TIME && times[i] < time;
    }
    return timed;
}

static int by_time(const void *left, const void *right) {
    const int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static pt_period period_of(const int64_t *times, size_t count) {
    int64_t known[SAMPLE_SIZE];
    size_t n = 0;
    for (size_t i = 0; i < count; i++)
        if (times[i] != PT_NO_TIME) known[n++] = times[i];
    if (!n) return (pt_period){INT64_MAX, INT64_MIN, INT64_MAX, INT64_MIN, INT64_MIN};
    qsort(known, n, sizeof *known, by_time);
    const int64_t first = known[n / STRAYS_AMONG], last = known[n - 1 - n / STRAYS_AMONG];
    size_t likely = n - 1;
    while (first < last && (uint64_t)known[likely] - (uint64_t)last > (uint64_t)last - (uint64_t)first)
        likely--;
    return (pt_period){known[0], known[n - 1], first, last, known[likely]};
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
    *out = period_of(times_of(sample), err ? 0 : count);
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

static bool has_times(const pontis_graph *graph, pontis_entity entity) {
    return entity == PONTIS_NODES ? has_node_times(graph) : pontis_graph_has_edge_times(graph);
}

static uint64_t count_held_out(const pontis_graph *graph, pontis_entity entity, uint32_t type) {
    return pontis_graph_count(graph, entity, type, PONTIS_SPLIT_VALID) +
           pontis_graph_count(graph, entity, type, PONTIS_SPLIT_TEST);
}

/* Whether a compaction has noted it for the types of most held-out examples. A rare type may look split by
 * time by chance. */
static pontis_error *was_noted(const time_sample *sample, bool *out) {
    const pontis_graph *graph = sample->graph;
    const bool *by_time = graph->built->manifest->import.splits.by_time[sample->entity];
    pt_arena memory = {0};
    pt_text_list names = {0};
    uint64_t held_out[2] = {0};
    pontis_error *err = pt_select_names(sample->types, &memory, &names);
    for (uint32_t type = 0; !err && by_time && type < pontis_type_count(graph, sample->entity); type++) {
        bool is_named = !names.count;
        for (size_t i = 0; i < names.count; i++)
            is_named |= !strcmp(names.items[i], pontis_type_name(graph, sample->entity, type));
        if (is_named) held_out[by_time[type]] += count_held_out(graph, sample->entity, type);
    }
    pt_arena_free(&memory);
    *out = held_out[true] > held_out[false];
    return err;
}

/* For an updated graph that does not look split by time. The builds tell whether it once did. A split that
 * updates made shows in that it begins with train examples for longer than one at random would. */
static pontis_error *find_overtaking(const time_sample *sample, bool *out) {
    pt_period train, held_out;
    size_t earlier = 0;
    pontis_error *err = sample_period(sample, PONTIS_SPLIT_TEST, &held_out);
    const size_t held_out_count = err ? 0 : count_timed(sample, held_out.first, &earlier);
    if (!err) err = sample_period(sample, PONTIS_SPLIT_TRAIN, &train);
    if (err || train.usual_last <= held_out.usual_first) return err;
    const size_t count = count_timed(sample, held_out.first, &earlier) + held_out_count;
    *out = pow(1 - (double)earlier / (double)count, (double)held_out_count) < UNLIKELY;
    if (!*out) err = was_noted(sample, out);
    time_sample built = *sample;
    built.graph = sample->graph->built;
    return err || *out || built.graph == sample->graph ? err : is_split_by_time(&built, out);
}

static pontis_error *find_split_kind(const time_sample *sample, split_kind *out) {
    bool is_split = false, is_overtaken = false;
    *out = NOT_BY_TIME;
    if (!has_times(sample->graph, sample->entity)) return NULL;
    pontis_error *err = is_split_by_time(sample, &is_split);
    if (!err && !is_split && pontis_graph_version(sample->graph))
        err = find_overtaking(sample, &is_overtaken);
    if (!err) *out = is_split ? BY_TIME : is_overtaken ? OVERTAKEN : NOT_BY_TIME;
    return err;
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

/* Edges without times cannot be cut off. That is harmless unless they lead from the split's nodes up to a
 * time to later ones. */
static pontis_error *refuse_later_neighbors(const time_sample *sample, pontis_split split, int64_t until,
                                            const char *fanouts, const pontis_options *given) {
    pontis_blocks *blocks = NULL;
    pontis_error *err = sample_period(sample, split, &(pt_period){0});
    if (!err) err = pontis_blocks_new(&blocks);
    uint64_t seeds[SEEDS_TO_FOLLOW];
    size_t seed_count = 0;
    for (size_t i = 0; !err && i < pontis_result_rows(sample->drawn) && seed_count < SEEDS_TO_FOLLOW; i++)
        if (times_of(sample)[i] <= until) seeds[seed_count++] = pontis_result_nodes(sample->drawn)[i];
    int64_t cutoffs[SEEDS_AT_ONCE];
    for (size_t i = 0; i < SEEDS_AT_ONCE; i++) cutoffs[i] = until;
    pontis_options options; /* only borrows its texts and arrays */
    pt_query_options_init(&options);
    if (given) options = *given;
    options.with_times = true;
    for (size_t first = 0; !err && first < seed_count; first += SEEDS_AT_ONCE) {
        const size_t count = PT_MIN(seed_count - first, SEEDS_AT_ONCE);
        if (pontis_graph_has_edge_times(sample->graph))
            options.cutoffs = (pt_buffer){.data = cutoffs, .size = count * sizeof *cutoffs};
        err = pontis_sample_blocks(sample->graph, seeds + first, count, fanouts, 0, &options, blocks);
        if (!err)
            err = pontis_features(sample->graph, PONTIS_NODES, PT_TIME_COLUMN, pontis_blocks_nodes(blocks),
                                  pontis_blocks_rows(blocks, pontis_blocks_hops(blocks)), sample->asked);
        if (!err && has_untimed_edge_past(until, blocks, pontis_result_values(sample->asked)))
            err = PT_ERROR(
                PT_EINVAL,
                "the nodes are split by time, and edges without times lead from %s nodes to later ones: "
                "give the edges a \"time\" column, or let examples see their future with --temporal=false "
                "(in Python, temporal=False)",
                split == PONTIS_SPLIT_TRAIN ? "train" : "held-out");
    }
    pontis_blocks_free(blocks);
    return err;
}

/* The train nodes that have overtaken a split say nothing of where its train period ends. */
static pontis_error *check_untimed_edges(const time_sample *sample, split_kind kind, const char *fanouts,
                                         const pontis_options *options) {
    pt_period period;
    pontis_error *err =
        sample_period(sample, kind == BY_TIME ? PONTIS_SPLIT_TRAIN : PONTIS_SPLIT_TEST, &period);
    if (!err)
        err = refuse_later_neighbors(sample, PONTIS_SPLIT_TRAIN,
                                     kind == BY_TIME ? period.last : period.usual_first, fanouts, options);
    return err || kind == BY_TIME
               ? err
               : refuse_later_neighbors(sample, PONTIS_SPLIT_TEST, period.last, fanouts, options);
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
    split_kind kind = NOT_BY_TIME;
    pontis_error *err = pt_graph_check(graph);
    if (!err) err = open_sample(&sample);
    if (!err) err = find_split_kind(&sample, &kind);
    if (!err && kind != NOT_BY_TIME && entity == PONTIS_NODES && fanouts)
        err = check_untimed_edges(&sample, kind, fanouts, options);
    *out = !err && kind != NOT_BY_TIME && pontis_graph_has_edge_times(graph);
    close_sample(&sample);
    return err;
}

pontis_error *pt_is_overtaken(pontis_graph *graph, pontis_entity entity, const char *types, bool *out) {
    time_sample sample = {graph, entity, .types = types};
    split_kind kind = NOT_BY_TIME;
    pontis_error *err = open_sample(&sample);
    if (!err && pontis_graph_version(graph)) err = find_split_kind(&sample, &kind);
    *out = kind == OVERTAKEN;
    close_sample(&sample);
    return err;
}

/* The build is asked too, since updates may have crowded its edges out of a sample. */
static pontis_error *find_times(pontis_graph *graph, const char *types, bool *out) {
    pt_period train = {0}, held_out = {0};
    pontis_error *err = pt_edge_period(graph, types, PONTIS_SPLIT_TRAIN, &train);
    if (!err && train.first > train.last) err = pt_edge_period(graph, types, PONTIS_SPLIT_TEST, &held_out);
    *out = !err && held_out.first <= held_out.last;
    return err || *out || graph == graph->built ? err : find_times(graph->built, types, out);
}

pontis_error *pt_type_has_times(pontis_graph *graph, uint32_t type, bool *out) {
    pt_buffer only = {0};
    pontis_error *err = pt_type_list_add(&only, pontis_type_name(graph, PONTIS_EDGES, type));
    if (!err) err = find_times(graph, only.data, out);
    pt_buffer_free(&only);
    return err;
}

static bool has_gained_untimed(const pontis_graph *graph, uint32_t type) {
    const bool *noted = graph->built->manifest->import.splits.gained_untimed;
    return noted && noted[type];
}

static pontis_error *list_timed_types(pontis_graph *graph, pt_buffer *types) {
    pontis_error *err = NULL;
    for (uint32_t type = 0; !err && type < pontis_type_count(graph, PONTIS_EDGES); type++) {
        bool is_timed = has_gained_untimed(graph, type);
        if (!is_timed && graph != graph->built) err = pt_type_has_times(graph, type, &is_timed);
        if (!err && is_timed) err = pt_type_list_add(types, pontis_type_name(graph, PONTIS_EDGES, type));
    }
    return err;
}

/* A few such edges can give a small held-out set away, so it asks every node for what the earliest cut-off
 * lets through. A compacted build cannot tell who added an edge, so there all of a noted type count. */
static pontis_error *find_untimed_edge(pontis_graph *graph, const char *types, const char **type_name) {
    int64_t cutoffs[NODES_AT_ONCE];
    for (size_t i = 0; i < NODES_AT_ONCE; i++) cutoffs[i] = PT_NO_TIME + 1;
    pontis_options in_order, options; /* only borrow their texts and arrays */
    pt_query_options_init(&in_order);
    in_order.shuffle = false;
    pt_query_options_init(&options);
    options.edge_types = types;
    options.edge_splits = "train,valid,test";
    options.with_edges = options.with_types = true;
    pontis_result *nodes = NULL, *found = NULL;
    uint64_t total = 0;
    pontis_error *err = pt_error_first(pontis_result_new(&nodes), pontis_result_new(&found));
    if (!err) err = pontis_pass_length(graph, PONTIS_NODES, &in_order, &total);
    for (uint64_t first = 0; !err && !*type_name && first < total; first += NODES_AT_ONCE) {
        err = pt_check_stop();
        if (!err) err = pontis_pass_read(graph, PONTIS_NODES, first, NODES_AT_ONCE, 0, &in_order, nodes);
        const size_t count = pontis_result_rows(nodes);
        options.cutoffs = (pt_buffer){.data = cutoffs, .size = count * sizeof *cutoffs};
        if (!err)
            err = pontis_neighbors(graph, pontis_result_nodes(nodes), count, PONTIS_ALL, &options, found);
        for (size_t e = 0; !err && e < pontis_result_items(found); e++) {
            const uint32_t type = pontis_result_types(found)[e];
            if (pontis_result_edges(found)[e] >= graph->manifest->built[PT_EDGES] ||
                has_gained_untimed(graph, type))
                *type_name = pontis_type_name(graph, PONTIS_EDGES, type);
        }
    }
    pontis_result_free(found);
    pontis_result_free(nodes);
    return err;
}

pontis_error *pt_find_untimed_updates(pontis_graph *graph, const char **type_name) {
    *type_name = NULL;
    if (!pontis_graph_version(graph) || !pontis_graph_has_edge_times(graph)) return NULL;
    pt_buffer timed = {0};
    pontis_error *err = list_timed_types(graph, &timed);
    if (!err && timed.size) err = find_untimed_edge(graph, timed.data, type_name);
    pt_buffer_free(&timed);
    return err;
}

pontis_error *pontis_check_edge_times(pontis_graph *graph) {
    const char *type = NULL;
    pontis_error *err = pt_graph_check(graph);
    if (!err) err = pt_find_untimed_updates(graph, &type);
    return err || !type ? err
                        : PT_ERROR(PT_EDATA,
                                   "updates have added \"%s\" edges without a time, which no cut-off hides: "
                                   "remove them, and add them with their times",
                                   type);
}

static pontis_error *note_type(time_sample sample, uint32_t type, pt_arena *memory, bool **by_time) {
    pt_buffer only = {0};
    bool is_split = false;
    pontis_error *err = pt_type_list_add(&only, pontis_type_name(sample.graph, sample.entity, type));
    sample.types = only.data;
    if (!err) err = is_split_by_time(&sample, &is_split);
    pt_buffer_free(&only);
    if (err || !is_split) return err;
    if (!*by_time)
        *by_time = pt_arena_alloc(memory, pontis_type_count(sample.graph, sample.entity), sizeof(bool));
    if (!*by_time) return pt_out_of_memory();
    (*by_time)[type] = true;
    return NULL;
}

pontis_error *pt_note_time_splits(pontis_graph *graph, pt_arena *memory, pt_split_notes *notes) {
    time_sample sample = {.graph = graph};
    pontis_error *err = open_sample(&sample);
    for (sample.entity = PONTIS_NODES; sample.entity <= PONTIS_EDGES; sample.entity++)
        for (uint32_t type = 0; !err && type < pontis_type_count(graph, sample.entity); type++)
            if (count_held_out(graph, sample.entity, type) && has_times(graph, sample.entity))
                err = note_type(sample, type, memory, &notes->by_time[sample.entity]);
    close_sample(&sample);
    return err;
}
