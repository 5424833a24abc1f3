#include "graph_engine/queries/rank_index.h"

#include "graph_engine/updates/edge_differences.h"

#define KEPT_PER_PARTITION 4

static size_t group_number(uint32_t type, pt_split split) {
    return (size_t)type * PT_SPLITS + split;
}

/* Each group's first rank, and then the count of all. */
static pontis_error *find_firsts(pt_snapshot at, pt_rank_index *index, pt_buffer *out) {
    const size_t groups = (size_t)at.changes->manifest->schema.type_count[index->entity] * PT_SPLITS;
    pontis_error *err = pt_buffer_resize(out, groups, sizeof(uint64_t));
    for (size_t g = 0; !err && g < groups; g++) {
        ((uint64_t *)out->data)[g] = index->count;
        index->count +=
            pt_snapshot_count(at, index->entity, index->partition, (uint32_t)(g / PT_SPLITS), g % PT_SPLITS);
    }
    return err;
}

static pontis_error *index_nodes(pt_snapshot at, pt_rank_index *index, uint64_t *next_ranks) {
    const pt_changes *changes = at.changes;
    const pt_partition_changes *partition = &changes->partitions[index->partition];
    const uint64_t limit = pt_snapshot_node_limit(at), sum_count = pt_weight_tree_sum_count(index->count);
    const uint64_t most =
        partition->built->adjacency.nodes +
        pt_ceil_div(limit - changes->manifest->built[PT_NODES], changes->manifest->partition_count);
    if (most > UINT32_MAX) return PT_ERROR(PT_ELIMIT, "a partition has too many nodes to be updated");
    pontis_error *err = pt_buffer_resize(&index->indexes, index->count, sizeof(uint32_t));
    if (!err) err = pt_buffer_resize(&index->ranks, most, sizeof(uint32_t));
    if (!err && index->choice)
        err = pt_buffer_resize(&index->weights, 2 * sum_count + index->count + 1, sizeof(float));
    if (err) return err;
    float *weights = index->choice ? (float *)((double *)index->weights.data + sum_count) : NULL;
    for (uint32_t i = 0; i < most; i++) {
        const uint64_t handle = pt_changes_handle(changes, PT_NODES, index->partition, i);
        if (handle >= limit || pt_snapshot_node_removal(at, handle)) continue;
        const pt_node node = pt_snapshot_node(at, handle);
        const uint64_t rank = next_ranks[group_number(node.type, node.split)]++;
        ((uint32_t *)index->indexes.data)[rank] = i;
        ((uint32_t *)index->ranks.data)[i] = (uint32_t)rank;
        if (weights)
            weights[rank] = index->choice == PT_DRAW_BY_DEGREE
                                ? pt_popularity(pt_snapshot_degree(at, partition, i))
                                : node.weight;
    }
    if (weights) index->tree = pt_weight_tree_build(weights, index->weights.data, index->count);
    return NULL;
}

static int by_group_and_rank(const void *left, const void *right) {
    const pt_edge_difference *a = left, *b = right;
    return a->group != b->group ? (a->group > b->group) - (a->group < b->group)
                                : (a->rank > b->rank) - (a->rank < b->rank);
}

typedef struct {
    pt_rank_index *index;
    const pt_partition *built;
    uint64_t ranked;
    double sum;
} edge_indexer;

/* `weight` is that of an added edge. */
static pontis_error *add_run(edge_indexer *self, uint64_t first, uint64_t end, float weight) {
    if (first >= end) return NULL;
    const pt_rank_run run = {self->ranked, first};
    self->ranked += end - first;
    pontis_error *err = pt_buffer_append(&self->index->runs, &run, sizeof run);
    if (err || !self->index->choice) return err;
    self->sum +=
        first < self->built->edges ? pt_weight_tree_sum(&self->built->ranked_weights, first, end) : weight;
    return pt_buffer_append(&self->index->sums, &self->sum, sizeof self->sum);
}

