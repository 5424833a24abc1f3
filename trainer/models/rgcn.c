/* R-GCN (Schlichtkrull et al., 2018): h' = relu(h * self + b + the sum over edge types of mean(h of those
 * neighbours) * the type's matrix). With --bases, each type's matrix is a learned mix of that many. */
#include "trainer/models/architecture.h"

/* A row for each relation, which holds its matrix [inputs, the layer's width]. */
static pt_tensor *relation_matrices(pt_net *net, size_t layer, size_t inputs) {
    const size_t relations = net->relations.count, bases = net->settings->bases;
    const pt_variable stacked = {.name = bases ? "bases" : "relations",
                                 .layer = layer,
                                 .rows = bases ? bases : relations,
                                 .cols = inputs * pt_layer_width(net, layer),
                                 .initializer = PT_INIT_FAN_IN,
                                 .fan_in = inputs};
    pt_tensor *matrices = pt_net_variable(net, stacked);
    if (!bases) return matrices;
    const pt_variable mix = {.name = "mix",
                             .layer = layer,
                             .rows = relations,
                             .cols = bases,
                             .initializer = PT_INIT_FAN_IN,
                             .fan_in = bases};
    return pt_product(net->tape, relations, pt_net_variable(net, mix), matrices);
}

static pt_tensor *convolve(pt_net *net, size_t layer, pt_tensor *h) {
    pt_tape *tape = net->tape;
    h = pt_net_dropout(net, h);
    pt_tensor *self = pt_layer_weight(net, layer, "self", h->cols, PT_INIT_FAN_IN);
    pt_tensor *matrices = relation_matrices(net, layer, h->cols);
    const pt_bundles bundles = pt_bundle_by_relation(tape, &net->edges[layer], &net->relations);
    pt_tensor *messages =
        pt_grouped_product(tape, pt_aggregate(tape, h, &bundles.means), bundles.starts, matrices);
    const pt_term terms[] = {{h, self}, {pt_aggregate(tape, messages, &bundles.sums), NULL}};
    return pt_layer_output(net, layer, terms, PT_COUNT(terms), PT_RELU);
}

static pontis_error *plan(const pt_settings *settings, bool training, pt_named_value sampling[static 4]) {
    (void)settings, (void)training;
    sampling[0] = (pt_named_value){"with_types", "true"};
    return NULL;
}

const pt_architecture pt_rgcn = {
    .layer = convolve, .plan = plan, .options = "bases residual edge_features recent", .has_relations = true};
