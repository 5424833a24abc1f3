/* What the updates have made of a build, as one shard keeps it: the nodes and classes of the whole graph, so
 * that all shards judge a batch alike, and the rest for its own partitions.
 *
 * Nothing is ever overwritten. Each change is an item with its batch's stamp, so every version since the
 * build can be read, and a batch that is half applied is seen by none. One thread writes. Others hold the
 * lock to read. */
#pragma once

#include <pthread.h>

#include "graph_engine/format/layout.h"
#include "graph_engine/format/partition.h"
#include "graph_engine/updates/cells.h"

/* Its key is its target, and its tag its type. */
typedef struct {
    pt_stamped head;
    pt_stamp removed_at;   /* or PT_NEVER */
    uint32_t number : 31;  /* among those that the partition has gained */
    uint32_t is_alone : 1; /* when it came, all that the row had gained to its target had been removed */
    float weight;
    int64_t time; /* left out unless edges have times */
} pt_added_edge;

/* One node's changes in one split. */
typedef struct {
    pt_stamped_list added;
    pt_stamped_list
        removed; /* of pt_stamped: the key is a position in the build, or PT_KEY_MASK for an added edge */
    uint64_t removed_hint; /* bit i % 64 is set once its edge i is removed, counting the build's and then the
                              added ones */
} pt_row_changes;

/* Its key is the node's index in the partition, and its tag the split. */
typedef struct {
    pt_stamped head;
    float weight;
} pt_node_state;

/* Its key is the node's or edge's index in the partition. */
typedef struct {
    pt_stamped head;
    uint32_t count;
    const void *values; /* NULL if missing. They never move */
} pt_changed_cell;

/* Its key is the hash of its id, and its tag its type. */
typedef struct {
    pt_stamped head;
    uint32_t length; /* of a text */
    union {
        uint64_t number;
        const char *text;
    };
} pt_added_node;

typedef struct {
    pt_stamped head;
    int64_t gain; /* since the build */
} pt_group_gain;

typedef struct {
    pt_stamped head;
    int64_t time;
} pt_latest_time;

typedef struct {
    uint32_t row, item;
} pt_edge_place;

/* Its indexes are those of pt_index_in_partition(). */
typedef struct {
    const pt_partition *built;
    uint32_t number;
    pt_row_changes **blocks; /* each of block_rows rows; NULL while those are unchanged */
    size_t block_count, block_rows;
    pt_edge_place *edge_places; /* of the added edges, by their number */
    size_t gained_edges, edge_room;
    uint64_t *removed_bits;                  /* by position: removed in some version. NULL while none is */
    bool has_lost_added;                     /* some edge that it gained has been removed */
    pt_stamped_list crowded_pairs;           /* pair_index.h's */
    pt_stamped_list latest_times[PT_SPLITS]; /* of its added edges that have not been removed */
    bool has_lost_latest;                    /* in the batch under way */
    pt_stamped_list node_states;
    pt_stamped_list *cells;              /* for each column */
    pt_stamped_list *gains[PT_ENTITIES]; /* for each type and split */
} pt_partition_changes;

typedef struct pt_changes {
    const pt_manifest *manifest;
    size_t edge_bytes; /* of a pt_added_edge */
    size_t rows_per_node;
    pthread_rwlock_t lock;

    pt_stamped_list added_nodes;   /* by handle */
    pt_stamped_list removed_nodes; /* of pt_stamped, whose key is the handle */
    pt_stamped_list rewrites;      /* of pt_stamped: the batches that changed a node's cells or removed one */
    pt_stamped_list *classes;      /* for each column; empty until an update names one of them */
    pt_partition_changes *partitions; /* as in the manifest; another shard's have no `built` */
    pt_arena layout;                  /* of what the schema and the manifest size */
    pt_slab memory;                   /* of all that grows */
    bool has_worn_row;                /* one with so many removed edges that they slow its draws */
} pt_changes;

/* The changes as one version sees them. */
typedef struct {
    const pt_changes *changes; /* NULL for the build's own version */
    pt_stamp stamp;
} pt_snapshot;

/* The manifest and the partitions, of which only a shard's are loaded, outlive it. Free *out in any case. */
pontis_error *pt_changes_new(const pt_manifest *manifest, const pt_partition *partitions, pt_changes **out);
void pt_changes_free(pt_changes *changes);

static inline void pt_snapshot_lock(pt_snapshot at) {
    if (at.changes) pthread_rwlock_rdlock((pthread_rwlock_t *)&at.changes->lock);
}

static inline void pt_snapshot_unlock(pt_snapshot at) {
    if (at.changes) pthread_rwlock_unlock((pthread_rwlock_t *)&at.changes->lock);
}

/* Where a handle's node or edge is. */
typedef struct {
    pt_partition_changes *partition;
    uint64_t index;
    bool is_added;
} pt_location;

PT_INLINE pt_location pt_changes_locate(const pt_changes *changes, pt_entity entity, uint64_t handle) {
    const pt_manifest *manifest = changes->manifest;
    const uint32_t number = pt_manifest_partition(manifest, entity, handle);
    return (pt_location){&changes->partitions[number],
                         pt_index_in_partition(manifest, entity, number, handle),
                         handle >= manifest->built[entity]};
}

/* The reverse. */
PT_INLINE uint64_t pt_changes_handle(const pt_changes *changes, pt_entity entity, uint32_t partition,
                                     uint64_t index) {
    return pt_handle_in_partition(changes->manifest, entity, partition, index);
}

