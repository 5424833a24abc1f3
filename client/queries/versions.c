#include "client/queries/versions.h"

#include <stdatomic.h>

#include "client/queries/route.h"

#define MAX_MOVES 4 /* in one call */

/* Of the partitions from `first` on. */
static pontis_error *ask(const pontis_graph *graph, const pt_query *query, uint32_t first, size_t rows,
                         pt_string_view record, uint64_t movable_up_to, pt_reply *reply) {
    uint64_t *keys = malloc(rows * sizeof *keys);
    if (!keys) return pt_out_of_memory();
    for (uint32_t p = 0; p < rows; p++) keys[p] = pt_rank_key(first + p, 0);
    const pt_request request = {.query = query,
                                .rows = rows,
                                .arguments = {keys},
                                .text = record.text,
                                .text_offsets = record.text ? (const uint64_t[]){0, record.length} : NULL};
    pt_router router = {.exchange.movable_up_to = pt_graph_may_move(graph) ? movable_up_to : 0};
    pontis_error *err = pt_route(graph, &router, &request, reply);
    pt_router_free(&router);
    free(keys);
    return err;
}

pontis_error *pt_ask_about_version(const pontis_graph *graph, const pt_query *query, pt_string_view record,
                                   uint64_t movable_up_to, pt_reply *reply) {
    const size_t rows = query == &pt_counts_query   ? graph->manifest->partition_count
                        : query == &pt_newest_query ? graph->shard_count
                                                    : 1;
    return ask(graph, query, rows == 1 && graph->hosted ? graph->hosted->index : 0, rows, record,
               movable_up_to, reply);
}

pontis_error *pt_parse_row(const pt_reply *reply, size_t row, yajl_val *out) {
    const uint64_t *offsets = pt_reply_offsets(reply), size = offsets[row + 1] - offsets[row];
    const char *text = (const char *)pt_reply_array(reply, PT_ARRAY_VALUES) + offsets[row];
    return size && !text[size - 1] ? pt_json_parse(text, size - 1, out)
                                   : PT_ERROR(PT_EDATA, "a server's account of a version is cut short");
}

static pontis_error *add_classes(yajl_val added, pt_manifest *manifest) {
    pontis_error *err = NULL;
    size_t count = 0;
    const uint64_t number = pt_json_get_u64(added, "column", UINT32_MAX, &err);
    yajl_val *names = pt_json_get_array(added, "names", &count, &err);
    if (err || number >= manifest->schema.column_count)
        return err ? err : PT_ERROR(PT_EDATA, "a server has classes of an unknown column");
    pt_column *column = &manifest->schema.columns[number];
    const char **classes =
        (const char **)pt_arena_alloc(&manifest->memory, column->class_count + count, sizeof *classes);
    if (!classes) return pt_out_of_memory();
    for (size_t i = 0; i < column->class_count; i++) classes[i] = column->classes[i];
    column->classes = classes;
    for (size_t i = 0; i < count; i++) {
        if (!YAJL_IS_STRING(names[i])) return PT_ERROR(PT_EDATA, "a server has a class without a name");
        classes[column->class_count++] = names[i]->u.string;
    }
    return NULL;
}

static pontis_error *read_version(pontis_graph *graph, const pt_reply *reply) {
    pt_manifest *manifest = graph->manifest;
    pt_schema *schema = &manifest->schema;
    size_t count = 0;
    pontis_error *err = pt_parse_row(reply, 0, &manifest->tree);
    manifest->history = pt_json_get_hex(manifest->tree, "history", &err);
    manifest->total[PT_NODES] = pt_json_get_u64(manifest->tree, "node_handles", PT_MAX_HANDLES, &err);
    graph->node_rewrites = pt_json_get_u64(manifest->tree, "node_rewrites", UINT32_MAX, &err);
    yajl_val *added = pt_json_get_array(manifest->tree, "new_classes", &count, &err);
    if (err || !count) return err;
    pt_column *columns = pt_arena_alloc(&manifest->memory, schema->column_count, sizeof *columns);
    if (!columns) return pt_out_of_memory();
    schema->columns = memcpy(columns, schema->columns, schema->column_count * sizeof *columns);
    for (size_t i = 0; !err && i < count; i++) err = add_classes(added[i], manifest);
    return err;
}

