#include "graph_engine/updates/apply.h"

#include <float.h>

#include "graph_engine/updates/in_edges.h"
#include "graph_engine/updates/pair_index.h"

#define WORN_ROW 10000 /* removed edges, if they are also nine in ten */
#define ROWS_AHEAD 6
#define STEPS_BETWEEN_PAUSES 4096

typedef struct {
    pt_changes *changes;
    const pt_schema *schema;
    pt_snapshot now; /* with what the batch has done so far */
    const pt_update_batch *batch;
    size_t max_bytes, steps;
    pt_buffer spans, found;  /* `found` has a pt_edge for each that find_edges() has met */
    pt_cell_encoder encoder; /* every shard encodes every row, to number classes alike */
} writer;

static pt_stamped head_of(const writer *w, uint64_t key, uint32_t tag) {
    return (pt_stamped){.key = key, .tag = (uint16_t)tag, .stamp = w->now.stamp};
}

static pontis_error *push(const writer *w, pt_stamped_list *list, const void *item, size_t size) {
    return pt_stamped_push(list, item, size, &w->changes->memory);
}

/* What it gains is zero. */
static void *grow(const writer *w, void *array, size_t bytes, size_t new_bytes) {
    char *grown = pt_slab_grow(&w->changes->memory, array, bytes, new_bytes);
    if (grown) memset(grown + bytes, 0, new_bytes - bytes);
    return grown;
}

/* A copy that lasts as long as the changes, with a NUL after it. */
static const void *keep(const writer *w, const void *data, size_t bytes) {
    void *copy = grow(w, NULL, 0, bytes + 1);
    return copy ? memcpy(copy, data, bytes) : NULL;
}

static pontis_error *end_step(writer *w) {
    if (w->changes->memory.bytes > w->max_bytes)
        return PT_ERROR(PT_ELIMIT, "the updates take more than %s", pt_bytes_text(w->max_bytes).text);
    if (++w->steps % STEPS_BETWEEN_PAUSES) return NULL;
    pthread_rwlock_unlock(&w->changes->lock);
    pthread_rwlock_wrlock(&w->changes->lock);
    return NULL;
}

static pontis_error *count(const writer *w, pt_partition_changes *partition, pt_entity entity, uint32_t type,
                           pt_split split, int64_t gain) {
    pt_stamped_list *gains = &partition->gains[entity][type * PT_SPLITS + split];
    pt_group_gain *last = gains->count ? pt_stamped_at(gains, sizeof *last, gains->count - 1) : NULL;
    if (!last || last->head.stamp != w->now.stamp)
        return push(w, gains, &(pt_group_gain){head_of(w, 0, 0), (last ? last->gain : 0) + gain},
                    sizeof *last);
    last->gain += gain;
    return NULL;
}

/* Cells */

static pontis_error *number_class(void *context, size_t column, const char *name, uint64_t *out) {
    const writer *w = context;
    pt_stamped_list *classes = &w->changes->classes[column];
    pontis_error *err = pt_classes_list(classes, &w->schema->columns[column], &w->changes->memory);
    *out = pt_class_find(classes, name);
    if (err || *out != PT_NO_ITEM) return err;
    *out = classes->count;
    name = keep(w, name, strlen(name));
    return name ? pt_class_add(classes, name, w->now.stamp, &w->changes->memory) : pt_out_of_memory();
}

static bool holds_cell(const writer *w, uint64_t handle, const pt_update_cell *cell) {
    uint64_t count = 0;
    const void *values = pt_snapshot_cell(w->now, cell->column, handle, &count);
    return pt_cell_holds(w->schema, cell, values, count);
}

static pontis_error *store_cells(const writer *w, pt_entity entity, uint64_t handle) {
    const pt_location owner = pt_changes_locate(w->changes, entity, handle);
    const pt_update_cell *cells = w->encoder.cells.data;
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < w->encoder.cells.size / sizeof *cells; i++) {
        if (holds_cell(w, handle, &cells[i])) continue;
        const pt_changed_cell stored = {
            head_of(w, owner.index, 0), cells[i].count,
            cells[i].values ? keep(w, cells[i].values, pt_cell_bytes(w->schema, &cells[i])) : NULL};
        err = cells[i].values && !stored.values
                  ? pt_out_of_memory()
                  : push(w, &owner.partition->cells[cells[i].column], &stored, sizeof stored);
    }
    return err;
}

/* Edges */

