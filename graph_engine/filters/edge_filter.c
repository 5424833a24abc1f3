#include "graph_engine/filters/edge_filter.h"

/* Its key is the condition, and then the digests. */
struct pt_edge_filter {
    pt_filter_entry head;
    pt_filter_cache *cache;
    const pt_manifest *manifest;
    const pt_partition *partitions;
    pt_words condition;
    void *lines;

    const pt_target_digest *digests; /* or NULL */
    uint64_t *targets, target_limit; /* a bit for each handle */
    bool *has_members;               /* for each partition */

    pt_edge_mask masks[];
};

static bool is_target(const pt_edge_filter *self, uint64_t node) {
    return node < self->target_limit && self->targets[node / 64] >> node % 64 & 1;
}

/* Tests the edges before `end` that are of the group of the one at `position`. Their ranks are consecutive.
 */
static void test_group(const pt_edge_filter *self, uint32_t number, uint64_t position, uint64_t end,
                       bool *is_tested, bool *passes) {
    const pt_partition *partition = &self->partitions[number];
    const pt_out_edges *edges = &partition->adjacency;
    const pt_packed ranked = partition->ranked_edges;
    pt_stretch stretch = {.schema = &self->manifest->schema,
                          .partition = partition,
                          .first = pt_rank_of_edge(partition, self->manifest, position)};
    is_tested[position % PT_MASK_EDGES] = true; /* even if a forged file ranks it elsewhere */
    stretch.group = pt_manifest_group_of(self->manifest, PT_EDGES, edges->first_edge + stretch.first);
    uint16_t places[PT_MAX_STRETCH];
    for (uint64_t rank = stretch.first;
         stretch.count < PT_MAX_STRETCH &&
         edges->first_edge + rank < stretch.group->first + stretch.group->count;
         rank++) {
        const uint64_t at = ranked.data ? pt_packed_at(ranked, rank) : rank;
        if (at >= end) break;
        places[stretch.count++] = (uint16_t)(at % PT_MASK_EDGES);
    }
    bool found[PT_MAX_STRETCH];
    pt_stretch_test(&stretch, self->condition, found);
    for (size_t i = 0; i < stretch.count; i++) {
        is_tested[places[i]] = true;
        passes[places[i]] = found[i];
    }
}

static void fill_line(const pt_edge_mask *mask, uint64_t line) {
    const pt_edge_filter *self = mask->owner;
    const uint32_t number = (uint32_t)(mask - self->masks);
    const pt_partition *partition = &self->partitions[number];
    const uint64_t first = line * PT_MASK_EDGES, count = PT_MIN(partition->edges - first, PT_MASK_EDGES);
    bool is_tested[PT_MASK_EDGES] = {0}, passes[PT_MASK_EDGES];
    memset(passes, !self->condition.count, sizeof passes);
    for (const bool *next = NULL; self->condition.count && (next = memchr(is_tested, false, count));)
        test_group(self, number, first + (uint64_t)(next - is_tested), first + count, is_tested, passes);
    for (uint64_t i = 0; self->digests && i < count; i++)
        passes[i] &= is_target(self, pt_packed_at(partition->adjacency.neighbors, first + i));
    uint64_t words[PT_MASK_WORDS];
    for (size_t w = 0; w < PT_MASK_WORDS; w++) words[w] = pt_pack_flags(passes + 64 * w);
    pt_mask_line_set(&mask->lines[line], words);
}

static void clear(pt_filter_entry *entry) {
    pt_edge_filter *self = (pt_edge_filter *)entry;
    free(self->lines);
    free(self->targets);
    free(self->has_members);
    self->lines = self->targets = NULL;
    self->has_members = NULL;
}

static uint64_t lines_of(const pt_partition *partition) {
    return pt_partition_is_loaded(partition) ? partition->edges / PT_MASK_EDGES + 1 : 0;
}

