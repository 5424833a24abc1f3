#include "client/queries/conditions.h"

#include "client/queries/result.h"
#include "client/remote/target_supply.h"

static pontis_error *ask(const pontis_graph *graph, const pt_query *query, pt_words condition,
                         const uint64_t *keys, size_t count, pt_reply *reply) {
    pt_router router = {0};
    pontis_error *err = pt_route(
        graph, &router,
        &(pt_request){.query = query, .rows = count, .arguments = {keys}, .condition = condition}, reply);
    pt_router_free(&router);
    return err;
}

pontis_error *pt_ask_partitions(const pontis_graph *graph, const pt_query *query, pt_words condition,
                                pt_arena *memory, pt_reply *reply) {
    const size_t count = graph->manifest->partition_count;
    uint64_t *keys = pt_arena_alloc(memory, count, sizeof *keys);
    if (!keys) return pt_out_of_memory();
    for (uint32_t p = 0; p < count; p++) keys[p] = pt_rank_key(p, 0);
    return ask(graph, query, condition, keys, count, reply);
}

typedef struct {
    pt_target_source head;
    const pontis_graph *graph;
    pt_words condition;
} target_source;

static pontis_error *list_members(const pt_target_source *head, const uint64_t *keys, size_t count,
                                  pt_reply *out) {
    const target_source *source = (const target_source *)head;
    return ask(source->graph, &pt_list_matches_query, source->condition, keys, count, out);
}

pontis_error *pt_select_hop(const pontis_graph *graph, const pontis_options *options, const uint64_t *nodes,
                            size_t count, uint64_t fanout, pt_arena *memory, pt_request *out) {
    pontis_error *err = pt_select_neighbors(graph->manifest, options, nodes, count, fanout, memory, out);
    if (err || !options->where) return err;
    const size_t words = graph->manifest->partition_count * PT_TARGET_DIGEST_WORDS;
    uint64_t *digests = pt_arena_alloc(memory, words, sizeof *digests);
    target_source *source = pt_arena_alloc(memory, 1, sizeof *source);
    if (!digests || !source) return pt_out_of_memory();
    *source = (target_source){.head = {list_members}, .graph = graph};
    pt_reply reply = {0};
    err = pt_select_condition(graph->manifest, PT_NODES, options, memory, &source->condition);
    if (!err) err = pt_ask_partitions(graph, &pt_digest_matches_query, source->condition, memory, &reply);
    if (!err)
        out->targets.digests = (pt_words){
            memcpy(digests, pt_reply_array(&reply, PT_ARRAY_VALUES), words * sizeof *digests), words};
    out->target_source = &source->head;
    pt_reply_free(&reply);
    return err;
}

pontis_error *pontis_matches(pontis_graph *graph, pontis_entity entity, const uint64_t *handles, size_t count,
                             const pontis_options *options, pontis_result *result) {
    const bool of_nodes = entity == PONTIS_NODES;
    const char *option = of_nodes ? "where" : "edge_where";
    pt_request request = {.query = of_nodes ? &pt_test_nodes_query : &pt_test_edges_query,
                          .rows = count,
                          .arguments = {handles}};
    pontis_error *err = of_nodes || entity == PONTIS_EDGES
                            ? pt_result_begin(result, graph, &options, "matches", option)
                            : PT_ERROR(PT_EINVAL, "a condition is on nodes or on edges");
    if (!err)
        err = pt_select_condition(graph->manifest, (pt_entity)entity, options, &result->memory,
                                  &request.condition);
    if (!err && !request.condition.count) err = PT_ERROR(PT_EINVAL, "matches needs the option %s", option);
    if (!err) err = pt_route(graph, &result->router, &request, &result->reply);
    return pt_result_end(result, err);
}
