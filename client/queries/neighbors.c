/* One hop: degrees, neighbours in some order, drawn neighbours, and edges by their ends. */

#include "client/queries/neighbors.h"

#include "client/queries/conditions.h"
#include "client/queries/lookups.h"
#include "client/queries/result.h"

pontis_error *pontis_degrees(pontis_graph *graph, const uint64_t *nodes, size_t count,
                             const pontis_options *options, pontis_result *result) {
    pt_request request = {0};
    pontis_error *err = pt_result_begin(result, graph, &options, "degrees", PT_EDGE_FILTER_OPTIONS);
    if (!err) err = pt_select_hop(graph, options, nodes, count, 0, &result->memory, &request);
    if (!err) err = pt_route(graph, &result->router, &request, &result->reply);
    return pt_result_end(result, err);
}

typedef struct {
    pt_id id;
    uint64_t item;
} neighbor;

static int compare_by_id(const void *left, const void *right) {
    const neighbor *a = left, *b = right;
    if (a->id.space != b->id.space) return a->id.space < b->id.space ? -1 : 1;
    if (!a->id.length != !b->id.length) return a->id.length ? 1 : -1;
    const int order = a->id.length ? strcmp(a->id.text, b->id.text)
                                   : (a->id.number > b->id.number) - (a->id.number < b->id.number);
    return order ? order : (a->item > b->item) - (a->item < b->item);
}

static pontis_error *read_ids(const pt_schema *schema, const pt_reply *ids, neighbor *neighbors) {
    const uint64_t *offsets = pt_reply_offsets(ids);
    for (size_t i = 0; i < ids->rows; i++) {
        const char *text = (const char *)pt_reply_array(ids, PT_ARRAY_VALUES) + offsets[i];
        const size_t size = offsets[i + 1] - offsets[i];
        const uint64_t space = size && !text[size - 1] ? pt_take_id_space(schema, &text) : PT_NO_ID_SPACE;
        if (space == PT_NO_ID_SPACE || !*text) return PT_ERROR(PT_EDATA, "a node has an empty id");
        neighbors[i] =
            (neighbor){.id = pt_id_from_text((uint32_t)space, text, (uint32_t)strlen(text)), .item = i};
    }
    return NULL;
}

/* Sorts each row by id space, then numbers by value, then texts by their bytes, and keeps the first `limit`.
 * A shard cannot do this: it holds only its neighbours' handles, and their ids are with their own shards. */
static pontis_error *order_by_id(const pontis_graph *graph, uint64_t limit, pontis_result *result) {
    pt_reply *reply = &result->reply, ids = {0};
    const uint64_t items = pt_reply_items(reply), *nodes = pt_reply_array(reply, PT_ARRAY_NODES);
    neighbor *neighbors = pt_arena_alloc(&result->memory, items, sizeof *neighbors);
    uint64_t *order = pt_arena_alloc(&result->memory, items, sizeof *order);
    if (!neighbors || !order) return pt_out_of_memory();
    const pt_request request = {.query = &pt_node_ids_query, .rows = items, .arguments = {nodes}};
    pontis_error *err = pt_route(graph, &result->router, &request, &ids);
    if (!err) err = read_ids(&graph->manifest->schema, &ids, neighbors);
    uint64_t *offsets = pt_reply_offsets(reply);
    for (uint64_t row = 0, begin = 0; !err && row < reply->rows; row++) {
        const uint64_t count = offsets[row + 1] - begin, kept = PT_MIN(count, limit);
        qsort(neighbors + begin, count, sizeof *neighbors, compare_by_id);
        for (uint64_t i = 0; i < kept; i++) order[offsets[row] + i] = neighbors[begin + i].item;
        begin = offsets[row + 1];
        offsets[row + 1] = offsets[row] + kept;
    }
    pt_reply_free(&ids);
    return err ? err : pt_reply_keep_items(reply, order, pt_reply_items(reply));
}

pontis_error *pontis_neighbors(pontis_graph *graph, const uint64_t *nodes, size_t count, uint64_t limit,
                               const pontis_options *options, pontis_result *result) {
    pt_request request = {0};
    pontis_error *err = pt_result_begin(result, graph, &options, "neighbors",
                                        "order " PT_EDGE_FILTER_OPTIONS " " PT_EDGE_DETAIL_OPTIONS);
    const bool by_id = !err && options->order == PT_ORDER_ID;
    if (!err)
        err = pt_select_hop(graph, options, nodes, count, by_id ? PT_ALL : limit, &result->memory, &request);
    if (request.choice == PT_DRAW_UNIFORM) request.choice = PT_TAKE_STORED;
    if (!err) err = pt_route(graph, &result->router, &request, &result->reply);
    if (!err && by_id) err = order_by_id(graph, limit, result);
    return pt_result_end(result, err);
}

pontis_error *pontis_sample_neighbors(pontis_graph *graph, const uint64_t *nodes, size_t count,
                                      uint64_t fanout, uint64_t seed, const pontis_options *options,
                                      pontis_result *result) {
    pt_request request = {0};
    pontis_error *err =
        pt_result_begin(result, graph, &options, "sample_neighbors",
                        "weighted replace first_position " PT_EDGE_FILTER_OPTIONS " " PT_EDGE_DETAIL_OPTIONS);
    if (!err) err = pt_select_hop(graph, options, nodes, count, fanout, &result->memory, &request);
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

pontis_error *pt_find_latest_edges(pontis_graph *graph, const uint64_t *sources, const uint64_t *targets,
                                   const uint32_t *types, size_t count, uint64_t limit,
                                   const pontis_options *options, pontis_result *result) {
    pt_request request = {0};
    pontis_error *err = pt_result_begin(result, graph, &options, "find_edges", PT_EDGE_FILTER_OPTIONS);
    if (!err) err = pt_select_hop(graph, options, sources, count, limit, &result->memory, &request);
    if (!err) err = set_ends(targets, types, &result->memory, &request);
    if (limit && limit != PT_ALL) request.choice = PT_TAKE_LATEST;
    if (!err) err = pt_route(graph, &result->router, &request, &result->reply);
    return pt_result_end(result, err);
}

pontis_error *pontis_find_edges(pontis_graph *graph, const uint64_t *sources, const uint64_t *targets,
                                const uint32_t *types, size_t count, const pontis_options *options,
                                pontis_result *result) {
    return pt_find_latest_edges(graph, sources, targets, types, count, PT_ALL, options, result);
}
