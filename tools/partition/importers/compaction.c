/* The old build is mapped, and the log is replayed over it as a server would. Nodes and edges then go to the
 * builder by their ids, like any other input, so nothing here takes memory for each node of the build. */
#include "tools/partition/importers/compaction.h"

#include <xxhash.h>

#include "client/queries/time_split.h"
#include "common/base/clock.h"
#include "common/cli/progress.h"
#include "tools/partition/importers/kept_placement.h"
#include "tools/partition/importers/placement_file.h"

#define NODES_PER_STEP 4096
#define BATCH_BYTES ((size_t)1 << 20)

struct pt_compaction {
    pt_partition_settings *settings;
    pt_builder *builder;
    pt_manifest *manifest;
    pt_partition *partitions;
    pt_follower *follower;
    pt_changes *no_changes; /* what `at` reads if the version is the build's own */
    pt_snapshot at;
    uint64_t node_limit;
    uint32_t *added_places; /* NULL unless nodes keep their partitions */

    pt_schema schema; /* with the classes that the updates have added */
    /* The columns of each type, as lists that end in PT_ABSENT_COLUMN. */
    uint32_t *first_column[PT_ENTITIES], *next_column;
    pt_buffer batches;
    pt_progress progress;
    pt_arena memory;
};

static pontis_error *map_partition(void *context, size_t number, size_t lane) {
    (void)lane;
    pt_compaction *self = context;
    return pt_partition_load(self->settings->compact, self->manifest, (uint32_t)number, true,
                             &self->partitions[number]);
}

static pontis_error *map_build(pt_compaction *self) {
    pontis_error *err = pt_manifest_load(self->settings->compact, &self->manifest);
    if (err) return err;
    const size_t count = self->manifest->partition_count;
    self->partitions = pt_arena_alloc(&self->memory, count, sizeof *self->partitions);
    return self->partitions ? pt_try_each(pt_builder_pool(self->builder), count, map_partition, self)
                            : pt_out_of_memory();
}

static pontis_error *choose_placement(const pt_compaction *self) {
    pt_build_options *build = &self->settings->build;
    const size_t before = self->manifest->partition_count;
    if (!build->num_partitions) build->num_partitions = before;
    if (!build->placement && pt_has_hashed_placement(self->manifest, self->partitions))
        build->placement = "hash";
    if (build->placement || build->num_partitions == before) return NULL;
    return PT_ERROR(PT_EINVAL,
                    "%s was placed in %zu partitions by locality or by a file, so --num_partitions %zu needs "
                    "--placement hash, locality or FILE",
                    self->settings->compact, before, build->num_partitions);
}

/* Which types have gained edges with a time, and which without. */
static void mark_gained_edges(pt_snapshot at, bool *timed, bool *untimed) {
    const pt_manifest *manifest = at.changes->manifest;
    pt_snapshot_lock(at);
    for (uint32_t p = 0; p < manifest->partition_count; p++)
        for (size_t i = 0; i < at.changes->partitions[p].gained_edges; i++) {
            const uint64_t index = manifest->partitions[p].count[PT_EDGES] + i;
            uint64_t source;
            pt_edge edge;
            if (pt_snapshot_edge(at, pt_changes_handle(at.changes, PT_EDGES, p, index), &source, &edge))
                (edge.time == PT_NO_TIME ? untimed : timed)[edge.type] = true;
        }
    pt_snapshot_unlock(at);
}

static pontis_error *note_untimed_edges(pt_compaction *self, pontis_graph *old) {
    const size_t count = self->manifest->schema.type_count[PT_EDGES];
    bool **noted = &self->settings->build.import.splits.gained_untimed;
    bool *timed = pt_arena_alloc(&self->memory, count, sizeof *timed);
    bool *untimed = pt_arena_alloc(&self->memory, count, sizeof *untimed);
    if (!timed || !untimed) return pt_out_of_memory();
    mark_gained_edges(self->at, timed, untimed);
    pontis_error *err = NULL;
    for (uint32_t type = 0; !err && type < count; type++) {
        if (untimed[type] && !timed[type]) err = pt_type_has_times(old, type, &timed[type]);
        untimed[type] = (untimed[type] && timed[type]) || (*noted && (*noted)[type]);
    }
    if (memchr(untimed, true, count)) *noted = untimed;
    return err;
}

