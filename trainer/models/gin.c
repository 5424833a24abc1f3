/* GIN-0 (Xu et al., 2019): h' = relu(perceptron(h + the sum of h over the neighbours)). Sums grow with the
 * degree, so the perceptron's hidden rows are normalised, each by itself where the paper does so by batch. */
#include <math.h>

#include "trainer/models/architecture.h"

/* A sample's sum is scaled to the full degree d, which a GCN's self coefficient, 1 / (d + 1), tells. */
static pt_row_coefficients unbiased_sum(const pt_adjacency *edges, size_t row, size_t kept) {
    const float degree = roundf(1 / edges->self_coefficients[row]) - 1;
    return (pt_row_coefficients){1, kept ? degree / (float)kept : 0};
}

static pt_tensor *sum_and_transform(pt_net *net, size_t layer, pt_tensor *h) {
    pt_tape *tape = net->tape;
    const pt_adjacency sums = pt_reweigh(tape, &net->edges[layer], unbiased_sum);
    const size_t depth = net->settings->mlp_layers;
    h = pt_net_dropout(net, h);
    if (depth == 1) return pt_convolve(net, layer, h, &sums);
    for (size_t step = 0; step + 1 < depth; step++)
        h = pt_rms_norm(tape, pt_dense(net, layer, step, h, step ? NULL : &sums, net->dim, PT_RELU));
    const pt_term term = {h, pt_layer_weight(net, layer, "weight", h->cols, PT_INIT_GLOROT)};
    return pt_layer_output(net, layer, &term, 1, PT_RELU);
}

static const pt_named_value defaults[] = {{"dropout", "0.5"}, {0}};

const pt_architecture pt_gin = {.layer = sum_and_transform,
                                .plan = pt_gcn_plan,
                                .options = "mlp_layers residual edge_features",
                                .defaults = defaults};
