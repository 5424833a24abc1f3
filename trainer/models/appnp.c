/* APPNP (Gasteiger, Bojchevski and Guennemann, 2019): a perceptron gives each node's own prediction h0, and
 * each layer is a step h' = (1 - teleport) * A * h + teleport * h0 with a GCN's A. Layers hand on [h | h0].
 */
#include "trainer/models/architecture.h"

static pt_tensor *predict(pt_net *net, pt_tensor *h) {
    const size_t last = net->settings->mlp_layers - 1;
    for (size_t step = 0; step < last; step++)
        h = pt_dense(net, 0, step, pt_net_dropout(net, h), NULL, net->dim, PT_RELU);
    return pt_dense(net, 0, last, pt_net_dropout(net, h), NULL, net->outputs, PT_IDENTITY);
}

static pt_tensor *propagate(pt_net *net, size_t layer, pt_tensor *h) {
    pt_tape *tape = net->tape;
    const pt_adjacency *edges = &net->edges[layer];
    const size_t width = net->outputs, own = layer ? width : 0; /* at first h is h0 */
    const double teleport = net->settings->teleport;
    if (!layer) h = predict(net, h);
    const pt_term terms[] = {
        {pt_aggregate(tape, pt_slice(tape, h, edges->sources, 0, width, 1 - teleport), edges), NULL},
        {pt_slice(tape, h, edges->rows, own, width, teleport), NULL}};
    pt_tensor *spread = pt_linear(tape, edges->rows, terms, PT_COUNT(terms), NULL, PT_IDENTITY);
    if (pt_layer_is_last(net, layer)) return spread;
    return pt_concatenate(tape, (pt_tensor *[]){spread, pt_slice(tape, h, edges->rows, own, width, 1)}, 2,
                          PT_ACROSS);
}

static const pt_named_value defaults[] = {{"fanouts", "10,5,5"}, {0}};

const pt_architecture pt_appnp = {
    .layer = propagate, .plan = pt_gcn_plan, .options = "mlp_layers teleport", .defaults = defaults};
