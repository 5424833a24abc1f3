#include "graph_engine/server/registration.h"

#include "graph_engine/server/wire.h"

pontis_error *pt_registration_write(const pt_registration *entry, char text[PT_MAX_ENTRY]) {
    pt_json_writer json = {0};
    pt_json_begin_object(&json, NULL);
    pt_json_string(&json, "address", entry->address);
    pt_json_string(&json, "state", entry->is_ready ? "ready" : entry->has_failed ? "failed" : "loading");
    pt_json_u64(&json, "shard_idx", entry->shard_idx);
    pt_json_u64(&json, "shard_num", entry->shard_num);
    pt_json_hex(&json, "fingerprint", entry->fingerprint);
    pt_json_i64(&json, "built_at", entry->built_at);
    if (entry->lineage != entry->fingerprint) {
        pt_json_hex(&json, "lineage", entry->lineage);
        pt_json_u64(&json, "build_version", entry->build_version);
    }
    pt_json_u64(&json, "protocol", PT_PROTOCOL);
    pt_json_end_object(&json);
    pt_buffer whole = {0};
    pontis_error *err = pt_json_finish(&json, &whole);
    if (!err) snprintf(text, PT_MAX_ENTRY, "%s", (const char *)whole.data);
    pt_buffer_free(&whole);
    return err;
}

pontis_error *pt_registration_parse(const char *text, pt_registration *out) {
    yajl_val entry = NULL;
    pt_address parts;
    pontis_error *err = pt_json_parse(text, strlen(text), &entry);
    snprintf(out->address, sizeof out->address, "%s", pt_json_get_string(entry, "address", &err));
    const char *state = pt_json_get_string(entry, "state", &err);
    out->is_ready = !strcmp(state, "ready");
    out->has_failed = !strcmp(state, "failed");
    out->shard_num = (uint32_t)pt_json_get_u64(entry, "shard_num", PT_MAX_PARTITIONS, &err);
    out->shard_idx = (uint32_t)pt_json_get_u64(entry, "shard_idx", PT_MAX_PARTITIONS, &err);
    out->fingerprint = pt_json_get_hex(entry, "fingerprint", &err);
    out->built_at = (int64_t)pt_json_get_u64(entry, "built_at", INT64_MAX, &err);
    const bool is_compacted = pt_json_find(entry, "lineage") != NULL;
    out->lineage = is_compacted ? pt_json_get_hex(entry, "lineage", &err) : out->fingerprint;
    out->build_version = is_compacted ? pt_json_get_u64(entry, "build_version", INT64_MAX, &err) : 0;
    yajl_tree_free(entry);
    if (!err && out->shard_idx >= out->shard_num)
        err = PT_ERROR(PT_EDATA, "shard_idx is not below shard_num");
    return err ? err : pt_address_parse("address", out->address, strlen(out->address), &parts);
}

static bool is_whole(const pt_registration *one, const pt_registration *all, const pt_registration *end) {
    bool found = true;
    for (uint32_t shard = 0; found && shard < one->shard_num; shard++) {
        found = false;
        for (const pt_registration *each = all; !found && each < end; each++)
            found = each->fingerprint == one->fingerprint && each->shard_num == one->shard_num &&
                    each->shard_idx == shard;
    }
    return found;
}

const pt_registration *pt_newest_complete_build(const pt_registration *servers, size_t count) {
    const pt_registration *newest = NULL;
    for (size_t i = 0; i < count; i++)
        if (!servers[i].shard_idx && (!newest || servers[i].built_at > newest->built_at) &&
            is_whole(&servers[i], servers, servers + count))
            newest = &servers[i];
    return newest;
}
