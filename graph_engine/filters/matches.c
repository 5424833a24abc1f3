#include "graph_engine/filters/matches.h"

#include <openssl/sha.h>

#include "graph_engine/filters/index_search.h"
#include "graph_engine/updates/edge_differences.h"

typedef struct {
    pt_subset members;
    pt_buffer weights[2]; /* the memory of the trees */
    pt_weight_tree trees[2];
    bool has_digest;
    uint64_t digest[PT_DIGEST_WORDS];
} partition_matches;

/* Its key is the stamp, and then the condition. */
struct pt_matches {
    pt_filter_entry head;
    pt_filter_scope scope;
    _Atomic(partition_matches *) parts[];
};

static pt_words condition_of(const pt_matches *self) {
    return (pt_words){self->head.key.items + 1, self->head.key.count - 1};
}

static void free_part(partition_matches *part) {
    if (!part) return;
    pt_subset_free(&part->members);
    for (size_t i = 0; i < PT_COUNT(part->weights); i++) pt_buffer_free(&part->weights[i]);
    free(part);
}

static void clear(pt_filter_entry *entry) {
    pt_matches *self = (pt_matches *)entry;
    for (size_t p = 0; p < self->scope.manifest->partition_count; p++) free_part(self->parts[p]);
}

pontis_error *pt_matches_open(pt_filter_scope scope, pt_words condition, pt_matches **out) {
    static const pt_filter_kind kind = {clear};
    pt_filter_entry *entry = NULL;
    pontis_error *err =
        pt_filter_cache_get(scope.cache, &kind, (pt_words[]){{&(uint64_t){scope.at.stamp}, 1}, condition},
                            sizeof(pt_matches) + scope.manifest->partition_count * sizeof(void *), &entry);
    *out = (pt_matches *)entry;
    if (err) return err;
    pthread_mutex_lock(&entry->lock);
    if (!(*out)->scope.cache) (*out)->scope = scope;
    pthread_mutex_unlock(&entry->lock);
    return NULL;
}

void pt_matches_close(pt_matches *matches) {
    if (matches) pt_filter_cache_release(matches->scope.cache, &matches->head);
}

/* In the build */

static pontis_error *scan(pt_stretch stretch, pt_words condition, pt_subset *out) {
    pontis_error *err = NULL;
    for (const uint64_t end = stretch.first + stretch.count; !err && stretch.first < end;
         stretch.first += stretch.count) {
        const size_t skipped = stretch.first % 64;
        bool passes[PT_MAX_STRETCH] = {0};
        stretch.count = PT_MIN(end - stretch.first, PT_MAX_STRETCH - skipped);
        pt_stretch_test(&stretch, condition, passes + skipped);
        for (size_t w = 0; !err && 64 * w < skipped + stretch.count; w++)
            err =
                pt_subset_add(out, (pt_subset_word){stretch.first / 64 + w, pt_pack_flags(passes + 64 * w)});
    }
    return err;
}

static pontis_error *match_group(pt_stretch stretch, pt_words condition, pt_buffer *ranks, pt_subset *out) {
    pt_search_outcome outcome = PT_MUST_SCAN;
    pontis_error *err = pt_index_search(&stretch, condition, ranks, &outcome);
    if (err || outcome == PT_MUST_SCAN) return err ? err : scan(stretch, condition, out);
    stretch.count = 1;
    for (size_t i = 0; !err && i < ranks->size / sizeof(uint64_t); i++) {
        bool passes = true;
        stretch.first = ((const uint64_t *)ranks->data)[i];
        if (outcome == PT_MAY_MATCH) pt_stretch_test(&stretch, condition, &passes);
        if (passes) err = pt_subset_add(out, pt_subset_word_of(stretch.first));
    }
    return err;
}

static pontis_error *match_built(const pt_matches *self, uint32_t partition, pt_subset *out) {
    const pt_manifest *manifest = self->scope.manifest;
    const pt_entity entity = pt_condition_entity(condition_of(self));
    const pt_partition_entry *entry = &manifest->partitions[partition];
    pt_buffer ranks = {0};
    pontis_error *err = NULL;
    pt_stretch stretch = {.schema = &manifest->schema, .partition = &self->scope.partitions[partition]};
    for (; !err && stretch.first < entry->count[entity]; stretch.first += stretch.count) {
        stretch.group = pt_manifest_group_of(manifest, entity, entry->first[entity] + stretch.first);
        stretch.count = stretch.group->count;
        err = match_group(stretch, condition_of(self), &ranks, out);
    }
    pt_buffer_free(&ranks);
    return err;
}

/* In a later version */

