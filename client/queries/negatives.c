/* Negative samples. A strict one is drawn again while it is the source or one of its neighbours. The few that
 * are still wrong after some rounds are drawn from what is left once those nodes are taken out, which also
 * shows when nothing is. */

#include "client/core/selection.h"
#include "client/queries/population.h"
#include "client/queries/result.h"

#define ROUNDS 6

typedef struct {
    const pontis_graph *graph;
    pt_router *router;
    pt_population population;
    pt_request neighbors; /* of the sources, which are its keys */
    size_t per_source;
    uint64_t seed;
    pt_reply *out;

    size_t pending_count;
    uint64_t *pending; /* the items of `out` that have no good node yet, rising */
    pt_draws draws;
    pt_reply drawn, asked;
    pt_buffer sources, ranges;
} negatives;

static uint64_t source_of(const negatives *n, uint64_t item) {
    return n->neighbors.arguments[PT_ARG_KEYS][item / n->per_source];
}

static pontis_error *draw_items(negatives *n, const pt_population *from, const uint64_t *items, size_t count,
                                uint64_t round) {
    const uint64_t seed = pt_subkey(n->seed, round), first = n->neighbors.first_position * n->per_source;
    pontis_error *err = items ? NULL : pt_draws_add(&n->draws, from, seed, first, count);
    for (size_t i = 0; !err && items && i < count; i++)
        err = pt_draws_add(&n->draws, from, seed, first + items[i], 1);
    if (!err) err = pt_draws_finish(&n->draws, n->graph, n->router, from, seed, &n->drawn);
    uint64_t *nodes = pt_reply_array(n->out, PT_ARRAY_NODES);
    for (size_t i = 0; !err && i < count; i++)
        nodes[items ? items[i] : i] = ((const uint64_t *)pt_reply_array(&n->drawn, PT_ARRAY_NODES))[i];
    return err;
}

/* Leaves pending only the items whose draw is the source or its neighbour. */
static pontis_error *check_draws(negatives *n) {
    pontis_error *err = pt_buffer_resize(&n->sources, n->pending_count, sizeof(uint64_t));
    if (err) return err;
    uint64_t *sources = n->sources.data;
    const uint64_t *drawn = pt_reply_array(&n->drawn, PT_ARRAY_NODES);
    for (size_t i = 0; i < n->pending_count; i++) sources[i] = source_of(n, n->pending[i]);
    pt_request request = n->neighbors;
    pt_edge_group count_only = *request.groups;
    count_only.fanout = 0;
    request.groups = &count_only;
    request.rows = n->pending_count;
    request.arguments[PT_ARG_KEYS] = sources;
    request.arguments[PT_ARG_OTHERS] = drawn;
    err = pt_route(n->graph, n->router, &request, &n->asked);
    const uint64_t *edges_between = pt_reply_array(&n->asked, PT_ARRAY_DEGREES);
    size_t left = 0;
    for (size_t i = 0; !err && i < n->pending_count; i++)
        if (edges_between[i] || drawn[i] == sources[i]) n->pending[left++] = n->pending[i];
    n->pending_count = left;
    return err;
}

/* The population's ranges, cut at each of the sorted `forbidden`. Each piece weighs its count for now. */
static pontis_error *cut_ranges(negatives *n, const uint64_t *forbidden, size_t count, pt_population *rest) {
    pontis_error *err = pt_buffer_reserve(&n->ranges, n->population.range_count + count, sizeof(pt_range));
    *rest = n->population;
    rest->range_count = 0;
    rest->ranges = n->ranges.data;
    for (size_t r = 0, next = 0; !err && r < n->population.range_count; r++) {
        const pt_range *range = &n->population.ranges[r];
        for (uint64_t first = range->first, end = first + range->count; first < end;) {
            while (next < count && forbidden[next] < first) next++;
            const uint64_t stop = next < count ? PT_MIN(forbidden[next], end) : end;
            if (stop > first)
                rest->ranges[rest->range_count++] =
                    (pt_range){.first = first, .count = stop - first, .weight = (double)(stop - first)};
            first = stop + 1;
        }
    }
    return err;
}

/* Turns handles into ranks, where the two differ. */
static pontis_error *rank_nodes(negatives *n, uint64_t *nodes, size_t count) {
    const pt_words condition = n->population.condition;
    if (!n->population.counts_by_partition) return NULL;
    const pt_request request = {.query = condition.count ? &pt_match_ranks_query : &pt_node_ranks_query,
                                .rows = count,
                                .arguments = {nodes},
                                .condition = condition};
    pontis_error *err = pt_route(n->graph, n->router, &request, &n->drawn);
    if (!err) memcpy(nodes, pt_reply_array(&n->drawn, PT_ARRAY_VALUES), count * sizeof *nodes);
    return err;
}