/* Nodes */

/* Every node of the version has a handle below this. */
static inline uint64_t pt_snapshot_node_limit(pt_snapshot at) {
    return at.changes->manifest->built[PT_NODES] +
           pt_stamped_count(&at.changes->added_nodes, sizeof(pt_added_node), at.stamp);
}

static inline const pt_added_node *pt_changes_added_node(const pt_changes *changes, uint64_t handle) {
    return pt_stamped_at(&changes->added_nodes, sizeof(pt_added_node),
                         (uint32_t)(handle - changes->manifest->built[PT_NODES]));
}

/* NULL unless the node has been removed. */
static inline const pt_stamped *pt_snapshot_node_removal(pt_snapshot at, uint64_t handle) {
    return pt_stamped_find(&at.changes->removed_nodes, sizeof(pt_stamped), handle, at.stamp);
}

uint32_t pt_changes_node_type(const pt_changes *changes, uint64_t handle);
pt_id pt_added_node_id(const pt_schema *schema, const pt_added_node *node);
/* The latest with this id in a list of pt_added_node, or NULL. */
const pt_added_node *pt_added_node_find(const pt_schema *schema, const pt_stamped_list *nodes, pt_id id,
                                        pt_stamp stamp);
/* PT_NO_NODE if the version has no such node. `directory` is the partition that lists the id. */
uint64_t pt_snapshot_find_node(pt_snapshot at, const pt_partition *directory, pt_id id);

typedef struct {
    uint32_t type;
    pt_split split;
    float weight;
} pt_node;

/* Here and below, the node or edge is the shard's own. */
pt_node pt_built_node(const pt_manifest *manifest, const pt_partition *partition, uint64_t handle);
pt_id pt_built_node_id(const pt_manifest *manifest, const pt_partition *partition, uint64_t handle);
pt_node pt_snapshot_node(pt_snapshot at, uint64_t handle);

/* Edges */

typedef struct {
    uint64_t handle, target;
    int64_t time;
    float weight;
    uint16_t type;
    uint8_t split;
} pt_edge;

/* Never NULL. `row` is the node's index times the rows per node, plus the split's set. */
PT_INLINE const pt_row_changes *pt_changes_row(const pt_partition_changes *partition, uint64_t row) {
    static const pt_row_changes unchanged;
    const uint64_t block = row / partition->block_rows;
    const pt_row_changes *rows = block < partition->block_count ? partition->blocks[block] : NULL;
    return rows ? rows + row % partition->block_rows : &unchanged;
}

PT_INLINE pt_added_edge *pt_added_edge_at(const pt_changes *changes, const pt_row_changes *row,
                                          uint32_t item) {
    return pt_stamped_at(&row->added, changes->edge_bytes, item);
}

/* Whether a version has lost the edge at a position of this row in the build. */
PT_INLINE bool pt_is_removed(const pt_partition_changes *partition, const pt_row_changes *row,
                             uint64_t position, pt_stamp stamp) {
    if (!row->removed.count || !(partition->removed_bits[position / 64] >> position % 64 & 1)) return false;
    return row->removed.last <= stamp || pt_stamped_find(&row->removed, sizeof(pt_stamped), position, stamp);
}

/* Goes through the added edges that a version has in a row, latest first: those to `target`, unless that is
 * NULL. Begin with `edge` NULL. */
const pt_added_edge *pt_next_added_edge(pt_snapshot at, const pt_row_changes *row, const uint64_t *target,
                                        const pt_added_edge *edge);
/* Appends a pt_edge for each of those. */
pontis_error *pt_list_added_edges(pt_snapshot at, const pt_partition_changes *partition, uint64_t row,
                                  const uint64_t *target, pt_buffer *out);
/* Whether the node is new, or any of its rows differs from the build's. */
bool pt_snapshot_has_changed_row(pt_snapshot at, uint64_t handle);
/* Of the train split. */
uint64_t pt_snapshot_degree(pt_snapshot at, const pt_partition_changes *partition, uint64_t node);
pt_edge pt_built_edge(const pt_changes *changes, const pt_partition *partition, uint64_t position);
pt_edge pt_gained_edge(const pt_changes *changes, const pt_partition_changes *partition,
                       const pt_added_edge *edge, pt_split split);
/* False if the version does not have it. */
bool pt_snapshot_edge(pt_snapshot at, uint64_t handle, uint64_t *source, pt_edge *out);

/* Of the edges that a partition has gained in a split, and still has; or PT_NO_TIME. */
static inline int64_t pt_snapshot_latest_time(pt_snapshot at, uint32_t partition, pt_split split) {
    const pt_stamped_list *times = &at.changes->partitions[partition].latest_times[split];
    const uint32_t seen = pt_stamped_count(times, sizeof(pt_latest_time), at.stamp);
    return seen ? ((const pt_latest_time *)pt_stamped_at(times, sizeof(pt_latest_time), seen - 1))->time
                : PT_NO_TIME;
}

/* Columns and counts */

/* The values of a node or edge of the column's type, or NULL if they are missing. */
const void *pt_snapshot_cell(pt_snapshot at, size_t column, uint64_t handle, uint64_t *count);
/* The partition's nodes or edges of a type and split. */
uint64_t pt_snapshot_count(pt_snapshot at, pt_entity entity, uint32_t partition, uint32_t type,
                           pt_split split);