/* Their weights are left to the shards, which sum them only when a draw needs them. */
static pontis_error *read_groups(yajl_val counts, const pt_schema *schema, pt_entity entity,
                                 uint32_t partition, pt_buffer *groups) {
    pontis_error *err = NULL;
    size_t count = 0;
    yajl_val *items = pt_json_get_array(counts, pt_entity_names[entity], &count, &err);
    uint64_t rank = 0;
    for (size_t i = 0; !err && i < count; i++) {
        const pt_group group = {
            .partition = partition,
            .type = (uint32_t)pt_json_get_u64(items[i], "type", schema->type_count[entity] - 1, &err),
            .split = (pt_split)pt_json_get_choice(items[i], "split", pt_split_names, PT_SPLITS, &err),
            .count = pt_json_get_u64(items[i], "count", PT_KEY_MASK - rank, &err),
            .first = pt_rank_key(partition, rank)};
        rank += group.count;
        if (!err && group.count) err = pt_buffer_append(groups, &group, sizeof group);
    }
    return err;
}

static pontis_error *read_counts(pontis_graph *graph, const pt_reply *reply) {
    pt_manifest *manifest = graph->manifest;
    pt_buffer groups[PT_ENTITIES] = {0};
    pontis_error *err = NULL;
    for (uint32_t partition = 0; !err && partition < reply->rows; partition++) {
        yajl_val counts = NULL;
        err = pt_parse_row(reply, partition, &counts);
        for (pt_entity entity = 0; !err && entity < PT_ENTITIES; entity++)
            err = read_groups(counts, &manifest->schema, entity, partition, &groups[entity]);
        for (pt_split split = PT_TRAIN; !err && split < PT_SPLITS; split++) {
            const int64_t time =
                (int64_t)pt_json_get_hex(pt_json_find(counts, "latest_times"), pt_split_names[split], &err);
            graph->latest_times[split] = partition ? PT_MAX(graph->latest_times[split], time) : time;
        }
        yajl_tree_free(counts);
    }
    for (pt_entity entity = 0; entity < PT_ENTITIES; entity++) {
        manifest->groups[entity] =
            (pt_group *)pt_arena_text(&manifest->memory, groups[entity].data, groups[entity].size);
        manifest->group_count[entity] = groups[entity].size / sizeof(pt_group);
        if (!err && !manifest->groups[entity]) err = pt_out_of_memory();
        pt_buffer_free(&groups[entity]);
    }
    return err;
}

/* Notes that a version exists, and gives the newest that is known to. */
static uint64_t note_version(pontis_graph *built, uint64_t version) {
    uint64_t seen = built->state.newest_seen;
    while (seen < version && !atomic_compare_exchange_weak(&built->state.newest_seen, &seen, version))
        continue;
    return PT_MAX(seen, version);
}

/* Replaces PT_NEWEST with a number. A shard of this process gets there. */
static pontis_error *reach(pontis_graph *built, uint64_t *version) {
    const pt_shard *own = built->local ? built->local : built->hosted;
    if (own) return pt_shard_reach(own, built->call_timeout, version);
    if (*version != PT_NEWEST) return pt_manifest_require_version(built->manifest, *version);
    pt_reply reply = {0};
    /* Mostly nothing is new, and any one shard can tell that. */
    static _Atomic uint32_t turn;
    pontis_error *err =
        ask(built, &pt_newest_query, turn++ % built->shard_count, 1, (pt_string_view){0}, PT_NEWEST, &reply);
    if (!err && built->shard_count > 1 &&
        *(const uint64_t *)pt_reply_array(&reply, PT_ARRAY_VALUES) > built->state.newest_seen)
        err = pt_ask_about_version(built, &pt_newest_query, (pt_string_view){0}, PT_NEWEST, &reply);
    /* While the log is away, one shard may have a version that another cannot get. It was not acknowledged.
     */
    for (size_t shard = 0; !err && shard < reply.rows; shard++)
        *version = PT_MIN(*version, ((const uint64_t *)pt_reply_array(&reply, PT_ARRAY_VALUES))[shard]);
    /* And a replica may be behind one that answered before. */
    if (!err) *version = note_version(built, *version);
    pt_reply_free(&reply);
    return err ? err : pt_manifest_require_version(built->manifest, *version);
}

/* Cached rows hold for as long as no update rewrites a node. */
static pontis_error *choose_cache(pontis_graph *graph, const pontis_graph *from) {
    if (!from->cache) return NULL;
    if (from->node_rewrites != graph->node_rewrites)
        return pt_feature_cache_new(graph->cache_bytes, graph->manifest->schema.column_count, &graph->cache);
    graph->cache = pt_feature_cache_share(from->cache);
    return NULL;
}

