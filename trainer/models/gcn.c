/* GCN (Kipf and Welling, 2017): h' = relu(A * h * weight + b). A has self loops and is normalised by the full
 * degrees; the loader scales a sample of it so that it is right on average. */
#include "trainer/models/architecture.h"

pt_tensor *pt_convolve(pt_net *net, size_t layer, pt_tensor *h, const pt_adjacency *edges) {
    pt_tensor *weight = pt_layer_weight(net, layer, "weight", h->cols, PT_INIT_GLOROT);
    const pt_term term = pt_neighbor_term(net->tape, edges, h, weight);
    return pt_layer_output(net, layer, &term, 1, PT_RELU);
}

pt_tensor *pt_gcn_layer(pt_net *net, size_t layer, pt_tensor *h) {
    return pt_convolve(net, layer, pt_net_dropout(net, h), &net->edges[layer]);
}

pontis_error *pt_gcn_plan(const pt_settings *settings, bool training, pt_named_value sampling[static 4]) {
    (void)settings, (void)training;
    sampling[0] = (pt_named_value){"coefficients", "gcn"};
    return NULL;
}

const pt_architecture pt_gcn = {
    .layer = pt_gcn_layer, .plan = pt_gcn_plan, .options = "residual edge_features"};
const pt_architecture pt_scalable_gcn = {
    .layer = pt_gcn_layer,
    .plan = pt_gcn_plan,
    .options = "residual refresh history_type history_gradients gradient_max_age",
    .keeps_history = true};
