/* An open graph: a manifest, and shards that are in this process or on servers. No member changes once it is
 * open, so any number of threads may read them. queries/open.c opens and closes it. */
#pragma once

#include <pontis/pontis.h>
#include <sys/types.h>

#include "client/core/feature_cache.h"
#include "graph_engine/server/service.h"
#include "graph_engine/updates/update_log.h"

/* What only the build's own version has. */
typedef struct {
    pontis_conf *conf;            /* that it was opened with */
    _Atomic uint64_t newest_seen; /* so that the newest version never goes back */

    pthread_mutex_t lock;    /* of all that follows */
    pt_update_log *log;      /* opened at the first write */
    pontis_graph *successor; /* the build that has replaced it, once a call has moved there */
    double next_move_at;     /* after a failed one */
    uint64_t manifest_stamp; /* of an embedded graph's folder, when it was last looked at */
} pt_build_state;

/* Finds a class by its name. Overlays fill it, a column at a time. */
typedef struct {
    pthread_mutex_t lock;
    pt_stamped_list *columns; /* of pt_class */
    pt_slab memory;
} pt_class_index;

struct pontis_graph {
    pontis_graph *built; /* the build's own version, which owns all but a later one's manifest and cache */
    atomic_size_t users;
    pt_manifest *manifest;
    pt_pool *pool;
    pid_t opener;
    uint32_t shard_count;
    double call_timeout;
    pt_build_state state;
    uint64_t
        node_rewrites; /* versions that agree in this have the same features for the nodes that both have */
    int64_t latest_times[PT_SPLITS]; /* of the edges added since the build, in any graph but `built` */
    pt_class_index classes;
    struct pt_overlay
        *overlay;       /* if it is one, which asks the graph beneath it and has no shards of its own */
    pt_shard own_shard; /* a later version's `local` or `hosted` */
    pt_shard *local;    /* the only shard, when embedded; the members below are then zero */

    struct pt_replica_set *replica_set;
    size_t chunk_bytes, cache_bytes;
    pt_feature_cache *cache; /* NULL if turned off */
    pt_service *service;     /* with host_shard: serves one shard to others, */
    const pt_shard *hosted;  /* which this process asks without gRPC */
};

/* Refuses NULL, and a graph that was inherited through fork(): its threads did not come along. */
pontis_error *pt_graph_check(const pontis_graph *graph);
/* Also refuses an overlay, which cannot do `what`. */
pontis_error *pt_graph_require_stored(const pontis_graph *graph, const char *what);

/* Gives the graph one more user, who closes it. */
static inline pontis_graph *pt_graph_share(pontis_graph *graph) {
    graph->users++;
    return graph;
}