static pontis_error *open_row(const writer *w, pt_location node, pt_split split, pt_edge_place *place,
                              pt_row_changes **out) {
    const uint64_t row = node.index * w->changes->rows_per_node + (split - PT_TRAIN),
                   block = row / node.partition->block_rows;
    if (row > UINT32_MAX) return PT_ERROR(PT_ELIMIT, "a partition has too many nodes to be updated");
    pt_partition_changes *partition = node.partition;
    if (block >= partition->block_count) {
        const size_t count = block + block / 4 + 1;
        void *blocks = grow(w, (void *)partition->blocks, partition->block_count * sizeof(void *),
                            count * sizeof(void *));
        if (!blocks) return pt_out_of_memory();
        partition->blocks = (pt_row_changes **)blocks;
        partition->block_count = count;
    }
    pt_row_changes **rows = &partition->blocks[block];
    if (!*rows) *rows = grow(w, NULL, 0, partition->block_rows * sizeof **rows);
    if (!*rows) return pt_out_of_memory();
    *out = *rows + row % partition->block_rows;
    *place = (pt_edge_place){(uint32_t)row, (*out)->added.count};
    return NULL;
}

/* A span of edges to one target rises by time, so those of the wanted time end it. */
static pontis_error *find_built(writer *w, pt_location node, size_t set, const uint64_t *target,
                                const int64_t *time) {
    const pt_partition *built = node.partition->built;
    const pt_row_changes *row = pt_changes_row(node.partition, node.index * w->changes->rows_per_node + set);
    const int64_t cutoff = time && *time < INT64_MAX ? *time + 1 : 0;
    const pt_row_filter filter = {
        .row_sets = 1U << set, .target = target, .cutoff = time && *time < INT64_MAX ? &cutoff : NULL};
    pt_row stored = {0};
    pontis_error *err = pt_row_select(&built->adjacency, node.index, &filter, &w->spans, &stored);
    for (size_t s = 0; s < stored.span_count; s++)
        for (uint64_t position = stored.spans[s].end; !err && position-- > stored.spans[s].begin;) {
            if (time && built->adjacency.times[position] != *time) break;
            if (pt_is_removed(node.partition, row, position, w->now.stamp)) continue;
            const pt_edge edge = pt_built_edge(w->changes, built, position);
            err = pt_buffer_append(&w->found, &edge, sizeof edge);
        }
    return err;
}

/* Lists in `found` a node's edges of all splits: those to `target`, unless that is NULL. With `like`, it may
 * leave out those of another time, or without times those of another weight. */
static pontis_error *find_edges(writer *w, pt_location node, const uint64_t *target, const pt_edge *like) {
    pontis_error *err = NULL;
    w->found.size = 0;
    for (size_t set = 0; !err && set < w->changes->rows_per_node; set++) {
        const uint64_t row = node.index * w->changes->rows_per_node + set;
        if (!node.is_added)
            err = find_built(w, node, set, target, like && w->schema->timed_edges ? &like->time : NULL);
        if (!err)
            err = like ? pt_pair_index_find(w->now, node.partition, (uint32_t)row, like, &w->found)
                       : pt_list_added_edges(w->now, node.partition, row, target, &w->found);
    }
    return err;
}

static pontis_error *set_latest_time(const writer *w, pt_partition_changes *partition, pt_split split,
                                     int64_t time) {
    pt_stamped_list *times = &partition->latest_times[split];
    const pt_latest_time latest = {head_of(w, 0, 0), time};
    if (!times->count || times->last != w->now.stamp) return push(w, times, &latest, sizeof latest);
    *(pt_latest_time *)pt_stamped_at(times, sizeof latest, times->count - 1) = latest;
    return NULL;
}

/* It ends at an edge that is as late as the one that has gone. */
static pontis_error *find_latest_time(const writer *w, pt_partition_changes *partition, pt_split split) {
    const int64_t before = pt_snapshot_latest_time(w->now, partition->number, split);
    int64_t latest = PT_NO_TIME;
    for (size_t number = partition->gained_edges; number-- && latest < before;) {
        const pt_edge_place place = partition->edge_places[number];
        if (place.row % w->changes->rows_per_node != (size_t)(split - PT_TRAIN)) continue;
        const pt_added_edge *edge =
            pt_added_edge_at(w->changes, pt_changes_row(partition, place.row), place.item);
        if (edge->removed_at == PT_NEVER) latest = PT_MAX(latest, edge->time);
    }
    return latest == before ? NULL : set_latest_time(w, partition, split, latest);
}