static pontis_error *fill_version(pontis_graph *graph, const pontis_graph *from, uint64_t version,
                                  uint64_t movable_up_to) {
    const pontis_graph *built = graph->built;
    graph->manifest = malloc(sizeof *graph->manifest);
    if (!graph->manifest) return pt_out_of_memory();
    *graph->manifest = pt_manifest_borrow(built->manifest, version);
    if (built->local || built->hosted)
        graph->own_shard = pt_shard_at(built->local ? built->local : built->hosted, version);
    if (built->local) graph->local = &graph->own_shard;
    if (built->hosted) graph->hosted = &graph->own_shard;
    pt_reply reply = {0};
    pontis_error *err =
        pt_ask_about_version(graph, &pt_version_query, (pt_string_view){0}, movable_up_to, &reply);
    if (!err) err = read_version(graph, &reply);
    if (!err) err = pt_ask_about_version(graph, &pt_counts_query, (pt_string_view){0}, movable_up_to, &reply);
    if (!err) err = read_counts(graph, &reply);
    pt_reply_free(&reply);
    return err ? err : choose_cache(graph, from);
}

pontis_error *pt_open_version(pontis_graph *graph, uint64_t version, uint64_t movable_up_to,
                              pontis_graph **out) {
    *out = NULL;
    pontis_error *err = reach(graph->built, &version);
    if (err) return err;
    if (version == graph->manifest->version || version == graph->built->manifest->version) {
        *out = pt_graph_share(version == graph->manifest->version ? graph : graph->built);
        return NULL;
    }
    pontis_graph *opened = malloc(sizeof *opened);
    if (!opened) return pt_out_of_memory();
    *opened = (pontis_graph){.built = pt_graph_share(graph->built),
                             .users = 1,
                             .pool = graph->pool,
                             .opener = graph->opener,
                             .shard_count = graph->shard_count,
                             .replica_set = graph->replica_set,
                             .call_timeout = graph->call_timeout,
                             .classes.lock = PTHREAD_MUTEX_INITIALIZER,
                             .chunk_bytes = graph->chunk_bytes,
                             .cache_bytes = graph->cache_bytes};
    err = fill_version(opened, graph, version, movable_up_to);
    if (err) {
        pontis_graph_close(opened);
        return err;
    }
    note_version(graph->built, version);
    *out = opened;
    return NULL;
}

/* Its servers are gone, lag, or have no memory left, or its log has been trimmed. */
static bool may_successor_mend(const pontis_error *err) {
    return err && (err->code == PT_EUNAVAILABLE || err->code == PT_EBUSY || err->code == PT_ELIMIT ||
                   err->code == PT_EDATA);
}

pontis_error *pt_on_live_build(pontis_graph *graph, pt_move_occasion occasion, uint64_t version,
                               pt_graph_step *step, void *context) {
    pontis_graph *moved = NULL;
    pontis_error *err = pt_graph_require_stored(graph, "be updated, or opened at a version");
    if (!err) err = pt_open_successor(graph, occasion, version, &moved);
    if (err) return err;
    err = step(moved ? moved : graph, context);
    for (int moves = 0; moves < MAX_MOVES && may_successor_mend(err); moves++) {
        pontis_graph *next = NULL;
        pontis_error *failure = pt_open_successor(moved ? moved : graph, PT_AFTER_FAILURE, version, &next);
        if (!failure && !next) break;
        pontis_graph_close(moved);
        moved = next;
        pt_error_free(err);
        if (failure) return failure;
        err = step(moved, context);
    }
    pontis_graph_close(moved);
    return err;
}

typedef struct {
    uint64_t version;
    pontis_graph **out;
} opening;

static pontis_error *open_step(pontis_graph *graph, void *context) {
    const opening *wanted = context;
    return pt_open_version(graph, wanted->version, wanted->version, wanted->out);
}

/* A version that is asked for by number stays in the build for as long as it can, and so keeps its handles.
 */
pontis_error *pontis_graph_at(pontis_graph *graph, uint64_t version, pontis_graph **out) {
    *out = NULL;
    return pt_on_live_build(graph, version == PT_NEWEST ? PT_IF_ROLLED_OUT : PT_IF_RETIRING, version,
                            open_step, &(opening){version, out});
}
