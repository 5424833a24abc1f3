#include "graph_engine/format/manifest.h"

#include <xxhash.h>

#include "common/io/file.h"

#define NEWEST_VERSION 2
#define FORMAT_NAME "pontis-graph"
#define SLICES_PER_PARTITION 64

static const char *const group_keys[] = {"nodes", "edges"};

static uint64_t hash_text(uint64_t hash, const char *text) {
    return XXH3_64bits_withSeed(text, strlen(text), hash);
}

/* Hashes the tree rather than the text, so that re-indenting the file or adding members breaks no reader. */
static uint64_t hash_tree(uint64_t hash, yajl_val value) {
    const uint8_t kind = (uint8_t)value->type;
    hash = XXH3_64bits_withSeed(&kind, 1, hash);
    if (YAJL_IS_STRING(value)) return hash_text(hash, value->u.string);
    if (YAJL_IS_NUMBER(value)) return hash_text(hash, value->u.number.r);
    for (size_t i = 0; YAJL_IS_ARRAY(value) && i < value->u.array.len; i++)
        hash = hash_tree(hash, value->u.array.values[i]);
    for (size_t i = 0; YAJL_IS_OBJECT(value) && i < value->u.object.len; i++)
        hash = hash_tree(hash_text(hash, value->u.object.keys[i]), value->u.object.values[i]);
    return hash_text(hash, "");
}

uint64_t pt_manifest_fingerprint(yajl_val graph) {
    return hash_tree(0, graph);
}

static void write_group(const pt_group *group, pt_entity entity, pt_json_writer *json) {
    pt_json_begin_object(json, NULL);
    pt_json_u64(json, "type", group->type);
    pt_json_string(json, "split", pt_split_names[group->split]);
    pt_json_u64(json, "count", group->count);
    pt_json_double(json, "weight", group->weight);
    if (entity == PT_NODES) pt_json_double(json, "popularity", group->popularity);
    pt_json_end_object(json);
}

static void write_origin(const pt_update_origin *origin, pt_json_writer *json) {
    pt_json_begin_object(json, "compacted");
    pt_json_hex(json, "lineage", origin->lineage);
    pt_json_u64(json, "graph_version", origin->version);
    pt_json_hex(json, "history", origin->history);
    pt_json_u64(json, "batches", origin->batch_count);
    pt_json_hex(json, "batches_checksum", origin->batches_checksum);
    pt_json_end_object(json);
}

static void write_graph(const pt_manifest *draft, pt_json_writer *json, const char *key) {
    size_t next[PT_ENTITIES] = {0};
    pt_json_begin_object(json, key);
    pt_schema_write(&draft->schema, json, "schema");
    if (draft->origin.lineage) write_origin(&draft->origin, json);
    pt_json_begin_array(json, "partitions");
    for (size_t p = 0; p < draft->partition_count; p++) {
        pt_json_begin_object(json, NULL);
        pt_json_u64(json, "bytes", draft->partitions[p].bytes);
        pt_json_hex(json, "checksum", draft->partitions[p].checksum);
        for (pt_entity entity = 0; entity < PT_ENTITIES; entity++) {
            const pt_group *groups = draft->groups[entity];
            pt_json_begin_array(json, group_keys[entity]);
            for (size_t *g = &next[entity]; *g < draft->group_count[entity] && groups[*g].partition == p;
                 ++*g)
                write_group(&groups[*g], entity, json);
            pt_json_end_array(json);
        }
        pt_json_end_object(json);
    }
    pt_json_end_array(json);
    pt_json_end_object(json);
}

