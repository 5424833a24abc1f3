#include "client/blocks/blocks.h"

#include <math.h>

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

pontis_error *pt_block_plan_make(const pontis_graph *graph, const char *fanouts,
                                 const pontis_options *options, size_t seed_count, pt_arena *memory,
                                 pt_block_plan *out) {
    *out = (pt_block_plan){.first_hop = options->first_hop,
                           .coefficients = options->coefficients,
                           .layerwise = options->layerwise,
                           .expand_once = options->expand_once,
                           .seeds_inclusive = options->seeds_inclusive,
                           .draws_by_node = options->draws_by_node,
                           .max_edges = options->max_edges};
    pontis_error *err = pt_select_hop(graph, options, NULL, seed_count, 0, memory, &out->request);
    if (!err)
        err = pt_select_hops(&graph->manifest->schema, fanouts, out->request.groups, memory, &out->hops,
                             &out->hop_count);
    if (!err && out->layerwise) err = check_layerwise(out);
    if (!err && out->layerwise && !out->coefficients && pt_options_given(&options->query, "coefficients"))
        err = PT_ERROR(PT_EINVAL, "a layerwise sample is of no use without its coefficients");
    if (out->layerwise && !out->coefficients) out->coefficients = PT_MEAN_COEFFICIENTS;
    return err ? err : check_plan(out, options);
}

/* Lists the seeds, with no hops yet and room for `hop_count`. */
static pontis_error *begin_blocks(pontis_blocks *blocks, const pontis_graph *graph, const uint64_t *seeds,
                                  size_t count, size_t hop_count) {
    blocks->hop_count = blocks->nodes.size = 0;
    blocks->node_count = count;
    blocks->per_seed = false;
    blocks->coefficients = PT_NO_COEFFICIENTS;
    if (hop_count > blocks->hop_capacity) {
        pt_block *hops = realloc(blocks->hops, hop_count * sizeof *hops);
        if (!hops) return pt_out_of_memory();
        memset(hops + blocks->hop_capacity, 0, (hop_count - blocks->hop_capacity) * sizeof *hops);
        blocks->hops = hops;
        blocks->hop_capacity = hop_count;
    }
    pontis_error *err = pt_check_handles(graph->manifest, PT_NODES, seeds, count);
    return err ? err : pt_buffer_append(&blocks->nodes, seeds, count * sizeof *seeds);
}

/* Passes `err` on, and after one the blocks are empty. */
static pontis_error *end_blocks(pontis_blocks *blocks, pontis_error *err) {
    if (blocks && err) blocks->hop_count = blocks->node_count = 0;
    return err;
}

static pontis_error *give_cutoffs(pontis_blocks *blocks, const uint64_t *seed_cutoffs, size_t first) {
    const size_t count = blocks->nodes.size / sizeof(uint64_t);
    const uint32_t *node_seeds = blocks->node_seeds.data;
    pontis_error *err = pt_buffer_resize(&blocks->cutoffs, count, sizeof(uint64_t));
    uint64_t *cutoffs = blocks->cutoffs.data;
    for (size_t i = first; !err && i < count; i++) cutoffs[i] = seed_cutoffs[node_seeds[i]];
    return err;
}

static pontis_error *separate_seeds(pontis_blocks *blocks, const uint64_t *seed_cutoffs) {
    blocks->per_seed = true;
    pontis_error *err = pt_buffer_resize(&blocks->node_seeds, blocks->node_count, sizeof(uint32_t));
    for (size_t i = 0; !err && i < blocks->node_count; i++)
        ((uint32_t *)blocks->node_seeds.data)[i] = (uint32_t)i;
    return err ? err : give_cutoffs(blocks, seed_cutoffs, 0);
}

static pontis_error *relabel_per_seed(pontis_blocks *blocks, const uint64_t *seed_cutoffs, pt_block *block) {
    const pt_seeded_hop hop = {.seed_count = blocks->hops[0].edges.rows,
                               .offsets = pt_reply_offsets(&block->edges),
                               .targets = pt_reply_array(&block->edges, PT_ARRAY_NODES)};
    pontis_error *err = pt_relabel_per_seed(&blocks->nodes, &blocks->node_seeds, hop, &blocks->relabel,
                                            block->neighbors.data);
    return err ? err : give_cutoffs(blocks, seed_cutoffs, blocks->node_count);
}

