/* What a model with a pair head predicts for given pairs, whether or not they are edges of its graph.
 *
 * A pair is scored as a test edge is: with --temporal it sees all edges before its time, in whatever split.
 * Its prediction does not depend on the other pairs, nor, if its type is undirected, on the order of its
 * ends. */
#pragma once

#include "trainer/tasks/context.h"

typedef struct {
    uint64_t ends[2];
    bool is_new[2]; /* only with --temporal: that end stands for a node of its type that has no edges */
    uint32_t type;
    int64_t time;
    uint64_t edge; /* has its weight and columns, in the graph of the model's example inputs */
} pt_asked_pair;

/* Zeroed is closed. */
typedef struct {
    pt_context *context;
    pt_batch batch;
    const char *fanouts; /* may be set, in place of those of scoring */
    pt_buffer asked, together, scratch;
    pt_buffer values; /* the result: a row of the objective's outputs for each pair */
} pt_pair_predictor;

/* Close it even after a failure. */
pontis_error *pt_pair_predictor_open(pt_pair_predictor *predictor, pt_context *context);
/* For about a batch of pairs. */
pontis_error *pt_pair_predictor_run(pt_pair_predictor *predictor, const pt_asked_pair *pairs, size_t count);
void pt_pair_predictor_close(pt_pair_predictor *predictor);

/* Whether the model has learned to predict for edges of this type. */
bool pt_predicts_edge_type(const pt_model *model, uint32_t type);
