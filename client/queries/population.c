#include "client/queries/population.h"

#include "client/queries/conditions.h"

enum { RANGE_STREAM, MEMBER_STREAM };

static pontis_error *count_matches(const pontis_graph *graph, pt_arena *memory, pt_population *out) {
    pt_reply counts = {0};
    pontis_error *err = pt_ask_partitions(graph, &pt_count_matches_query, out->condition, memory, &counts);
    for (uint32_t p = 0; !err && p < counts.rows; p++) {
        const uint64_t count = ((const uint64_t *)pt_reply_array(&counts, PT_ARRAY_VALUES))[p];
        if (count > PT_KEY_MASK) err = PT_ERROR(PT_EDATA, "a server counts more matches than there can be");
        if (count)
            out->ranges[out->range_count++] =
                (pt_range){.first = pt_rank_key(p, 0), .count = count, .weight = (double)count};
    }
    pt_population_total(out);
    pt_reply_free(&counts);
    return err;
}

pontis_error *pt_population_select(const pontis_graph *graph, pt_entity entity, const pontis_options *options,
                                   pt_arena *memory, pt_population *out) {
    const pt_manifest *manifest = graph->manifest;
    if (options->weighted && options->by_degree)
        return PT_ERROR(PT_EINVAL, "choose weighted or by_degree, not both");
    const bool of_nodes = entity == PT_NODES;
    pt_edge_group types = {0};
    unsigned splits = 0;
    pontis_error *err = pt_graph_require_stored(graph, "draw from the whole graph, or pass over it");
    if (!err)
        err = pt_select_types(&manifest->schema, entity, of_nodes ? options->node_types : options->edge_types,
                              memory, &types);
    if (!err)
        err =
            pt_select_splits(entity, of_nodes ? options->node_splits : options->edge_splits, memory, &splits);
    *out = (pt_population){.entity = entity};
    if (!err)
        err = pt_select_whole_condition(manifest, entity, options, &types, splits, memory, &out->condition);
    if (err) return err;
    out->counts_by_partition = out->condition.count || pt_has_updates(manifest);
    out->ranges = pt_arena_alloc(
        memory, out->condition.count ? manifest->partition_count : manifest->group_count[entity],
        sizeof(pt_range));
    if (!out->ranges) return pt_out_of_memory();
    if (options->weighted && manifest->schema.weighted[entity]) out->choice = PT_DRAW_BY_WEIGHT;
    if (options->by_degree) out->choice = PT_DRAW_BY_DEGREE;
    if (out->condition.count) return count_matches(graph, memory, out);
    for (size_t g = 0; g < manifest->group_count[entity]; g++) {
        const pt_group *group = &manifest->groups[entity][g];
        const double weights[] = {(double)group->count, group->weight, group->popularity};
        if (splits & PT_BIT(group->split) && pt_group_has_type(&types, group->type))
            out->ranges[out->range_count++] =
                (pt_range){.first = group->first, .count = group->count, .weight = weights[out->choice]};
    }
    pt_population_total(out);
    return NULL;
}

pontis_error *pt_population_weigh(const pontis_graph *graph, pt_router *router, pt_population *population) {
    const size_t count = population->range_count;
    if (population->choice == PT_DRAW_UNIFORM || !count) return NULL;
    uint64_t *firsts = malloc(2 * count * sizeof *firsts);
    if (!firsts) return pt_out_of_memory();
    for (size_t r = 0; r < count; r++) {
        firsts[r] = population->ranges[r].first;
        firsts[count + r] = population->ranges[r].count;
    }
    const pt_request request = {.query = population->condition.count        ? &pt_weigh_matches_query
                                         : !pt_has_updates(graph->manifest) ? &pt_sum_nodes_query
                                         : population->entity == PT_NODES   ? &pt_weigh_nodes_query
                                                                            : &pt_weigh_edges_query,
                                .rows = count,
                                .choice = population->choice,
                                .condition = population->condition,
                                .arguments = {[PT_ARG_KEYS] = firsts, [PT_ARG_OTHERS] = firsts + count}};
    pt_reply sums = {0};
    pontis_error *err = pt_route(graph, router, &request, &sums);
    for (size_t r = 0; !err && r < count; r++)
        population->ranges[r].weight = ((const double *)pt_reply_array(&sums, PT_ARRAY_VALUES))[r];
    pt_population_total(population);
    pt_reply_free(&sums);
    free(firsts);
    return err;
}

void pt_population_total(pt_population *population) {
    population->count = 0;
    population->weight = 0;
    for (size_t r = 0; r < population->range_count; r++) {
        pt_range *range = &population->ranges[r];
        range->count_so_far = population->count += range->count;
        range->weight_so_far = population->weight += range->weight;
    }
}

uint64_t pt_population_rank(const pt_population *population, uint64_t index) {
    const pt_range *range = population->ranges;
    for (size_t count = population->range_count; count > 1; count -= count / 2)
        range += -(size_t)(range[count / 2 - 1].count_so_far <= index) & count / 2; /* with no branch */
    return range->first + range->count - (range->count_so_far - index);
}

