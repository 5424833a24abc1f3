/* What the models share: their variables, and the two ends of a layer. */
#include "trainer/models/architecture.h"
#include "trainer/models/history.h"

pt_tensor *pt_net_variable(pt_net *net, pt_variable wanted) {
    pt_tape *tape = net->tape;
    if (!net->declaring) return pt_weights_tensor(net->weights, tape, wanted);
    /* This is the empty batch, on which only an op among variables reads any values. */
    if (!pt_weights_find(net->declaring, wanted.name, wanted.layer))
        pt_tape_fail(tape, pt_weights_declare(net->declaring, wanted));
    return pt_constant(tape, pt_tape_zeros(tape, wanted.rows, wanted.cols * sizeof(float)), wanted.rows,
                       wanted.cols);
}

pt_tensor *pt_net_matrix(pt_net *net, size_t layer, const char *name, size_t rows, size_t cols,
                         pt_initializer initializer) {
    return pt_net_variable(
        net,
        (pt_variable){.name = name, .layer = layer, .rows = rows, .cols = cols, .initializer = initializer});
}

/* An input of another width goes through a matrix of its own. */
static pt_tensor *add_input(pt_net *net, size_t layer, pt_tensor *input, pt_tensor *output) {
    pt_tensor *shortcut = input->cols == output->cols
                              ? NULL
                              : pt_layer_weight(net, layer, "shortcut", input->cols, PT_INIT_FAN_IN);
    const pt_term terms[] = {{output, NULL}, {input, shortcut}};
    return pt_linear(net->tape, output->rows, terms, PT_COUNT(terms), NULL, PT_IDENTITY);
}

/* Each edge becomes a source of its own, with the row relu(h * weight + its inputs), as in GINE (Hu et al.,
 * 2020). The layer itself needs to know nothing of that. */
static pt_tensor *layer_with_edge_inputs(pt_net *net, size_t layer, pt_tensor *h) {
    pt_tape *tape = net->tape;
    const pt_adjacency *given = net->edges, *edges = &given[layer];
    const size_t count = pt_edge_count(edges);
    pt_adjacency *expanded = pt_tape_copy(tape, given, net->layers * sizeof *given);
    uint32_t *sources = pt_tape_alloc(tape, count, sizeof *sources);
    if (!sources) return &tape->empty;
    for (size_t e = 0; e < count; e++) sources[e] = (uint32_t)(edges->rows + e);
    expanded[layer].neighbors = sources;
    expanded[layer].sources = edges->rows + count;
    h = pt_product(tape, h->rows, h, pt_net_matrix(net, layer, "message", h->cols, net->dim, PT_INIT_GLOROT));
    const pt_adjacency senders = pt_row_picker(tape, edges->neighbors, count, edges->sources);
    const pt_term terms[] = {{pt_aggregate(tape, h, &senders), NULL}, {net->edge_rows[layer], NULL}};
    pt_tensor *parts[] = {pt_slice(tape, h, edges->rows, 0, net->dim, 1),
                          pt_linear(tape, count, terms, PT_COUNT(terms), NULL, PT_RELU)};
    net->edges = expanded;
    h = net->architecture->layer(net, layer, pt_concatenate(tape, parts, PT_COUNT(parts), PT_DOWN));
    net->edges = given;
    return h;
}

pt_tensor *pt_net_layer(pt_net *net, size_t layer, pt_tensor *h) {
    if (net->tape->error) return &net->tape->empty;
    if (net->history && layer) h = pt_history_complete(net->history, layer - 1, h);
    pt_tensor *output = (net->edge_rows ? layer_with_edge_inputs : net->architecture->layer)(net, layer, h);
    return net->settings->residual && !pt_layer_is_last(net, layer) ? add_input(net, layer, h, output)
                                                                    : output;
}

pt_tensor *pt_net_forward(pt_net *net, pt_tensor *h) {
    for (size_t layer = 0; layer < net->layers; layer++) h = pt_net_layer(net, layer, h);
    return h;
}

pontis_error *pt_net_initialize(pt_net net, pt_weights *weights, size_t inputs, void (*head)(pt_net *net),
                                uint64_t seed) {
    net.declaring = weights;
    pt_tape_begin(net.tape, false);
    net.edges = pt_tape_zeros(net.tape, net.layers, sizeof *net.edges);
    if (net.settings->edge_features && *net.settings->edge_features)
        net.edge_rows = (pt_tensor **)pt_tape_alloc(net.tape, net.layers, sizeof(pt_tensor *));
    for (size_t layer = 0; net.edge_rows && layer < net.layers; layer++)
        net.edge_rows[layer] = pt_constant(net.tape, NULL, 0, net.dim);
    pt_net_forward(&net, pt_constant(net.tape, NULL, 0, inputs));
    if (head) head(&net);
    pontis_error *err = pt_tape_end(net.tape);
    return err ? err : pt_weights_initialize(weights, seed);
}

uint64_t pt_net_next_key(pt_net *net) {
    return net->dropout_key = pt_subkey(net->dropout_key, 0);
}

pt_tensor *pt_net_dropout(pt_net *net, pt_tensor *h) {
    return pt_dropout(net->tape, h, h == net->undropped ? 0 : net->dropout, pt_net_next_key(net));
}

pt_tensor *pt_layer_weight(pt_net *net, size_t layer, const char *name, size_t rows,
                           pt_initializer initializer) {
    return pt_net_matrix(net, layer, name, rows, pt_layer_width(net, layer), initializer);
}

pt_tensor *pt_layer_output(pt_net *net, size_t layer, const pt_term *terms, size_t term_count,
                           pt_activation activation) {
    pt_tensor *bias = pt_layer_weight(net, layer, "bias", 1, PT_INIT_ZERO);
    return pt_linear(net->tape, net->edges[layer].rows, terms, term_count, bias,
                     pt_layer_is_last(net, layer) ? PT_IDENTITY : activation);
}

#define STEP(n)                                                                                              \
    { "dense" #n, "dense" #n "_bias" }

pt_tensor *pt_dense(pt_net *net, size_t layer, size_t step, pt_tensor *h, const pt_adjacency *edges,
                    size_t width, pt_activation activation) {
    static const char *const names[][2] = {STEP(0),  STEP(1),  STEP(2),  STEP(3), STEP(4),  STEP(5),
                                           STEP(6),  STEP(7),  STEP(8),  STEP(9), STEP(10), STEP(11),
                                           STEP(12), STEP(13), STEP(14), STEP(15)};
    if (step >= PT_COUNT(names))
        return pt_tape_fail(net->tape,
                            PT_ERROR(PT_ELIMIT, "a perceptron may have %zu layers", PT_COUNT(names)));
    pt_tensor *weight = pt_net_matrix(net, layer, names[step][0], h->cols, width, PT_INIT_GLOROT);
    pt_tensor *bias = pt_net_matrix(net, layer, names[step][1], 1, width, PT_INIT_ZERO);
    const pt_term term = edges ? pt_neighbor_term(net->tape, edges, h, weight) : (pt_term){h, weight};
    return pt_linear(net->tape, edges ? edges->rows : h->rows, &term, 1, bias, activation);
}