static pontis_error *mend_latest_times(const writer *w) {
    pontis_error *err = NULL;
    for (uint32_t p = 0; !err && p < w->changes->manifest->partition_count; p++) {
        pt_partition_changes *partition = &w->changes->partitions[p];
        for (pt_split split = PT_TRAIN; !err && partition->has_lost_latest && split < PT_SPLITS; split++)
            err = find_latest_time(w, partition, split);
        partition->has_lost_latest = false;
    }
    return err;
}

static pontis_error *remove_edge(const writer *w, pt_location source, const pt_edge *edge) {
    pt_partition_changes *partition = source.partition;
    const pt_location at = pt_changes_locate(w->changes, PT_EDGES, edge->handle);
    const size_t words = partition->built->edges / 64 + 1;
    if (!partition->removed_bits) partition->removed_bits = grow(w, NULL, 0, words * sizeof(uint64_t));
    if (!partition->removed_bits) return pt_out_of_memory();
    pt_row_changes *row = NULL;
    const pt_stamped removal = head_of(w, at.is_added ? PT_KEY_MASK : at.index, 0);
    pontis_error *err = open_row(w, source, edge->split, &(pt_edge_place){0}, &row);
    if (!err) err = push(w, &row->removed, &removal, sizeof removal);
    if (err || !row) return err;
    const pt_out_edges *edges = &partition->built->adjacency;
    pt_span built = {0};
    if (!source.is_added) pt_whole_row(edges, (edge->split - PT_TRAIN) * edges->nodes + source.index, &built);
    const uint32_t item = at.is_added ? partition->edge_places[at.index - partition->built->edges].item : 0;
    row->removed_hint |= UINT64_C(1) << ((at.is_added ? built.end + item : at.index) - built.begin) % 64;
    const uint64_t left = built.end - built.begin + row->added.count - row->removed.count;
    w->changes->has_worn_row |= row->removed.count >= WORN_ROW && row->removed.count / 9 >= left;
    partition->has_lost_added |= at.is_added;
    partition->has_lost_latest |=
        at.is_added && edge->time != PT_NO_TIME &&
        edge->time == pt_snapshot_latest_time(w->now, partition->number, edge->split);
    if (at.is_added)
        pt_added_edge_at(w->changes, row, item)->removed_at = w->now.stamp;
    else
        partition->removed_bits[at.index / 64] |= UINT64_C(1) << at.index % 64;
    return count(w, partition, PT_EDGES, edge->type, edge->split, -1);
}

/* What a row of `remove_edges` means for the stored edges in one of its directions. Without a type it names
 * what an import would have been given, and so none that --reverse added. */
static bool is_named(const pt_schema *schema, uint32_t named, uint32_t type, bool is_mirror) {
    const pt_type *types = schema->types[PT_EDGES];
    if (is_mirror) type = types[type].reverse;
    return type != PT_NO_TYPE && (named == PT_NO_TYPE ? !types[type].added : type == named);
}

static pontis_error *remove_named_edges(writer *w, const pt_update_row *row) {
    pontis_error *err = NULL;
    for (size_t from = 0; !err && from < 2; from++) {
        const pt_location source = pt_changes_locate(w->changes, PT_NODES, row->handles[from]);
        if (!source.partition->built || (from && w->schema->types[PT_EDGES][0].reverse == PT_NO_TYPE))
            continue;
        const pt_edge like = {.target = row->handles[!from], .time = row->time};
        err = find_edges(w, source, &like.target, row->has_time && w->schema->timed_edges ? &like : NULL);
        const pt_edge *found = w->found.data;
        for (size_t i = 0; !err && i < w->found.size / sizeof *found; i++)
            if (is_named(w->schema, row->type, found[i].type, from) &&
                (!row->has_time || found[i].time == row->time) &&
                (!row->has_split || found[i].split == PT_MAX(row->split, PT_TRAIN)))
                err = remove_edge(w, source, &found[i]);
    }
    return err;
}

