/* A model is forward code: from the features of a batch's nodes to a row for each seed. Its variables are
 * whatever it asks for when it is first run, on an empty batch. */
#pragma once

#include "common/catalog.h"
#include "trainer/nn/ops.h"
#include "trainer/variables/weights.h"

/* What a model is given for one batch. */
typedef struct {
    pt_tape *tape;
    pt_weights *weights;
    size_t layers;
    const pt_adjacency *edges; /* one a layer, so the outermost hop first */
    size_t dim, outputs;       /* the width of hidden layers, and of the last */
    double dropout;
    uint64_t dropout_key;       /* a function of the seed and the batch number */
    struct pt_history *history; /* NULL unless this is a training step on one hop */
} pt_net;

typedef pt_tensor *pt_forward(pt_net *net, pt_tensor *features);

typedef struct {
    pt_catalog_entry entry;
    const char *coefficients; /* what it asks of the loader */
    pt_forward *forward;
    bool keeps_history; /* see history.h */
} pt_model;

extern const pt_catalog pt_models;
pt_forward pt_graphsage, pt_gcn;

/* Fills net->weights, which must be empty, with the model's variables at their first values. */
pontis_error *pt_model_initialize(const pt_model *model, pt_net net, size_t inputs, uint64_t seed);

/* For forward code. A layer's matrix [rows, its width] of this name: */
pt_tensor *pt_layer_weight(pt_net *net, size_t layer, const char *name, size_t rows,
                           pt_initializer initializer);
/* Its output: the sum of the terms and a bias, through a ReLU unless it is the last. */
pt_tensor *pt_layer_output(pt_net *net, size_t layer, const pt_term *terms, size_t term_count);
/* Its input, a row for each source of its edges, from the features or the layer before. With dropout. */
pt_tensor *pt_layer_input(pt_net *net, size_t layer, pt_tensor *h);