/* Gives the last hop's targets local numbers, and lists the new ones. */
static pontis_error *relabel_last_hop(pontis_blocks *blocks, const pontis_graph *graph,
                                      const uint64_t *seed_cutoffs) {
    pt_block *block = &blocks->hops[blocks->hop_count - 1];
    const uint64_t items = pt_reply_items(&block->edges), total = graph->manifest->total[PT_NODES];
    block->neighbors.size = 0;
    pontis_error *err = pt_buffer_resize(&block->neighbors, items, sizeof(uint32_t));
    if (err) return err;
    err = seed_cutoffs ? relabel_per_seed(blocks, seed_cutoffs, block)
                       : pt_relabel(&blocks->nodes, pt_reply_array(&block->edges, PT_ARRAY_NODES), items,
                                    total, &blocks->relabel, block->neighbors.data);
    blocks->node_count = blocks->nodes.size / sizeof(uint64_t);
    return err;
}

/* The plan's request for all nodes so far. As it stands, it asks only for their degrees. */
static pt_request request_for_all(const pontis_blocks *blocks, const pt_block_plan *plan) {
    pt_request request = plan->request;
    request.rows = blocks->node_count;
    request.arguments[PT_ARG_KEYS] = blocks->nodes.data;
    request.arguments[PT_ARG_CUTOFFS] = blocks->per_seed ? blocks->cutoffs.data : NULL;
    return request;
}

/* The factors that make a sum over sampled edges an unbiased estimate of an aggregate over all of them. With
 * degree d and k neighbours drawn, edge v-u weighs 1 / k for a mean, and (d_v / k) / sqrt((d_v + 1)(d_u + 1))
 * for a GCN, whose self term is 1 / (d_v + 1). */
static pontis_error *set_block_coefficients(pt_block *block, const uint64_t *degrees) {
    const uint64_t *offsets = pt_reply_offsets(&block->edges);
    const uint32_t *neighbors = block->neighbors.data;
    pontis_error *err = pt_buffer_resize(&block->coefficients, pt_reply_items(&block->edges), sizeof(float));
    if (!err && degrees) err = pt_buffer_resize(&block->self_coefficients, block->edges.rows, sizeof(float));
    if (err) return err;
    float *coefficients = block->coefficients.data, *self = block->self_coefficients.data;
    for (size_t row = 0; row < block->edges.rows; row++) {
        const double drawn = (double)(offsets[row + 1] - offsets[row]),
                     degree = degrees ? (double)degrees[row] : 0;
        if (degrees) self[row] = (float)(1 / (degree + 1));
        for (uint64_t i = offsets[row]; i < offsets[row + 1]; i++)
            coefficients[i] =
                (float)(degrees ? degree / drawn / sqrt((degree + 1) * ((double)degrees[neighbors[i]] + 1))
                                : 1 / drawn);
    }
    return NULL;
}

/* Fills the coefficients of the hops from `first` on. */
static pontis_error *set_coefficients(pontis_blocks *blocks, const pontis_graph *graph,
                                      const pt_block_plan *plan, size_t first) {
    pontis_error *err = NULL;
    const bool is_gcn = plan->coefficients == PT_GCN_COEFFICIENTS;
    const pt_request request = request_for_all(blocks, plan);
    if (is_gcn) err = pt_route(graph, &blocks->router, &request, &blocks->degrees);
    for (size_t hop = first; !err && hop < blocks->hop_count; hop++)
        err = set_block_coefficients(&blocks->hops[hop],
                                     is_gcn ? pt_reply_array(&blocks->degrees, PT_ARRAY_DEGREES) : NULL);
    blocks->coefficients = plan->coefficients;
    return err;
}

/* Keeps the last hop's edges to each node whose factor is not 0, scales their coefficients by it, and forgets
 * the nodes that only the others reached. */
