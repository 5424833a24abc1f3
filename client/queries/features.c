#include "client/queries/features.h"

#include <string.h>

#include "client/queries/result.h"
#include "graph_engine/queries/features.h"

#define SHORTEST_CACHED_ROW 64 /* bytes; a shorter one costs little more to fetch than to look for */

static size_t row_bytes_of(pt_shape shape) {
    return shape.row_items * shape.value_size;
}

static bool is_cached(const pontis_graph *graph, pt_shape shape) {
    return graph->cache && row_bytes_of(shape) >= SHORTEST_CACHED_ROW;
}

static pontis_error *list_absent(pt_absent_rows *absent, const pt_request *request, const void *const *rows) {
    pontis_error *err = pt_buffer_reserve(&absent->nodes, request->rows, sizeof(uint64_t));
    if (!err) err = pt_buffer_reserve(&absent->places, request->rows, sizeof(size_t));
    if (!err) err = pt_buffer_reserve(&absent->found, request->rows, sizeof(void *));
    absent->count = 0;
    for (size_t row = 0; !err && row < request->rows; row++) {
        ((uint64_t *)absent->nodes.data)[absent->count] = request->arguments[PT_ARG_KEYS][row];
        ((size_t *)absent->places.data)[absent->count] = row;
        absent->count += !rows[row];
    }
    return err;
}

/* Moves those that were found from the list to `rows`. */
static void settle(pt_absent_rows *absent, const void **rows) {
    uint64_t *nodes = absent->nodes.data;
    size_t *places = absent->places.data, left = 0;
    const void *const *found = (const void *const *)absent->found.data;
    for (size_t i = 0; i < absent->count; i++) {
        rows[places[i]] = found[i];
        nodes[left] = nodes[i];
        places[left] = places[i];
        left += !found[i];
    }
    absent->count = left;
}

static pontis_error *locate_remote(const pontis_graph *graph, pt_router *router, const pt_request *request,
                                   pt_shape shape, const void **rows) {
    pt_absent_rows *absent = &router->absent;
    const size_t column = pt_features_column(&graph->manifest->schema, request);
    pontis_error *err = list_absent(absent, request, rows);
    const void **found = (const void **)absent->found.data;
    if (!err && is_cached(graph, shape)) {
        pt_feature_cache_find(graph->cache, column, absent->nodes.data, absent->count, found);
        settle(absent, rows);
    }
    pt_request rest = *request;
    rest.rows = absent->count;
    rest.arguments[PT_ARG_KEYS] = absent->nodes.data;
    if (!err) err = pt_route_in_place(graph, router, &rest, shape, found);
    if (err) return err;
    if (is_cached(graph, shape))
        pt_feature_cache_offer(graph->cache, column, row_bytes_of(shape), absent->nodes.data, absent->count,
                               found);
    settle(absent, rows);
    return NULL;
}

/* Makes a reply whose values are the rows' addresses, which last until the router is used again. */
static pontis_error *locate(const pontis_graph *graph, pt_router *router, const pt_request *request,
                            pt_shape shape, pt_reply *reply) {
    const pt_shard *shard = graph->local ? graph->local : graph->remote.hosted;
    const pt_shape addresses = {PT_BIT(PT_ARRAY_VALUES), .row_items = 1, .value_size = sizeof(void *)};
    pontis_error *err = pt_reply_begin_fixed(reply, addresses, request->rows);
    if (err) return err;
    const void **rows = (const void **)pt_reply_array(reply, PT_ARRAY_VALUES);
    if (shard)
        err = pt_features_locate(shard, request, reply->scratch, rows);
    else
        memset((void *)rows, 0, request->rows * sizeof *rows);
    if (!err && !graph->local) err = locate_remote(graph, router, request, shape, rows);
    uint8_t *status = pt_reply_array(reply, PT_ARRAY_STATUS);
    for (size_t row = 0; !err && row < request->rows; row++)
        status[row] = rows[row] ? PT_ROW_OK : PT_ROW_MISSING;
    return err;
}

pontis_error *pt_route_node_features(const pontis_graph *graph, pt_router *router, const pt_request *request,
                                     pt_reply *reply) {
    pt_shape shape = {0};
    if (graph->local) return pt_route(graph, router, request, reply);
    pontis_error *err = pt_request_check(graph->manifest, request, &shape);
    if (!err && (!shape.row_items || (!graph->remote.hosted && !is_cached(graph, shape))))
        return pt_route(graph, router, request, reply);
    if (!err) err = locate(graph, router, request, shape, &router->located);
    if (!err) err = pt_reply_begin_fixed(reply, shape, request->rows);
    if (!err)
        err = pt_features_gather(&graph->manifest->schema, request,
                                 (const void **)pt_reply_array(&router->located, PT_ARRAY_VALUES), reply);
    if (err) reply->rows = 0;
    return err;
}

pontis_error *pontis_features(pontis_graph *graph, pontis_entity entity, const char *name,
                              const uint64_t *handles, size_t count, pontis_result *result) {
    pt_request request = {
        .query = &pt_edge_features_query, .rows = count, .arguments = {handles}, .feature = name};
    if (entity == PONTIS_EDGES) return pt_result_ask(result, graph, &request);
    request.query = &pt_node_features_query;
    pontis_error *err = entity == PONTIS_NODES ? pt_result_begin(result, graph, NULL, NULL, NULL)
                                               : PT_ERROR(PT_EINVAL, "a feature is of nodes or of edges");
    if (!err) err = pt_route_node_features(graph, &result->router, &request, &result->reply);
    return pt_result_end(result, err);
}

pontis_error *pontis_locate_features(pontis_graph *graph, const char *name, const uint64_t *nodes,
                                     size_t count, pontis_result *result) {
    const pt_request request = {
        .query = &pt_node_features_query, .rows = count, .arguments = {nodes}, .feature = name};
    pt_shape shape = {0};
    pontis_error *err = pt_result_begin(result, graph, NULL, NULL, NULL);
    if (!err) err = pt_request_check(graph->manifest, &request, &shape);
    if (!err && !shape.row_items)
        err = PT_ERROR(PT_EINVAL, "the rows of \"%s\" differ in length: use pontis_features()", name);
    if (!err) err = locate(graph, &result->router, &request, shape, &result->reply);
    return pt_result_end(result, err);
}
