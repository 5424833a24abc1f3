/* One thread's means of computing with a served model, on any version or overlay of its build. What is drawn
 * for a node depends on nothing else that is computed with it. */
#pragma once

#include "trainer/export/pair_predictor.h"
#include "trainer/serving/node_rows.h"

/* Zeroed is closed. It must not move while it is open. */
typedef struct {
    pt_served_model *served;
    pt_model model;
    pt_served_rows rows;
    pt_context context;
    pt_batch batch;
    pt_pair_predictor pairs;
    pontis_result *found, *scratch; /* for its user */
    pt_buffer embeddings, outputs;  /* a row for each node, or of `outputs` for each pair */
    pt_scoring_rule rule;           /* of the last query that it made */
    pt_buffer relation;             /* that rule's, and then its normal */
} pt_model_runner;

/* It shares the model. Close it even after a failure. */
pontis_error *pt_model_runner_open(pt_model_runner *runner, pt_served_model *served, size_t threads);
void pt_model_runner_close(pt_model_runner *runner);
/* The graph is borrowed. */
void pt_model_runner_look_at(pt_model_runner *runner, pontis_graph *graph);

typedef struct {
    pt_neighbor_choice neighbors;
    bool has_time;
    int64_t time;
    double deadline;
} pt_encoding;

pontis_error *pt_check_deadline(const pt_encoding *how);
/* Fills `embeddings` and `outputs`, which need not be finite. PT_ELIMIT if one node reaches too much. */
pontis_error *pt_encode_nodes(pt_model_runner *runner, const pt_encoding *how, const uint64_t *nodes,
                              size_t count);
/* With a pair head: fills `outputs`. */
pontis_error *pt_encode_pairs(pt_model_runner *runner, const pt_encoding *how, const pt_asked_pair *pairs,
                              size_t count);

/* As pt_make_query(). Only a model of triples reads the relation, and whether `heads` are asked for. */
pontis_error *pt_model_runner_make_query(pt_model_runner *runner, uint32_t relation, bool heads, float *row);
/* Against that query. It makes the embedding a candidate, in place. */
float pt_score_against(const pt_model_runner *runner, const float *query, float *embedding);
/* Names the node unless its row is finite. */
pontis_error *pt_require_finite(const char *id, const float *row, size_t width);

static inline float *pt_embedding_at(const pt_model_runner *runner, size_t row) {
    return (float *)runner->embeddings.data + row * runner->served->widths.embedding;
}

static inline float *pt_output_at(const pt_model_runner *runner, size_t row) {
    return (float *)runner->outputs.data + row * runner->model.objective.outputs;
}
