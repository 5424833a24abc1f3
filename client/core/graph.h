/* An open graph: a manifest, and shards that are in this process or on servers. No member changes once it is
 * open, so any number of threads may read them. queries/open.c opens and closes it. */
#pragma once

#include <pontis/pontis.h>
#include <sys/types.h>

#include "client/core/feature_cache.h"
#include "graph_engine/server/service.h"

struct pontis_graph {
    pt_manifest *manifest;
    pt_pool *pool;
    pid_t opener;
    uint32_t shard_count;
    pt_shard *local; /* the only shard, when embedded; the members below are then zero */

    struct pt_replica_set *replica_set;
    double call_timeout;
    size_t chunk_bytes;
    pt_feature_cache *cache; /* NULL if turned off */
    pt_service *service;     /* with host_shard: serves one shard to others, */
    const pt_shard *hosted;  /* which this process asks without gRPC */
};

/* Refuses NULL, and a graph that was inherited through fork(): its threads did not come along. */
pontis_error *pt_graph_check(const pontis_graph *graph);
