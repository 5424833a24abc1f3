/* What the models share: their variables, and the two ends of a layer. */

#include "sampler/random.h"
#include "trainer/models/architecture.h"
#include "trainer/models/history.h"

pt_tensor *pt_net_variable(pt_net *net, pt_variable wanted) {
    pt_tape *tape = net->tape;
    if (!net->declaring) return pt_weights_tensor(net->weights, tape, wanted);
    /* This is the empty batch, on which only an op among variables reads any values. */
    if (!pt_weights_find(net->declaring, wanted.name, wanted.layer))
        pt_tape_fail(tape, pt_weights_declare(net->declaring, wanted));
    float *zeros = pt_tape_alloc(tape, wanted.rows, wanted.cols * sizeof *zeros);
    if (zeros) memset(zeros, 0, wanted.rows * wanted.cols * sizeof *zeros);
    return pt_constant(tape, zeros, wanted.rows, wanted.cols);
}

/* An input of another width goes through a matrix of its own. */
static pt_tensor *add_input(pt_net *net, size_t layer, pt_tensor *input, pt_tensor *output) {
    pt_tensor *shortcut = input->cols == output->cols
                              ? NULL
                              : pt_layer_weight(net, layer, "shortcut", input->cols, PT_INIT_FAN_IN);
    const pt_term terms[] = {{output, NULL}, {input, shortcut}};
    return pt_linear(net->tape, output->rows, terms, PT_COUNT(terms), NULL, PT_IDENTITY);
}

pt_tensor *pt_net_layer(pt_net *net, size_t layer, pt_tensor *h) {
    if (net->tape->error) return &net->tape->empty;
    if (net->history && layer) h = pt_history_complete(net->history, layer - 1, h);
    pt_tensor *output = net->architecture->layer(net, layer, h);
    return net->settings->residual && !pt_layer_is_last(net, layer) ? add_input(net, layer, h, output)
                                                                    : output;
}

pt_tensor *pt_net_forward(pt_net *net, pt_tensor *features) {
    pt_tensor *h = features;
    for (size_t layer = 0; layer < net->layers; layer++) h = pt_net_layer(net, layer, h);
    return h;
}

pontis_error *pt_net_initialize(pt_net net, pt_weights *weights, size_t inputs, uint64_t seed) {
    net.declaring = weights;
    pt_tape_begin(net.tape, false);
    pt_adjacency *no_edges = pt_tape_alloc(net.tape, net.layers, sizeof *no_edges);
    if (no_edges) {
        net.edges = memset(no_edges, 0, net.layers * sizeof *no_edges);
        pt_net_forward(&net, pt_constant(net.tape, NULL, 0, inputs));
    }
    pontis_error *err = pt_tape_end(net.tape);
    return err ? err : pt_weights_initialize(weights, seed);
}

uint64_t pt_net_next_key(pt_net *net) {
    return net->dropout_key = pt_subkey(net->dropout_key, 0);
}

pt_tensor *pt_net_dropout(pt_net *net, pt_tensor *h) {
    return pt_dropout(net->tape, h, h == net->whole ? 0 : net->dropout, pt_net_next_key(net));
}

pt_tensor *pt_layer_weight(pt_net *net, size_t layer, const char *name, size_t rows,
                           pt_initializer initializer) {
    return pt_net_variable(net, (pt_variable){.name = name,
                                              .layer = layer,
                                              .rows = rows,
                                              .cols = pt_layer_width(net, layer),
                                              .initializer = initializer});
}

pt_tensor *pt_layer_output(pt_net *net, size_t layer, const pt_term *terms, size_t term_count,
                           pt_activation activation) {
    pt_tensor *bias = pt_net_variable(
        net, (pt_variable){"bias", layer, 1, pt_layer_width(net, layer), .initializer = PT_INIT_ZERO});
    return pt_linear(net->tape, net->edges[layer].rows, terms, term_count, bias,
                     pt_layer_is_last(net, layer) ? PT_IDENTITY : activation);
}

#define STEP(n)                                                                                              \
    { "dense" #n, "dense" #n "_bias" }

pt_dense_layer pt_dense_variables(pt_net *net, size_t layer, size_t step, size_t inputs, size_t width) {
    static const char *const names[][2] = {STEP(0),  STEP(1),  STEP(2),  STEP(3), STEP(4),  STEP(5),
                                           STEP(6),  STEP(7),  STEP(8),  STEP(9), STEP(10), STEP(11),
                                           STEP(12), STEP(13), STEP(14), STEP(15)};
    if (step >= PT_COUNT(names))
        return (pt_dense_layer){
            .weight = pt_tape_fail(net->tape,
                                   PT_ERROR(PT_ELIMIT, "a perceptron may have %zu layers", PT_COUNT(names)))};
    pt_dense_layer dense = {.weight = pt_net_variable(net, (pt_variable){names[step][0], layer, inputs, width,
                                                                         .initializer = PT_INIT_GLOROT})};
    dense.bias =
        pt_net_variable(net, (pt_variable){names[step][1], layer, 1, width, .initializer = PT_INIT_ZERO});
    return dense;
}

pt_tensor *pt_dense(pt_net *net, size_t layer, size_t step, pt_tensor *h, size_t width,
                    pt_activation activation) {
    const pt_dense_layer dense = pt_dense_variables(net, layer, step, h->cols, width);
    return pt_linear(net->tape, h->rows, &(pt_term){h, dense.weight}, 1, dense.bias, activation);
}
