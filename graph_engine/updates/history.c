#include "graph_engine/updates/history.h"

#include <xxhash.h>

#include "common/io/file.h"
#include "graph_engine/format/layout.h"

const char *const pt_verdict_names[PT_VERDICT_KINDS] = {"applied", "repeated", "rejected"};

typedef struct {
    pt_stamped head;
    pt_applied_batch batch;
} listed_batch;

static pontis_error *list_batch(pt_log_history *history, pt_stamp stamp, pt_applied_batch batch) {
    const listed_batch item = {{.key = batch.id[0] & PT_KEY_MASK, .stamp = stamp}, batch};
    return pt_stamped_push(&history->batches, &item, sizeof item, &history->memory);
}

pontis_error *pt_log_history_load(pt_log_history *history, const char *folder) {
    const pt_update_origin *origin = history->origin;
    if (!origin->batch_count) return NULL;
    const pt_path path = pt_path_join(folder, pt_batches_file_name(origin->batches_checksum).text);
    pt_buffer file = {0};
    pontis_error *err = pt_file_read(path.text, PT_REMEMBERED_VERSIONS * sizeof(pt_applied_batch), &file);
    if (!err && (file.size / sizeof(pt_applied_batch) != origin->batch_count ||
                 XXH3_64bits(file.data, file.size) != origin->batches_checksum))
        err = PT_ERROR(PT_EDATA, "%s is damaged: its checksum is not the manifest's", path.text);
    for (size_t i = 0; !err && i < origin->batch_count; i++)
        err = list_batch(history, 0, ((const pt_applied_batch *)file.data)[i]);
    pt_buffer_free(&file);
    return err;
}

void pt_log_history_free(pt_log_history *history) {
    pt_slab_free(&history->memory);
}

pt_log_history_entry pt_log_history_at(const pt_log_history *history, pt_stamp stamp) {
    const uint32_t seen = pt_stamped_count(&history->entries, sizeof(pt_log_history_entry), stamp);
    return seen ? *(const pt_log_history_entry *)pt_stamped_at(&history->entries,
                                                               sizeof(pt_log_history_entry), seen - 1)
                : (pt_log_history_entry){.hash = history->origin->history};
}

static pt_applied_batch describe(const char *batch_id, pt_string_view record, uint64_t version) {
    const XXH128_hash_t id = XXH3_128bits(batch_id, strlen(batch_id));
    return (pt_applied_batch){{id.low64, id.high64}, XXH3_64bits(record.text, record.length), version};
}

static bool is_remembered(const pt_log_history *history, const listed_batch *item, pt_stamp stamp) {
    return history->origin->version + stamp - item->batch.version < PT_REMEMBERED_VERSIONS;
}

pt_verdict pt_log_history_judge(const pt_log_history *history, pt_stamp stamp, const char *batch_id,
                                pt_string_view record) {
    if (!batch_id) return (pt_verdict){.outcome = PT_APPLIED};
    const pt_applied_batch batch = describe(batch_id, record, 0);
    const listed_batch *earlier =
        pt_stamped_find(&history->batches, sizeof *earlier, batch.id[0] & PT_KEY_MASK, stamp);
    while (earlier && memcmp(earlier->batch.id, batch.id, sizeof batch.id) != 0)
        earlier = pt_stamped_earlier(&history->batches, sizeof *earlier, earlier);
    if (!earlier || !is_remembered(history, earlier, stamp)) return (pt_verdict){.outcome = PT_APPLIED};
    if (earlier->batch.record == batch.record)
        return (pt_verdict){.outcome = PT_REPEATED, .first_version = earlier->batch.version};
    return (pt_verdict){.outcome = PT_REJECTED,
                        .reason = "a different batch has been applied with this batch_id"};
}

pontis_error *pt_log_history_add(pt_log_history *history, pt_stamp stamp, const char *batch_id,
                                 pt_string_view record, pt_verdict verdict) {
    const uint64_t version = history->origin->version + stamp, own = XXH3_64bits(record.text, record.length);
    if (verdict.reason) {
        const size_t size = strlen(verdict.reason) + 1;
        char *copy = pt_slab_grow(&history->memory, NULL, 0, size);
        if (!copy) return pt_out_of_memory();
        verdict.reason = memcpy(copy, verdict.reason, size);
    }
    const uint64_t link[] = {pt_log_history_at(history, stamp).hash, version, own};
    const pt_log_history_entry entry = {{.stamp = stamp}, XXH3_64bits(link, sizeof link), own, verdict};
    pontis_error *err = pt_stamped_push(&history->entries, &entry, sizeof entry, &history->memory);
    return err || !batch_id || verdict.outcome != PT_APPLIED
               ? err
               : list_batch(history, stamp, describe(batch_id, record, version));
}

pontis_error *pt_log_history_save(const pt_log_history *history, pt_stamp stamp, pt_buffer *out) {
    pontis_error *err = NULL;
    for (uint32_t i = 0, count = pt_stamped_count(&history->batches, sizeof(listed_batch), stamp);
         !err && i < count; i++) {
        const listed_batch *item = pt_stamped_at(&history->batches, sizeof *item, i);
        if (is_remembered(history, item, stamp))
            err = pt_buffer_append(out, &item->batch, sizeof item->batch);
    }
    return err;
}
