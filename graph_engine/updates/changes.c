#include "graph_engine/updates/changes.h"

#define SPARE_ROWS 64 /* for new nodes */

static pontis_error *make_partition(pt_changes *changes, const pt_partition *built,
                                    pt_partition_changes *out) {
    const pt_schema *schema = &changes->manifest->schema;
    out->built = built;
    /* A hop reads its rows in rising order, and is much slower if they lie on scattered pages. */
    out->block_rows = PT_MIN(built->adjacency.nodes * changes->rows_per_node + SPARE_ROWS,
                             PT_HUGE_ARRAY / sizeof(pt_row_changes));
    out->cells = pt_arena_alloc(&changes->layout, schema->column_count, sizeof *out->cells);
    for (pt_entity entity = 0; entity < PT_ENTITIES; entity++)
        out->gains[entity] = pt_arena_alloc(&changes->layout, (size_t)schema->type_count[entity] * PT_SPLITS,
                                            sizeof(pt_stamped_list));
    return out->cells && out->gains[PT_NODES] && out->gains[PT_EDGES] ? NULL : pt_out_of_memory();
}

pontis_error *pt_changes_new(const pt_manifest *manifest, const pt_partition *partitions, pt_changes **out) {
    pt_changes *changes = *out = malloc(sizeof *changes);
    if (!changes) return pt_out_of_memory();
    const pt_schema *schema = &manifest->schema;
    /* Queries never stop coming, so an update that waited for a gap between them might wait for ever. */
    *changes = (pt_changes){.manifest = manifest,
                            .edge_bytes =
                                schema->timed_edges ? sizeof(pt_added_edge) : offsetof(pt_added_edge, time),
                            .rows_per_node = pt_rows_per_node(schema),
                            .lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP};
    changes->classes = pt_arena_alloc(&changes->layout, schema->column_count, sizeof *changes->classes);
    changes->partitions =
        pt_arena_alloc(&changes->layout, manifest->partition_count, sizeof *changes->partitions);
    pontis_error *err = changes->classes && changes->partitions ? NULL : pt_out_of_memory();
    for (uint32_t p = 0; !err && p < manifest->partition_count; p++) {
        changes->partitions[p].number = p;
        if (pt_partition_is_loaded(&partitions[p]))
            err = make_partition(changes, &partitions[p], &changes->partitions[p]);
    }
    return err;
}

void pt_changes_free(pt_changes *changes) {
    if (!changes) return;
    pt_slab_free(&changes->memory);
    pt_arena_free(&changes->layout);
    pthread_rwlock_destroy(&changes->lock);
    free(changes);
}

uint32_t pt_changes_node_type(const pt_changes *changes, uint64_t handle) {
    return handle < changes->manifest->built[PT_NODES]
               ? pt_manifest_group_of(changes->manifest, PT_NODES, handle)->type
               : pt_changes_added_node(changes, handle)->head.tag;
}

pt_id pt_added_node_id(const pt_schema *schema, const pt_added_node *node) {
    const uint32_t space = schema->id_space_per_type ? node->head.tag : 0;
    return node->length ? (pt_id){.space = space, .length = node->length, .text = node->text}
                        : (pt_id){.space = space, .number = node->number};
}

const pt_added_node *pt_added_node_find(const pt_schema *schema, const pt_stamped_list *nodes, pt_id id,
                                        pt_stamp stamp) {
    const pt_added_node *node =
        nodes->count ? pt_stamped_find(nodes, sizeof *node, pt_id_hash(id) & PT_KEY_MASK, stamp) : NULL;
    for (; node; node = pt_stamped_earlier(nodes, sizeof *node, node)) {
        const pt_id other = pt_added_node_id(schema, node);
        if (other.space == id.space && other.length == id.length &&
            (id.length ? !memcmp(other.text, id.text, id.length) : other.number == id.number))
            break;
    }
    return node;
}

uint64_t pt_snapshot_find_node(pt_snapshot at, const pt_partition *directory, pt_id id) {
    const pt_manifest *manifest = at.changes->manifest;
    const pt_stamped_list *added = &at.changes->added_nodes;
    const pt_added_node *node = pt_added_node_find(&manifest->schema, added, id, at.stamp);
    const uint64_t handle = node ? manifest->built[PT_NODES] + pt_stamped_index(added, sizeof *node, node)
                                 : pt_partition_find_node(directory, manifest, id);
    return handle == PT_NO_NODE || pt_snapshot_node_removal(at, handle) ? PT_NO_NODE : handle;
}