static pontis_error *append_edge(const writer *w, pt_location source, const pt_edge *edge) {
    pt_partition_changes *partition = source.partition;
    const size_t number = partition->gained_edges;
    if (number == partition->edge_room) {
        const size_t room = number + number / 4 + 1;
        pt_edge_place *places =
            grow(w, partition->edge_places, number * sizeof *places, room * sizeof *places);
        if (!places) return pt_out_of_memory();
        partition->edge_places = places;
        partition->edge_room = room;
    }
    if (number == INT32_MAX) return PT_ERROR(PT_ELIMIT, "a partition has gained too many edges");
    pt_edge_place place = {0};
    pt_row_changes *row = NULL;
    pontis_error *err = open_row(w, source, edge->split, &place, &row);
    if (err) return err;
    const pt_added_edge added = {.head = head_of(w, edge->target, edge->type),
                                 .removed_at = PT_NEVER,
                                 .number = (uint32_t)number,
                                 .is_alone = row->removed.count &&
                                             !pt_next_added_edge(w->now, row, &edge->target, NULL),
                                 .weight = edge->weight,
                                 .time = edge->time};
    err = push(w, &row->added, &added, w->changes->edge_bytes);
    const bool is_searched =
        w->schema->timed_edges || w->schema->types[PT_EDGES][edge->type].reverse == edge->type;
    if (!err && is_searched) err = pt_pair_index_add(w->changes, partition, place);
    if (!err) partition->edge_places[partition->gained_edges++] = place;
    if (!err && edge->time > pt_snapshot_latest_time(w->now, partition->number, edge->split))
        err = set_latest_time(w, partition, edge->split, edge->time);
    if (!err) err = count(w, partition, PT_EDGES, edge->type, edge->split, 1);
    if (err || !w->encoder.cells.size) return err;
    return store_cells(
        w, PT_EDGES,
        pt_changes_handle(w->changes, PT_EDGES, partition->number, partition->built->edges + number));
}

/* The row's own cell in a column, or a missing one. */
static pt_update_cell cell_in(const writer *w, uint32_t column) {
    const pt_update_cell *cells = w->encoder.cells.data;
    size_t i = w->encoder.cells.size / sizeof *cells;
    while (i && cells[i - 1].column != column) i--;
    return i ? cells[i - 1] : (pt_update_cell){.column = column};
}

static bool is_column_of(const pt_column *column, const pt_edge *edge) {
    return column->entity == PT_EDGES && column->type == edge->type;
}

static bool is_equal(const writer *w, const pt_edge *stored, const pt_edge *edge) {
    bool equal = stored->time == edge->time && stored->weight == edge->weight;
    for (uint32_t c = 0; equal && c < w->schema->column_count; c++) {
        if (!is_column_of(&w->schema->columns[c], edge)) continue;
        const pt_update_cell cell = cell_in(w, c);
        equal = holds_cell(w, stored->handle, &cell);
    }
    return equal;
}

/* As --merge_edges does: the weights add up, and the earlier of the two gives the rest. */
static pontis_error *merge_into(writer *w, pt_location source, const pt_edge *stored, pt_edge *edge) {
    edge->weight = (float)PT_MIN((double)edge->weight + stored->weight, FLT_MAX);
    pontis_error *err = remove_edge(w, source, stored);
    if (edge->time < stored->time) return err;
    edge->time = stored->time;
    w->encoder.cells.size = 0;
    for (uint32_t c = 0; !err && c < w->schema->column_count; c++) {
        if (!is_column_of(&w->schema->columns[c], edge)) continue;
        uint64_t values = 0;
        pt_update_cell cell = {.column = c, .values = pt_snapshot_cell(w->now, c, stored->handle, &values)};
        cell.count = (uint32_t)values;
        err = pt_buffer_append(&w->encoder.cells, &cell, sizeof cell);
    }
    return err;
}

/* Latest first, and otherwise in an order that their contents alone decide. A compaction changes the order in
 * which they are stored, and builds must round the same sum and keep the same cells. */
static int compare_for_merging(const void *left, const void *right, void *context) {
    const writer *w = context;
    const pt_edge *a = left, *b = right;
    if (a->type != b->type) return a->type - b->type;
    if (a->time != b->time) return a->time < b->time ? 1 : -1;
    int order = (a->weight < b->weight) - (a->weight > b->weight);
    for (uint32_t c = 0; !order && c < w->schema->column_count; c++) {
        if (!is_column_of(&w->schema->columns[c], a)) continue;
        uint64_t a_count = 0, b_count = 0;
        const void *a_values = pt_snapshot_cell(w->now, c, a->handle, &a_count),
                   *b_values = pt_snapshot_cell(w->now, c, b->handle, &b_count);
        if (!a_values || !b_values)
            order = !b_values - !a_values;
        else if (a_count != b_count)
            order = a_count < b_count ? 1 : -1;
        else
            order = memcmp(b_values, a_values, a_count * pt_column_value_size(&w->schema->columns[c]));
    }
    return order;
}