pontis_error *pt_manifest_format(const pt_manifest *draft, pt_buffer *out) {
    pt_json_writer json = {0};
    yajl_val graph = NULL;
    out->size = 0;
    write_graph(draft, &json, NULL);
    pontis_error *err = pt_json_finish(&json, out);
    if (!err) err = pt_json_parse(out->data, out->size, &graph);
    if (err) return err;
    out->size = 0;
    json.pretty = true;
    pt_json_begin_object(&json, NULL);
    pt_json_string(&json, "format", FORMAT_NAME);
    pt_json_u64(&json, "version", NEWEST_VERSION);
    pt_json_hex(&json, "fingerprint", pt_manifest_fingerprint(graph));
    pt_json_i64(&json, "built_at", draft->built_at);
    if (draft->origin.log) pt_json_string(&json, "update_log", draft->origin.log);
    pt_import_settings_write(&draft->import, &json, "import");
    pt_split_notes_write(&draft->import.splits, &draft->schema, &json);
    write_graph(draft, &json, "graph");
    pt_json_end_object(&json);
    yajl_tree_free(graph);
    err = pt_json_finish(&json, out);
    if (!err && out->size > PT_MAX_MANIFEST)
        err = PT_ERROR(PT_ELIMIT,
                       "the manifest would pass %zu MiB: there are too many categories, or too many "
                       "types for so many partitions",
                       PT_MAX_MANIFEST >> 20);
    return err;
}

/* One number that orders groups. */
static uint64_t group_key(uint32_t partition, uint32_t type, pt_split split) {
    return ((uint64_t)partition << 32 | type) * PT_SPLITS + split;
}

static uint64_t key_of(const pt_group *group) {
    return group_key(group->partition, group->type, group->split);
}

static pontis_error *read_group(yajl_val object, pt_entity entity, uint32_t partition,
                                pt_manifest *manifest) {
    pontis_error *err = NULL;
    pt_group *group = &manifest->groups[entity][manifest->group_count[entity]++];
    group->partition = partition;
    group->first = manifest->total[entity];
    group->type = (uint32_t)pt_json_get_u64(object, "type", PT_MAX_TYPES, &err);
    group->split = (pt_split)pt_json_get_choice(object, "split", pt_split_names, PT_SPLITS, &err);
    group->count = pt_json_get_u64(object, "count", PT_MAX_HANDLES - group->first, &err);
    group->weight = pt_json_get_double(object, "weight", &err);
    if (entity == PT_NODES) group->popularity = pt_json_get_double(object, "popularity", &err);
    manifest->total[entity] += group->count;
    const bool split_fits = entity == PT_NODES || group->split == PT_TRAIN ||
                            (group->split != PT_NO_SPLIT && manifest->schema.held_out_edges);
    const bool in_order = group == manifest->groups[entity] || key_of(group - 1) < key_of(group);
    if (!err && (!split_fits || !in_order || !group->count || group->weight < 0 || group->popularity < 0 ||
                 group->type >= manifest->schema.type_count[entity]))
        err = PT_ERROR(PT_EDATA, "partition %u has an impossible group of %s", partition, group_keys[entity]);
    return err;
}

static pontis_error *read_groups(yajl_val *partitions, pt_entity entity, pt_manifest *manifest) {
    pontis_error *err = NULL;
    size_t all = 0, count = 0;
    for (size_t p = 0; p < manifest->partition_count; p++, all += count)
        pt_json_get_array(partitions[p], group_keys[entity], &count, &err);
    manifest->groups[entity] = pt_arena_alloc(&manifest->memory, all, sizeof(pt_group));
    if (!manifest->groups[entity]) return pt_error_first(err, pt_out_of_memory());
    for (uint32_t p = 0; !err && p < manifest->partition_count; p++) {
        pt_partition_entry *entry = &manifest->partitions[p];
        yajl_val *groups = pt_json_get_array(partitions[p], group_keys[entity], &count, &err);
        entry->first[entity] = manifest->total[entity];
        for (size_t g = 0; !err && g < count; g++) err = read_group(groups[g], entity, p, manifest);
        entry->count[entity] = manifest->total[entity] - entry->first[entity];
    }
    return err;
}

static pontis_error *map_handles(pt_manifest *manifest, pt_entity entity) {
    const size_t partitions = manifest->partition_count;
    unsigned shift = 0;
    while (manifest->total[entity] >> shift > SLICES_PER_PARTITION * partitions) shift++;
    const size_t slice_count = (manifest->total[entity] >> shift) + 1;
    uint64_t *ends = pt_arena_alloc(&manifest->memory, partitions, sizeof *ends);
    uint32_t *slices = pt_arena_alloc(&manifest->memory, slice_count, sizeof *slices);
    if (!ends || !slices) return pt_out_of_memory();
    for (size_t p = 0; p < partitions; p++)
        ends[p] = manifest->partitions[p].first[entity] + manifest->partitions[p].count[entity];
    for (size_t slice = 0, p = 0; slice < slice_count; slice++) {
        while (p + 1 < partitions && slice << shift >= ends[p]) p++;
        slices[slice] = (uint32_t)p;
    }
    manifest->maps[entity] = (pt_handle_map){.ends = ends, .slices = slices, .shift = shift};
    return NULL;
}