/* Once the updates are mixed in, nothing else would tell that the old build was split by time, or which edges
 * without a time are not the import's. */
static pontis_error *note_time_splits(pt_compaction *self) {
    pt_short_text version;
    snprintf(version.text, sizeof version.text, "%" PRIu64, self->manifest->version);
    const pt_update_settings *updates = &self->settings->updates;
    const char *const settings[][2] = {{"data_dir", self->settings->compact},
                                       {"graph_version", version.text},
                                       {"update_log", updates->log},
                                       {"kafka_config", updates->kafka_config},
                                       {"mmap", "true"},
                                       {"threads", "1"}};
    pontis_conf *conf = NULL;
    pontis_graph *old = NULL;
    pontis_error *err = pontis_conf_new(&conf);
    for (size_t i = 0; !err && i < PT_COUNT(settings); i++)
        if (settings[i][1]) err = pontis_conf_set(conf, settings[i][0], settings[i][1]);
    if (!err) err = pontis_graph_open(conf, &old);
    if (!err) err = pt_note_time_splits(old, &self->memory, &self->settings->build.import.splits);
    if (!err && self->manifest->schema.timed_edges) err = note_untimed_edges(self, old);
    pontis_graph_close(old);
    pontis_conf_free(conf);
    return err;
}

static bool has_times(const pt_schema *schema) {
    return schema->timed_edges || pt_schema_columns_named(schema, PT_NODES, PT_TIME_COLUMN).count;
}

/* The fingerprint would not do, since the graph may be the very one that the old lineage began with. */
static pt_graph_ancestry begin_lineage(const pt_manifest *old) {
    const uint64_t facts[] = {old->fingerprint, (uint64_t)pt_wall_micros()};
    const uint64_t lineage = XXH3_64bits(facts, sizeof facts) | 1;
    return (pt_graph_ancestry){.origin = {.lineage = lineage, .history = lineage},
                               .built_after = old->built_at};
}

/* Applies the updates, and notes where in the log the new build stands. */
static pontis_error *replay_log(pt_compaction *self, pt_log_handover *handover) {
    pt_partition_settings *settings = self->settings;
    const pt_manifest *manifest = self->manifest;
    uint64_t version = settings->graph_version;
    pontis_error *err =
        pt_follower_open(settings->compact, manifest, self->partitions, &settings->updates, &self->follower);
    if (err) return err;
    const char *log = pt_follower_state_of(self->follower).log;
    const pt_path usual = pt_path_join(pt_path_resolve(settings->compact).text, PT_UPDATE_FOLDER);
    if (settings->updates.log || manifest->origin.log || strcmp(log, usual.text) != 0)
        settings->build.update_log = settings->new_log ? NULL : log;
    if (!settings->new_log) err = pt_log_handover_expect(handover, log);
    if (!err) err = pt_follower_reach(self->follower, PT_LOG_TIMEOUT, &version);
    if (err && err->code == PT_ELIMIT) {
        const pt_follower_state state = pt_follower_state_of(self->follower);
        pt_error_free(err);
        return PT_ERROR(PT_ELIMIT,
                        "the updates after version %" PRIu64 " do not fit in %s: raise --update_memory, or "
                        "compact in steps, first with --graph_version %" PRIu64,
                        state.version, pt_bytes_text(state.max_bytes).text, state.version);
    }
    if (!err) err = pt_follower_save_batches(self->follower, version, &self->batches);
    if (err) return err;
    settings->build.ancestry =
        (pt_graph_ancestry){.origin = {.lineage = manifest->origin.lineage,
                                       .version = version,
                                       .history = pt_follower_entry(self->follower, version).hash,
                                       .batch_count = self->batches.size / sizeof(pt_applied_batch)},
                            .batches = {self->batches.data, self->batches.size},
                            .built_after = manifest->built_at};
    settings->graph_version = version;
    if (settings->new_log) settings->build.ancestry = begin_lineage(manifest);
    settings->build.import = manifest->import;
    self->at = pt_follower_snapshot(self->follower, version);
    if (self->at.changes) return has_times(&manifest->schema) ? note_time_splits(self) : NULL;
    err = pt_changes_new(manifest, self->partitions, &self->no_changes);
    self->at.changes = self->no_changes;
    return err;
}

