/* Queries that look one thing up for each row: ids, descriptions and features. */

#include "client/queries/lookups.h"

#include "client/queries/result.h"
#include "graph_engine/queries/features.h"

#define MAX_ID_BYTES (1 << 20)
#define NODES_SAMPLED 1024

uint64_t pt_take_id_space(const pt_schema *schema, const char **id) {
    if (!schema->id_space_per_type) return 0;
    const size_t length = strcspn(*id, ":");
    for (uint32_t type = 0; (*id)[length] && type < schema->type_count[PT_NODES]; type++) {
        const char *name = schema->types[PT_NODES][type].name;
        if (strncmp(name, *id, length) != 0 || name[length]) continue;
        *id += length + 1;
        return type;
    }
    return PT_NO_ID_SPACE;
}

static pontis_error *parse_ids(const pt_schema *schema, const char *const *ids, pt_arena *memory,
                               pt_buffer *text, pt_request *request) {
    uint64_t *numbers = pt_arena_alloc(memory, request->rows, sizeof *numbers);
    uint64_t *spaces = pt_arena_alloc(memory, request->rows, sizeof *spaces);
    uint64_t *offsets = pt_arena_alloc(memory, request->rows + 1, sizeof *offsets);
    if (!numbers || !spaces || !offsets) return pt_out_of_memory();
    pontis_error *err = NULL;
    for (size_t row = 0; !err && row < request->rows; row++) {
        const char *name = ids ? ids[row] : NULL;
        if (!name) return PT_ERROR(PT_EINVAL, "the id at position %zu is NULL", row);
        const uint64_t space = pt_take_id_space(schema, &name);
        const size_t length = strnlen(name, MAX_ID_BYTES);
        /* No id holds a NUL, so that stands in for one that cannot exist. */
        pt_id id = {.length = 1, .text = ""};
        if (space != PT_NO_ID_SPACE && length && length < MAX_ID_BYTES)
            id = pt_id_from_text((uint32_t)space, name, (uint32_t)length);
        numbers[row] = id.number;
        spaces[row] = id.space;
        err = pt_buffer_append(text, id.text, id.length);
        offsets[row + 1] = text->size;
    }
    request->arguments[PT_ARG_KEYS] = numbers;
    request->arguments[PT_ARG_TYPES] = schema->id_space_per_type ? spaces : NULL;
    request->text_offsets = text->size ? offsets : NULL;
    request->text = text->data;
    return err;
}

pontis_error *pontis_find_nodes(pontis_graph *graph, const char *const *ids, size_t count,
                                pontis_result *result) {
    pt_request request = {.query = &pt_find_nodes_query, .rows = count};
    pt_buffer text = {0};
    pontis_error *err = pt_result_begin(result, graph, NULL, NULL, NULL);
    if (!err) err = parse_ids(&graph->manifest->schema, ids, &result->memory, &text, &request);
    if (!err) err = pt_route(graph, &result->router, &request, &result->reply);
    pt_buffer_free(&text);
    return pt_result_end(result, err);
}

static pontis_error *set_space(const pt_schema *schema, uint32_t type, pt_arena *memory,
                               pt_request *request) {
    if (!schema->id_space_per_type)
        return type == PONTIS_ANY_TYPE
                   ? NULL
                   : PT_ERROR(PT_EINVAL, "this graph has one id space: give PONTIS_ANY_TYPE");
    if (type >= schema->type_count[PT_NODES])
        return PT_ERROR(PT_EINVAL, "in this graph each node type has its own ids: give a type");
    uint64_t *spaces = pt_arena_alloc(memory, request->rows, sizeof *spaces);
    if (!spaces) return pt_out_of_memory();
    for (size_t row = 0; row < request->rows; row++) spaces[row] = type;
    request->arguments[PT_ARG_TYPES] = spaces;
    return NULL;
}

pontis_error *pontis_find_numbered_nodes(pontis_graph *graph, uint32_t type, const uint64_t *ids,
                                         size_t count, pontis_result *result) {
    pt_request request = {.query = &pt_find_nodes_query, .rows = count, .arguments = {ids}};
    pontis_error *err = pt_result_begin(result, graph, NULL, NULL, NULL);
    if (!err) err = set_space(&graph->manifest->schema, type, &result->memory, &request);
    if (!err) err = pt_route(graph, &result->router, &request, &result->reply);
    return pt_result_end(result, err);
}

pontis_error *pontis_node_ids(pontis_graph *graph, const uint64_t *nodes, size_t count,
                              pontis_result *result) {
    return pt_result_ask(result, graph,
                         &(pt_request){.query = &pt_node_ids_query, .rows = count, .arguments = {nodes}});
}

pontis_error *pt_is_placed_by_hash(pontis_graph *graph, bool *out) {
    graph = graph->built;
    const pt_manifest *manifest = graph->manifest;
    const size_t count = PT_MIN(manifest->total[PT_NODES], NODES_SAMPLED);
    uint64_t nodes[NODES_SAMPLED];
    for (size_t i = 0; i < count; i++) nodes[i] = i * manifest->total[PT_NODES] / count;
    pontis_result *ids = NULL;
    pontis_error *err = pontis_result_new(&ids);
    if (!err) err = pontis_node_ids(graph, nodes, count, ids);
    *out = true;
    for (size_t i = 0; !err && *out && i < count; i++) {
        const uint64_t *offsets = pontis_result_offsets(ids);
        const char *text = (const char *)pontis_result_values(ids) + offsets[i];
        const size_t size = offsets[i + 1] - offsets[i];
        if (!size || text[size - 1]) continue; /* no id: a faulty server's */
        const uint32_t space = (uint32_t)pt_take_id_space(&manifest->schema, &text);
        const uint64_t hash = pt_id_hash(pt_id_from_text(space, text, (uint32_t)strlen(text)));
        *out = pt_directory_partition(hash, manifest->partition_count) ==
               pt_partition_of(&manifest->maps[PT_NODES], nodes[i]);
    }
    pontis_result_free(ids);
    return err;
}