/* Pages of calloc() that are never touched cost nothing. */
static pontis_error *begin(pt_edge_filter *self, pt_filter_scope scope, size_t condition_words) {
    const pt_words key = self->head.key;
    const size_t partitions = scope.manifest->partition_count;
    self->cache = scope.cache;
    self->manifest = scope.manifest;
    self->partitions = scope.partitions;
    self->condition = (pt_words){key.items, condition_words};
    self->digests =
        key.count > condition_words ? (const pt_target_digest *)(key.items + condition_words) : NULL;
    if (self->digests)
        self->target_limit =
            scope.at.changes ? pt_snapshot_node_limit(scope.at) : scope.manifest->total[PT_NODES];
    size_t line_count = 1;
    for (size_t p = 0; p < partitions; p++) line_count += lines_of(&scope.partitions[p]);
    self->lines = calloc(line_count, sizeof(pt_mask_line));
    self->targets = calloc(self->target_limit / 64 + 1, sizeof *self->targets);
    self->has_members = calloc(partitions + 1, sizeof *self->has_members);
    if (!self->lines || !self->targets || !self->has_members) {
        clear(&self->head);
        return pt_out_of_memory();
    }
    self->head.bytes += line_count * sizeof(pt_mask_line) + self->target_limit / 8;
    pt_mask_line *lines = (pt_mask_line *)((char *)self->lines + -(uintptr_t)self->lines % PT_CACHE_LINE);
    for (size_t p = 0; p < partitions; lines += lines_of(&scope.partitions[p++]))
        self->masks[p] = (pt_edge_mask){lines, fill_line, self};
    return NULL;
}

/* False if one is beyond the version that the filter was begun in. */
static bool add_members(pt_edge_filter *self, uint32_t partition, const pt_subset_word *words) {
    for (size_t w = 0; w < self->digests[partition].word_count; w++)
        for (uint64_t bits = words[w].bits; bits; bits &= bits - 1) {
            const uint64_t node = pt_handle_in_partition(
                self->manifest, PT_NODES, partition, 64 * words[w].number + (uint64_t)__builtin_ctzll(bits));
            if (node >= self->target_limit) return false;
            self->targets[node / 64] |= (uint64_t)1 << node % 64;
        }
    return true;
}

static pontis_error *take_members(pt_edge_filter *self, pt_words members) {
    for (size_t at = 0; at < members.count;) {
        const uint64_t partition = members.items[at++];
        const pt_target_digest *expected =
            partition < self->manifest->partition_count ? &self->digests[partition] : NULL;
        uint64_t digest[PT_DIGEST_WORDS];
        const bool fits =
            expected && expected->word_count && expected->word_count <= (members.count - at) / 2;
        if (fits) pt_digest_words(members.items + at, expected->word_count, digest);
        if (!fits || memcmp(digest, expected->digest, sizeof digest) != 0)
            return PT_ERROR(PT_EINVAL, "the members of a set of targets do not have its digests");
        const pt_subset_word *words = (const pt_subset_word *)(members.items + at);
        at += 2 * expected->word_count;
        if (!self->has_members[partition] && !add_members(self, (uint32_t)partition, words))
            return PT_ERROR(PT_ERANGE, "a set of targets has a node that the graph does not");
        self->has_members[partition] = true;
    }
    return NULL;
}

pontis_error *pt_edge_filter_open(pt_filter_scope scope, pt_words condition, pt_targets targets,
                                  pt_edge_filter **out, uint32_t *lacking) {
    static const pt_filter_kind kind = {clear};
    const size_t partitions = scope.manifest->partition_count;
    pt_filter_entry *entry = NULL;
    pontis_error *err =
        pt_filter_cache_get(scope.cache, &kind, (pt_words[]){condition, targets.digests},
                            sizeof(pt_edge_filter) + partitions * sizeof(pt_edge_mask), &entry);
    pt_edge_filter *self = *out = (pt_edge_filter *)entry;
    *lacking = 0;
    if (err) return err;
    pthread_mutex_lock(&entry->lock);
    if (!self->lines) err = begin(self, scope, condition.count);
    if (!err && self->digests) err = take_members(self, targets.members);
    for (uint32_t p = 0; !err && self->digests && !*lacking && p < partitions; p++)
        if (self->digests[p].word_count && !self->has_members[p]) *lacking = p + 1;
    pthread_mutex_unlock(&entry->lock);
    return err;
}

void pt_edge_filter_close(pt_edge_filter *filter) {
    if (filter) pt_filter_cache_release(filter->cache, &filter->head);
}

const pt_edge_mask *pt_edge_filter_masks(const pt_edge_filter *filter) {
    return filter->masks;
}

bool pt_masks_admit(const pt_edge_mask *masks, pt_snapshot at, const pt_edge *edge) {
    const pt_edge_filter *self = masks->owner;
    return (!self->digests || is_target(self, edge->target)) &&
           (!self->condition.count || pt_edge_meets(at, edge, self->condition));
}
