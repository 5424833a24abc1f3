/* Nodes and edges from the whole graph: drawn independently, or each once in a shuffled pass. */
#include "client/queries/population.h"
#include "client/queries/result.h"
#include "sampler/permutation.h"

static const char *const sample_options[] = {
    "node_types node_splits where weighted by_degree first_position",
    "edge_types edge_splits edge_where after weighted first_position"};
static const char *const pass_options[] = {"node_types node_splits where shuffle worker workers",
                                           "edge_types edge_splits edge_where after shuffle worker workers"};

static pontis_error *sample(pontis_graph *graph, pt_entity entity, const char *call, size_t count,
                            uint64_t seed, const pontis_options *options, pontis_result *result) {
    pt_population population = {0};
    pt_draws draws = {0};
    pontis_error *err = pt_result_begin(result, graph, &options, call, sample_options[entity]);
    if (!err) err = pt_population_select(graph, entity, options, &result->memory, &population);
    if (!err && population.counts_by_partition)
        err = pt_population_weigh(graph, &result->router, &population);
    if (!err && count) err = pt_population_require_weight(&population);
    if (!err) err = pt_draws_add(&draws, &population, seed, options->first_position, count);
    if (!err) err = pt_draws_finish(&draws, graph, &result->router, &population, seed, &result->reply);
    pt_draws_free(&draws);
    return pt_result_end(result, err);
}

pontis_error *pontis_sample_nodes(pontis_graph *graph, size_t count, uint64_t seed,
                                  const pontis_options *options, pontis_result *result) {
    return sample(graph, PT_NODES, "sample_nodes", count, seed, options, result);
}

pontis_error *pontis_sample_edges(pontis_graph *graph, size_t count, uint64_t seed,
                                  const pontis_options *options, pontis_result *result) {
    return sample(graph, PT_EDGES, "sample_edges", count, seed, options, result);
}

/* A worker's share is every `workers`th entry of the whole pass. */
static pontis_error *select_share(const pontis_graph *graph, pontis_entity entity,
                                  const pontis_options **options, pt_arena *memory, pt_population *population,
                                  uint64_t *length) {
    if (entity != PONTIS_NODES && entity != PONTIS_EDGES)
        return PT_ERROR(PT_EINVAL, "a pass is over nodes or edges");
    pontis_error *err = pt_graph_check(graph);
    if (!err) err = pt_query_options_accept(options, "a pass", pass_options[entity]);
    if (!err) err = pt_population_select(graph, (pt_entity)entity, *options, memory, population);
    if (!err)
        *length = pt_ceil_div(population->count - PT_MIN((*options)->worker, population->count),
                              (*options)->workers);
    return err;
}

pontis_error *pontis_pass_length(const pontis_graph *graph, pontis_entity entity,
                                 const pontis_options *options, uint64_t *out) {
    pt_arena memory = {0};
    pt_population population = {0};
    *out = 0;
    pontis_error *err = select_share(graph, entity, &options, &memory, &population, out);
    pt_arena_free(&memory);
    return err;
}

pontis_error *pontis_pass_read(pontis_graph *graph, pontis_entity entity, uint64_t first, size_t count,
                               uint64_t seed, const pontis_options *options, pontis_result *result) {
    pt_population population = {0};
    uint64_t length = 0;
    pontis_error *err = pt_result_begin(result, graph, NULL, NULL, NULL);
    if (!err) err = select_share(graph, entity, &options, &result->memory, &population, &length);
    if (err) return pt_result_end(result, err);
    count = first < length ? PT_MIN(count, length - first) : 0;
    uint64_t *ranks = pt_arena_alloc(&result->memory, count, sizeof *ranks);
    if (!ranks) return pt_result_end(result, pt_out_of_memory());
    const uint64_t key = pt_subkey(seed, 0);
    for (size_t i = 0; i < count; i++) {
        const uint64_t index = (first + i) * options->workers + options->worker;
        ranks[i] = pt_population_rank(&population,
                                      options->shuffle ? pt_permute(key, population.count, index) : index);
    }
    return pt_result_end(
        result, pt_population_describe(graph, &result->router, &population, ranks, count, &result->reply));
}
