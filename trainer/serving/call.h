/* A request on its way to its reply. */
#pragma once

#include "trainer/serving/brought_rows.h"
#include "trainer/serving/model_runner.h"
#include "trainer/serving/request.h"

/* Set the request and the deadline, and leave the rest zero. */
typedef struct {
    pt_serving_request request;
    pt_encoding how;
    pontis_graph *stored;    /* the version that it is answered at, */
    pt_brought_rows brought; /* and what lies over that */
    uint32_t edge_type;      /* that it names, or the model's only one; else PONTIS_NO_TYPE */
    const uint64_t *nodes;   /* of its ids */
    size_t first_row;        /* of theirs, among the runner's results */

    pt_json_writer json;
    pt_buffer reply;
    pontis_error *err; /* in place of the reply */
} pt_serving_call;

/* Each adds its members to the reply. The nodes have been encoded, unless a pair head is to score them. */
pontis_error *pt_write_embeddings(pt_model_runner *runner, pt_serving_call *call);
pontis_error *pt_write_predictions(pt_model_runner *runner, pt_serving_call *call);
pontis_error *pt_write_recommendations(pt_model_runner *runner, pt_serving_call *call);

/* With a pair head: fills the runner's outputs for the call's own pairs, */
pontis_error *pt_score_asked_pairs(pt_model_runner *runner, pt_serving_call *call);
/* or for one of its nodes with each of `targets`, the first of which has this id. */
pontis_error *pt_score_targets(pt_model_runner *runner, pt_serving_call *call, size_t source,
                               const char *first_id, const uint64_t *targets, size_t count);

pontis_error *pt_require_edge_type(const pt_serving_call *call);
/* It is finite. */
void pt_reply_float(pt_json_writer *json, const char *key, float value);