static pontis_error *read_graph(yajl_val graph, pt_manifest *manifest) {
    pontis_error *err = pt_schema_read(pt_json_find(graph, "schema"), &manifest->memory, &manifest->schema);
    yajl_val *partitions = pt_json_get_array(graph, "partitions", &manifest->partition_count, &err);
    if (err) return err;
    if (!manifest->partition_count || manifest->partition_count > PT_MAX_PARTITIONS)
        return PT_ERROR(PT_EDATA, "a graph cannot have %zu partitions", manifest->partition_count);
    manifest->partitions =
        pt_arena_alloc(&manifest->memory, manifest->partition_count, sizeof(pt_partition_entry));
    if (!manifest->partitions) return pt_out_of_memory();
    for (size_t p = 0; p < manifest->partition_count; p++) {
        manifest->partitions[p].bytes = pt_json_get_u64(partitions[p], "bytes", INT64_MAX, &err);
        manifest->partitions[p].checksum = pt_json_get_hex(partitions[p], "checksum", &err);
    }
    for (pt_entity entity = 0; !err && entity < PT_ENTITIES; entity++) {
        err = read_groups(partitions, entity, manifest);
        if (!err) err = map_handles(manifest, entity);
        manifest->built[entity] = manifest->total[entity];
    }
    return err;
}

static pontis_error *read_origin(yajl_val compacted, pt_manifest *manifest) {
    pontis_error *err = NULL;
    pt_update_origin *origin = &manifest->origin;
    origin->lineage = origin->history = manifest->fingerprint;
    if (compacted)
        *origin =
            (pt_update_origin){.lineage = pt_json_get_hex(compacted, "lineage", &err),
                               .version = pt_json_get_u64(compacted, "graph_version", INT64_MAX, &err),
                               .history = pt_json_get_hex(compacted, "history", &err),
                               .batch_count = pt_json_get_u64(compacted, "batches", UINT32_MAX, &err),
                               .batches_checksum = pt_json_get_hex(compacted, "batches_checksum", &err)};
    if (pt_json_find(manifest->tree, "update_log"))
        origin->log = pt_json_get_string(manifest->tree, "update_log", &err);
    manifest->version = origin->version;
    manifest->history = origin->history;
    return err;
}

static pontis_error *read_manifest(pt_manifest *manifest) {
    yajl_val format = pt_json_find(manifest->tree, "format"), graph = pt_json_find(manifest->tree, "graph");
    if (!YAJL_IS_STRING(format) || strcmp(format->u.string, FORMAT_NAME) != 0)
        return PT_ERROR(PT_EDATA, "not the manifest of a Pontis graph");
    pontis_error *err = NULL;
    const uint64_t version = pt_json_get_u64(manifest->tree, "version", UINT32_MAX, &err);
    if (!err && (!version || version > NEWEST_VERSION))
        return PT_ERROR(PT_EMISMATCH,
                        "the graph has format version %" PRIu64 ", and this Pontis reads versions 1 to %d",
                        version, NEWEST_VERSION);
    manifest->fingerprint = pt_json_get_hex(manifest->tree, "fingerprint", &err);
    manifest->built_at = (int64_t)pt_json_get_u64(manifest->tree, "built_at", INT64_MAX, &err);
    if (!err && (!graph || pt_manifest_fingerprint(graph) != manifest->fingerprint))
        err = PT_ERROR(PT_EDATA, "damaged or edited: the contents do not match the fingerprint");
    if (!err) err = read_origin(pt_json_find(graph, "compacted"), manifest);
    if (!err)
        err = pt_import_settings_read(pt_json_find(manifest->tree, "import"), &manifest->memory,
                                      &manifest->import);
    if (!err) err = read_graph(graph, manifest);
    return err ? err
               : pt_split_notes_read(manifest->tree, &manifest->schema, &manifest->memory,
                                     &manifest->import.splits);
}

