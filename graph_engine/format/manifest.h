/* The manifest of a build: its schema, and what each partition holds. It is all that a client knows of a
 * graph, and enough to tell any handle's partition and any node's type and split. */
#pragma once

#include "graph_engine/format/schema.h"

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

typedef struct {
    int64_t built_at; /* microseconds since 1970 */
    pt_schema schema;
    size_t partition_count;
    pt_partition_entry *partitions;
    size_t group_count[PT_ENTITIES];
    pt_group *groups[PT_ENTITIES];

    /* Derived when it is parsed. */
    uint64_t fingerprint;
    uint64_t total[PT_ENTITIES];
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

/* The handle is below the total. */
PT_INLINE uint32_t pt_partition_of(const pt_handle_map *map, uint64_t handle) {
    uint32_t partition = map->slices[handle >> map->shift];
    while (handle >= map->ends[partition]) partition++;
    return partition;
}

/* The rank is below the total. */
const pt_group *pt_manifest_group_of(const pt_manifest *manifest, pt_entity entity, uint64_t rank);

/* The ranks, counted from the partition's first, of one type in it. Empty if it has none. */
void pt_manifest_type_range(const pt_manifest *manifest, pt_entity entity, uint32_t partition, uint32_t type,
                            uint64_t *begin, uint64_t *end);
