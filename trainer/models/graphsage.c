/* GraphSAGE (Hamilton, Ying and Leskovec, 2017): h' = relu(h * self + mean(h of neighbours) * neighbors + b).
 */
#include "trainer/models/model.h"

pt_tensor *pt_graphsage(pt_net *net, pt_tensor *features) {
    pt_tensor *h = features;
    for (size_t layer = 0; layer < net->layers; layer++) {
        h = pt_layer_input(net, layer, h);
        pt_tensor *self = pt_layer_weight(net, layer, "self", h->cols, PT_INIT_FAN_IN);
        pt_tensor *neighbors = pt_layer_weight(net, layer, "neighbors", h->cols, PT_INIT_FAN_IN);
        const pt_term terms[] = {{h, self}, pt_neighbor_term(net->tape, &net->edges[layer], h, neighbors)};
        h = pt_layer_output(net, layer, terms, PT_COUNT(terms));
    }
    return h;
}
