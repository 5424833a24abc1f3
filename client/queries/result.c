#include "client/queries/result.h"

pontis_error *pt_result_begin(pontis_result *result, const pontis_graph *graph,
                              const pontis_options **options, const char *call, const char *accepted) {
    if (!result) return PT_ERROR(PT_EINVAL, "the result is NULL");
    pontis_error *err = pt_graph_check(graph);
    return err || !options ? err : pt_query_options_accept(options, call, accepted);
}

pontis_error *pt_result_end(pontis_result *result, pontis_error *err) {
    if (!result) return err;
    pt_arena_free(&result->memory);
    if (err) result->reply.rows = result->reply.shape.arrays = 0;
    return err;
}

pontis_error *pt_result_ask(pontis_result *result, const pontis_graph *graph, const pt_request *request) {
    pontis_error *err = pt_result_begin(result, graph, NULL, NULL, NULL);
    if (!err) err = pt_route(graph, &result->router, request, &result->reply);
    return pt_result_end(result, err);
}

pontis_error *pontis_result_new(pontis_result **out) {
    *out = calloc(1, sizeof **out);
    return *out ? NULL : pt_out_of_memory();
}

void pontis_result_free(pontis_result *result) {
    if (!result) return;
    pt_reply_free(&result->reply);
    pt_router_free(&result->router);
    free(result);
}

size_t pontis_result_rows(const pontis_result *result) {
    return result->reply.rows;
}

size_t pontis_result_items(const pontis_result *result) {
    return pt_reply_items(&result->reply);
}

const uint64_t *pontis_result_offsets(const pontis_result *result) {
    static const uint64_t no_rows = 0;
    return result->reply.rows ? pt_reply_offsets(&result->reply) : &no_rows;
}

const uint8_t *pontis_result_status(const pontis_result *result) {
    return pt_reply_array(&result->reply, PT_ARRAY_STATUS);
}

const uint64_t *pontis_result_degrees(const pontis_result *result) {
    return pt_reply_array(&result->reply, PT_ARRAY_DEGREES);
}

const uint64_t *pontis_result_nodes(const pontis_result *result) {
    return pt_reply_array(&result->reply, PT_ARRAY_NODES);
}

const uint64_t *pontis_result_sources(const pontis_result *result) {
    return pt_reply_array(&result->reply, PT_ARRAY_SOURCES);
}

const uint64_t *pontis_result_edges(const pontis_result *result) {
    return pt_reply_array(&result->reply, PT_ARRAY_EDGES);
}

const uint32_t *pontis_result_types(const pontis_result *result) {
    return pt_reply_array(&result->reply, PT_ARRAY_TYPES);
}

const uint8_t *pontis_result_splits(const pontis_result *result) {
    return pt_reply_array(&result->reply, PT_ARRAY_SPLITS);
}

const float *pontis_result_weights(const pontis_result *result) {
    return pt_reply_array(&result->reply, PT_ARRAY_WEIGHTS);
}

const int64_t *pontis_result_times(const pontis_result *result) {
    return pt_reply_array(&result->reply, PT_ARRAY_TIMES);
}

const void *pontis_result_values(const pontis_result *result) {
    return pt_reply_array(&result->reply, PT_ARRAY_VALUES);
}