/* Both directions of an edge meet the same edges in their rows, so their shards decide alike. */
static pontis_error *add_direction(writer *w, const pt_update_row *row, size_t from, uint32_t type) {
    const pt_location source = pt_changes_locate(w->changes, PT_NODES, row->handles[from]);
    pontis_error *err = pt_encode_cells(&w->encoder, row, type);
    if (err || !source.partition->built) return err;
    pt_edge edge = {.target = row->handles[!from],
                    .time = row->time,
                    .weight = row->weight,
                    .type = (uint16_t)type,
                    .split = row->split};
    const bool is_undirected = w->schema->types[PT_EDGES][type].reverse == type;
    w->found.size = 0;
    if (is_undirected || w->batch->merge_edges)
        err = find_edges(w, source, &edge.target, w->batch->merge_edges ? NULL : &edge);
    if (w->batch->merge_edges && w->found.size > sizeof edge)
        qsort_r(w->found.data, w->found.size / sizeof edge, sizeof edge, compare_for_merging, w);
    const pt_edge *found = w->found.data;
    for (size_t i = 0; !err && i < w->found.size / sizeof *found; i++) {
        if (found[i].type != type || found[i].split != edge.split) continue;
        if (w->batch->merge_edges)
            err = merge_into(w, source, &found[i], &edge);
        else if (is_equal(w, &found[i], &edge))
            return NULL;
    }
    return err ? err : append_edge(w, source, &edge);
}

static pontis_error *add_edge(writer *w, const pt_update_row *row) {
    const uint32_t reverse = pt_reverse_type(w->schema, row);
    pontis_error *err = add_direction(w, row, 0, row->type);
    return err || reverse == PT_NO_TYPE ? err : add_direction(w, row, 1, reverse);
}

/* Nodes */

static pontis_error *remove_node(writer *w, const pt_stamped *removal) {
    const pt_location node = pt_changes_locate(w->changes, PT_NODES, removal->key);
    pontis_error *err =
        push(w, &w->changes->removed_nodes, &(pt_stamped){removal->key, 0, w->now.stamp}, sizeof *removal);
    if (err || !node.partition->built) return err;
    const pt_node was = pt_snapshot_node(w->now, removal->key);
    err = count(w, node.partition, PT_NODES, was.type, was.split, -1);
    if (!err) err = find_edges(w, node, NULL, NULL);
    for (size_t i = 0; !err && i < w->found.size / sizeof(pt_edge); i++) {
        err = remove_edge(w, node, (const pt_edge *)w->found.data + i);
        if (!err) err = end_step(w);
    }
    return err;
}

static pontis_error *remove_edges_to(writer *w, const pt_stamped_list *nodes) {
    pt_buffer handles = {0};
    /* Only this thread writes, so the search needs no lock. */
    pthread_rwlock_unlock(&w->changes->lock);
    pontis_error *err = pt_find_in_edges(w->changes, nodes, &handles);
    pthread_rwlock_wrlock(&w->changes->lock);
    for (size_t i = 0; !err && i < handles.size / sizeof(uint64_t); i++) {
        uint64_t source = 0;
        pt_edge edge;
        if (pt_snapshot_edge(w->now, ((const uint64_t *)handles.data)[i], &source, &edge))
            err = remove_edge(w, pt_changes_locate(w->changes, PT_NODES, source), &edge);
        if (!err) err = end_step(w);
    }
    pt_buffer_free(&handles);
    return err;
}

static pontis_error *add_node(const writer *w, pt_added_node node) {
    const pt_location at = pt_changes_locate(w->changes, PT_NODES, pt_snapshot_node_limit(w->now));
    node.head.stamp = w->now.stamp;
    if (node.length && !(node.text = keep(w, node.text, node.length))) return pt_out_of_memory();
    pontis_error *err = push(w, &w->changes->added_nodes, &node, sizeof node);
    return err || !at.partition->built ? err
                                       : count(w, at.partition, PT_NODES, node.head.tag, PT_NO_SPLIT, 1);
}