static pontis_error *index_edges(pt_snapshot at, pt_rank_index *index) {
    const pt_manifest *manifest = at.changes->manifest;
    const pt_partition_changes *partition = &at.changes->partitions[index->partition];
    pt_buffer differences = {0};
    pontis_error *err = pt_list_edge_differences(at, index->partition, &differences);
    const pt_edge_difference *next = differences.data, *last = next + differences.size / sizeof *next;
    if (!err) qsort(differences.data, (size_t)(last - next), sizeof *next, by_group_and_rank);
    edge_indexer self = {.index = index, .built = partition->built};
    for (uint32_t g = 0; !err && g < manifest->schema.type_count[PT_EDGES] * PT_SPLITS; g++) {
        const pt_group group =
            pt_manifest_group(manifest, PT_EDGES, index->partition, g / PT_SPLITS, g % PT_SPLITS);
        uint64_t begin = group.count ? group.first - partition->built->adjacency.first_edge : 0;
        const uint64_t end = begin + group.count;
        self.sum = 0;
        for (; !err && next < last && next->group == g && next->rank < partition->built->edges;
             begin = next++->rank + 1)
            err = add_run(&self, begin, next->rank, 0);
        if (!err) err = add_run(&self, begin, end, 0);
        for (; !err && next < last && next->group == g; next++)
            err = add_run(&self, next->rank, next->rank + 1, next->weight);
    }
    if (!err && self.ranked != index->count)
        err = PT_ERROR(PT_EDATA, "partition %u does not have the edges that its manifest counts",
                       index->partition);
    pt_buffer_free(&differences);
    return err ? err
               : pt_buffer_append(&index->runs, &(pt_rank_run){.before = self.ranked}, sizeof(pt_rank_run));
}

static void free_index(pt_rank_index *index) {
    pt_buffer *buffers[] = {&index->indexes, &index->ranks, &index->weights, &index->runs, &index->sums};
    for (size_t i = 0; i < PT_COUNT(buffers); i++) pt_buffer_free(buffers[i]);
    free(index);
}

static pontis_error *make_index(pt_snapshot at, pt_rank_index wanted, pt_rank_index **out) {
    pt_rank_index *index = malloc(sizeof *index);
    if (!index) return pt_out_of_memory();
    *index = wanted;
    pt_buffer firsts = {0};
    pontis_error *err = find_firsts(at, index, &firsts);
    if (!err) err = index->entity == PT_NODES ? index_nodes(at, index, firsts.data) : index_edges(at, index);
    pt_buffer_free(&firsts);
    if (err)
        free_index(index);
    else
        *out = index;
    return err;
}

/* One that is weighed does for ranks alone too. */
static bool serves(const pt_rank_index *index, const pt_rank_index *wanted) {
    return index->partition == wanted->partition && index->stamp == wanted->stamp &&
           index->entity == wanted->entity && (!wanted->choice || index->choice == wanted->choice);
}

static void drop_old_ones(pt_rank_cache *cache, uint32_t partition) {
    size_t kept = 0;
    for (pt_rank_index **link = &cache->latest; *link;) {
        pt_rank_index *index = *link;
        if (index->partition == partition && ++kept > KEPT_PER_PARTITION && !index->users) {
            *link = index->next;
            free_index(index);
        } else {
            link = &index->next;
        }
    }
}

pontis_error *pt_rank_index_get(pt_rank_cache *cache, pt_snapshot at, uint32_t partition, pt_entity entity,
                                pt_choice choice, const pt_rank_index **out) {
    const pt_rank_index wanted = {
        .partition = partition, .stamp = at.stamp, .entity = entity, .choice = choice};
    pthread_mutex_lock(&cache->lock);
    pt_rank_index **link = &cache->latest;
    while (*link && !serves(*link, &wanted)) link = &(*link)->next;
    pt_rank_index *index = *link;
    const bool is_new = !index;
    if (index) *link = index->next;
    pontis_error *err = index ? NULL : make_index(at, wanted, &index);
    if (!err) {
        index->users++;
        index->next = cache->latest;
        cache->latest = index;
        if (is_new) drop_old_ones(cache, partition);
    }
    pthread_mutex_unlock(&cache->lock);
    *out = index;
    return err;
}

void pt_rank_index_release(pt_rank_cache *cache, const pt_rank_index *index) {
    if (!index) return;
    pthread_mutex_lock(&cache->lock);
    ((pt_rank_index *)index)->users--;
    pthread_mutex_unlock(&cache->lock);
}

void pt_rank_cache_free(pt_rank_cache *cache) {
    for (pt_rank_index *index = cache->latest, *next = NULL; index; index = next) {
        next = index->next;
        free_index(index);
    }
}

const pt_rank_run *pt_rank_run_of(const pt_rank_index *index, uint64_t rank) {
    const pt_rank_run *run = index->runs.data;
    for (size_t count = index->runs.size / sizeof *run; count > 1; count -= count / 2)
        run += run[count / 2].before <= rank ? count / 2 : 0;
    return run;
}
