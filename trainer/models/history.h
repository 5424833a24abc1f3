/* Historical embeddings (Euler's ScalableGCN): a training step of any depth on one sampled hop.
 *
 * A step computes the hidden layers of its seeds and of their stalest neighbours, and stores them. For every
 * other node it reads what an earlier step stored. The calls below are made in order, and like ops they do
 * nothing once the tape has failed. */
#pragma once

#include "trainer/nn/ops.h"
#include "trainer/variables/lookups.h"

typedef struct {
    size_t hidden_layers; /* at least 1 */
    uint64_t refresh;     /* the most neighbours that a step recomputes */
    bool keeps_gradients;
    uint64_t gradient_max_age;
    pt_float_type float_type; /* of the embeddings; sums of gradients are float32 */
    /* A table that is written with the others but is one value wide, so that ages are cheap to ask for. */
    uint32_t clock_table;
} pt_history_plan;

/* Declares the tables, and sets plan->clock_table. */
pontis_error *pt_history_declare(pt_history_plan *plan, pt_weights *weights, size_t dim);

/* Distinct nodes, and the edges of the first edges.rows of them. */
typedef struct {
    const uint64_t *nodes;
    pt_adjacency edges;
} pt_subgraph;

typedef struct {
    pt_tensor *computed;  /* the layer's output for the seeds and the stale nodes */
    pt_lookup *stored;    /* and for the nodes after them */
    pt_lookup *gradients; /* that earlier steps left for the computed rows */
} pt_history_layer;

/* Set the first four, and leave the rest zero. */
typedef struct pt_history {
    const pt_history_plan *plan;
    pt_lookups *lookups;
    uint64_t stamp;
    pt_subgraph batch;

    const uint64_t *written; /* the stamp of each node of the batch */
    size_t stale_count;
    const uint64_t *stale;
    /* The seeds, the stale nodes, the rest of the batch, and then the nodes that only stale ones reach. */
    pt_subgraph merged;
    uint32_t *origins; /* for as many of them as the batch has nodes: which of those it is */
    pt_history_layer *layers;
} pt_history;

/* Fills in `stale`, the never-written first. */
void pt_history_choose_stale(pt_history *history);
/* Takes a hop from the stale nodes, fills in `merged`, and adds the lookups of the stored rows. */
void pt_history_merge(pt_history *history, const pt_subgraph *stale);
/* Once those are fetched: the edges of each layer, with the never-written rows left out. */
const pt_adjacency *pt_history_edges(pt_history *history);
/* In the forward pass: notes a hidden layer's output, and gives it with the stored rows below it. */
pt_tensor *pt_history_complete(pt_history *history, size_t layer, pt_tensor *computed);
/* The backward pass, with what the gradient tables hold for the computed rows; then writes all tables. */
void pt_history_backward(pt_history *history, pt_tensor *loss);
