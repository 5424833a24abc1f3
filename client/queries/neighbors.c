/* One hop: degrees, neighbours in some order, drawn neighbours, and edges by their ends. */
#include "client/core/selection.h"
#include "client/queries/id_order.h"
#include "client/queries/result.h"

pontis_error *pontis_degrees(pontis_graph *graph, const uint64_t *nodes, size_t count,
                             const pontis_options *options, pontis_result *result) {
    pt_request request = {0};
    pontis_error *err = pt_result_begin(result, graph, &options, "degrees", PT_EDGE_FILTER_OPTIONS);
    if (!err) err = pt_select_neighbors(graph->manifest, options, nodes, count, 0, &result->memory, &request);
    if (!err) err = pt_route(graph, &result->router, &request, &result->reply);
    return pt_result_end(result, err);
}

pontis_error *pontis_neighbors(pontis_graph *graph, const uint64_t *nodes, size_t count, uint64_t limit,
                               const pontis_options *options, pontis_result *result) {
    pt_request request = {0};
    pontis_error *err = pt_result_begin(result, graph, &options, "neighbors",
                                        "order " PT_EDGE_FILTER_OPTIONS " " PT_EDGE_DETAIL_OPTIONS);
    const bool by_id = !err && options->order == PT_ORDER_ID;
    if (!err)
        err = pt_select_neighbors(graph->manifest, options, nodes, count, by_id ? PT_ALL : limit,
                                  &result->memory, &request);
    if (request.choice == PT_DRAW_UNIFORM) request.choice = PT_TAKE_STORED;
    if (!err) err = pt_route(graph, &result->router, &request, &result->reply);
    if (!err && by_id) err = pt_order_by_id(graph, &result->router, limit, &result->reply);
    return pt_result_end(result, err);
}

pontis_error *pontis_sample_neighbors(pontis_graph *graph, const uint64_t *nodes, size_t count,
                                      uint64_t fanout, uint64_t seed, const pontis_options *options,
                                      pontis_result *result) {
    pt_request request = {0};
    pontis_error *err =
        pt_result_begin(result, graph, &options, "sample_neighbors",
                        "weighted replace first_position " PT_EDGE_FILTER_OPTIONS " " PT_EDGE_DETAIL_OPTIONS);
    if (!err)
        err = pt_select_neighbors(graph->manifest, options, nodes, count, fanout, &result->memory, &request);
    request.seed = pt_subkey(seed, 0); /* as the first hop of blocks */
    if (!err) err = pt_route(graph, &result->router, &request, &result->reply);
    return pt_result_end(result, err);
}

static pontis_error *set_ends(const uint64_t *targets, const uint32_t *types, pt_arena *memory,
                              pt_request *request) {
    if (request->rows && !targets) return PT_ERROR(PT_EINVAL, "the array of targets is NULL");
    request->arguments[PT_ARG_OTHERS] = targets;
    request->choice = PT_TAKE_STORED;
    request->details = PT_EDGE_DETAILS;
    if (!types) return NULL;
    uint64_t *wide = pt_arena_alloc(memory, request->rows, sizeof *wide);
    if (!wide) return pt_out_of_memory();
    for (size_t row = 0; row < request->rows; row++) wide[row] = types[row];
    request->arguments[PT_ARG_TYPES] = wide;
    return NULL;
}

pontis_error *pontis_find_edges(pontis_graph *graph, const uint64_t *sources, const uint64_t *targets,
                                const uint32_t *types, size_t count, const pontis_options *options,
                                pontis_result *result) {
    pt_request request = {0};
    pontis_error *err = pt_result_begin(result, graph, &options, "find_edges", PT_EDGE_FILTER_OPTIONS);
    if (!err)
        err =
            pt_select_neighbors(graph->manifest, options, sources, count, PT_ALL, &result->memory, &request);
    if (!err) err = set_ends(targets, types, &result->memory, &request);
    if (!err) err = pt_route(graph, &result->router, &request, &result->reply);
    return pt_result_end(result, err);
}
