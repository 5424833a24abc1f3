/* GAT (Velickovic et al., 2018): each head sums z = h * weight over a node and its neighbours, by the softmax
 * of a learned score. Hidden layers put the heads side by side, through an ELU, and the last averages them.
 */
#include "trainer/models/architecture.h"

static size_t heads_of(const pt_net *net, size_t layer) {
    const pt_settings *settings = net->settings;
    return pt_layer_is_last(net, layer) && settings->output_heads ? settings->output_heads : settings->heads;
}

static pt_tensor *scores(pt_net *net, size_t layer, const char *name, pt_tensor *z, size_t rows) {
    const size_t heads = heads_of(net, layer);
    pt_tensor *vectors = pt_net_matrix(net, layer, name, heads, z->cols / heads, PT_INIT_GLOROT);
    return pt_head_products(net->tape, z, rows, vectors);
}

static pt_tensor *attend(pt_net *net, size_t layer, pt_tensor *h) {
    const pt_adjacency edges = pt_with_self_loops(net->tape, &net->edges[layer]);
    pt_attention attention = {.averages = pt_layer_is_last(net, layer),
                              .dropout = net->settings->attention_dropout};
    const size_t width = attention.averages ? heads_of(net, layer) * net->outputs : net->dim;
    pt_tensor *weight = pt_net_matrix(net, layer, "weight", h->cols, width, PT_INIT_GLOROT);
    attention.values = pt_product(net->tape, h->rows, pt_net_dropout(net, h), weight);
    attention.source_scores = scores(net, layer, "attend_neighbor", attention.values, edges.sources);
    attention.row_scores = scores(net, layer, "attend_self", attention.values, edges.rows);
    /* As in the authors' code, the scores see z whole. */
    const double rate = net->settings->message_dropout;
    if (rate > 0) attention.values = pt_dropout(net->tape, attention.values, rate, pt_net_next_key(net));
    attention.key = pt_net_next_key(net);
    return pt_layer_output(net, layer, &(pt_term){pt_attend(net->tape, &attention, &edges), NULL}, 1, PT_ELU);
}

static pontis_error *plan(const pt_settings *settings, bool training, pt_named_value sampling[static 4]) {
    (void)training, (void)sampling;
    if (settings->dim % settings->heads == 0) return NULL;
    return PT_ERROR(PT_EINVAL,
                    "gat shares out --dim %" PRIu64 " among --heads %" PRIu64 ", which must divide it",
                    settings->dim, settings->heads);
}

static const pt_named_value defaults[] = {{"attention_dropout", "0.3"}, {0}};

const pt_architecture pt_gat = {
    .layer = attend,
    .plan = plan,
    .options = "heads output_heads attention_dropout message_dropout residual edge_features recent",
    .defaults = defaults};
