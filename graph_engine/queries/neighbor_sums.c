/* For each row and group of a hop, the sum of what a draw goes by: the edges' weights, or else their count.
 * With it a client can mix a shard's draws with edges of its own. */
#include "graph_engine/queries/changed_row.h"
#include "graph_engine/queries/query.h"

static pontis_error *shape_of_sums(const pt_manifest *manifest, const pt_request *request, pt_shape *out) {
    pontis_error *err = pt_neighbors_query.shape(manifest, request, out);
    *out = (pt_shape){
        .arrays = PT_BIT(PT_ARRAY_VALUES), .row_items = request->group_count, .value_size = sizeof(double)};
    return err;
}

static pontis_error *sum_group(const pt_shard *shard, const pt_request *request, size_t row,
                               const pt_edge_group *group, pt_changed_row *edges, double *out) {
    const pt_schema *schema = &shard->manifest->schema;
    const uint64_t node = request->arguments[PT_ARG_KEYS][row];
    pt_row_filter filter = pt_request_filter(request, schema, group);
    uint32_t type = 0;
    *out = 0;
    if (!pt_request_filter_row(request, row, group, &type, &filter)) return NULL;
    pontis_error *err =
        shard->snapshot.changes
            ? pt_changed_row_select(shard->snapshot, node, &filter, PT_DRAW_UNIFORM, edges)
            : pt_built_row_select(pt_shard_partition(shard, PT_NODES, node), node, &filter, edges);
    *out = (double)edges->size;
    return err || !pt_draws_by_weight(request, schema) ? err : pt_changed_row_weight(edges, out);
}

static pontis_error *sum_neighbors(const pt_shard *shard, const pt_request *request, uint64_t enough,
                                   pt_reply *reply) {
    (void)enough;
    double *sums = pt_reply_array(reply, PT_ARRAY_VALUES);
    const size_t groups = request->group_count;
    pt_changed_row edges = {0};
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < reply->rows * groups; i++)
        if (i && pt_budget_check(request->budget))
            reply->rows = i / groups;
        else
            err = sum_group(shard, request, i / groups, &request->groups[i % groups], &edges, &sums[i]);
    pt_changed_row_free(&edges);
    return err;
}

const pt_query pt_sum_neighbors_query = {.method = "SumNeighbors",
                                         .keys = PT_KEYS_ARE_NODES,
                                         .follows_edges = true,
                                         .shape = shape_of_sums,
                                         .run = sum_neighbors};
