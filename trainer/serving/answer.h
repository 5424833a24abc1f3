/* From requests to replies. Small requests share their trips to the graph and their arithmetic, and each gets
 * what it would get alone. */
#pragma once

#include "trainer/serving/call.h"

bool pt_may_share_batch(const pt_served_model *served, const pt_serving_request *request);
/* Gives each call a reply or an error, at this version. If there are several, all may share a batch: so none
 * brings rows or goes by a pair head, and they choose neighbours alike. */
void pt_answer_calls(pt_model_runner *runner, pontis_graph *graph, pt_serving_call *calls, size_t count);
/* The graph's servers or its log did not answer, which is no fault of a request. */
bool pt_is_outage(const pontis_error *err);
/* The HTTP status for a call's error. */
unsigned pt_status_of(const pontis_error *err);