/* Turns a reply of ids' texts into one of their numbers. */
static pontis_error *ids_to_numbers(const pt_schema *schema, pt_arena *memory, pt_reply *reply) {
    const size_t count = reply->rows;
    pt_id *ids = pt_arena_alloc(memory, count, sizeof *ids);
    if (!ids) return pt_out_of_memory();
    const uint64_t *offsets = pt_reply_offsets(reply);
    const char *texts = pt_reply_array(reply, PT_ARRAY_VALUES);
    for (size_t row = 0; row < count; row++) {
        const char *text = texts + offsets[row], *end = texts + offsets[row + 1];
        const char *colon = schema->id_space_per_type ? memchr(text, ':', (size_t)(end - text)) : NULL;
        if (colon) text = colon + 1;
        if (end - text < 2) return PT_ERROR(PT_EDATA, "the id at position %zu is empty", row);
        ids[row] = pt_id_from_text(0, text, (uint32_t)(end - text - 1));
    }
    const pt_shape shape = {
        .arrays = PT_BIT(PT_ARRAY_VALUES), .row_items = 1, .value_size = sizeof(uint64_t)};
    pontis_error *err = pt_reply_begin_fixed(reply, shape, count);
    uint64_t *numbers = pt_reply_array(reply, PT_ARRAY_VALUES);
    uint8_t *status = pt_reply_array(reply, PT_ARRAY_STATUS);
    for (size_t row = 0; !err && row < count; row++) {
        numbers[row] = ids[row].number;
        status[row] = ids[row].length ? PT_ROW_MISSING : PT_ROW_OK;
    }
    return err;
}

pontis_error *pontis_numbered_node_ids(pontis_graph *graph, const uint64_t *nodes, size_t count,
                                       pontis_result *result) {
    pontis_error *err = pontis_node_ids(graph, nodes, count, result);
    if (!err) err = ids_to_numbers(&graph->manifest->schema, &result->memory, &result->reply);
    return pt_result_end(result, err);
}

pontis_error *pontis_describe_nodes(pontis_graph *graph, const uint64_t *nodes, size_t count,
                                    pontis_result *result) {
    return pt_result_ask(result, graph,
                         &(pt_request){.query = &pt_nodes_query, .rows = count, .arguments = {nodes}});
}

pontis_error *pontis_describe_edges(pontis_graph *graph, const uint64_t *edges, size_t count,
                                    pontis_result *result) {
    return pt_result_ask(result, graph,
                         &(pt_request){.query = &pt_edges_query, .rows = count, .arguments = {edges}});
}

pontis_error *pontis_features(pontis_graph *graph, pontis_entity entity, const char *name,
                              const uint64_t *handles, size_t count, pontis_result *result) {
    const bool of_edges = entity == PONTIS_EDGES;
    const pt_request request = {.query = of_edges ? &pt_edge_features_query : &pt_node_features_query,
                                .rows = count,
                                .arguments = {handles},
                                .feature = name};
    pontis_error *err = of_edges || entity == PONTIS_NODES
                            ? pt_result_begin(result, graph, NULL, NULL, NULL)
                            : PT_ERROR(PT_EINVAL, "a feature is of nodes or of edges");
    if (!err)
        err = (of_edges ? pt_route_features : pt_route_node_features)(graph, &result->router, &request,
                                                                      &result->reply);
    return pt_result_end(result, err);
}

/* Points the addresses at float32 copies of their rows. */
static pontis_error *widen_located(pt_reply *reply, pt_float_type type, size_t width) {
    pontis_error *err = pt_buffer_resize(&reply->scratch[2], reply->rows, width * sizeof(float));
    const void **rows = (const void **)pt_reply_array(reply, PT_ARRAY_VALUES);
    for (size_t row = 0; !err && row < reply->rows; row++) {
        if (!rows[row]) continue;
        float *copy = (float *)reply->scratch[2].data + row * width;
        pt_widen(copy, rows[row], type, width);
        rows[row] = copy;
    }
    return err;
}

static pontis_error *locate(pontis_graph *graph, const char *name, const uint64_t *nodes, size_t count,
                            bool as_stored, pontis_result *result) {
    const pt_request request = {
        .query = &pt_node_features_query, .rows = count, .arguments = {nodes}, .feature = name};
    pt_shape shape = {0};
    pontis_error *err = pt_result_begin(result, graph, NULL, NULL, NULL);
    if (!err) err = pt_request_check(graph->manifest, &request, &shape);
    if (!err && !shape.row_items)
        err = PT_ERROR(PT_EINVAL, "the rows of \"%s\" differ in length: use pontis_features()", name);
    if (!err) err = pt_route_locate(graph, &result->router, &request, shape, &result->reply);
    const pt_float_type type =
        err || as_stored ? PT_F32 : pt_features_float_type(&graph->manifest->schema, &request);
    if (type != PT_F32) err = widen_located(&result->reply, type, shape.row_items);
    return pt_result_end(result, err);
}

pontis_error *pontis_locate_features(pontis_graph *graph, const char *name, const uint64_t *nodes,
                                     size_t count, pontis_result *result) {
    return locate(graph, name, nodes, count, false, result);
}

pontis_error *pontis_locate_stored_features(pontis_graph *graph, const char *name, const uint64_t *nodes,
                                            size_t count, pontis_result *result) {
    return locate(graph, name, nodes, count, true, result);
}
