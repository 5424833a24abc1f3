/* An encoder of what has happened to a node. Like GraphMixer (Cong et al., 2023) it has no attention and no
 * memory: a perceptron reads each of the latest edges with its age, and the results are pooled. The mean says
 * what is usual, the maximum what has happened at all, and the sum how much. */
#include "trainer/models/architecture.h"

#define USUAL_FANOUT 20 /* keeps a sum near the scale of 1 */

static pt_row_coefficients scaled_sum(const pt_adjacency *edges, size_t row, size_t kept) {
    (void)edges, (void)row;
    return (pt_row_coefficients){0, 1 / (float)PT_MAX(kept, USUAL_FANOUT)};
}

static pt_tensor *pool(pt_net *net, size_t layer, pt_tensor *h) {
    pt_tape *tape = net->tape;
    const pt_adjacency *edges = &net->edges[layer];
    const pt_adjacency sums = pt_reweigh(tape, edges, scaled_sum);
    pt_tensor *messages = pt_dense(net, layer, 0, h, NULL, net->dim, PT_RELU);
    pt_tensor *parts[] = {pt_slice(tape, h, edges->rows, 0, h->cols, 1), pt_aggregate(tape, messages, edges),
                          pt_maximum(tape, messages, edges), pt_aggregate(tape, messages, &sums)};
    pt_tensor *pooled = pt_net_dropout(net, pt_concatenate(tape, parts, PT_COUNT(parts), PT_ACROSS));
    const pt_term term = {pooled, pt_layer_weight(net, layer, "weight", pooled->cols, PT_INIT_FAN_IN)};
    return pt_layer_output(net, layer, &term, 1, PT_RELU);
}

static pontis_error *plan(const pt_settings *settings, bool training, pt_named_value sampling[static 4]) {
    (void)settings, (void)training;
    sampling[0] = (pt_named_value){"coefficients", "mean"};
    return NULL;
}

static const pt_named_value defaults[] = {{"fanouts", "20,3"}, {"dim", "32"}, {0}};

const pt_architecture pt_temporal_sage = {.layer = pool,
                                          .plan = plan,
                                          .options = "residual edge_features recent",
                                          .defaults = defaults,
                                          .reads_events = true};
