/* The manifest of a build: its schema, and what each partition holds. It is all that a client knows of a
 * graph, and enough to tell any handle's partition and any node's type and split.
 *
 * A later version of the graph has a manifest too, which only exists in memory. Its groups have that
 * version's counts, no weights, and ranks of their own. Its new nodes and edges have the handles from `built`
 * on, which take turns among the partitions. */
#pragma once

#include "graph_engine/format/import_settings.h"

#define PT_MANIFEST_FILE "manifest.json"
#define PT_MAX_PARTITIONS 65536
#define PT_MAX_HANDLES (UINT64_C(1) << 56)
#define PT_MAX_MANIFEST ((size_t)256 << 20)

/* The nodes or edges of one partition, type and split; never empty. Groups are ordered by those three, and
 * counting through them gives each member a rank. A node's rank is its handle. An edge's is not, because
 * edges are stored by source. */
typedef struct {
    uint32_t partition, type;
    pt_split split;
    uint64_t count;
    double weight;     /* the count, if there are no weights */
    double popularity; /* of nodes: the sum of pt_popularity() */
    uint64_t first;    /* derived: the first rank */
} pt_group;

typedef struct {
    uint64_t bytes, checksum;                        /* of its file */
    uint64_t first[PT_ENTITIES], count[PT_ENTITIES]; /* derived: its handles, which are also its ranks */
} pt_partition_entry;

/* Finds the partition of a handle in O(1): a table of equal slices, then a step or two. */
typedef struct {
    const uint64_t *ends; /* the handle after each partition's last */
    const uint32_t *slices;
    unsigned shift;
} pt_handle_map;

/* Where a build stands in the log of updates. An import has version 0, and its own fingerprint as both
 * hashes. */
typedef struct {
    uint64_t lineage;          /* the fingerprint of the import that it was compacted from */
    uint64_t version, history; /* the last record that it includes, and the hash of the log up to there */
    uint64_t batch_count, batches_checksum; /* of the file of recent batches */
    const char *log;                        /* NULL for the default. It is not in the fingerprint */
} pt_update_origin;

typedef struct {
    int64_t built_at; /* microseconds since 1970 */
    pt_update_origin origin;
    pt_import_settings import;
    pt_schema schema;
    size_t partition_count;
    pt_partition_entry *partitions;
    size_t group_count[PT_ENTITIES];
    pt_group *groups[PT_ENTITIES];

    /* Derived when it is parsed. */
    uint64_t fingerprint;
    uint64_t version,
        history; /* as in `origin`, unless it is a later version's. A history of 0 is not known */
    uint64_t total[PT_ENTITIES]; /* every handle is below it. In a build, it is the count */
    uint64_t built[PT_ENTITIES]; /* the build's count */
    pt_handle_map maps[PT_ENTITIES];
    pt_buffer text;
    yajl_val tree;
    pt_arena memory;
} pt_manifest;

/* The text of a manifest, fingerprint included, from the members that are not derived. */
pontis_error *pt_manifest_format(const pt_manifest *draft, pt_buffer *out);
/* Of the manifest's member "graph". */
uint64_t pt_manifest_fingerprint(yajl_val graph);
/* Checks everything, the fingerprint too. The text is copied. */
pontis_error *pt_manifest_parse(const char *text, size_t length, pt_manifest **out);
pontis_error *pt_manifest_load(const char *folder, pt_manifest **out);
void pt_manifest_free(pt_manifest *manifest);

/* Refuses a version from before the build. */
pontis_error *pt_manifest_require_version(const pt_manifest *manifest, uint64_t version);
/* The start of a later version's manifest, which points into the build's. Its nodes and groups are still to
 * be set. */
pt_manifest pt_manifest_borrow(const pt_manifest *built, uint64_t version);

static inline bool pt_has_updates(const pt_manifest *manifest) {
    return manifest->version != manifest->origin.version;
}

/* The handle is the build's. */
PT_INLINE uint32_t pt_partition_of(const pt_handle_map *map, uint64_t handle) {
    uint32_t partition = map->slices[handle >> map->shift];
    while (handle >= map->ends[partition]) partition++;
    return partition;
}

/* For any handle. */
PT_INLINE uint32_t pt_manifest_partition(const pt_manifest *manifest, pt_entity entity, uint64_t handle) {
    return handle < manifest->built[entity]
               ? pt_partition_of(&manifest->maps[entity], handle)
               : (uint32_t)((handle - manifest->built[entity]) % manifest->partition_count);
}

/* An index in a partition counts the build's nodes or edges, and then those that it has gained. */
PT_INLINE uint64_t pt_index_in_partition(const pt_manifest *manifest, pt_entity entity, uint32_t partition,
                                         uint64_t handle) {
    const pt_partition_entry *entry = &manifest->partitions[partition];
    return handle < manifest->built[entity]
               ? handle - entry->first[entity]
               : entry->count[entity] + (handle - manifest->built[entity]) / manifest->partition_count;
}

/* The reverse. */
PT_INLINE uint64_t pt_handle_in_partition(const pt_manifest *manifest, pt_entity entity, uint32_t partition,
                                          uint64_t index) {
    const pt_partition_entry *entry = &manifest->partitions[partition];
    return index < entry->count[entity]
               ? entry->first[entity] + index
               : manifest->built[entity] + (index - entry->count[entity]) * manifest->partition_count +
                     partition;
}

/* In a version with updates each partition counts its ranks from 0, since no shard knows the others' counts.
 */
#define PT_RANK_BITS 48

static inline uint64_t pt_rank_key(uint32_t partition, uint64_t rank) {
    return (uint64_t)partition << PT_RANK_BITS | rank;
}

static inline uint32_t pt_rank_partition(uint64_t key) {
    return (uint32_t)(key >> PT_RANK_BITS);
}

/* These are for a build's manifest. The group is zeroed if it has none such. */
pt_group pt_manifest_group(const pt_manifest *manifest, pt_entity entity, uint32_t partition, uint32_t type,
                           pt_split split);
/* The rank is below the total. */
const pt_group *pt_manifest_group_of(const pt_manifest *manifest, pt_entity entity, uint64_t rank);

/* The ranks, counted from the partition's first, of one type in it. Empty if it has none. */
void pt_manifest_type_range(const pt_manifest *manifest, pt_entity entity, uint32_t partition, uint32_t type,
                            uint64_t *begin, uint64_t *end);