static pontis_error *add_keys(const pt_stamped_list *list, size_t item_size, pt_stamp stamp, pt_buffer *out) {
    pontis_error *err = NULL;
    for (uint32_t i = 0, count = pt_stamped_count(list, item_size, stamp); !err && i < count; i++)
        err = pt_buffer_append(out, &(uint64_t){((const pt_stamped *)pt_stamped_at(list, item_size, i))->key},
                               sizeof(uint64_t));
    return err;
}

static pontis_error *list_changed_nodes(pt_snapshot at, uint32_t number, pt_buffer *out) {
    const pt_changes *changes = at.changes;
    const pt_partition_changes *partition = &changes->partitions[number];
    pontis_error *err = add_keys(&partition->node_states, sizeof(pt_node_state), at.stamp, out);
    for (size_t c = 0; !err && c < changes->manifest->schema.column_count; c++)
        if (changes->manifest->schema.columns[c].entity == PT_NODES)
            err = add_keys(&partition->cells[c], sizeof(pt_changed_cell), at.stamp, out);
    const uint64_t limit = pt_snapshot_node_limit(at);
    for (uint64_t index = partition->built->adjacency.nodes;
         !err && pt_changes_handle(changes, PT_NODES, number, index) < limit; index++)
        err = pt_buffer_append(out, &index, sizeof index);
    for (uint32_t i = 0, count = pt_stamped_count(&changes->removed_nodes, sizeof(pt_stamped), at.stamp);
         !err && i < count; i++) {
        const pt_stamped *removal = pt_stamped_at(&changes->removed_nodes, sizeof *removal, i);
        const pt_location node = pt_changes_locate(changes, PT_NODES, removal->key);
        if (node.partition == partition) err = pt_buffer_append(out, &node.index, sizeof node.index);
    }
    return err;
}

static pontis_error *list_changed_edges(pt_snapshot at, uint32_t number, pt_buffer *out) {
    pt_buffer differences = {0};
    pontis_error *err = pt_list_edge_differences(at, number, &differences);
    for (size_t i = 0; !err && i < differences.size / sizeof(pt_edge_difference); i++)
        err =
            pt_buffer_append(out, &((const pt_edge_difference *)differences.data)[i].rank, sizeof(uint64_t));
    pt_buffer_free(&differences);
    return err;
}

static pt_edge gained_edge(pt_snapshot at, uint32_t partition, uint64_t index) {
    pt_edge edge = {0};
    pt_snapshot_edge(at, pt_changes_handle(at.changes, PT_EDGES, partition, index), &(uint64_t){0}, &edge);
    return edge;
}

/* An edge of the build changes only by being removed. */
static bool changed_one_meets(const pt_matches *self, uint32_t partition, uint64_t member) {
    const pt_snapshot at = self->scope.at;
    if (pt_condition_entity(condition_of(self)) == PT_NODES) {
        const uint64_t handle = pt_changes_handle(at.changes, PT_NODES, partition, member);
        return !pt_snapshot_node_removal(at, handle) && pt_node_meets(at, handle, condition_of(self));
    }
    if (member < self->scope.partitions[partition].edges) return false;
    const pt_edge edge = gained_edge(at, partition, member);
    return pt_edge_meets(at, &edge, condition_of(self));
}

/* `changed` rises, and may repeat. */
static pontis_error *merge_changes(const pt_matches *self, uint32_t partition, const pt_subset *built,
                                   pt_words changed, pt_subset *out) {
    const pt_subset_word *words = built->words.data;
    pontis_error *err = NULL;
    for (size_t w = 0, c = 0, count = pt_subset_word_count(built);
         !err && (w < count || c < changed.count);) {
        const bool is_built = w < count && (c == changed.count || words[w].number <= changed.items[c] / 64);
        pt_subset_word word = is_built ? words[w++] : (pt_subset_word){.number = changed.items[c] / 64};
        for (; c < changed.count && changed.items[c] / 64 == word.number; c++) {
            if (c && changed.items[c - 1] == changed.items[c]) continue;
            const uint64_t bit = pt_subset_word_of(changed.items[c]).bits;
            word.bits =
                changed_one_meets(self, partition, changed.items[c]) ? word.bits | bit : word.bits & ~bit;
        }
        err = pt_subset_add(out, word);
    }
    return err;
}