static pontis_error *filter_last_hop(pontis_blocks *blocks, const pontis_graph *graph, const float *factors) {
    pt_block *block = &blocks->hops[blocks->hop_count - 1];
    const uint32_t *neighbors = block->neighbors.data;
    float *coefficients = blocks->coefficients ? block->coefficients.data : NULL;
    uint64_t *offsets = pt_reply_offsets(&block->edges), count = 0;
    uint64_t *kept = malloc((pt_reply_items(&block->edges) + 1) * sizeof *kept);
    if (!kept) return pt_out_of_memory();
    for (uint64_t row = 0, i = 0; row < block->edges.rows; offsets[++row] = count)
        for (; i < offsets[row + 1]; i++) {
            if (!factors[neighbors[i]]) continue;
            if (coefficients) coefficients[count] = coefficients[i] * factors[neighbors[i]];
            kept[count++] = i;
        }
    pontis_error *err = pt_reply_keep_items(&block->edges, kept, count);
    free(kept);
    blocks->node_count = block->edges.rows;
    blocks->nodes.size = blocks->node_count * sizeof(uint64_t);
    return err ? err : relabel_last_hop(blocks, graph, NULL);
}

/* LADIES (Zou et al., 2019): a node's importance is the sum of its squared coefficients in this hop, which is
 * FastGCN's rule (Chen, Ma and Xiao, 2018) restricted to the rows at hand. `draws` nodes are drawn with
 * replacement, and one drawn t times with chance q gets the factor t / (draws * q), so the sum stays
 * unbiased. */
