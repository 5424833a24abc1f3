/* A result is a reply, with scratch memory that the next query uses again. After a failure it is empty. */
#pragma once

#include "client/core/options.h"
#include "client/queries/route.h"

struct pontis_result {
    pt_reply reply;
    pt_router router;
    pt_arena memory; /* for the call under way */
};

/* How every query begins: checks the result and the graph, and does pt_query_options_accept() if the
 * query has `options`. */
pontis_error *pt_result_begin(pontis_result *result, const pontis_graph *graph,
                              const pontis_options **options, const char *call, const char *accepted);
/* How every query ends. Passes `err` on, and after one the result is empty. */
pontis_error *pt_result_end(pontis_result *result, pontis_error *err);
/* Both of these around one request without options. */
pontis_error *pt_result_ask(pontis_result *result, const pontis_graph *graph, const pt_request *request);
