/* Hops that are decided node by node: take every edge, then keep those that lead to chosen nodes. */
#include <stdlib.h>

#include "client/blocks/blocks.h"
#include "sampler/weight_tree.h"

/* Keeps the last hop's edges to each node whose factor is not 0, scales their coefficients by it, and forgets
 * the nodes that only the others reached. */
static pontis_error *thin_last_hop(pontis_blocks *blocks, const pontis_graph *graph, const float *factors) {
    pt_block *layer = &blocks->layers[blocks->hop_count - 1];
    const uint32_t *neighbors = layer->neighbors.data;
    float *coefficients = blocks->coefficients ? layer->coefficients.data : NULL;
    uint64_t *offsets = pt_reply_offsets(&layer->edges), count = 0;
    uint64_t *kept = malloc((pt_reply_items(&layer->edges) + 1) * sizeof *kept);
    if (!kept) return pt_out_of_memory();
    for (uint64_t row = 0, i = 0; row < layer->edges.rows; offsets[++row] = count)
        for (; i < offsets[row + 1]; i++) {
            if (!factors[neighbors[i]]) continue;
            if (coefficients) coefficients[count] = coefficients[i] * factors[neighbors[i]];
            kept[count++] = i;
        }
    pontis_error *err = pt_reply_keep_items(&layer->edges, kept, count);
    free(kept);
    blocks->node_count = layer->edges.rows;
    blocks->nodes.size = blocks->node_count * sizeof(uint64_t);
    return err ? err : pt_blocks_number_last_hop(blocks, graph, NULL);
}

/* LADIES (Zou et al., 2019): a node's importance is the sum of its squared coefficients in this hop, which is
 * FastGCN's rule (Chen, Ma and Xiao, 2018) restricted to the rows at hand. `draws` nodes are drawn with
 * replacement, and one drawn t times with chance q gets the factor t / (draws * q), so the sum stays
 * unbiased. */
pontis_error *pt_blocks_thin_by_importance(pontis_blocks *blocks, const pontis_graph *graph, uint64_t draws,
                                           uint64_t seed) {
    const pt_block *layer = &blocks->layers[blocks->hop_count - 1];
    const size_t count = blocks->node_count;
    pt_arena memory = {0};
    float *importance = pt_arena_alloc(&memory, count, sizeof *importance),
          *factors = pt_arena_alloc(&memory, count, sizeof *factors);
    double *sums = pt_arena_alloc(&memory, pt_weight_tree_sum_count(count), sizeof *sums);
    pontis_error *err = importance && factors && sums ? NULL : pt_out_of_memory();
    if (!err) {
        const float *coefficients = layer->coefficients.data;
        for (uint64_t i = 0; i < pt_reply_items(&layer->edges); i++)
            importance[((const uint32_t *)layer->neighbors.data)[i]] += coefficients[i] * coefficients[i];
        const pt_weight_tree tree = pt_weight_tree_build(importance, sums, count);
        const double total = pt_weight_tree_sum(&tree, 0, count);
        pt_random random = pt_random_stream(seed, 0);
        for (uint64_t i = 0; total > 0 && i < draws; i++)
            factors[pt_weight_tree_find(&tree, 0, count, pt_random_unit(&random) * total)]++;
        for (size_t node = 0; node < count; node++)
            if (factors[node])
                factors[node] = (float)(factors[node] * total / ((double)draws * importance[node]));
        err = thin_last_hop(blocks, graph, factors);
    }
    pt_arena_free(&memory);
    return err;
}

pontis_error *pontis_subgraph(pontis_graph *graph, const uint64_t *nodes, size_t count,
                              const pontis_options *options, pontis_blocks *blocks) {
    pontis_error *err = pt_query_options_accept(&options, "subgraph",
                                                "edge_types edge_splits excluded " PT_EDGE_DETAIL_OPTIONS);
    if (!err) err = pontis_sample_blocks(graph, nodes, count, "all", 0, options, blocks);
    float *factors = err ? NULL : calloc(blocks->node_count + 1, sizeof *factors);
    if (!factors) return pt_blocks_end(blocks, pt_error_first(err, pt_out_of_memory()));
    for (size_t node = 0; node < count; node++) factors[node] = 1;
    err = thin_last_hop(blocks, graph, factors);
    free(factors);
    return pt_blocks_end(blocks, err);
}
