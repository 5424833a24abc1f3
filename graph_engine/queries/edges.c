/* Whole edges: by handle, by rank, or drawn by weight from a range of ranks. */
#include "graph_engine/format/layout.h"
#include "graph_engine/queries/ranges.h"

static pontis_error *shape_of_edges(const pt_manifest *manifest, const pt_request *request, pt_shape *out) {
    *out = (pt_shape){.arrays = PT_WHOLE_EDGES, .row_items = 1};
    if (request->query == &pt_ranked_edges_query && pt_has_updates(manifest))
        return PT_ERROR(PT_EINVAL, "RankedEdges is for the build's own version");
    if (request->query != &pt_draw_edges_query) return NULL;
    if (!manifest->schema.weighted[PT_EDGES])
        return PT_ERROR(PT_EINVAL, "DrawEdges needs edges with weights");
    return pt_check_ranges(manifest, PT_EDGES, request);
}

void pt_put_built_edge(const pt_schema *schema, const pt_out_edges *adjacency, uint64_t position,
                       pt_reply *reply, size_t item) {
    const uint64_t row = pt_row_of_position(adjacency, pt_rows_per_node(schema), position);
    ((uint64_t *)pt_reply_array(reply, PT_ARRAY_SOURCES))[item] =
        adjacency->first_node + row % adjacency->nodes;
    ((uint8_t *)pt_reply_array(reply, PT_ARRAY_SPLITS))[item] = (uint8_t)(PT_TRAIN + row / adjacency->nodes);
    ((uint64_t *)pt_reply_array(reply, PT_ARRAY_NODES))[item] = pt_packed_at(adjacency->neighbors, position);
    pt_put_edge_details(adjacency, position, reply, item);
}

pontis_error *pt_require_edge(pt_snapshot at, uint64_t handle, size_t position, uint64_t *source,
                              pt_edge *out) {
    if (pt_snapshot_edge(at, handle, source, out)) return NULL;
    return PT_ERROR(PT_ERANGE, "version %" PRIu64 " has no edge with the handle %" PRIu64 ", at position %zu",
                    at.changes->manifest->version + at.stamp, handle, position);
}

pontis_error *pt_put_whole_edge(pt_snapshot at, uint64_t handle, pt_reply *reply, size_t item) {
    pt_edge edge;
    pontis_error *err =
        pt_require_edge(at, handle, item, (uint64_t *)pt_reply_array(reply, PT_ARRAY_SOURCES) + item, &edge);
    if (err) return err;
    ((uint8_t *)pt_reply_array(reply, PT_ARRAY_SPLITS))[item] = edge.split;
    pt_put_edge(&edge, reply, item);
    return NULL;
}

static pontis_error *describe_edges(const pt_shard *shard, const pt_request *request, uint64_t enough,
                                    pt_reply *reply) {
    (void)enough;
    pt_range_sums sums = {0};
    for (size_t row = 0; row < reply->rows; row++) {
        const uint64_t key = request->arguments[PT_ARG_KEYS][row];
        if (shard->snapshot.changes) {
            pontis_error *err = pt_put_whole_edge(shard->snapshot, key, reply, row);
            if (err) return err;
            continue;
        }
        const pt_partition *part = pt_shard_partition(shard, PT_EDGES, key);
        const uint64_t base = part->adjacency.first_edge;
        uint64_t at = key - base;
        if (request->query == &pt_draw_edges_query)
            at = pt_draw_in_range(&part->ranked_weights, base, request, row, &sums);
        if (request->query != &pt_edges_query && part->ranked_edges.data)
            at = pt_packed_at(part->ranked_edges, at);
        pt_put_built_edge(&shard->manifest->schema, &part->adjacency, at, reply, row);
    }
    return NULL;
}

const pt_query pt_edges_query = {
    .method = "Edges", .keys = PT_KEYS_ARE_EDGES, .shape = shape_of_edges, .run = describe_edges};
const pt_query pt_ranked_edges_query = {
    .method = "RankedEdges", .keys = PT_KEYS_ARE_EDGES, .shape = shape_of_edges, .run = describe_edges};
const pt_query pt_draw_edges_query = {.method = "DrawEdges",
                                      .keys = PT_KEYS_ARE_EDGES,
                                      .needs = PT_BIT(PT_ARG_OTHERS),
                                      .seeded = true,
                                      .shape = shape_of_edges,
                                      .run = describe_edges};
