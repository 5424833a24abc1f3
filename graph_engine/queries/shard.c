#include "graph_engine/queries/shard.h"

#include "common/cli/progress.h"
#include "graph_engine/format/time_order.h"

#define LEAST_FILTER_BYTES ((size_t)64 << 20)
#define BYTES_TO_A_FILTER_BYTE 8

typedef struct {
    pt_shard *shard;
    const char *folder;
    bool map;
    pt_progress progress;
} loading;

pontis_error *pt_shard_check_place(const pt_manifest *manifest, uint64_t index, uint64_t count) {
    if (index >= count)
        return PT_ERROR(PT_EINVAL, "shard_idx is %" PRIu64 ", but must be below shard_num, which is %" PRIu64,
                        index, count);
    if (count > manifest->partition_count)
        return PT_ERROR(PT_EINVAL,
                        "shard_num is %" PRIu64 ", but the graph has only %zu partitions: use fewer shards, "
                        "or build it again with a larger --num_partitions",
                        count, manifest->partition_count);
    return NULL;
}

static pontis_error *load_one(void *context, size_t own, size_t lane) {
    (void)lane;
    loading *load = context;
    pt_shard *shard = load->shard;
    const uint32_t number = (uint32_t)own * shard->count + shard->index;
    pontis_error *err =
        pt_partition_load(load->folder, shard->manifest, number, load->map, &shard->partitions[number]);
    if (!err) err = pt_time_order_ensure(&shard->manifest->schema, &shard->partitions[number]);
    pt_progress_add(&load->progress, shard->manifest->partitions[number].bytes, NULL);
    return err;
}

pontis_error *pt_shard_load(const char *folder, const pt_manifest *manifest, uint32_t index, uint32_t count,
                            bool map, const pt_update_settings *updates, pt_pool *pool, pt_shard **out) {
    *out = NULL;
    pontis_error *err = pt_shard_check_place(manifest, index, count);
    if (err) return err;
    pt_shard *shard = calloc(1, sizeof *shard + manifest->partition_count * sizeof(pt_partition));
    if (!shard) return pt_out_of_memory();
    *shard = (pt_shard){
        .manifest = manifest, .index = index, .count = count, .partitions = (pt_partition *)(shard + 1)};
    for (size_t p = index; p < manifest->partition_count; p += count)
        shard->bytes += manifest->partitions[p].bytes;
    loading load = {.shard = shard, .folder = folder, .map = map};
    pt_progress_start(&load.progress, "loading", "bytes", shard->bytes);
    err = pt_try_each(pool, pt_ceil_div(manifest->partition_count - index, count), load_one, &load);
    pt_progress_finish(&load.progress);
    if (!err) err = pt_follower_open(folder, manifest, shard->partitions, updates, &shard->follower);
    if (!err && !(shard->ranks = calloc(1, sizeof *shard->ranks))) err = pt_out_of_memory();
    if (!err && !(shard->filters = calloc(1, sizeof *shard->filters))) err = pt_out_of_memory();
    if (!err) shard->filters->max_bytes = PT_MAX(LEAST_FILTER_BYTES, shard->bytes / BYTES_TO_A_FILTER_BYTE);
    if (err)
        pt_shard_free(shard);
    else
        *out = shard;
    return err;
}

pontis_error *pt_shard_reach(const pt_shard *shard, double timeout, uint64_t *version) {
    if (shard->has_shed_edge_weights && *version != shard->manifest->version)
        return PT_ERROR(PT_EINVAL, "another version needs the edges' weights, which this process has freed");
    return pt_follower_reach(shard->follower, timeout, version);
}

pt_shard pt_shard_at(const pt_shard *shard, uint64_t version) {
    pt_shard later = *shard;
    later.snapshot = pt_follower_snapshot(shard->follower, version);
    return later;
}

pt_manifest pt_shard_manifest(const pt_shard *shard) {
    if (!shard->snapshot.changes) return *shard->manifest;
    pt_manifest later = pt_manifest_borrow(shard->manifest, shard->manifest->version + shard->snapshot.stamp);
    pt_snapshot_lock(shard->snapshot);
    later.total[PT_NODES] = pt_snapshot_node_limit(shard->snapshot);
    pt_snapshot_unlock(shard->snapshot);
    return later;
}

void pt_shard_shed_edge_weights(pt_shard *shard) {
    if (pt_follower_state_of(shard->follower).version != shard->manifest->version) return;
    for (size_t p = 0; p < shard->manifest->partition_count; p++) {
        const pt_partition *part = &shard->partitions[p];
        const pt_weight_tree *tree = &part->adjacency.weights;
        if (!pt_has_weights(tree)) continue;
        const size_t sum_bytes = pt_weight_tree_sum_count_of(tree->weights, part->edges) * sizeof(double);
        pt_bulk_discard(tree->weights.codes.data, part->edges * tree->weights.codes.bits / 8);
        pt_bulk_discard(tree->levels[1], sum_bytes);
        if (part->adjacency.times) pt_bulk_discard(part->adjacency.by_time.weights.levels[1], sum_bytes);
        pt_bulk_discard(part->adjacency.heaviest, part->adjacency.nodes * sizeof(float));
        shard->has_shed_edge_weights = true;
    }
}

void pt_shard_free(pt_shard *shard) {
    if (!shard) return;
    pt_follower_close(shard->follower);
    if (shard->ranks) pt_rank_cache_free(shard->ranks);
    free(shard->ranks);
    if (shard->filters) pt_filter_cache_free(shard->filters);
    free(shard->filters);
    for (size_t p = 0; p < shard->manifest->partition_count; p++) pt_partition_unload(&shard->partitions[p]);
    free(shard);
}
