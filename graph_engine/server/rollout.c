/* The note says "ready" until a server's orderly stop leaves the build without a shard. After that it counts
 * only while some server of the build is listed. So neither a crash nor a failed load undoes a roll-out, and
 * stopping all of its servers does. */
#include "graph_engine/server/rollout.h"

/* What we cannot read is nobody's, and gives a shard_num of 0. */
static pt_registration parse(const char *text) {
    pt_registration entry;
    pontis_error *unreadable = pt_registration_parse(text, &entry);
    if (unreadable) entry = (pt_registration){0};
    pt_error_free(unreadable);
    return entry;
}

static bool is_listed(const pt_buffer *entries, uint64_t fingerprint) {
    const char *texts = entries->data;
    for (size_t at = 0; at < entries->size; at += strlen(texts + at) + 1) {
        const pt_registration entry = parse(texts + at);
        if (entry.shard_num && entry.fingerprint == fingerprint) return true;
    }
    return false;
}

static pontis_error *check_whole(const pt_buffer *entries, uint64_t fingerprint, bool *is_whole) {
    const char *texts = entries->data;
    pt_buffer ready = {0};
    pontis_error *err = NULL;
    for (size_t at = 0; !err && at < entries->size; at += strlen(texts + at) + 1) {
        const pt_registration entry = parse(texts + at);
        if (entry.is_ready && entry.fingerprint == fingerprint)
            err = pt_buffer_append(&ready, &entry, sizeof entry);
    }
    *is_whole = pt_newest_complete_build(ready.data, ready.size / sizeof(pt_registration)) != NULL;
    pt_buffer_free(&ready);
    return err;
}

pt_registration pt_rollout_find(const pt_registry_note *note, const pt_buffer *entries) {
    const pt_registration noted = parse(note->text);
    return noted.is_ready || is_listed(entries, noted.fingerprint) ? noted : (pt_registration){0};
}

pontis_error *pt_rollout_edit_note(pt_note_occasion occasion, const char *own_text, const pt_buffer *entries,
                                   pt_registry_note *note) {
    pt_registration own = parse(own_text), current = pt_rollout_find(note, entries);
    const bool is_superseded = pt_rollout_supersedes(&current, own.fingerprint, own.built_at);
    if (!current.shard_num ||
        (occasion == PT_BEFORE_JOINING && is_superseded && !is_listed(entries, current.fingerprint)))
        *note->text = '\0';
    if (occasion == PT_BEFORE_JOINING || is_superseded) return NULL;
    bool is_whole = false;
    pontis_error *err = check_whole(entries, own.fingerprint, &is_whole);
    if (err) return err;
    const bool is_current = current.shard_num && current.fingerprint == own.fingerprint;
    if (occasion == PT_AFTER_LEAVING ? !is_current || !own.is_ready || is_whole : !is_whole) return NULL;
    if (is_current) own.built_at = PT_MAX(own.built_at, current.built_at); /* one graph, built twice */
    own.is_ready = is_whole;
    return is_current && own.is_ready == current.is_ready && own.built_at == current.built_at
               ? NULL
               : pt_registration_write(&own, note->text);
}