static pontis_error *add_new_classes(pt_compaction *self, size_t number) {
    pt_column *column = &self->schema.columns[number];
    const pt_stamped_list *classes = &self->at.changes->classes[number];
    const uint32_t count = pt_stamped_count(classes, sizeof(pt_class), self->at.stamp);
    if (count <= column->class_count) return NULL;
    column->classes = (const char **)pt_arena_alloc(&self->memory, count, sizeof *column->classes);
    if (!column->classes) return pt_out_of_memory();
    column->class_count = count;
    for (uint32_t i = 0; i < count; i++)
        column->classes[i] = ((const pt_class *)pt_stamped_at(classes, sizeof(pt_class), i))->name;
    return NULL;
}

static pontis_error *make_schema(pt_compaction *self) {
    const pt_schema *built = &self->manifest->schema;
    pt_schema *schema = &self->schema;
    *schema = *built;
    schema->columns = pt_arena_alloc(&self->memory, built->column_count, sizeof *schema->columns);
    self->next_column = pt_arena_alloc(&self->memory, built->column_count, sizeof(uint32_t));
    for (pt_entity entity = 0; entity < PT_ENTITIES; entity++) {
        self->first_column[entity] =
            pt_arena_alloc(&self->memory, built->type_count[entity], sizeof(uint32_t));
        if (!self->first_column[entity] || !self->next_column || !schema->columns) return pt_out_of_memory();
        for (uint32_t t = 0; t < built->type_count[entity]; t++)
            self->first_column[entity][t] = PT_ABSENT_COLUMN;
    }
    pontis_error *err = NULL;
    for (uint32_t c = (uint32_t)built->column_count; !err && c--;) {
        uint32_t *first = &self->first_column[built->columns[c].entity][built->columns[c].type];
        schema->columns[c] = built->columns[c];
        self->next_column[c] = *first;
        *first = c;
        err = add_new_classes(self, c);
    }
    return err;
}

PT_INLINE pt_id id_of(const pt_compaction *self, uint64_t handle) {
    const pt_manifest *manifest = self->manifest;
    if (handle >= manifest->built[PT_NODES])
        return pt_added_node_id(&manifest->schema, pt_changes_added_node(self->at.changes, handle));
    return pt_built_node_id(manifest, &self->partitions[pt_partition_of(&manifest->maps[PT_NODES], handle)],
                            handle);
}

PT_INLINE pontis_error *pack_cells(const pt_compaction *self, pt_entity entity, uint32_t type,
                                   uint64_t handle, pt_buffer *packed) {
    pontis_error *err = NULL;
    for (uint32_t c = self->first_column[entity][type]; !err && c != PT_ABSENT_COLUMN;
         c = self->next_column[c]) {
        uint64_t count = 0;
        const void *values = pt_snapshot_cell(self->at, c, handle, &count);
        err = pt_pack_values(packed, &self->schema.columns[c], values, count);
    }
    return err;
}

static pontis_error *add_node(const pt_compaction *self, size_t lane, uint64_t handle, pt_buffer *cells) {
    const pt_node node = pt_snapshot_node(self->at, handle);
    cells->size = 0;
    pontis_error *err = pack_cells(self, PT_NODES, node.type, handle, cells);
    if (err) return err;
    const pt_node_record record = {
        id_of(self, handle), node.type, node.split, node.weight, {cells->data, cells->size}};
    if (!self->added_places) return pt_builder_add_node(self->builder, lane, &record, 0);
    const uint64_t built = self->manifest->built[PT_NODES];
    return pt_builder_add_placed_node(self->builder, lane, &record,
                                      handle < built ? pt_manifest_partition(self->manifest, PT_NODES, handle)
                                                     : self->added_places[handle - built]);
}

