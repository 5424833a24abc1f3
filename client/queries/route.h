/* Sends a request's rows to their shards and puts the answers back in order. Everything above this is the
 * same embedded and remote. */
#pragma once

#include "client/core/graph.h"
#include "graph_engine/queries/query.h"

/* The rows of a request for features that are yet to be found: see queries/features.h. */
typedef struct {
    size_t count;
    pt_buffer nodes, places, found;
} pt_absent_rows;

/* Scratch for one request at a time. Zeroed is ready. It keeps its memory between requests. */
typedef struct {
    size_t share_count;
    struct pt_share *shares; /* each shard's copy of its rows, and its reply */
    pt_buffer parts, owners;
    pt_exchange exchange;
    pt_absent_rows absent;
    pt_reply located;
} pt_router;

/* Checks the request and answers all of it. After a failure the reply has no rows. */
pontis_error *pt_route(const pontis_graph *graph, pt_router *router, const pt_request *request,
                       pt_reply *reply);
/* Asks the servers for a checked request whose rows are values of one width, and gives each row's address in
 * the router, or NULL if it has none. */
pontis_error *pt_route_in_place(const pontis_graph *graph, pt_router *router, const pt_request *request,
                                pt_shape shape, const void **rows);
void pt_router_free(pt_router *router);
