/* Features. A node's row is read where it already is, in a shard of this process or in the cache, and only
 * the others are asked of servers. */
#pragma once

#include "client/queries/route.h"

/* As pt_route(), for a request of pt_node_features_query. */
pontis_error *pt_route_node_features(const pontis_graph *graph, pt_router *router, const pt_request *request,
                                     pt_reply *reply);