static pontis_error *add_nodes(void *context, size_t step, size_t lane) {
    pt_compaction *self = context;
    const uint64_t first = step * NODES_PER_STEP, end = PT_MIN(first + NODES_PER_STEP, self->node_limit);
    pt_buffer cells = {0};
    pontis_error *err = NULL;
    for (uint64_t handle = first; !err && handle < end; handle++)
        if (!pt_snapshot_node_removal(self->at, handle)) err = add_node(self, lane, handle, &cells);
    pt_buffer_free(&cells);
    pt_progress_add(&self->progress, end - first, NULL);
    return err;
}

/* Edges on their way to the builder. Until they go, the number of a target is its handle. */
typedef struct {
    const pt_compaction *compaction;
    size_t lane, count;
    uint64_t source;
    pt_id source_id;
    pt_buffer cells; /* of all, one after another */
    pt_input_edge edges[PT_EDGE_BATCH];
} edge_batch;

/* Each target's id is a cache miss. In a loop of their own they overlap. */
static pontis_error *flush_edges(edge_batch *batch) {
    const size_t count = batch->count;
    for (size_t i = 0, at = 0; i < count; at += batch->edges[i++].values.size) {
        pt_input_edge *edge = &batch->edges[i];
        edge->ends[1] = id_of(batch->compaction, edge->ends[1].number);
        edge->values.data = edge->values.size ? (const char *)batch->cells.data + at : NULL;
    }
    batch->count = batch->cells.size = 0;
    return pt_builder_add_edges(batch->compaction->builder, batch->lane, batch->edges, count);
}

PT_INLINE pontis_error *add_edge(edge_batch *batch, pt_edge edge) {
    const pt_type *type = &batch->compaction->schema.types[PT_EDGES][edge.type];
    if (type->added || (type->reverse == edge.type && edge.target < batch->source))
        return NULL; /* the builder makes it from its reverse */
    const size_t before = batch->cells.size;
    pontis_error *err = pack_cells(batch->compaction, PT_EDGES, edge.type, edge.handle, &batch->cells);
    batch->edges[batch->count++] = (pt_input_edge){.ends = {batch->source_id, {.number = edge.target}},
                                                   .type = edge.type,
                                                   .split = edge.split,
                                                   .weight = edge.weight,
                                                   .time = edge.time,
                                                   .values.size = batch->cells.size - before};
    return err || (batch->count < PT_EDGE_BATCH && batch->cells.size < BATCH_BYTES) ? err
                                                                                    : flush_edges(batch);
}

static pontis_error *add_row(edge_batch *batch, pt_location node, size_t set) {
    const pt_snapshot at = batch->compaction->at;
    const pt_partition *built = node.partition->built;
    const pt_row_changes *row = pt_changes_row(node.partition, node.index * at.changes->rows_per_node + set);
    const uint64_t stored = set * built->adjacency.nodes + node.index;
    const uint64_t begin = node.is_added ? 0 : pt_index_at(built->adjacency.offsets, stored),
                   end = node.is_added ? 0 : pt_index_at(built->adjacency.offsets, stored + 1);
    pontis_error *err = NULL;
    for (uint64_t position = begin; !err && position < end; position++)
        if (!pt_is_removed(node.partition, row, position, at.stamp))
            err = add_edge(batch, pt_built_edge(at.changes, built, position));
    for (const pt_added_edge *edge = NULL; !err && (edge = pt_next_added_edge(at, row, NULL, edge));)
        err = add_edge(batch, pt_gained_edge(at.changes, node.partition, edge, (pt_split)(PT_TRAIN + set)));
    return err;
}

