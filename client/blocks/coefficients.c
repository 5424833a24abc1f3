/* The factors that make a sum over sampled edges an unbiased estimate of an aggregate over all of them. With
 * degree d and k neighbours drawn, edge v-u weighs 1 / k for a mean, and (d_v / k) / sqrt((d_v + 1)(d_u + 1))
 * for a GCN, whose self term is 1 / (d_v + 1). */
#include <math.h>

#include "client/blocks/blocks.h"

static pontis_error *weigh_layer(pt_block *layer, const uint64_t *degrees) {
    const uint64_t *offsets = pt_reply_offsets(&layer->edges);
    const uint32_t *neighbors = layer->neighbors.data;
    pontis_error *err = pt_buffer_resize(&layer->coefficients, pt_reply_items(&layer->edges), sizeof(float));
    if (!err && degrees) err = pt_buffer_resize(&layer->self_coefficients, layer->edges.rows, sizeof(float));
    if (err) return err;
    float *coefficients = layer->coefficients.data, *self = layer->self_coefficients.data;
    for (size_t row = 0; row < layer->edges.rows; row++) {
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

pontis_error *pt_blocks_weigh(pontis_blocks *blocks, const pontis_graph *graph, const pt_block_plan *plan,
                              size_t first) {
    pontis_error *err = NULL;
    const bool is_gcn = plan->coefficients == PT_GCN_COEFFICIENTS;
    const pt_request request = pt_blocks_request(blocks, plan);
    if (is_gcn) err = pt_route(graph, &blocks->router, &request, &blocks->degrees);
    for (size_t hop = first; !err && hop < blocks->hop_count; hop++)
        err = weigh_layer(&blocks->layers[hop],
                          is_gcn ? pt_reply_array(&blocks->degrees, PT_ARRAY_DEGREES) : NULL);
    blocks->coefficients = plan->coefficients;
    return err;
}