/* The first range whose running weight passes the target, so never one without weight. */
static const pt_range *range_at(const pt_population *population, double target) {
    const pt_range *range = population->ranges;
    for (size_t count = population->range_count; count > 1; count -= count / 2) {
        const double so_far = range[count / 2 - 1].weight_so_far;
        range += so_far <= target && so_far < population->weight ? count / 2 : 0;
    }
    return range;
}

pontis_error *pt_population_require_weight(const pt_population *population) {
    const char *name = pt_entity_names[population->entity];
    if (!population->count)
        return PT_ERROR(PT_ENOTFOUND, "nothing to draw: no %s %s", name,
                        population->condition.count ? "of these types and splits meets the condition"
                                                    : "has these types and splits");
    if (population->weight > 0) return NULL;
    return PT_ERROR(PT_ENOTFOUND, "nothing to draw: every %s %s has %s 0", name,
                    population->condition.count ? "that meets the condition" : "of these types and splits",
                    population->choice == PT_DRAW_BY_DEGREE ? "degree" : "weight");
}

pontis_error *pt_draws_add(pt_draws *draws, const pt_population *population, uint64_t seed,
                           uint64_t first_position, size_t count) {
    const size_t before = draws->firsts.size / sizeof(uint64_t), after = before + PT_MIN(count, SIZE_MAX / 2);
    const bool uniform = population->choice == PT_DRAW_UNIFORM;
    pontis_error *err = pt_buffer_resize(&draws->firsts, after, sizeof(uint64_t));
    if (!err && !uniform) err = pt_buffer_resize(&draws->counts, after, sizeof(uint64_t));
    if (!err && !uniform) err = pt_buffer_resize(&draws->positions, after, sizeof(uint64_t));
    if (err) return err;
    const uint64_t key = pt_subkey(seed, RANGE_STREAM);
    uint64_t *firsts = draws->firsts.data, *counts = draws->counts.data, *positions = draws->positions.data;
    for (size_t i = before; i < after; i++) {
        const uint64_t position = first_position + (i - before);
        pt_random random = pt_random_stream(key, position);
        if (uniform) {
            firsts[i] = pt_population_rank(population, pt_random_below(&random, population->count));
            continue;
        }
        const pt_range *range = range_at(population, pt_random_unit(&random) * population->weight);
        firsts[i] = range->first;
        counts[i] = range->count;
        positions[i] = position;
    }
    return NULL;
}

/* NULL if the rank is the answer. */
static const pt_query *query_of_ranks(const pontis_graph *graph, const pt_population *population,
                                      bool is_uniform) {
    const pt_entity entity = population->entity;
    if (population->condition.count) return &pt_pick_matches_query;
    if (pt_has_updates(graph->manifest))
        return entity == PT_NODES ? &pt_pick_nodes_query : &pt_pick_edges_query;
    if (entity == PT_NODES) return is_uniform ? NULL : &pt_draw_nodes_query;
    return is_uniform ? &pt_ranked_edges_query : &pt_draw_edges_query;
}

pontis_error *pt_describe_ranks(const pontis_graph *graph, pt_router *router, pt_entity entity,
                                const uint64_t *ranks, size_t count, pt_reply *reply) {
    return pt_population_describe(graph, router, &(pt_population){.entity = entity}, ranks, count, reply);
}

pontis_error *pt_population_describe(const pontis_graph *graph, pt_router *router,
                                     const pt_population *population, const uint64_t *ranks, size_t count,
                                     pt_reply *reply) {
    const pt_query *query = query_of_ranks(graph, population, true);
    if (query)
        return pt_route(
            graph, router,
            &(pt_request){
                .query = query, .rows = count, .arguments = {ranks}, .condition = population->condition},
            reply);
    pontis_error *err =
        pt_reply_begin_fixed(reply, (pt_shape){.arrays = PT_BIT(PT_ARRAY_NODES), .row_items = 1}, count);
    if (!err && count) memcpy(pt_reply_array(reply, PT_ARRAY_NODES), ranks, count * sizeof *ranks);
    return err;
}

pontis_error *pt_draws_finish(pt_draws *draws, const pontis_graph *graph, pt_router *router,
                              const pt_population *like, uint64_t seed, pt_reply *reply) {
    const size_t count = draws->firsts.size / sizeof(uint64_t);
    draws->firsts.size = draws->counts.size = draws->positions.size = 0;
    if (like->choice == PT_DRAW_UNIFORM)
        return pt_population_describe(graph, router, like, draws->firsts.data, count, reply);
    const pt_request request = {.query = query_of_ranks(graph, like, false),
                                .condition = like->condition,
                                .rows = count,
                                .arguments = {[PT_ARG_KEYS] = draws->firsts.data,
                                              [PT_ARG_OTHERS] = draws->counts.data,
                                              [PT_ARG_POSITIONS] = draws->positions.data},
                                .seed = pt_subkey(seed, MEMBER_STREAM),
                                .choice = like->choice};
    return pt_route(graph, router, &request, reply);
}

void pt_draws_free(pt_draws *draws) {
    pt_buffer_free(&draws->firsts);
    pt_buffer_free(&draws->counts);
    pt_buffer_free(&draws->positions);
}
