/* What --model names. An architecture is forward code: from the features of a batch's nodes to a row for each
 * seed. Its variables are whatever it asks for when it is first run, on an empty batch, so it must ask for
 * the same ones on every batch. CONTRIBUTING.md shows how to add one. */
#pragma once

#include "trainer/nn/ops.h"
#include "trainer/options/settings.h"
#include "trainer/variables/weights.h"

/* What forward code is given for one batch. */
typedef struct {
    const struct pt_architecture *architecture;
    pt_tape *tape;
    const pt_weights *weights;
    pt_weights *declaring; /* the same on the first, empty batch, and otherwise NULL */
    const pt_settings *settings;
    size_t layers;
    const pt_adjacency *edges; /* one a layer, so the outermost hop first */
    pt_tensor **edge_rows;     /* likewise [edges, dim], if messages have inputs of their own; else NULL */
    size_t dim, outputs;       /* the width of hidden layers, and of the last */
    size_t head_outputs;       /* of a head that follows the last layer */
    pt_relations relations;    /* if the model has any */
    double dropout;
    const pt_tensor *undropped; /* an input that dropout leaves alone, or NULL */
    uint64_t dropout_key;       /* a function of the seed and the batch number */
    struct pt_history *history; /* NULL unless this is a training step on one hop */
} pt_net;

/* From a row for each source of net->edges[layer] to one for each of its rows. It uses no other layer's
 * edges, so that a whole graph can be taken a layer at a time. The first layer's h may be scattered (see
 * tape.h). */
typedef pt_tensor *pt_layer_forward(pt_net *net, size_t layer, pt_tensor *h);

typedef struct pt_architecture {
    pt_layer_forward *layer; /* NULL for a shallow model, whose output is a learned row for each node */
    /* Checks its options, and adds what it asks of pontis_sample_blocks(), such as "coefficients". Or NULL.
     */
    pontis_error *(*plan)(const pt_settings *settings, bool training, pt_named_value sampling[static 4]);
    const char *options;            /* that it takes, of those that not all do */
    const pt_named_value *defaults; /* where it wants others than the usual */
    bool keeps_history;             /* see history.h */
    bool has_relations;             /* weights for each edge type: see relations.h */
    bool reads_events;              /* by default: see events.h */
    bool scores_on_all;             /* neighbours, unless --eval_fanouts is given */
    bool reads_only_ids;            /* its input is a learned row of --dim for each node, and no column */

    /* Of a model of triples: a query for each question, to which the answer's row should be most alike.
     * `directions` is diagonal: 1 where the tail is asked for, and -1 where the head is. */
    pt_tensor *(*query)(pt_tape *tape, pt_tensor *anchors, pt_tensor *relations,
                        const pt_adjacency *directions);
    pt_tensor *(*normals)(pt_tape *tape, pt_tensor *relations); /* of the queries, or NULL: see pt_likeness */
    pt_likeness likeness;
    double relation_dims; /* the width of `relations`, in units of --dim */
    float relation_scale; /* their values start uniform within it */
    bool is_complex;      /* a node's row has real parts, and then as many imaginary ones */
    bool has_angles;      /* as relations, which then have no penalty */
    bool translates;      /* its query is the anchor plus the relation */
} pt_architecture;

extern const pt_architecture pt_graphsage, pt_scalable_sage, pt_gcn, pt_scalable_gcn, pt_fastgcn, pt_gat,
    pt_gin, pt_appnp, pt_rgcn, pt_temporal_sage, pt_lightgcn;
extern const pt_architecture pt_deepwalk, pt_node2vec, pt_metapath2vec, pt_line;
extern const pt_architecture pt_transe, pt_transh, pt_rotate, pt_distmult, pt_complex;

/* One layer, with what all models have around it. */
pt_tensor *pt_net_layer(pt_net *net, size_t layer, pt_tensor *h);
/* All of them, from the features. */
pt_tensor *pt_net_forward(pt_net *net, pt_tensor *h);

/* Adds the variables to the weights, and gives all their first values. `head`, unless it is NULL, adds those
 * that follow the last layer. */
pontis_error *pt_net_initialize(pt_net net, pt_weights *weights, size_t inputs, void (*head)(pt_net *net),
                                uint64_t seed);

/* For forward code: a variable, which is declared on first use. `name` is a literal. */
pt_tensor *pt_net_variable(pt_net *net, pt_variable wanted);
pt_tensor *pt_net_matrix(pt_net *net, size_t layer, const char *name, size_t rows, size_t cols,
                         pt_initializer initializer);
/* Dropout with a new mask. */
pt_tensor *pt_net_dropout(pt_net *net, pt_tensor *h);
/* For other randomness of a step. */
uint64_t pt_net_next_key(pt_net *net);

static inline bool pt_layer_is_last(const pt_net *net, size_t layer) {
    return layer + 1 == net->layers;
}

static inline size_t pt_layer_width(const pt_net *net, size_t layer) {
    return pt_layer_is_last(net, layer) ? net->outputs : net->dim;
}

/* A layer's matrix [rows, its width] of this name: */
pt_tensor *pt_layer_weight(pt_net *net, size_t layer, const char *name, size_t rows,
                           pt_initializer initializer);
/* Its output: the sum of the terms and a bias, through the activation unless it is the last. */
pt_tensor *pt_layer_output(pt_net *net, size_t layer, const pt_term *terms, size_t term_count,
                           pt_activation activation);

/* One step of a perceptron within a layer: on every row of h, or unless `edges` is NULL, of edges * h. */
pt_tensor *pt_dense(pt_net *net, size_t layer, size_t step, pt_tensor *h, const pt_adjacency *edges,
                    size_t width, pt_activation activation);

/* The parts of a GCN that other models use: edges * h * weight as a layer's output, its layer and plan. */
pt_tensor *pt_convolve(pt_net *net, size_t layer, pt_tensor *h, const pt_adjacency *edges);
pt_tensor *pt_gcn_layer(pt_net *net, size_t layer, pt_tensor *h);
pontis_error *pt_gcn_plan(const pt_settings *settings, bool training, pt_named_value sampling[static 4]);

/* ComplEx's query, which RotatE uses too: the complex product, with the conjugate where the direction is -1.
 */
pt_tensor *pt_complex_query(pt_tape *tape, pt_tensor *anchors, pt_tensor *relations,
                            const pt_adjacency *directions);
