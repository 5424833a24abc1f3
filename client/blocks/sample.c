/* Multi-hop sampling: each hop asks afresh for the neighbours of every node so far, and lists the new ones.
 */
#include <string.h>

#include "client/blocks/blocks.h"

static pontis_error *check_layerwise(const pt_block_plan *plan) {
    if (plan->request.choice != PT_DRAW_UNIFORM || plan->request.replace ||
        plan->request.arguments[PT_ARG_CUTOFFS])
        return PT_ERROR(
            PT_EINVAL,
            "layerwise draws by importance: it cannot go with weighted, replace, order or cut-offs");
    for (const pt_hop_plan *hop = plan->hops; hop < plan->hops + plan->hop_count; hop++)
        if (hop->group_count > 1 || (hop->groups->fanout > PT_MAX_DRAWS && hop->groups->fanout != PT_ALL))
            return PT_ERROR(PT_EINVAL, "layerwise takes one fan-out a hop, of at most %" PRIu64,
                            PT_MAX_DRAWS);
    return NULL;
}

static pontis_error *check_plan(const pt_block_plan *plan, const pontis_options *options) {
    if (options->order == PT_ORDER_ID) return PT_ERROR(PT_EINVAL, "blocks cannot take neighbours by id");
    if (plan->expand_once && plan->coefficients)
        return PT_ERROR(PT_EINVAL, "expand_once cannot go with coefficients or layerwise");
    if (plan->coefficients != PT_GCN_COEFFICIENTS) return NULL;
    if (plan->request.choice != PT_DRAW_UNIFORM)
        return PT_ERROR(PT_EINVAL, "gcn coefficients are unbiased only for uniform draws");
    for (size_t h = 0; h < plan->hop_count; h++)
        if (plan->hops[h].group_count > 1 || plan->hops[h].groups->types != plan->request.groups->types)
            return PT_ERROR(
                PT_EINVAL,
                "gcn coefficients need one degree a node: choose types with edge_types, not in the fan-outs");
    return NULL;
}

pontis_error *pt_block_plan_make(const pt_manifest *manifest, const char *fanouts,
                                 const pontis_options *options, size_t seed_count, pt_arena *memory,
                                 pt_block_plan *out) {
    *out = (pt_block_plan){.coefficients = options->coefficients,
                           .layerwise = options->layerwise,
                           .expand_once = options->expand_once,
                           .seeds_inclusive = options->seeds_inclusive,
                           .draws_by_node = options->draws_by_node};
    pontis_error *err = pt_select_neighbors(manifest, options, NULL, seed_count, 0, memory, &out->request);
    if (!err)
        err = pt_select_hops(&manifest->schema, fanouts, out->request.groups, memory, &out->hops,
                             &out->hop_count);
    if (!err && out->layerwise) err = check_layerwise(out);
    if (!err && out->layerwise && !out->coefficients && pt_options_given(&options->query, "coefficients"))
        err = PT_ERROR(PT_EINVAL, "a layerwise sample is of no use without its coefficients");
    if (out->layerwise && !out->coefficients) out->coefficients = PT_MEAN_COEFFICIENTS;
    return err ? err : check_plan(out, options);
}

/* Gives the keys that are new their handles, seeds and cut-offs. */
static pontis_error *unpack_keys(pontis_blocks *blocks, uint64_t total, const uint64_t *seed_cutoffs,
                                 size_t first) {
    const size_t count = blocks->keys.size / sizeof(uint64_t);
    pontis_error *err = pt_buffer_resize(&blocks->nodes, count, sizeof(uint64_t));
    if (!err) err = pt_buffer_resize(&blocks->node_seeds, count, sizeof(uint32_t));
    if (!err) err = pt_buffer_resize(&blocks->cutoffs, count, sizeof(uint64_t));
    for (size_t i = first; !err && i < count; i++) {
        const uint64_t key = ((const uint64_t *)blocks->keys.data)[i];
        ((uint64_t *)blocks->nodes.data)[i] = key % total;
        ((uint32_t *)blocks->node_seeds.data)[i] = (uint32_t)(key / total);
        ((uint64_t *)blocks->cutoffs.data)[i] = seed_cutoffs[key / total];
    }
    return err;
}

static pontis_error *key_seeds(pontis_blocks *blocks, uint64_t total, const uint64_t *seed_cutoffs) {
    const size_t count = blocks->node_count;
    if (total >= UINT64_MAX / (count + 1) || count > PT_MAX_LOCAL_NODES)
        return PT_ERROR(PT_ELIMIT, "with cut-offs, seeds times nodes in the graph must stay below 2^64");
    blocks->per_seed = true;
    pontis_error *err = pt_buffer_resize(&blocks->keys, count, sizeof(uint64_t));
    for (size_t i = 0; !err && i < count; i++)
        ((uint64_t *)blocks->keys.data)[i] = i * total + ((const uint64_t *)blocks->nodes.data)[i];
    return err ? err : unpack_keys(blocks, total, seed_cutoffs, 0);
}

static pontis_error *number_per_seed(pontis_blocks *blocks, uint64_t total, const uint64_t *seed_cutoffs,
                                     pt_block *layer) {
    const uint64_t *offsets = pt_reply_offsets(&layer->edges);
    const uint32_t *node_seeds = blocks->node_seeds.data;
    uint64_t *targets = pt_reply_array(&layer->edges, PT_ARRAY_NODES);
    for (size_t row = 0; row < layer->edges.rows; row++)
        for (uint64_t i = offsets[row]; i < offsets[row + 1]; i++) targets[i] += node_seeds[row] * total;
    pontis_error *err =
        pt_relabel(&blocks->keys, targets, pt_reply_items(&layer->edges),
                   blocks->layers[0].edges.rows * total, &blocks->relabel, layer->neighbors.data);
    return err ? err : unpack_keys(blocks, total, seed_cutoffs, blocks->node_count);
}

