/* GCN (Kipf and Welling, 2017): h' = relu(A * h * weight + b). A has self loops and is normalised by the full
 * degrees; the loader scales a sample of it so that it is right on average. */
#include "trainer/models/model.h"

pt_tensor *pt_gcn(pt_net *net, pt_tensor *features) {
    pt_tensor *h = features;
    for (size_t layer = 0; layer < net->layers; layer++) {
        h = pt_layer_input(net, layer, h);
        pt_tensor *weight = pt_layer_weight(net, layer, "weight", h->cols, PT_INIT_GLOROT);
        const pt_term term = pt_neighbor_term(net->tape, &net->edges[layer], h, weight);
        h = pt_layer_output(net, layer, &term, 1);
    }
    return h;
}
