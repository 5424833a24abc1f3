/* The queries that a shard answers. A row's answer depends only on the graph, the request and the row's
 * position, never on other rows. To add a query: a file in queries/, a row in query.c, a method in
 * pontis.proto. */
#pragma once

#include "graph_engine/queries/request.h"
#include "graph_engine/queries/shard.h"

typedef enum { PT_KEYS_ARE_NODES = PT_NODES, PT_KEYS_ARE_EDGES = PT_EDGES, PT_KEYS_ARE_IDS } pt_key_kind;

typedef struct pt_query {
    const char *method;
    pt_key_kind keys;
    unsigned needs; /* a bit for each pt_argument besides the keys */
    bool seeded;    /* its answer depends on positions */
    /* Checks what is particular to the query. By now the keys, groups and exclusions are sound. */
    pontis_error *(*shape)(const pt_manifest *manifest, const pt_request *request, pt_shape *out);
    /* Where the shape has row_items, fills the rows that the reply already has. Otherwise adds rows until the
     * request has no more, or there are `enough` items. */
    pontis_error *(*run)(const pt_shard *shard, const pt_request *request, uint64_t enough, pt_reply *reply);
} pt_query;

extern const pt_query pt_find_nodes_query, pt_node_ids_query;
extern const pt_query pt_nodes_query, pt_draw_nodes_query, pt_sum_nodes_query;
extern const pt_query pt_edges_query, pt_ranked_edges_query, pt_draw_edges_query;
extern const pt_query pt_neighbors_query, pt_walk_query;
extern const pt_query pt_node_features_query, pt_edge_features_query;

/* NULL if there is no such method. */
const pt_query *pt_query_find(const char *method);

/* PT_ERANGE names the first handle that the graph does not have. */
pontis_error *pt_check_handles(const pt_manifest *manifest, pt_entity entity, const uint64_t *handles,
                               size_t count);
/* Checks all of a request that does not depend on the shard. */
pontis_error *pt_request_check(const pt_manifest *manifest, const pt_request *request, pt_shape *shape);

/* The partition that answers a row of a checked request. */
PT_INLINE uint32_t pt_request_partition(const pt_manifest *manifest, const pt_request *request, size_t row) {
    if (request->query->keys == PT_KEYS_ARE_IDS)
        return pt_directory_partition(pt_id_hash(pt_request_id(request, row)), manifest->partition_count);
    return pt_partition_of(&manifest->maps[request->query->keys], request->arguments[PT_ARG_KEYS][row]);
}

/* Answers the first rows of a checked request whose rows are all the shard's: as many as it takes to have
 * `enough` items, which may be PT_ALL. */
pontis_error *pt_shard_answer(const pt_shard *shard, const pt_request *request, pt_shape shape,
                              uint64_t enough, pt_reply *reply);

/* Fills item `item` of those of PT_EDGE_DETAILS that the reply has. */
static inline void pt_put_edge_details(const pt_out_edges *adjacency, uint64_t position, pt_reply *reply,
                                       uint64_t item) {
    uint64_t *edges = pt_reply_array(reply, PT_ARRAY_EDGES);
    uint32_t *types = pt_reply_array(reply, PT_ARRAY_TYPES);
    float *weights = pt_reply_array(reply, PT_ARRAY_WEIGHTS);
    int64_t *times = pt_reply_array(reply, PT_ARRAY_TIMES);
    if (edges) edges[item] = adjacency->first_edge + position;
    if (types) types[item] = adjacency->types ? adjacency->types[position] : 0;
    if (weights)
        weights[item] =
            pt_has_weights(&adjacency->weights) ? pt_tree_weight(&adjacency->weights, position) : 1;
    if (times) times[item] = adjacency->times ? adjacency->times[position] : PT_NO_TIME;
}
