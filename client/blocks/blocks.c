/* The object: its memory and its accessors. */
#include "client/blocks/blocks.h"

#include <stdlib.h>
#include <string.h>

pontis_error *pontis_blocks_new(pontis_blocks **out) {
    *out = calloc(1, sizeof **out);
    return *out ? NULL : pt_out_of_memory();
}

pontis_error *pt_blocks_begin(pontis_blocks *blocks, const pontis_graph *graph, const uint64_t *seeds,
                              size_t count, size_t hops) {
    blocks->hop_count = blocks->nodes.size = 0;
    blocks->node_count = count;
    blocks->per_seed = false;
    blocks->coefficients = PT_NO_COEFFICIENTS;
    if (hops > blocks->layers_made) {
        pt_block *layers = realloc(blocks->layers, hops * sizeof *layers);
        if (!layers) return pt_out_of_memory();
        memset(layers + blocks->layers_made, 0, (hops - blocks->layers_made) * sizeof *layers);
        blocks->layers = layers;
        blocks->layers_made = hops;
    }
    pontis_error *err = pt_check_handles(graph->manifest, PT_NODES, seeds, count);
    return err ? err : pt_buffer_append(&blocks->nodes, seeds, count * sizeof *seeds);
}

pontis_error *pt_blocks_end(pontis_blocks *blocks, pontis_error *err) {
    if (blocks && err) blocks->hop_count = blocks->node_count = 0;
    return err;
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

void pt_blocks_release(pontis_blocks *blocks) {
    for (size_t h = 0; h < blocks->layers_made; h++) {
        pt_reply_free(&blocks->layers[h].edges);
        pt_buffer_free(&blocks->layers[h].neighbors);
        pt_buffer_free(&blocks->layers[h].coefficients);
        pt_buffer_free(&blocks->layers[h].self_coefficients);
    }
    free(blocks->layers);
    pt_buffer_free(&blocks->nodes);
    pt_buffer_free(&blocks->keys);
    pt_buffer_free(&blocks->node_seeds);
    pt_buffer_free(&blocks->cutoffs);
    pt_reply_free(&blocks->degrees);
    pt_relabel_scratch_free(&blocks->relabel);
    pt_router_free(&blocks->router);
}

void pontis_blocks_free(pontis_blocks *blocks) {
    if (blocks) pt_blocks_release(blocks);
    free(blocks);
}

static const pt_block *layer_of(const pontis_blocks *blocks, size_t hop) {
    static const pt_block none = {0};
    return hop < blocks->hop_count ? &blocks->layers[hop] : &none;
}

size_t pontis_blocks_hops(const pontis_blocks *blocks) {
    return blocks->hop_count;
}

size_t pontis_blocks_rows(const pontis_blocks *blocks, size_t hop) {
    return hop == blocks->hop_count ? blocks->node_count : layer_of(blocks, hop)->edges.rows;
}

const uint64_t *pontis_blocks_nodes(const pontis_blocks *blocks) {
    return blocks->nodes.data;
}

const uint32_t *pontis_blocks_node_seeds(const pontis_blocks *blocks) {
    return blocks->per_seed ? blocks->node_seeds.data : NULL;
}

const uint64_t *pontis_blocks_offsets(const pontis_blocks *blocks, size_t hop) {
    return pt_reply_offsets(&layer_of(blocks, hop)->edges);
}

const uint32_t *pontis_blocks_neighbors(const pontis_blocks *blocks, size_t hop) {
    return layer_of(blocks, hop)->neighbors.data;
}

const uint64_t *pontis_blocks_edges(const pontis_blocks *blocks, size_t hop) {
    return pt_reply_array(&layer_of(blocks, hop)->edges, PT_ARRAY_EDGES);
}

const uint32_t *pontis_blocks_types(const pontis_blocks *blocks, size_t hop) {
    return pt_reply_array(&layer_of(blocks, hop)->edges, PT_ARRAY_TYPES);
}

const float *pontis_blocks_weights(const pontis_blocks *blocks, size_t hop) {
    return pt_reply_array(&layer_of(blocks, hop)->edges, PT_ARRAY_WEIGHTS);
}

const int64_t *pontis_blocks_times(const pontis_blocks *blocks, size_t hop) {
    return pt_reply_array(&layer_of(blocks, hop)->edges, PT_ARRAY_TIMES);
}

const float *pontis_blocks_coefficients(const pontis_blocks *blocks, size_t hop) {
    return blocks->coefficients ? layer_of(blocks, hop)->coefficients.data : NULL;
}

const float *pontis_blocks_self_coefficients(const pontis_blocks *blocks, size_t hop) {
    return blocks->coefficients == PT_GCN_COEFFICIENTS ? layer_of(blocks, hop)->self_coefficients.data : NULL;
}