pt_node pt_built_node(const pt_manifest *manifest, const pt_partition *partition, uint64_t handle) {
    const pt_group *group = pt_manifest_group_of(manifest, PT_NODES, handle);
    const pt_weight_tree *weights = &partition->node_weights;
    return (pt_node){
        group->type, group->split,
        pt_has_weights(weights) ? pt_tree_weight(weights, handle - partition->adjacency.first_node) : 1};
}

pt_id pt_built_node_id(const pt_manifest *manifest, const pt_partition *partition, uint64_t handle) {
    const uint64_t node = handle - partition->adjacency.first_node;
    uint64_t first = 0;
    pt_id id = {.space = manifest->schema.id_space_per_type
                             ? pt_manifest_group_of(manifest, PT_NODES, handle)->type
                             : 0,
                .length = (uint32_t)pt_ragged_row(&partition->id_texts, node, &first)};
    if (id.length)
        id.text = partition->id_texts.data + first;
    else
        id.number = partition->id_numbers[node];
    return id;
}

pt_node pt_snapshot_node(pt_snapshot at, uint64_t handle) {
    const pt_location node = pt_changes_locate(at.changes, PT_NODES, handle);
    const pt_node_state *state =
        pt_stamped_find(&node.partition->node_states, sizeof *state, node.index, at.stamp);
    if (state)
        return (pt_node){pt_changes_node_type(at.changes, handle), (pt_split)state->head.tag, state->weight};
    if (node.is_added) return (pt_node){pt_changes_node_type(at.changes, handle), PT_NO_SPLIT, 1};
    return pt_built_node(at.changes->manifest, node.partition->built, handle);
}

const pt_added_edge *pt_next_added_edge(pt_snapshot at, const pt_row_changes *row, const uint64_t *target,
                                        const pt_added_edge *edge) {
    const pt_stamped_list *added = &row->added;
    const size_t size = at.changes->edge_bytes;
    do {
        if (target && edge && edge->is_alone) return NULL;
        if (target) {
            edge = edge ? pt_stamped_earlier(added, size, edge)
                        : pt_stamped_find(added, size, *target, at.stamp);
        } else {
            const uint32_t end =
                edge ? pt_stamped_index(added, size, edge) : pt_stamped_count(added, size, at.stamp);
            edge = end ? pt_stamped_at(added, size, end - 1) : NULL;
        }
    } while (edge && edge->removed_at <= at.stamp);
    return edge;
}

pontis_error *pt_list_added_edges(pt_snapshot at, const pt_partition_changes *partition, uint64_t row,
                                  const uint64_t *target, pt_buffer *out) {
    const pt_row_changes *changed = pt_changes_row(partition, row);
    const pt_split split = (pt_split)(PT_TRAIN + row % at.changes->rows_per_node);
    pontis_error *err = NULL;
    for (const pt_added_edge *added = NULL;
         !err && (added = pt_next_added_edge(at, changed, target, added));) {
        const pt_edge edge = pt_gained_edge(at.changes, partition, added, split);
        err = pt_buffer_append(out, &edge, sizeof edge);
    }
    return err;
}

bool pt_snapshot_has_changed_row(pt_snapshot at, uint64_t handle) {
    const pt_location node = pt_changes_locate(at.changes, PT_NODES, handle);
    bool has_changed = node.is_added;
    for (size_t set = 0; !has_changed && set < at.changes->rows_per_node; set++) {
        const pt_row_changes *row =
            pt_changes_row(node.partition, node.index * at.changes->rows_per_node + set);
        has_changed = pt_stamped_count(&row->added, at.changes->edge_bytes, at.stamp) ||
                      pt_stamped_count(&row->removed, sizeof(pt_stamped), at.stamp);
    }
    return has_changed;
}

uint64_t pt_snapshot_degree(pt_snapshot at, const pt_partition_changes *partition, uint64_t node) {
    const pt_out_edges *built = &partition->built->adjacency;
    const pt_row_changes *row = pt_changes_row(partition, node * at.changes->rows_per_node);
    return (node < built->nodes ? pt_whole_row(built, node, &(pt_span){0}).size : 0) +
           pt_stamped_count(&row->added, at.changes->edge_bytes, at.stamp) -
           pt_stamped_count(&row->removed, sizeof(pt_stamped), at.stamp);
}