static pontis_error *match_changed(const pt_matches *self, uint32_t partition, pt_subset *out) {
    pt_filter_scope scope = self->scope;
    scope.at = (pt_snapshot){0};
    pt_matches *of_build = NULL;
    const pt_subset *built = NULL;
    pt_buffer changed = {0};
    pontis_error *err = pt_matches_open(scope, condition_of(self), &of_build);
    if (!err) err = pt_matches_members(of_build, partition, &built);
    if (!err)
        err = (pt_condition_entity(condition_of(self)) == PT_NODES ? list_changed_nodes : list_changed_edges)(
            self->scope.at, partition, &changed);
    const pt_words members = {changed.data, changed.size / sizeof(uint64_t)};
    if (!err && members.count) qsort(changed.data, members.count, sizeof(uint64_t), pt_compare_handles);
    if (!err) err = merge_changes(self, partition, built, members, out);
    pt_buffer_free(&changed);
    pt_matches_close(of_build);
    return err;
}

/* Asking */

static pontis_error *make_part(pt_matches *self, uint32_t partition) {
    partition_matches *part = calloc(1, sizeof *part);
    if (!part) return pt_out_of_memory();
    pontis_error *err =
        (self->scope.at.changes ? match_changed : match_built)(self, partition, &part->members);
    if (err) {
        free_part(part);
        return err;
    }
    self->head.bytes += sizeof *part + part->members.words.capacity + part->members.before.capacity;
    self->parts[partition] = part;
    return NULL;
}

pontis_error *pt_matches_members(pt_matches *matches, uint32_t partition, const pt_subset **out) {
    pontis_error *err = NULL;
    if (!matches->parts[partition]) {
        pthread_mutex_lock(&matches->head.lock);
        if (!matches->parts[partition]) err = make_part(matches, partition);
        pthread_mutex_unlock(&matches->head.lock);
    }
    if (!err) *out = &matches->parts[partition]->members;
    return err;
}

static float weight_of(const pt_matches *self, uint32_t partition, uint64_t member, bool by_degree) {
    const pt_partition *built = &self->scope.partitions[partition];
    const pt_snapshot at = self->scope.at;
    if (pt_condition_entity(condition_of(self)) == PT_EDGES)
        return member < built->edges ? pt_tree_weight(&built->ranked_weights, member)
                                     : gained_edge(at, partition, member).weight;
    if (!at.changes) return pt_tree_weight(by_degree ? &built->popularity : &built->node_weights, member);
    return by_degree
               ? pt_popularity(pt_snapshot_degree(at, &at.changes->partitions[partition], member))
               : pt_snapshot_node(at, pt_changes_handle(at.changes, PT_NODES, partition, member)).weight;
}

static pontis_error *weigh(pt_matches *self, uint32_t partition, bool by_degree) {
    partition_matches *part = self->parts[partition];
    pt_buffer *memory = &part->weights[by_degree];
    const uint64_t count = part->members.count, sum_count = pt_weight_tree_sum_count(count);
    pontis_error *err = pt_buffer_resize(memory, 2 * sum_count + count + 1, sizeof(float));
    if (err) return err;
    float *weights = (float *)((double *)memory->data + sum_count), *next = weights;
    for (size_t w = 0; w < pt_subset_word_count(&part->members); w++)
        for (pt_subset_word word = ((const pt_subset_word *)part->members.words.data)[w]; word.bits;
             word.bits &= word.bits - 1)
            *next++ = weight_of(self, partition, 64 * word.number + (uint64_t)__builtin_ctzll(word.bits),
                                by_degree);
    part->trees[by_degree] = pt_weight_tree_build(weights, memory->data, count);
    self->head.bytes += memory->capacity;
    return NULL;
}

pontis_error *pt_matches_weights(pt_matches *matches, uint32_t partition, bool by_degree,
                                 const pt_weight_tree **out) {
    pontis_error *err = pt_matches_members(matches, partition, &(const pt_subset *){0});
    if (err) return err;
    *out = &matches->parts[partition]->trees[by_degree];
    pthread_mutex_lock(&matches->head.lock);
    if (!pt_has_weights(*out)) err = weigh(matches, partition, by_degree);
    pthread_mutex_unlock(&matches->head.lock);
    return err;
}

void pt_digest_words(const void *words, size_t count, uint64_t out[PT_DIGEST_WORDS]) {
    unsigned char digest[SHA256_DIGEST_LENGTH] = {0};
    if (count) SHA256(words, count * sizeof(pt_subset_word), digest);
    memcpy(out, digest, PT_DIGEST_WORDS * sizeof *out);
}

pontis_error *pt_matches_digest(pt_matches *matches, uint32_t partition, const uint64_t **out) {
    pontis_error *err = pt_matches_members(matches, partition, &(const pt_subset *){0});
    if (err) return err;
    partition_matches *part = matches->parts[partition];
    pthread_mutex_lock(&matches->head.lock);
    if (!part->has_digest)
        pt_digest_words(part->members.words.data, pt_subset_word_count(&part->members), part->digest);
    part->has_digest = true;
    pthread_mutex_unlock(&matches->head.lock);
    *out = part->digest;
    return NULL;
}
