#include "graph_engine/updates/in_edges.h"

#define FILTER_BYTES (1 << 15) /* it stays in the first cache */

typedef struct {
    const pt_stamped_list *nodes;
    bool may_have[FILTER_BYTES]; /* by a handle's low bits */
} node_set;

PT_INLINE bool has_node(const node_set *set, uint64_t node) {
    return __builtin_expect(set->may_have[node % FILTER_BYTES], 0) &&
           pt_stamped_find(set->nodes, sizeof(pt_stamped), node, PT_NEVER);
}

PT_VECTORIZED static pontis_error *search_built(const pt_partition *built, const node_set *set,
                                                pt_buffer *handles) {
    const pt_packed neighbors = built->adjacency.neighbors;
    for (uint64_t position = 0, end = built->edges; position < end; position++) {
        if (!has_node(set, pt_packed_at(neighbors, position))) continue;
        const uint64_t handle = built->adjacency.first_edge + position;
        pontis_error *err = pt_buffer_append(handles, &handle, sizeof handle);
        if (err) return err;
    }
    return NULL;
}

static pontis_error *search_added(const pt_changes *changes, const pt_partition_changes *partition,
                                  const node_set *set, pt_buffer *handles) {
    pontis_error *err = NULL;
    for (uint64_t r = 0; !err && r < partition->block_count * partition->block_rows; r++) {
        const pt_row_changes *row = pt_changes_row(partition, r);
        for (uint32_t item = 0; !err && item < row->added.count; item++) {
            const pt_added_edge *edge = pt_added_edge_at(changes, row, item);
            if (!has_node(set, edge->head.key)) continue;
            const uint64_t handle = pt_changes_handle(changes, PT_EDGES, partition->number,
                                                      partition->built->edges + edge->number);
            err = pt_buffer_append(handles, &handle, sizeof handle);
        }
    }
    return err;
}

pontis_error *pt_find_in_edges(const pt_changes *changes, const pt_stamped_list *nodes, pt_buffer *handles) {
    node_set set = {.nodes = nodes};
    bool any_built = false; /* no edge of the build leads to a node that came later */
    for (uint32_t i = 0; i < nodes->count; i++) {
        const uint64_t node = ((const pt_stamped *)pt_stamped_at(nodes, sizeof(pt_stamped), i))->key;
        set.may_have[node % FILTER_BYTES] = true;
        any_built |= node < changes->manifest->built[PT_NODES];
    }
    pontis_error *err = NULL;
    for (size_t p = 0; !err && p < changes->manifest->partition_count; p++) {
        const pt_partition_changes *partition = &changes->partitions[p];
        if (partition->built && any_built) err = search_built(partition->built, &set, handles);
        if (partition->built && !err) err = search_added(changes, partition, &set, handles);
    }
    return err;
}