static pontis_error *put_node(writer *w, const pt_update_row *row) {
    const pt_location node = pt_changes_locate(w->changes, PT_NODES, row->handles[0]);
    pontis_error *err = pt_encode_cells(&w->encoder, row, row->type);
    if (err || !node.partition->built) return err;
    const pt_node was = pt_snapshot_node(w->now, row->handles[0]);
    const pt_split split = row->has_split ? row->split : was.split;
    const pt_node_state state = {head_of(w, node.index, split), row->has_weight ? row->weight : was.weight};
    if (split != was.split || state.weight != was.weight)
        err = push(w, &node.partition->node_states, &state, sizeof state);
    if (!err && split != was.split) err = count(w, node.partition, PT_NODES, was.type, was.split, -1);
    if (!err && split != was.split) err = count(w, node.partition, PT_NODES, was.type, split, 1);
    return err ? err : store_cells(w, PT_NODES, row->handles[0]);
}

/* A row of edges waits for memory several times over, so each is asked for some rows ahead. */
static void prefetch_rows(const writer *w, pt_update_table table, size_t row) {
    const bool searches =
        table == PT_REMOVE_EDGES || w->batch->merge_edges || w->schema->types[PT_EDGES][0].reverse == 0;
    for (size_t depth = 0; depth < 2; depth++) {
        const size_t later = row + (2 - depth) * ROWS_AHEAD;
        const size_t ends = later >= pt_update_row_count(w->batch, table)         ? 0
                            : w->schema->types[PT_EDGES][0].reverse == PT_NO_TYPE ? 1
                                                                                  : 2;
        for (size_t end = 0; end < ends; end++) {
            const pt_location node = pt_changes_locate(
                w->changes, PT_NODES, pt_update_row_at(w->batch, table, later)->handles[end]);
            if (!node.partition->built) continue;
            const pt_row_changes *changed =
                pt_changes_row(node.partition, node.index * w->changes->rows_per_node);
            const pt_out_edges *edges = &node.partition->built->adjacency;
            if (!depth) pt_prefetch(changed);
            if (depth && changed->added.count)
                pt_prefetch(pt_added_edge_at(w->changes, changed, changed->added.count - 1));
            if (depth && changed->removed.count) pt_prefetch(changed->removed.items);
            if (!searches || node.is_added) continue;
            pt_span span = {0};
            if (!depth) pt_prefetch_offsets(edges, node.index);
            if (depth && pt_whole_row(edges, node.index, &span).size)
                pt_packed_prefetch(edges->neighbors, (span.begin + span.end) / 2);
        }
    }
}

static pontis_error *apply_rows(writer *w, pt_update_table table,
                                pontis_error *(*apply)(writer *, const pt_update_row *)) {
    pontis_error *err = NULL;
    for (size_t row = 0; !err && row < pt_update_row_count(w->batch, table); row++) {
        if (table != PT_PUT_NODES) prefetch_rows(w, table, row);
        err = apply(w, pt_update_row_at(w->batch, table, row));
        if (!err) err = end_step(w);
    }
    return err;
}

pontis_error *pt_changes_apply(pt_changes *changes, pt_stamp stamp, const pt_update_batch *batch,
                               const pt_update_plan *plan, size_t max_bytes) {
    writer w = {.changes = changes,
                .schema = &changes->manifest->schema,
                .now = {changes, stamp},
                .batch = batch,
                .max_bytes = max_bytes,
                .encoder = {.schema = &changes->manifest->schema,
                            .batch = batch,
                            .number_class = number_class,
                            .context = &w}};
    const pt_stamped_list *removed = &plan->removed_nodes, *added = &plan->added_nodes;
    pthread_rwlock_wrlock(&changes->lock);
    pontis_error *err = apply_rows(&w, PT_REMOVE_EDGES, remove_named_edges);
    for (uint32_t i = 0; !err && i < removed->count; i++)
        err = remove_node(&w, pt_stamped_at(removed, sizeof(pt_stamped), i));
    if (!err && removed->count) err = remove_edges_to(&w, removed);
    for (uint32_t i = 0; !err && i < added->count; i++)
        err = add_node(&w, *(const pt_added_node *)pt_stamped_at(added, sizeof(pt_added_node), i));
    if (!err) err = apply_rows(&w, PT_PUT_NODES, put_node);
    if (!err) err = apply_rows(&w, PT_ADD_EDGES, add_edge);
    if (!err) err = mend_latest_times(&w);
    if (!err && plan->rewrites_nodes)
        err = push(&w, &changes->rewrites, &(pt_stamped){.stamp = stamp}, sizeof(pt_stamped));
    pthread_rwlock_unlock(&changes->lock);
    pt_buffer_free(&w.spans);
    pt_buffer_free(&w.found);
    pt_cell_encoder_free(&w.encoder);
    return err;
}
