/* An open graph: a manifest, and shards that are in this process or behind gRPC. */
#pragma once

#include <sys/types.h>

#include "client/core/feature_cache.h"
#include "client/remote/exchange.h"
#include "graph_engine/server/service.h"

struct pontis_graph {
    pt_manifest *manifest;
    pt_pool *pool;
    uint32_t shard_count;
    pt_shard *local;     /* the only shard, when embedded */
    pt_service *service; /* of the hosted shard, if there is one */
    pt_remote remote;
    pt_feature_cache *cache; /* NULL when embedded, or turned off */
    pid_t opener;
};

/* Refuses NULL, and a graph that was inherited through fork(): its threads did not come along. */
pontis_error *pt_graph_check(const pontis_graph *graph);
