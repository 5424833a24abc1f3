/* The partitions of one shard, loaded. An embedded graph is shard 0 of 1. Queries never change it, so any
 * number of threads may run them. */
#pragma once

#include "common/base/pool.h"
#include "graph_engine/format/partition.h"

typedef struct {
    const pt_manifest *manifest;
    uint32_t index, count;
    pt_partition *partitions; /* as in the manifest; another shard's are zeroed */
    uint64_t bytes;
    bool has_shed_edge_weights;
} pt_shard;

/* Refuses a shard that the graph's partitions cannot fill. */
pontis_error *pt_shard_check_place(const pt_manifest *manifest, uint64_t index, uint64_t count);
/* The manifest outlives the shard. Partitions load side by side on the pool. */
pontis_error *pt_shard_load(const char *folder, const pt_manifest *manifest, uint32_t index, uint32_t count,
                            bool map, pt_pool *pool, pt_shard **out);
/* Gives back the memory of the weights, with no query running. One that may need them is then refused. */
void pt_shard_shed_edge_weights(pt_shard *shard);
void pt_shard_free(pt_shard *shard);

PT_INLINE const pt_partition *pt_shard_partition(const pt_shard *shard, pt_entity entity, uint64_t handle) {
    return &shard->partitions[pt_partition_of(&shard->manifest->maps[entity], handle)];
}

PT_INLINE bool pt_partition_is_loaded(const pt_partition *partition) {
    return partition->adjacency.offsets.data != NULL;
}
