/* Sends a request's rows to their shards and puts the answers back in order. Everything above this is the
 * same embedded and remote. */
#pragma once

#include "client/remote/exchange.h"

/* The nodes whose features are yet to be found, their places in the request, and their rows' addresses. */
typedef struct {
    size_t count;
    pt_buffer nodes, places, found;
} pt_absent_rows;

/* Scratch for one request at a time. Zeroed is ready. It keeps its memory between requests. */
typedef struct {
    size_t shard_count;
    struct pt_shard_buffers *shards;
    pt_buffer parts, runs; /* a pt_shard_request for each shard, and which rows are whose */
    pt_exchange exchange;
    pt_absent_rows absent;
    pt_reply located;
} pt_router;

/* Checks the request and answers all of it. After a failure the reply has no rows. */
pontis_error *pt_route(const pontis_graph *graph, pt_router *router, const pt_request *request,
                       pt_reply *reply);
/* The same for features, whose floats become float32. */
pontis_error *pt_route_features(const pontis_graph *graph, pt_router *router, const pt_request *request,
                                pt_reply *reply);
/* Likewise for those of nodes. A row is read where it already is, in a shard of this process or in the cache,
 * and only the others are asked of servers. */
pontis_error *pt_route_node_features(const pontis_graph *graph, pt_router *router, const pt_request *request,
                                     pt_reply *reply);
#define PT_ADDRESSES                                                                                         \
    ((pt_shape){.arrays = PT_BIT(PT_ARRAY_VALUES), .row_items = 1, .value_size = sizeof(void *)})
/* For a checked request: the values are the addresses of the rows as they are stored, which last until the
 * router is used again. */
pontis_error *pt_route_locate(const pontis_graph *graph, pt_router *router, const pt_request *request,
                              pt_shape shape, pt_reply *reply);
void pt_router_free(pt_router *router);
