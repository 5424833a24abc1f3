/* What a client must know of a version beyond the build's manifest, as JSON. Version tells what every shard
 * knows, and Counts what one partition holds. A key is a partition's first rank. */
#include "graph_engine/queries/query.h"

static pontis_error *shape_of_json(const pt_manifest *manifest, const pt_request *request, pt_shape *out) {
    (void)manifest, (void)request;
    out->arrays = PT_BIT(PT_ARRAY_VALUES);
    out->value_size = 1;
    return NULL;
}

static pontis_error *add_document(pt_json_writer *json, pt_reply *reply) {
    pt_buffer *text = &reply->scratch[0];
    text->size = 0;
    pontis_error *err = pt_json_finish(json, text);
    return err ? err : pt_reply_add_row(reply, PT_ARRAY_VALUES, text->data, text->size + 1);
}

static void write_verdict(pt_verdict verdict, pt_json_writer *json) {
    pt_json_string(json, "outcome", pt_verdict_names[verdict.outcome]);
    pt_json_u64(json, "first_version", verdict.first_version);
    pt_json_string(json, "reason", verdict.reason ? verdict.reason : "");
}

static void write_new_classes(pt_snapshot at, pt_json_writer *json) {
    const pt_schema *schema = &at.changes->manifest->schema;
    pt_json_begin_array(json, "new_classes");
    for (size_t c = 0; c < schema->column_count; c++) {
        const pt_stamped_list *classes = &at.changes->classes[c];
        const uint32_t count = pt_stamped_count(classes, sizeof(pt_class), at.stamp);
        if (count <= schema->columns[c].class_count) continue;
        pt_json_begin_object(json, NULL);
        pt_json_u64(json, "column", c);
        pt_json_begin_array(json, "names");
        for (uint32_t i = (uint32_t)schema->columns[c].class_count; i < count; i++)
            pt_json_string(json, NULL, ((const pt_class *)pt_stamped_at(classes, sizeof(pt_class), i))->name);
        pt_json_end_array(json);
        pt_json_end_object(json);
    }
    pt_json_end_array(json);
}

static void write_changes(pt_snapshot at, pt_json_writer *json) {
    pt_snapshot_lock(at);
    pt_json_u64(json, "node_handles", pt_snapshot_node_limit(at));
    pt_json_u64(json, "node_rewrites", pt_stamped_count(&at.changes->rewrites, sizeof(pt_stamped), at.stamp));
    write_new_classes(at, json);
    pt_snapshot_unlock(at);
}

/* With a text, the verdict is on that as the next record, instead of on the version's own. */
static pontis_error *add_version(const pt_shard *shard, const pt_request *request, pt_reply *reply) {
    const uint64_t version = shard->manifest->origin.version + shard->snapshot.stamp;
    const uint64_t *text = request->text_offsets ? request->text_offsets + reply->rows : NULL;
    pt_log_history_entry entry = pt_follower_entry(shard->follower, version);
    pt_arena memory = {0};
    pontis_error *err = text && text[1] > text[0]
                            ? pt_follower_try(shard->follower, version,
                                              (pt_string_view){request->text + text[0], text[1] - text[0]},
                                              &memory, &entry.verdict)
                            : NULL;
    pt_json_writer json = {0};
    pt_json_begin_object(&json, NULL);
    pt_json_u64(&json, "version", version);
    pt_json_hex(&json, "history", entry.hash);
    pt_json_hex(&json, "record", entry.record);
    write_verdict(entry.verdict, &json);
    pt_json_string(&json, "log", pt_follower_state_of(shard->follower).log);
    if (shard->snapshot.changes) write_changes(shard->snapshot, &json);
    pt_json_end_object(&json);
    err = pt_error_first(err, add_document(&json, reply));
    pt_arena_free(&memory);
    return err;
}

static void write_groups(pt_snapshot at, pt_entity entity, uint32_t partition, pt_json_writer *json) {
    pt_json_begin_array(json, pt_entity_names[entity]);
    for (uint32_t type = 0; type < at.changes->manifest->schema.type_count[entity]; type++)
        for (pt_split split = 0; split < PT_SPLITS; split++) {
            const uint64_t count = pt_snapshot_count(at, entity, partition, type, split);
            if (!count) continue;
            pt_json_begin_object(json, NULL);
            pt_json_u64(json, "type", type);
            pt_json_string(json, "split", pt_split_names[split]);
            pt_json_u64(json, "count", count);
            pt_json_end_object(json);
        }
    pt_json_end_array(json);
}

static pontis_error *add_counts(const pt_shard *shard, const pt_request *request, pt_reply *reply) {
    const pt_snapshot at = shard->snapshot;
    const pt_follower_state state = pt_follower_state_of(shard->follower);
    pt_json_writer json = {0};
    pt_json_begin_object(&json, NULL);
    pt_json_u64(&json, "update_bytes", state.bytes);
    pt_json_u64(&json, "update_memory", state.max_bytes);
    const uint32_t partition = pt_rank_partition(request->arguments[PT_ARG_KEYS][reply->rows]);
    for (pt_entity entity = 0; at.changes && entity < PT_ENTITIES; entity++)
        write_groups(at, entity, partition, &json);
    pt_json_begin_object(&json, "latest_times");
    for (pt_split split = PT_TRAIN; at.changes && split < PT_SPLITS; split++)
        pt_json_hex(&json, pt_split_names[split], (uint64_t)pt_snapshot_latest_time(at, partition, split));
    pt_json_end_object(&json);
    pt_json_end_object(&json);
    return add_document(&json, reply);
}

static pontis_error *describe(const pt_shard *shard, const pt_request *request, uint64_t enough,
                              pt_reply *reply) {
    pontis_error *err = NULL;
    while (!err && reply->rows < request->rows && pt_reply_items(reply) < enough &&
           !(reply->rows && pt_budget_check(request->budget)))
        err = (request->query == &pt_version_query ? add_version : add_counts)(shard, request, reply);
    return err;
}

const pt_query pt_version_query = {
    .method = "Version", .keys = PT_KEYS_ARE_RANKS, .shape = shape_of_json, .run = describe};
const pt_query pt_counts_query = {
    .method = "Counts", .keys = PT_KEYS_ARE_RANKS, .shape = shape_of_json, .run = describe};

static pontis_error *shape_of_newest(const pt_manifest *manifest, const pt_request *request, pt_shape *out) {
    (void)manifest, (void)request;
    *out = (pt_shape){.arrays = PT_BIT(PT_ARRAY_VALUES), .row_items = 1, .value_size = sizeof(uint64_t)};
    return NULL;
}

/* A server has brought the shard to the newest version by now. */
static pontis_error *tell_newest(const pt_shard *shard, const pt_request *request, uint64_t enough,
                                 pt_reply *reply) {
    (void)request, (void)enough;
    for (size_t row = 0; row < reply->rows; row++)
        ((uint64_t *)pt_reply_array(reply, PT_ARRAY_VALUES))[row] =
            shard->manifest->version + shard->snapshot.stamp;
    return NULL;
}

const pt_query pt_newest_query = {
    .method = "Newest", .keys = PT_KEYS_ARE_RANKS, .shape = shape_of_newest, .run = tell_newest};