pontis_error *pt_blocks_number_last_hop(pontis_blocks *blocks, const pontis_graph *graph,
                                        const uint64_t *seed_cutoffs) {
    pt_block *layer = &blocks->layers[blocks->hop_count - 1];
    const uint64_t items = pt_reply_items(&layer->edges), total = graph->manifest->total[PT_NODES];
    layer->neighbors.size = 0;
    pontis_error *err = pt_buffer_resize(&layer->neighbors, items, sizeof(uint32_t));
    if (err) return err;
    err = seed_cutoffs ? number_per_seed(blocks, total, seed_cutoffs, layer)
                       : pt_relabel(&blocks->nodes, pt_reply_array(&layer->edges, PT_ARRAY_NODES), items,
                                    total, &blocks->relabel, layer->neighbors.data);
    blocks->node_count = blocks->nodes.size / sizeof(uint64_t);
    return err;
}

pt_request pt_blocks_request(const pontis_blocks *blocks, const pt_block_plan *plan) {
    pt_request request = plan->request;
    request.rows = blocks->node_count;
    request.arguments[PT_ARG_KEYS] = blocks->nodes.data;
    request.arguments[PT_ARG_CUTOFFS] = blocks->per_seed ? blocks->cutoffs.data : NULL;
    return request;
}

/* Asks only for the rows from `first` on, and leaves the earlier ones without edges. Of what the reply has
 * for each row, only the offsets are moved: without coefficients nothing reads the rest. */
static pontis_error *expand_from(pontis_blocks *blocks, const pontis_graph *graph, const pt_request *request,
                                 size_t first, pt_reply *edges) {
    const pt_request fresh = pt_request_slice(request, first, request->rows - first);
    pontis_error *err = pt_route(graph, &blocks->router, &fresh, edges);
    if (err || !first) return err;
    edges->offsets.size = (fresh.rows + 1) * sizeof(uint64_t);
    err = pt_buffer_resize(&edges->offsets, request->rows + 1, sizeof(uint64_t));
    if (err) return err;
    uint64_t *offsets = pt_reply_offsets(edges);
    memmove(offsets + first + 1, offsets + 1, fresh.rows * sizeof *offsets);
    memset(offsets, 0, (first + 1) * sizeof *offsets);
    edges->rows = request->rows;
    return NULL;
}

static pontis_error *add_hop(pontis_blocks *blocks, const pontis_graph *graph, const pt_block_plan *plan,
                             uint64_t seed) {
    const size_t number = blocks->hop_count++;
    const pt_hop_plan *hop = &plan->hops[number];
    const pt_edge_group every_edge = {PT_ALL, hop->groups->type_count, hop->groups->types};
    pt_request request = pt_blocks_request(blocks, plan);
    request.seed = pt_subkey(seed, number);
    if (plan->draws_by_node) request.arguments[PT_ARG_POSITIONS] = request.arguments[PT_ARG_KEYS];
    request.group_count = hop->group_count;
    request.groups = plan->layerwise ? &every_edge : hop->groups;
    const size_t first = plan->expand_once && number ? blocks->layers[number - 1].edges.rows : 0;
    pontis_error *err = expand_from(blocks, graph, &request, first, &blocks->layers[number].edges);
    if (!err) err = pt_blocks_number_last_hop(blocks, graph, plan->request.arguments[PT_ARG_CUTOFFS]);
    if (!err && plan->layerwise) err = pt_blocks_weigh(blocks, graph, plan, number);
    if (!err && plan->layerwise && hop->groups->fanout != PT_ALL)
        err = pt_blocks_thin_by_importance(blocks, graph, hop->groups->fanout, request.seed);
    return err;
}

pontis_error *pt_blocks_sample(pontis_blocks *blocks, const pontis_graph *graph, const pt_block_plan *plan,
                               const uint64_t *seeds, size_t count, uint64_t seed) {
    const uint64_t *cutoffs = plan->request.arguments[PT_ARG_CUTOFFS];
    pontis_error *err = pt_blocks_begin(blocks, graph, seeds, count, plan->hop_count);
    if (!err && cutoffs) err = key_seeds(blocks, graph->manifest->total[PT_NODES], cutoffs);
    for (size_t i = 0; !err && cutoffs && plan->seeds_inclusive && i < count; i++) {
        int64_t *own = (int64_t *)blocks->cutoffs.data + i;
        *own += *own < INT64_MAX;
    }
    while (!err && blocks->hop_count < plan->hop_count) err = add_hop(blocks, graph, plan, seed);
    if (!err && plan->coefficients && !plan->layerwise) err = pt_blocks_weigh(blocks, graph, plan, 0);
    return pt_blocks_end(blocks, err);
}

pontis_error *pontis_sample_blocks(pontis_graph *graph, const uint64_t *seeds, size_t count,
                                   const char *fanouts, uint64_t seed, const pontis_options *options,
                                   pontis_blocks *blocks) {
    pt_arena memory = {0};
    pt_block_plan plan = {0};
    pontis_error *err = blocks ? pt_graph_check(graph) : PT_ERROR(PT_EINVAL, "the blocks are NULL");
    if (!err) err = pt_query_options_accept(&options, "sample_blocks", PT_BLOCK_OPTIONS);
    if (!err) err = pt_block_plan_make(graph->manifest, fanouts, options, count, &memory, &plan);
    if (!err) err = pt_blocks_sample(blocks, graph, &plan, seeds, count, seed);
    pt_arena_free(&memory);
    return pt_blocks_end(blocks, err);
}