/* Fills pending items that all have one source, or finds its row impossible. */
static pontis_error *draw_from_rest(negatives *n, const uint64_t *items, size_t count) {
    const size_t row = items[0] / n->per_source;
    const pt_request request = pt_request_slice(&n->neighbors, row, 1);
    pontis_error *err = pt_route(n->graph, n->router, &request, &n->asked);
    const uint64_t degree = pt_reply_items(&n->asked);
    if (!err) err = pt_reply_reserve(&n->asked, degree + 1);
    if (err) return err;
    uint64_t *forbidden = pt_reply_array(&n->asked, PT_ARRAY_NODES);
    forbidden[degree] = source_of(n, items[0]);
    err = rank_nodes(n, forbidden, degree + 1);
    qsort(forbidden, degree + 1, sizeof *forbidden, pt_compare_handles);
    pt_population rest = {0};
    if (!err) err = cut_ranges(n, forbidden, degree + 1, &rest);
    if (!err) err = pt_population_weigh(n->graph, n->router, &rest);
    if (err) return err;
    pt_population_total(&rest);
    if (rest.weight > 0) return draw_items(n, &rest, items, count, ROUNDS);
    ((uint8_t *)pt_reply_array(n->out, PT_ARRAY_STATUS))[row] = PT_ROW_IMPOSSIBLE;
    return NULL;
}

static void drop_impossible_rows(pt_reply *reply, size_t per_source) {
    const uint8_t *status = pt_reply_array(reply, PT_ARRAY_STATUS);
    uint64_t *nodes = pt_reply_array(reply, PT_ARRAY_NODES), *offsets = pt_reply_offsets(reply);
    for (size_t row = 0; row < reply->rows; row++) {
        const size_t kept = status[row] == PT_ROW_OK ? per_source : 0;
        memmove(nodes + offsets[row], nodes + row * per_source, kept * sizeof *nodes);
        offsets[row + 1] = offsets[row] + kept;
    }
}

static pontis_error *make_strict(negatives *n, pt_arena *memory) {
    n->pending_count = pt_reply_items(n->out);
    n->pending = pt_arena_alloc(memory, n->pending_count, sizeof *n->pending);
    if (!n->pending) return pt_out_of_memory();
    for (size_t i = 0; i < n->pending_count; i++) n->pending[i] = i;
    pontis_error *err = check_draws(n);
    for (uint64_t round = 1; !err && n->pending_count && round < ROUNDS; round++) {
        err = draw_items(n, &n->population, n->pending, n->pending_count, round);
        if (!err) err = check_draws(n);
    }
    for (size_t first = 0, end = 0; !err && first < n->pending_count; first = end) {
        while (end < n->pending_count && n->pending[end] / n->per_source == n->pending[first] / n->per_source)
            end++;
        err = draw_from_rest(n, n->pending + first, end - first);
    }
    if (!err) drop_impossible_rows(n->out, n->per_source);
    return err;
}

static pontis_error *draw_negatives(negatives *n, const uint64_t *sources, size_t count,
                                    const pontis_options *options, pt_arena *memory) {
    const pt_manifest *manifest = n->graph->manifest;
    if (!options->strict &&
        (options->edge_types || options->edge_splits || options->edge_where || options->after))
        return PT_ERROR(PT_EINVAL, "edge_types, edge_splits, edge_where and after say which neighbours a "
                                   "strict negative avoids: set strict");
    pontis_error *err = pt_check_handles(manifest, PT_NODES, sources, count);
    if (!err) err = pt_population_select(n->graph, PT_NODES, options, memory, &n->population);
    if (!err) err = pt_select_neighbors(manifest, options, sources, count, PT_ALL, memory, &n->neighbors);
    if (!err)
        err = pt_reply_begin_fixed(
            n->out, (pt_shape){.arrays = PT_BIT(PT_ARRAY_NODES), .row_items = n->per_source}, count);
    if (err || !pt_reply_items(n->out)) return err;
    n->neighbors.choice = PT_TAKE_STORED;
    if (n->population.counts_by_partition) err = pt_population_weigh(n->graph, n->router, &n->population);
    if (!err) err = pt_population_require_weight(&n->population);
    if (!err) err = draw_items(n, &n->population, NULL, pt_reply_items(n->out), 0);
    return err || !options->strict ? err : make_strict(n, memory);
}

pontis_error *pontis_sample_negatives(pontis_graph *graph, const uint64_t *sources, size_t count,
                                      size_t per_source, uint64_t seed, const pontis_options *options,
                                      pontis_result *result) {
    pontis_error *err = pt_result_begin(result, graph, &options, "sample_negatives",
                                        "node_types node_splits weighted by_degree strict edge_types "
                                        "edge_splits first_position " PT_CONDITION_OPTIONS);
    if (err) return pt_result_end(result, err);
    negatives n = {.graph = graph,
                   .router = &result->router,
                   .per_source = per_source,
                   .seed = pt_subkey(seed, PT_MAX_HOPS + 1),
                   .out = &result->reply};
    err = draw_negatives(&n, sources, count, options, &result->memory);
    pt_draws_free(&n.draws);
    pt_reply_free(&n.drawn);
    pt_reply_free(&n.asked);
    pt_buffer_free(&n.sources);
    pt_buffer_free(&n.ranges);
    return pt_result_end(result, err);
}