static pontis_error *sample_by_importance(pontis_blocks *blocks, const pontis_graph *graph, uint64_t draws,
                                          uint64_t seed) {
    const pt_block *block = &blocks->hops[blocks->hop_count - 1];
    const size_t count = blocks->node_count;
    pt_arena memory = {0};
    float *importance = pt_arena_alloc(&memory, count, sizeof *importance),
          *factors = pt_arena_alloc(&memory, count, sizeof *factors);
    double *sums = pt_arena_alloc(&memory, pt_weight_tree_sum_count(count), sizeof *sums);
    pontis_error *err = importance && factors && sums ? NULL : pt_out_of_memory();
    if (!err) {
        const float *coefficients = block->coefficients.data;
        for (uint64_t i = 0; i < pt_reply_items(&block->edges); i++)
            importance[((const uint32_t *)block->neighbors.data)[i]] += coefficients[i] * coefficients[i];
        const pt_weight_tree tree = pt_weight_tree_build(importance, sums, count);
        const double total = pt_weight_tree_sum(&tree, 0, count);
        pt_random random = pt_random_stream(seed, 0);
        for (uint64_t i = 0; total > 0 && i < draws; i++)
            factors[pt_weight_tree_find(&tree, 0, count, pt_random_unit(&random) * total)]++;
        for (size_t node = 0; node < count; node++)
            if (factors[node])
                factors[node] = (float)(factors[node] * total / ((double)draws * importance[node]));
        err = filter_last_hop(blocks, graph, factors);
    }
    pt_arena_free(&memory);
    return err;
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

/* Refuses the last hop's request unless its edges fit. Degrees are asked for only if the fan-outs may not. */
static pontis_error *require_room(pontis_blocks *blocks, const pontis_graph *graph, pt_request request,
                                  uint64_t max_edges) {
    const pt_edge_group *groups = request.groups;
    const size_t group_count = request.group_count;
    pt_u128 edges = 0, fanout = 0;
    for (size_t hop = 0; hop + 1 < blocks->hop_count; hop++)
        edges += pt_reply_items(&blocks->hops[hop].edges);
    for (size_t g = 0; g < group_count; g++) fanout += groups[g].fanout;
    if (edges + fanout * request.rows <= max_edges) return NULL;
    for (size_t g = 0; g < group_count; g++) {
        const pt_edge_group none = {.type_count = groups[g].type_count, .types = groups[g].types};
        pt_request counting = request;
        counting.choice = PT_DRAW_UNIFORM;
        counting.without_degrees = false;
        counting.group_count = 1;
        counting.groups = &none;
        pontis_error *err = pt_route(graph, &blocks->router, &counting, &blocks->degrees);
        if (err) return err;
        const uint64_t *degrees = pt_reply_array(&blocks->degrees, PT_ARRAY_DEGREES);
        for (size_t row = 0; row < request.rows; row++)
            edges +=
                request.replace && degrees[row] ? groups[g].fanout : PT_MIN(groups[g].fanout, degrees[row]);
    }
    if (edges <= max_edges) return NULL;
    return PT_ERROR(PT_ELIMIT, "hop %zu would take the sample to %" PRIu64 " edges, and it may have %" PRIu64,
                    blocks->hop_count, (uint64_t)PT_MIN(edges, UINT64_MAX), max_edges);
}

static pontis_error *add_hop(pontis_blocks *blocks, const pontis_graph *graph, const pt_block_plan *plan,
                             uint64_t seed) {
    const size_t number = blocks->hop_count++;
    const pt_hop_plan *hop = &plan->hops[number];
    const pt_edge_group every_edge = {
        .fanout = PT_ALL, .type_count = hop->groups->type_count, .types = hop->groups->types};
    pt_request request = request_for_all(blocks, plan);
    request.seed = pt_subkey(seed, plan->first_hop + number);
    request.without_degrees = number > 0; /* only those of the seeds are ever read */
    if (plan->draws_by_node) request.arguments[PT_ARG_POSITIONS] = request.arguments[PT_ARG_KEYS];
    request.group_count = hop->group_count;
    request.groups = plan->layerwise ? &every_edge : hop->groups;
    const size_t first = plan->expand_once && number ? blocks->hops[number - 1].edges.rows : 0;
    pontis_error *err =
        plan->max_edges ? require_room(blocks, graph, pt_request_slice(&request, first, request.rows - first),
                                       plan->max_edges)
                        : NULL;
    if (!err) err = expand_from(blocks, graph, &request, first, &blocks->hops[number].edges);
    if (!err) err = relabel_last_hop(blocks, graph, plan->request.arguments[PT_ARG_CUTOFFS]);
    if (!err && plan->layerwise) err = set_coefficients(blocks, graph, plan, number);
    if (!err && plan->layerwise && hop->groups->fanout != PT_ALL)
        err = sample_by_importance(blocks, graph, hop->groups->fanout, request.seed);
    return err;
}

pontis_error *pt_blocks_sample(pontis_blocks *blocks, const pontis_graph *graph, const pt_block_plan *plan,
                               const uint64_t *seeds, size_t count, uint64_t seed) {
    const uint64_t *cutoffs = plan->request.arguments[PT_ARG_CUTOFFS];
    pontis_error *err = begin_blocks(blocks, graph, seeds, count, plan->hop_count);
    if (!err && cutoffs) err = separate_seeds(blocks, cutoffs);
    for (size_t i = 0; !err && cutoffs && plan->seeds_inclusive && i < count; i++) {
        int64_t *own = (int64_t *)blocks->cutoffs.data + i;
        *own += *own < INT64_MAX;
    }
    while (!err && blocks->hop_count < plan->hop_count) err = add_hop(blocks, graph, plan, seed);
    if (!err && plan->coefficients && !plan->layerwise) err = set_coefficients(blocks, graph, plan, 0);
    return end_blocks(blocks, err);
}

pontis_error *pontis_sample_blocks(pontis_graph *graph, const uint64_t *seeds, size_t count,
                                   const char *fanouts, uint64_t seed, const pontis_options *options,
                                   pontis_blocks *blocks) {
    pt_arena memory = {0};
    pt_block_plan plan = {0};
    pontis_error *err = blocks ? pt_graph_check(graph) : PT_ERROR(PT_EINVAL, "the blocks are NULL");
    if (!err)
        err = pt_query_options_accept(&options, "sample_blocks",
                                      "weighted replace order coefficients layerwise expand_once "
                                      "seeds_inclusive " PT_EDGE_FILTER_OPTIONS " " PT_EDGE_DETAIL_OPTIONS);
    if (!err) err = pt_block_plan_make(graph, fanouts, options, count, &memory, &plan);
    if (!err) err = pt_blocks_sample(blocks, graph, &plan, seeds, count, seed);
    pt_arena_free(&memory);
    return end_blocks(blocks, err);
}

pontis_error *pontis_subgraph(pontis_graph *graph, const uint64_t *nodes, size_t count,
                              const pontis_options *options, pontis_blocks *blocks) {
    pontis_error *err = pt_query_options_accept(&options, "subgraph",
                                                "edge_types edge_splits excluded " PT_CONDITION_OPTIONS
                                                " " PT_EDGE_DETAIL_OPTIONS);
    if (!err) err = pontis_sample_blocks(graph, nodes, count, "all", 0, options, blocks);
    float *factors = err ? NULL : calloc(blocks->node_count + 1, sizeof *factors);
    if (!factors) return end_blocks(blocks, pt_error_first(err, pt_out_of_memory()));
    for (size_t node = 0; node < count; node++) factors[node] = 1;
    err = filter_last_hop(blocks, graph, factors);
    free(factors);
    return end_blocks(blocks, err);
}

pontis_error *pontis_blocks_new(pontis_blocks **out) {
    *out = calloc(1, sizeof **out);
    return *out ? NULL : pt_out_of_memory();
}

void pt_blocks_move(pontis_blocks *from, pontis_blocks *to) {
    const pontis_blocks full = *from, spare = *to;
    *to = full;
    to->relabel = spare.relabel;
    to->router = spare.router;
    *from = spare;
    from->relabel = full.relabel;
    from->router = full.router;
    from->hop_count = from->node_count = 0;
}

void pontis_blocks_free(pontis_blocks *blocks) {
    if (!blocks) return;
    for (size_t h = 0; h < blocks->hop_capacity; h++) {
        pt_reply_free(&blocks->hops[h].edges);
        pt_buffer_free(&blocks->hops[h].neighbors);
        pt_buffer_free(&blocks->hops[h].coefficients);
        pt_buffer_free(&blocks->hops[h].self_coefficients);
    }
    free(blocks->hops);
    pt_buffer_free(&blocks->nodes);
    pt_buffer_free(&blocks->node_seeds);
    pt_buffer_free(&blocks->cutoffs);
    pt_reply_free(&blocks->degrees);
    pt_relabel_scratch_free(&blocks->relabel);
    pt_router_free(&blocks->router);
    free(blocks);
}

static const pt_block *block_of(const pontis_blocks *blocks, size_t hop) {
    static const pt_block none = {0};
    return hop < blocks->hop_count ? &blocks->hops[hop] : &none;
}

size_t pontis_blocks_hops(const pontis_blocks *blocks) {
    return blocks->hop_count;
}

size_t pontis_blocks_rows(const pontis_blocks *blocks, size_t hop) {
    return hop == blocks->hop_count ? blocks->node_count : block_of(blocks, hop)->edges.rows;
}

const uint64_t *pontis_blocks_nodes(const pontis_blocks *blocks) {
    return blocks->nodes.data;
}

const uint32_t *pontis_blocks_node_seeds(const pontis_blocks *blocks) {
    return blocks->per_seed ? blocks->node_seeds.data : NULL;
}

const uint64_t *pontis_blocks_offsets(const pontis_blocks *blocks, size_t hop) {
    return pt_reply_offsets(&block_of(blocks, hop)->edges);
}

const uint32_t *pontis_blocks_neighbors(const pontis_blocks *blocks, size_t hop) {
    return block_of(blocks, hop)->neighbors.data;
}

const uint64_t *pontis_blocks_edges(const pontis_blocks *blocks, size_t hop) {
    return pt_reply_array(&block_of(blocks, hop)->edges, PT_ARRAY_EDGES);
}

const uint32_t *pontis_blocks_types(const pontis_blocks *blocks, size_t hop) {
    return pt_reply_array(&block_of(blocks, hop)->edges, PT_ARRAY_TYPES);
}

const float *pontis_blocks_weights(const pontis_blocks *blocks, size_t hop) {
    return pt_reply_array(&block_of(blocks, hop)->edges, PT_ARRAY_WEIGHTS);
}

const int64_t *pontis_blocks_times(const pontis_blocks *blocks, size_t hop) {
    return pt_reply_array(&block_of(blocks, hop)->edges, PT_ARRAY_TIMES);
}

const float *pontis_blocks_coefficients(const pontis_blocks *blocks, size_t hop) {
    return blocks->coefficients ? block_of(blocks, hop)->coefficients.data : NULL;
}

const float *pontis_blocks_self_coefficients(const pontis_blocks *blocks, size_t hop) {
    return blocks->coefficients == PT_GCN_COEFFICIENTS ? block_of(blocks, hop)->self_coefficients.data : NULL;
}
