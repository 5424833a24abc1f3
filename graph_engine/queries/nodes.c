/* Nodes: what one is, and their weights summed over a range of handles or drawn by. */
#include "graph_engine/queries/ranges.h"

static pontis_error *shape_of_nodes(const pt_manifest *manifest, const pt_request *request, pt_shape *out) {
    (void)manifest, (void)request;
    *out = (pt_shape){.arrays = PT_BIT(PT_ARRAY_TYPES) | PT_BIT(PT_ARRAY_SPLITS) | PT_BIT(PT_ARRAY_WEIGHTS),
                      .row_items = 1};
    return NULL;
}

static pontis_error *describe_nodes(const pt_shard *shard, const pt_request *request, uint64_t enough,
                                    pt_reply *reply) {
    (void)enough;
    uint32_t *types = pt_reply_array(reply, PT_ARRAY_TYPES);
    uint8_t *splits = pt_reply_array(reply, PT_ARRAY_SPLITS);
    float *weights = pt_reply_array(reply, PT_ARRAY_WEIGHTS);
    for (size_t row = 0; row < reply->rows; row++) {
        const uint64_t handle = request->arguments[PT_ARG_KEYS][row];
        const pt_node node =
            shard->snapshot.changes
                ? pt_snapshot_node(shard->snapshot, handle)
                : pt_built_node(shard->manifest, pt_shard_partition(shard, PT_NODES, handle), handle);
        types[row] = node.type;
        splits[row] = (uint8_t)node.split;
        weights[row] = node.weight;
    }
    return NULL;
}

const pt_query pt_nodes_query = {
    .method = "Nodes", .keys = PT_KEYS_ARE_NODES, .shape = shape_of_nodes, .run = describe_nodes};

static pontis_error *shape_of_ranges(const pt_manifest *manifest, const pt_request *request, pt_shape *out) {
    const bool sums = request->query == &pt_sum_nodes_query;
    *out = (pt_shape){.arrays = PT_BIT(sums ? PT_ARRAY_VALUES : PT_ARRAY_NODES),
                      .row_items = 1,
                      .value_size = sums ? sizeof(double) : 0};
    if (request->choice != PT_DRAW_BY_DEGREE &&
        !(request->choice == PT_DRAW_BY_WEIGHT && manifest->schema.weighted[PT_NODES]))
        return PT_ERROR(PT_EINVAL, "%s goes by degree, or by weight where nodes have weights",
                        request->query->method);
    return pt_check_ranges(manifest, PT_NODES, request);
}

static const pt_weight_tree *tree_of(const pt_partition *part, const pt_request *request) {
    return request->choice == PT_DRAW_BY_DEGREE ? &part->popularity : &part->node_weights;
}

static pontis_error *draw_nodes(const pt_shard *shard, const pt_request *request, uint64_t enough,
                                pt_reply *reply) {
    (void)enough;
    uint64_t *nodes = pt_reply_array(reply, PT_ARRAY_NODES);
    pt_range_sums sums = {0};
    for (size_t row = 0; row < reply->rows; row++) {
        const pt_partition *part = pt_shard_partition(shard, PT_NODES, request->arguments[PT_ARG_KEYS][row]);
        const uint64_t base = part->adjacency.first_node;
        nodes[row] = base + pt_draw_in_range(tree_of(part, request), base, request, row, &sums);
    }
    return NULL;
}

const pt_query pt_draw_nodes_query = {.method = "DrawNodes",
                                      .keys = PT_KEYS_ARE_NODES,
                                      .needs = PT_BIT(PT_ARG_OTHERS),
                                      .seeded = true,
                                      .shape = shape_of_ranges,
                                      .run = draw_nodes};

static pontis_error *sum_nodes(const pt_shard *shard, const pt_request *request, uint64_t enough,
                               pt_reply *reply) {
    (void)enough;
    double *sums = pt_reply_array(reply, PT_ARRAY_VALUES);
    for (size_t row = 0; row < reply->rows; row++) {
        const uint64_t first = request->arguments[PT_ARG_KEYS][row];
        const pt_partition *part = pt_shard_partition(shard, PT_NODES, first);
        const uint64_t begin = first - part->adjacency.first_node;
        sums[row] =
            pt_weight_tree_sum(tree_of(part, request), begin, begin + request->arguments[PT_ARG_OTHERS][row]);
    }
    return NULL;
}

const pt_query pt_sum_nodes_query = {.method = "SumNodes",
                                     .keys = PT_KEYS_ARE_NODES,
                                     .needs = PT_BIT(PT_ARG_OTHERS),
                                     .shape = shape_of_ranges,
                                     .run = sum_nodes};
