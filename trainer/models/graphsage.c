/* GraphSAGE (Hamilton, Ying and Leskovec, 2017): h' = relu(h * self + aggregate * neighbors + b). The
 * aggregate is the neighbours' mean, or the mean or maximum of a dense layer on each. The gcn aggregator
 * instead counts the node among its neighbours, and has one matrix. */

#include "trainer/models/architecture.h"

typedef enum { MEAN, GCN, MEANPOOL, MAXPOOL, UNKNOWN } aggregator;

static aggregator aggregator_of(const pt_settings *settings) {
    static const char *const names[] = {"mean", "gcn", "meanpool", "maxpool"};
    aggregator kind = MEAN;
    while (settings->aggregator && kind < UNKNOWN && strcmp(settings->aggregator, names[kind]) != 0) kind++;
    return kind;
}

static pt_row_coefficients mean_with_self(const pt_adjacency *edges, size_t row, size_t kept) {
    (void)edges, (void)row;
    return (pt_row_coefficients){1 / (float)(kept + 1), 1 / (float)(kept + 1)};
}

static pt_tensor *combine(pt_net *net, size_t layer, pt_tensor *h) {
    pt_tape *tape = net->tape;
    const pt_adjacency *edges = &net->edges[layer];
    const aggregator kind = aggregator_of(net->settings);
    h = pt_net_dropout(net, h);
    if (kind == GCN) {
        const pt_adjacency with_self = pt_reweigh(tape, edges, mean_with_self);
        return pt_convolve(net, layer, h, &with_self);
    }
    pt_tensor *messages = kind == MEAN ? h : pt_dense(net, layer, 0, h, NULL, net->dim, PT_RELU);
    pt_tensor *self = pt_layer_weight(net, layer, "self", h->cols, PT_INIT_FAN_IN);
    pt_tensor *neighbors = pt_layer_weight(net, layer, "neighbors", messages->cols, PT_INIT_FAN_IN);
    const pt_term terms[] = {{h, self},
                             kind == MAXPOOL ? (pt_term){pt_maximum(tape, messages, edges), neighbors}
                                             : pt_neighbor_term(tape, edges, messages, neighbors)};
    return pt_layer_output(net, layer, terms, PT_COUNT(terms), PT_RELU);
}

static pontis_error *plan(const pt_settings *settings, bool training, pt_named_value sampling[static 4]) {
    (void)training;
    sampling[0] = (pt_named_value){"coefficients", "mean"};
    if (aggregator_of(settings) != UNKNOWN) return NULL;
    return PT_ERROR(PT_EINVAL, "unknown aggregator \"%s\" (there are: mean, gcn, meanpool, maxpool)",
                    settings->aggregator);
}

const pt_architecture pt_graphsage = {
    .layer = combine, .plan = plan, .options = "aggregator residual edge_features recent"};
const pt_architecture pt_scalable_sage = {
    .layer = combine,
    .plan = plan,
    .options = "aggregator residual refresh history_type history_gradients gradient_max_age",
    .keeps_history = true};