/* A removed node has none left. */
static pontis_error *add_edges(void *context, size_t step, size_t lane) {
    pt_compaction *self = context;
    const uint64_t first = step * NODES_PER_STEP, end = PT_MIN(first + NODES_PER_STEP, self->node_limit);
    edge_batch batch = {.compaction = self, .lane = lane};
    pontis_error *err = NULL;
    for (batch.source = first; !err && batch.source < end; batch.source++) {
        const pt_location node = pt_changes_locate(self->at.changes, PT_NODES, batch.source);
        batch.source_id = id_of(self, batch.source);
        for (size_t set = 0; !err && set < self->at.changes->rows_per_node; set++)
            err = add_row(&batch, node, set);
    }
    if (!err) err = flush_edges(&batch);
    pt_buffer_free(&batch.cells);
    pt_progress_add(&self->progress, end - first, NULL);
    return err;
}

static pontis_error *for_all_nodes(pt_compaction *self, const char *task, pt_step *step) {
    pt_progress_start(&self->progress, task, "nodes", self->node_limit);
    pontis_error *err = pt_try_each(pt_builder_pool(self->builder),
                                    pt_ceil_div(self->node_limit, NODES_PER_STEP), step, self);
    pt_progress_finish(&self->progress);
    return err;
}

static pontis_error *read_placement_file(const pt_compaction *self, bool *declared) {
    const pt_schema *schema = &self->schema;
    pt_table_set set;
    pt_placement_file file = {0};
    pontis_error *err = pt_table_set_open(self->settings, self->builder, &set);
    set.declared = declared;
    for (uint32_t t = 0; !err && schema->id_space_per_type && t < schema->type_count[PT_NODES]; t++)
        err = pt_names_insert(&set.id_spaces, pt_string_view_of(schema->types[PT_NODES][t].name));
    if (!err) err = pt_placement_file_open(&set, &file);
    if (!err) err = pt_placement_file_read(&file);
    free((void *)file.parts.at);
    pt_table_set_free(&set);
    return err;
}

static pontis_error *begin_build(pt_compaction *self) {
    const pt_build_options *build = &self->settings->build;
    const size_t spaces = self->schema.type_count[PT_NODES] + 1;
    bool *declared = pt_arena_alloc(&self->memory, spaces, sizeof *declared);
    if (!declared) return pt_out_of_memory();
    memset(declared, true, spaces);
    self->node_limit = pt_snapshot_node_limit(self->at);
    /* The first source, so its origin is 0. */
    pontis_error *err = pt_builder_add_source(
        self->builder, (pt_source){.path = self->settings->compact, .unit = "build"}, &(pt_origin){0});
    if (!err) err = pt_builder_begin(self->builder, &self->schema, declared);
    if (!err && !build->placement) err = pt_place_added_nodes(self->at, &self->added_places);
    return err || pt_placement_of(build) != PT_BY_FILE ? err : read_placement_file(self, declared);
}

pontis_error *pt_compaction_feed(pt_partition_settings *settings, pt_builder *builder,
                                 pt_log_handover *handover, pt_compaction **out) {
    pt_compaction *self = *out = malloc(sizeof *self);
    if (!self) return pt_out_of_memory();
    *self = (pt_compaction){.settings = settings, .builder = builder};
    pontis_error *err = map_build(self);
    if (!err) err = choose_placement(self);
    if (!err) err = replay_log(self, handover);
    if (!err) err = make_schema(self);
    if (!err) err = begin_build(self);
    if (!err) err = for_all_nodes(self, "copying", add_nodes);
    if (!err) err = pt_builder_end_nodes(builder);
    return err ? err : for_all_nodes(self, "copying the edges of", add_edges);
}

void pt_compaction_free(pt_compaction *self) {
    if (!self) return;
    pt_changes_free(self->no_changes);
    pt_follower_close(self->follower);
    for (size_t p = 0; self->partitions && p < self->manifest->partition_count; p++)
        pt_partition_unload(&self->partitions[p]);
    pt_manifest_free(self->manifest);
    free(self->added_places);
    pt_buffer_free(&self->batches);
    pt_arena_free(&self->memory);
    free(self);
}
