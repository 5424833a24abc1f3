#include "graph_engine/updates/edge_differences.h"

static pontis_error *list_row(pt_snapshot at, const pt_partition_changes *partition, uint64_t row_number,
                              pt_buffer *out) {
    const pt_partition *built = partition->built;
    const pt_row_changes *row = pt_changes_row(partition, row_number);
    const pt_split split = (pt_split)(PT_TRAIN + row_number % at.changes->rows_per_node);
    pontis_error *err = NULL;
    for (uint32_t i = 0, count = pt_stamped_count(&row->removed, sizeof(pt_stamped), at.stamp);
         !err && i < count; i++) {
        const uint64_t position =
            ((const pt_stamped *)pt_stamped_at(&row->removed, sizeof(pt_stamped), i))->key;
        if (position == PT_KEY_MASK) continue;
        const uint32_t type = built->adjacency.types ? built->adjacency.types[position] : 0;
        const pt_edge_difference lost = {pt_rank_of_edge(built, at.changes->manifest, position),
                                         type * PT_SPLITS + split, 0};
        err = pt_buffer_append(out, &lost, sizeof lost);
    }
    for (const pt_added_edge *edge = NULL; !err && (edge = pt_next_added_edge(at, row, NULL, edge));) {
        const pt_edge_difference gained = {built->edges + edge->number,
                                           (uint32_t)edge->head.tag * PT_SPLITS + split, edge->weight};
        err = pt_buffer_append(out, &gained, sizeof gained);
    }
    return err;
}

pontis_error *pt_list_edge_differences(pt_snapshot at, uint32_t partition, pt_buffer *out) {
    const pt_partition_changes *changed = &at.changes->partitions[partition];
    pontis_error *err = pt_buffer_reserve(out, 1, sizeof(pt_edge_difference));
    for (uint64_t row = 0; !err && row < changed->block_count * changed->block_rows; row++)
        err = list_row(at, changed, row, out);
    return err;
}
