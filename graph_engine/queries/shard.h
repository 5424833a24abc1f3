/* The partitions of one shard, loaded. An embedded graph is shard 0 of 1. Queries never change it, so any
 * number of threads may run them. A later version is a copy of the struct with another snapshot. */
#pragma once

#include "common/base/pool.h"
#include "graph_engine/queries/rank_index.h"
#include "graph_engine/updates/follower.h"

typedef struct {
    const pt_manifest *manifest; /* the build's, in any version */
    uint32_t index, count;
    pt_partition *partitions; /* as in the manifest; another shard's are zeroed */
    uint64_t bytes;
    bool has_shed_edge_weights;
    pt_follower *follower;
    pt_rank_cache *ranks;
    pt_filter_cache *filters;
    pt_snapshot snapshot;
} pt_shard;

/* Refuses a shard that the graph's partitions cannot fill. */
pontis_error *pt_shard_check_place(const pt_manifest *manifest, uint64_t index, uint64_t count);
/* The manifest outlives the shard. Partitions load side by side on the pool. */
pontis_error *pt_shard_load(const char *folder, const pt_manifest *manifest, uint32_t index, uint32_t count,
                            bool map, const pt_update_settings *updates, pt_pool *pool, pt_shard **out);
/* As pt_follower_reach(). */
pontis_error *pt_shard_reach(const pt_shard *shard, double timeout, uint64_t *version);
/* For a version that has been reached. */
pt_shard pt_shard_at(const pt_shard *shard, uint64_t version);
/* As much of its version's manifest as it takes to check a request. It owns nothing. */
pt_manifest pt_shard_manifest(const pt_shard *shard);
/* Gives back the memory of the weights, with no query running. One that may need them is then refused, and so
 * is any later version. It does nothing once there are updates. */
void pt_shard_shed_edge_weights(pt_shard *shard);
void pt_shard_free(pt_shard *shard);

static inline pt_filter_scope pt_shard_filter_scope(const pt_shard *shard) {
    return (pt_filter_scope){shard->filters, shard->manifest, shard->partitions, shard->snapshot};
}

/* The handle is the build's. */
PT_INLINE const pt_partition *pt_shard_partition(const pt_shard *shard, pt_entity entity, uint64_t handle) {
    return &shard->partitions[pt_partition_of(&shard->manifest->maps[entity], handle)];
}