pontis_error *pt_manifest_parse(const char *text, size_t length, pt_manifest **out) {
    *out = NULL;
    pt_manifest *manifest = calloc(1, sizeof *manifest);
    if (!manifest) return pt_out_of_memory();
    pontis_error *err = pt_buffer_append(&manifest->text, text, length);
    if (!err) err = pt_buffer_printf(&manifest->text, "%s", "");
    if (!err) err = pt_json_parse(manifest->text.data, length, &manifest->tree);
    if (!err) err = read_manifest(manifest);
    if (err)
        pt_manifest_free(manifest);
    else
        *out = manifest;
    return err;
}

pontis_error *pt_manifest_load(const char *folder, pt_manifest **out) {
    *out = NULL;
    const pt_path path = pt_path_join(folder, PT_MANIFEST_FILE);
    pt_buffer text = {0};
    pontis_error *err = pt_file_read(path.text, PT_MAX_MANIFEST, &text);
    if (err)
        err = pt_error_prefix(err, "%s is not a graph that graph_partition wrote", folder);
    else
        err = pt_error_prefix(pt_manifest_parse(text.data, text.size, out), "%s", path.text);
    pt_buffer_free(&text);
    return err;
}

void pt_manifest_free(pt_manifest *manifest) {
    if (!manifest) return;
    yajl_tree_free(manifest->tree);
    pt_buffer_free(&manifest->text);
    pt_arena_free(&manifest->memory);
    free(manifest);
}

pontis_error *pt_manifest_require_version(const pt_manifest *manifest, uint64_t version) {
    if (version >= manifest->origin.version) return NULL;
    return PT_ERROR(PT_ENOTFOUND,
                    "version %" PRIu64 " is gone: this build was compacted at version %" PRIu64
                    ", and keeps only those since",
                    version, manifest->origin.version);
}

pt_manifest pt_manifest_borrow(const pt_manifest *built, uint64_t version) {
    pt_manifest later = *built;
    later.version = version;
    later.history = 0;
    later.total[PT_EDGES] = PT_MAX_HANDLES; /* only its own shard knows how many a partition has gained */
    later.text = (pt_buffer){0};
    later.tree = NULL;
    later.memory = (pt_arena){0};
    return later;
}

const pt_group *pt_manifest_group_of(const pt_manifest *manifest, pt_entity entity, uint64_t rank) {
    const pt_group *group = manifest->groups[entity];
    for (size_t count = manifest->group_count[entity]; count > 1; count -= count / 2)
        group = group[count / 2].first <= rank ? group + count / 2 : group;
    return group;
}

/* The first group that is not before `key`, or NULL. */
static const pt_group *first_group_from(const pt_manifest *manifest, pt_entity entity, uint64_t key) {
    size_t low = 0, high = manifest->group_count[entity];
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (key_of(&manifest->groups[entity][middle]) < key)
            low = middle + 1;
        else
            high = middle;
    }
    return low < manifest->group_count[entity] ? &manifest->groups[entity][low] : NULL;
}

static uint64_t first_rank_from(const pt_manifest *manifest, pt_entity entity, uint64_t key) {
    const pt_group *group = first_group_from(manifest, entity, key);
    return group ? group->first : manifest->total[entity];
}

pt_group pt_manifest_group(const pt_manifest *manifest, pt_entity entity, uint32_t partition, uint32_t type,
                           pt_split split) {
    const uint64_t key = group_key(partition, type, split);
    const pt_group *group = first_group_from(manifest, entity, key);
    return group && key_of(group) == key ? *group : (pt_group){0};
}

void pt_manifest_type_range(const pt_manifest *manifest, pt_entity entity, uint32_t partition, uint32_t type,
                            uint64_t *begin, uint64_t *end) {
    const uint64_t first = manifest->partitions[partition].first[entity];
    *begin = first_rank_from(manifest, entity, group_key(partition, type, PT_NO_SPLIT)) - first;
    *end = first_rank_from(manifest, entity, group_key(partition, type + 1, PT_NO_SPLIT)) - first;
}