pt_edge pt_built_edge(const pt_changes *changes, const pt_partition *partition, uint64_t position) {
    const pt_out_edges *edges = &partition->adjacency;
    size_t set = 0;
    while (set + 1 < changes->rows_per_node &&
           position >= pt_index_at(edges->offsets, (set + 1) * edges->nodes))
        set++;
    return (pt_edge){.handle = edges->first_edge + position,
                     .target = pt_packed_at(edges->neighbors, position),
                     .time = edges->times ? edges->times[position] : PT_NO_TIME,
                     .weight =
                         pt_has_weights(&edges->weights) ? pt_tree_weight(&edges->weights, position) : 1,
                     .type = edges->types ? edges->types[position] : 0,
                     .split = (uint8_t)(PT_TRAIN + set)};
}

pt_edge pt_gained_edge(const pt_changes *changes, const pt_partition_changes *partition,
                       const pt_added_edge *edge, pt_split split) {
    return (pt_edge){.handle = pt_changes_handle(changes, PT_EDGES, partition->number,
                                                 partition->built->edges + edge->number),
                     .target = edge->head.key,
                     .time = changes->manifest->schema.timed_edges ? edge->time : PT_NO_TIME,
                     .weight = edge->weight,
                     .type = edge->head.tag,
                     .split = (uint8_t)split};
}

bool pt_snapshot_edge(pt_snapshot at, uint64_t handle, uint64_t *source, pt_edge *out) {
    const pt_changes *changes = at.changes;
    const pt_location edge = pt_changes_locate(changes, PT_EDGES, handle);
    const pt_partition_changes *partition = edge.partition;
    const pt_partition *built = partition->built;
    const size_t sets = changes->rows_per_node;
    if (!edge.is_added) {
        const uint64_t nodes = built->adjacency.nodes,
                       row = pt_row_of_position(&built->adjacency, sets, edge.index);
        *source = built->adjacency.first_node + row % nodes;
        *out = pt_built_edge(changes, built, edge.index);
        return !pt_is_removed(partition, pt_changes_row(partition, row % nodes * sets + row / nodes),
                              edge.index, at.stamp);
    }
    if (edge.index - built->edges >= partition->gained_edges) return false;
    const pt_edge_place place = partition->edge_places[edge.index - built->edges];
    const pt_added_edge *added = pt_added_edge_at(changes, pt_changes_row(partition, place.row), place.item);
    *source = pt_changes_handle(changes, PT_NODES, partition->number, place.row / sets);
    *out = pt_gained_edge(changes, partition, added, (pt_split)(PT_TRAIN + place.row % sets));
    return added->head.stamp <= at.stamp && at.stamp < added->removed_at;
}

const void *pt_snapshot_cell(pt_snapshot at, size_t column, uint64_t handle, uint64_t *count) {
    const pt_schema *schema = &at.changes->manifest->schema;
    const pt_entity entity = schema->columns[column].entity;
    const pt_location owner = pt_changes_locate(at.changes, entity, handle);
    const pt_changed_cell *cell =
        pt_stamped_find(&owner.partition->cells[column], sizeof *cell, owner.index, at.stamp);
    *count = cell ? cell->count : 0;
    if (cell || owner.is_added) return cell ? cell->values : NULL;
    const pt_partition *built = owner.partition->built;
    return pt_partition_cell(built, schema, column,
                             entity == PT_NODES ? owner.index : pt_edge_rank(built, column, owner.index),
                             count);
}

uint64_t pt_snapshot_count(pt_snapshot at, pt_entity entity, uint32_t partition, uint32_t type,
                           pt_split split) {
    const pt_stamped_list *gains = &at.changes->partitions[partition].gains[entity][type * PT_SPLITS + split];
    const uint32_t seen = pt_stamped_count(gains, sizeof(pt_group_gain), at.stamp);
    const int64_t gain =
        seen ? ((const pt_group_gain *)pt_stamped_at(gains, sizeof(pt_group_gain), seen - 1))->gain : 0;
    return pt_manifest_group(at.changes->manifest, entity, partition, type, split).count + (uint64_t)gain;
}
