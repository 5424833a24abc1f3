/* The queries that a shard answers. A row's answer depends only on the graph, the request and the row's
 * position, never on other rows. To add a query: a file in queries/, a row in query.c, a method in
 * pontis.proto. */
#pragma once

#include "graph_engine/queries/request.h"
#include "graph_engine/queries/shard.h"

typedef enum {
    PT_KEYS_ARE_NODES = PT_NODES,
    PT_KEYS_ARE_EDGES = PT_EDGES,
    PT_KEYS_ARE_IDS,
    PT_KEYS_ARE_RANKS
} pt_key_kind;

typedef struct pt_query {
    const char *method;
    pt_key_kind keys;
    unsigned needs;     /* a bit for each pt_argument besides the keys */
    bool seeded;        /* its answer depends on positions */
    bool follows_edges; /* so a condition is on those, and it may have targets */
    bool needs_condition;
    /* Checks what is particular to the query. By now the keys, groups and exclusions are sound. */
    pontis_error *(*shape)(const pt_manifest *manifest, const pt_request *request, pt_shape *out);
    /* Where the shape has row_items, fills the rows that the reply already has. Otherwise adds rows until the
     * request has no more, or there are `enough` items. */
    pontis_error *(*run)(const pt_shard *shard, const pt_request *request, uint64_t enough, pt_reply *reply);
} pt_query;

extern const pt_query pt_find_nodes_query, pt_node_ids_query;
extern const pt_query pt_nodes_query, pt_draw_nodes_query, pt_sum_nodes_query;
extern const pt_query pt_edges_query, pt_ranked_edges_query, pt_draw_edges_query;
extern const pt_query pt_neighbors_query, pt_sum_neighbors_query, pt_walk_query;
extern const pt_query pt_node_features_query, pt_edge_features_query;
extern const pt_query pt_newest_query, pt_version_query, pt_counts_query;
extern const pt_query pt_pick_nodes_query, pt_pick_edges_query, pt_weigh_nodes_query, pt_weigh_edges_query,
    pt_node_ranks_query;
extern const pt_query pt_count_matches_query, pt_pick_matches_query, pt_weigh_matches_query,
    pt_match_ranks_query, pt_digest_matches_query, pt_list_matches_query, pt_test_nodes_query,
    pt_test_edges_query;

/* NULL if there is no such method. */
const pt_query *pt_query_find(const char *method);

/* PT_ERANGE names the first handle that the graph does not have. */
pontis_error *pt_check_handles(const pt_manifest *manifest, pt_entity entity, const uint64_t *handles,
                               size_t count);
/* Checks all of a request that does not depend on the shard. */
pontis_error *pt_request_check(const pt_manifest *manifest, const pt_request *request, pt_shape *shape);

/* Consecutive rows that one partition answers. Sorted handles, as in a later hop or a feature gather, make
 * long runs. */
typedef struct {
    uint32_t partition, rows;
} pt_partition_run;

/* How many of the first keys are among the `size` from `begin` on. */
size_t pt_count_within(const uint64_t *keys, size_t count, uint64_t begin, uint64_t size);

/* The run that starts at a row of a checked request. */
PT_INLINE pt_partition_run pt_request_run(const pt_manifest *manifest, const pt_request *request,
                                          size_t first) {
    if (request->query->keys == PT_KEYS_ARE_IDS)
        return (pt_partition_run){
            pt_directory_partition(pt_id_hash(pt_request_id(request, first)), manifest->partition_count), 1};
    const uint64_t *keys = request->arguments[PT_ARG_KEYS] + first;
    if (request->query->keys == PT_KEYS_ARE_RANKS) return (pt_partition_run){pt_rank_partition(keys[0]), 1};
    const pt_entity entity = (pt_entity)request->query->keys;
    if (keys[0] >= manifest->built[entity])
        return (pt_partition_run){pt_manifest_partition(manifest, entity, keys[0]), 1};
    const pt_handle_map *map = &manifest->maps[entity];
    pt_partition_run run = {pt_partition_of(map, keys[0]), 1};
    const uint64_t begin = run.partition ? map->ends[run.partition - 1] : 0,
                   size = map->ends[run.partition] - begin;
    const size_t most = PT_MIN(request->rows - first, UINT32_MAX);
    if (most > 1 && keys[1] - begin < size) run.rows = (uint32_t)pt_count_within(keys, most, begin, size);
    return run;
}

/* PT_ERANGE names the first of a checked request's nodes that the shard's version has lost. Under its lock.
 */
pontis_error *pt_check_removed_nodes(const pt_shard *shard, const pt_request *request);

/* Answers the first rows of a checked request whose rows are all the shard's: as many as it takes to have
 * `enough` items, which may be PT_ALL. Or it says that it is `lacking`. */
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

/* The same, and the target too. */
static inline void pt_put_edge(const pt_edge *edge, pt_reply *reply, uint64_t item) {
    uint64_t *edges = pt_reply_array(reply, PT_ARRAY_EDGES);
    uint32_t *types = pt_reply_array(reply, PT_ARRAY_TYPES);
    float *weights = pt_reply_array(reply, PT_ARRAY_WEIGHTS);
    int64_t *times = pt_reply_array(reply, PT_ARRAY_TIMES);
    ((uint64_t *)reply->arrays[PT_ARRAY_NODES].data)[item] = edge->target;
    if (edges) edges[item] = edge->handle;
    if (types) types[item] = edge->type;
    if (weights) weights[item] = edge->weight;
    if (times) times[item] = edge->time;
}

/* Fills item `item` of PT_WHOLE_EDGES, in a build. */
void pt_put_built_edge(const pt_schema *schema, const pt_out_edges *adjacency, uint64_t position,
                       pt_reply *reply, size_t item);
/* PT_ERANGE unless the version has the edge. */
pontis_error *pt_require_edge(pt_snapshot at, uint64_t handle, size_t position, uint64_t *source,
                              pt_edge *out);
/* Like pt_put_built_edge(), in a later version. */
pontis_error *pt_put_whole_edge(pt_snapshot at, uint64_t handle, pt_reply *reply, size_t item);
