#include "graph_engine/updates/pair_index.h"

#define FEW_EDGES 8

typedef struct {
    pt_stamped head;
    pt_edge_place place;
} entry;

static uint64_t key_of(const pt_changes *changes, uint32_t row, const pt_edge *edge) {
    uint64_t mark = (uint64_t)edge->time;
    if (!changes->manifest->schema.timed_edges) memcpy(&mark, &edge->weight, sizeof edge->weight);
    return pt_subkey(pt_subkey(row, edge->target), mark) & PT_KEY_MASK;
}

/* Removed ones too. It stops counting soon after the few. */
static size_t count_to(const pt_changes *changes, const pt_row_changes *row, uint64_t target) {
    size_t count = 0;
    for (const void *edge = pt_stamped_find(&row->added, changes->edge_bytes, target, PT_NEVER);
         edge && count <= FEW_EDGES + 1; edge = pt_stamped_earlier(&row->added, changes->edge_bytes, edge))
        count++;
    return count;
}

static pt_edge edge_of(const pt_changes *changes, const pt_partition_changes *partition, uint32_t row,
                       const pt_added_edge *added) {
    return pt_gained_edge(changes, partition, added, (pt_split)(PT_TRAIN + row % changes->rows_per_node));
}

pontis_error *pt_pair_index_add(pt_changes *changes, pt_partition_changes *partition, pt_edge_place place) {
    if (place.item < FEW_EDGES) return NULL;
    const pt_row_changes *row = pt_changes_row(partition, place.row);
    const pt_added_edge *added = pt_added_edge_at(changes, row, place.item);
    const size_t count = count_to(changes, row, added->head.key), fresh = count <= FEW_EDGES       ? 0
                                                                          : count == FEW_EDGES + 1 ? count
                                                                                                   : 1;
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < fresh;
         i++, added = pt_stamped_earlier(&row->added, changes->edge_bytes, added)) {
        const pt_edge edge = edge_of(changes, partition, place.row, added);
        const entry item = {{.key = key_of(changes, place.row, &edge)},
                            {place.row, pt_stamped_index(&row->added, changes->edge_bytes, added)}};
        err = pt_stamped_push(&partition->crowded_pairs, &item, sizeof item, &changes->memory);
    }
    return err;
}

pontis_error *pt_pair_index_find(pt_snapshot at, const pt_partition_changes *partition, uint32_t row,
                                 const pt_edge *like, pt_buffer *found) {
    const pt_row_changes *changed = pt_changes_row(partition, row);
    const pt_stamped_list *index = &partition->crowded_pairs;
    pontis_error *err = NULL;
    if (!index->count || count_to(at.changes, changed, like->target) <= FEW_EDGES)
        return pt_list_added_edges(at, partition, row, &like->target, found);
    for (const entry *item = pt_stamped_find(index, sizeof *item, key_of(at.changes, row, like), PT_NEVER);
         !err && item; item = pt_stamped_earlier(index, sizeof *item, item)) {
        const pt_added_edge *added =
            item->place.row == row ? pt_added_edge_at(at.changes, changed, item->place.item) : NULL;
        if (!added || added->head.key != like->target || added->removed_at <= at.stamp) continue;
        const pt_edge edge = edge_of(at.changes, partition, row, added);
        err = pt_buffer_append(found, &edge, sizeof edge);
    }
    return err;
}
