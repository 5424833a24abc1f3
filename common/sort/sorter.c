#include "common/sort/sorter.h"

#include <stdlib.h>

#include "common/base/try_each.h"
#include "common/sort/sorter_run.h"

#define LARGEST_RECORD ((size_t)1 << 30)
#define LARGEST_LANE ((size_t)1 << 30)
#define SMALLEST_FAN_IN 8
#define PREFETCH_DISTANCE 16

/* Entries fill `memory` from the front and their bytes from the back. Sorting needs two words an entry
 * between them. */
typedef struct {
    char *memory;
    size_t capacity, count, data_start;
    char apart[PT_CACHE_LINE];
} sort_lane;

struct pt_sorter {
    pt_sorter_settings settings;
    pthread_mutex_t lock;
    pt_buffer runs;
    sort_lane lanes[];
};

pontis_error *pt_sorter_new(pt_sorter_settings settings, pt_sorter **out) {
    *out = calloc(1, sizeof **out + settings.lanes * sizeof(sort_lane));
    if (!*out) return pt_out_of_memory();
    (*out)->settings = settings;
    pthread_mutex_init(&(*out)->lock, NULL);
    return NULL;
}

static size_t run_count(const pt_sorter *sorter) {
    return sorter->runs.size / sizeof(pt_sorted_run);
}

static void free_run(pt_sorted_run *run) {
    pt_spool_free(&run->records);
    free(run->starts);
}

void pt_sorter_free(pt_sorter *sorter) {
    if (!sorter) return;
    for (size_t i = 0; i < sorter->settings.lanes; i++) free(sorter->lanes[i].memory);
    for (size_t i = 0; i < run_count(sorter); i++) free_run((pt_sorted_run *)sorter->runs.data + i);
    pt_buffer_free(&sorter->runs);
    pthread_mutex_destroy(&sorter->lock);
    free(sorter);
}

static pt_sorted_run empty_run(const pt_sorter *sorter) {
    return (pt_sorted_run){.records.scratch = sorter->settings.scratch,
                           .starts = calloc(sorter->settings.buckets + 1, sizeof(uint64_t))};
}

PT_INLINE pontis_error *append_record(pt_sorted_run *run, const pt_record *record) {
    const uint32_t size = (uint32_t)record->size;
    const uint64_t rise = record->key.high - run->last.high;
    char spare[PT_MAX_RECORD_HEADER], *header = pt_spool_room(&run->records, sizeof spare, spare);
    char *at = pt_pack_pair(header, rise, record->key.low - (rise ? 0 : run->last.low));
    run->last = record->key;
    *at++ = (char)PT_MIN(size, PT_LONG_RECORD);
    if (size == sizeof(uint32_t)) { /* a weight: common enough to spare it a call */
        memcpy(at, record->data, sizeof(uint32_t));
        return pt_spool_commit(&run->records, header, at + size);
    }
    memcpy(at, &size, sizeof size);
    pontis_error *err = pt_spool_commit(&run->records, header, size < PT_LONG_RECORD ? at : at + sizeof size);
    return err || !size ? err : pt_spool_append(&run->records, record->data, size);
}

static void end_bucket(pt_sorted_run *run, size_t bucket) {
    run->starts[bucket + 1] = pt_spool_size(&run->records);
    run->last = (pt_sort_key){0};
}

/* Takes the run, whose making ended in `err`. */
static pontis_error *keep_run(pt_sorter *sorter, pt_sorted_run *run, pontis_error *err) {
    pthread_mutex_lock(&sorter->lock);
    if (!err) err = pt_buffer_append(&sorter->runs, run, sizeof *run);
    pthread_mutex_unlock(&sorter->lock);
    if (err) free_run(run);
    return err;
}

static pontis_error *spool_lane(pt_sorter *sorter, sort_lane *lane) {
    const size_t count = lane->count;
    if (!count) return NULL;
    pt_sorted_run run = empty_run(sorter);
    if (!run.starts) return pt_out_of_memory();
    pt_sort_entry *entries = (void *)lane->memory;
    uint64_t *order = (void *)(entries + count);
    pt_sort_entries(lane->memory, count, order);
    pontis_error *err = NULL;
    for (size_t bucket = 0, i = 0; !err && bucket < sorter->settings.buckets; bucket++) {
        for (; !err && i < count && entries[order[i]].bucket == bucket; i++) {
            const pt_sort_entry *later = &entries[order[PT_MIN(i + 2 * PREFETCH_DISTANCE, count - 1)]];
            const pt_sort_entry *soon = &entries[order[PT_MIN(i + PREFETCH_DISTANCE, count - 1)]];
            __builtin_prefetch(later);
            __builtin_prefetch(&later->at);
            if (soon->size_here > sizeof soon->at) __builtin_prefetch(lane->memory + soon->at);
            const pt_record record = pt_entry_record(&entries[order[i]], lane->memory);
            err = append_record(&run, &record);
        }
        end_bucket(&run, bucket);
    }
    if (!err) err = pt_spool_seal(&run.records);
    lane->count = 0;
    lane->data_start = lane->capacity;
    return keep_run(sorter, &run, err);
}

static size_t room_for(size_t entries, size_t bytes) {
    return entries * (sizeof(pt_sort_entry) + 2 * sizeof(uint64_t)) + sizeof(uint32_t) + bytes;
}

static pontis_error *empty_lane(pt_sorter *sorter, sort_lane *lane, size_t size) {
    if (size > LARGEST_RECORD) return PT_ERROR(PT_ELIMIT, "a record of %zu bytes is too large to sort", size);
    pontis_error *err = spool_lane(sorter, lane);
    if (err || room_for(1, size) <= lane->capacity) return err;
    const size_t capacity = PT_MAX(PT_MIN(sorter->settings.lane_bytes, LARGEST_LANE), room_for(1, size));
    char *memory = pt_bulk_alloc(capacity);
    if (!memory) return pt_out_of_memory();
    free(lane->memory);
    *lane = (sort_lane){.memory = memory, .capacity = capacity, .data_start = capacity};
    return NULL;
}

pontis_error *pt_sorter_add(pt_sorter *sorter, size_t lane, size_t bucket, pt_sort_key key, size_t size,
                            char **data) {
    sort_lane *into = &sorter->lanes[lane];
    if (room_for(into->count + 1, size) > into->data_start) {
        pontis_error *err = empty_lane(sorter, into, size);
        if (err) return err;
    }
    pt_sort_entry *entry = (pt_sort_entry *)(void *)into->memory + into->count++;
    const uint32_t short_size = (uint32_t)size, size_here = PT_MIN(short_size, sizeof entry->at + 1);
    *entry = (pt_sort_entry){{key.high, key.low}, (uint32_t)bucket, size_here, 0};
    *data = (char *)&entry->at;
    if (size <= sizeof entry->at) return NULL;
    into->data_start -= sizeof short_size + size;
    entry->at = (uint32_t)into->data_start;
    memcpy(into->memory + entry->at, &short_size, sizeof short_size);
    *data = into->memory + entry->at + sizeof short_size;
    return NULL;
}

static pontis_error *finish_lane(void *context, size_t index, size_t thread) {
    (void)thread;
    pt_sorter *sorter = context;
    pontis_error *err = spool_lane(sorter, &sorter->lanes[index]);
    free(sorter->lanes[index].memory);
    sorter->lanes[index] = (sort_lane){0};
    return err;
}

static pontis_error *append_merged(void *run, const pt_record *record) {
    return append_record(run, record);
}

static pontis_error *merge_oldest(pt_sorter *sorter, size_t count) {
    pt_sorted_run merged = empty_run(sorter), *runs = sorter->runs.data;
    if (!merged.starts) return pt_out_of_memory();
    pontis_error *err = NULL;
    for (size_t bucket = 0; !err && bucket < sorter->settings.buckets; bucket++) {
        err = pt_merge_runs(runs, count, bucket, sorter->settings.unique, append_merged, &merged);
        end_bucket(&merged, bucket);
    }
    if (!err) err = pt_spool_seal(&merged.records);
    for (size_t i = 0; i < count; i++) free_run(&runs[i]);
    sorter->runs.size -= count * sizeof *runs;
    memmove(runs, runs + count, sorter->runs.size);
    return keep_run(sorter, &merged, err);
}

pontis_error *pt_sorter_finish(pt_sorter *sorter, pt_pool *pool) {
    pontis_error *err = pt_try_each(pool, sorter->settings.lanes, finish_lane, sorter);
    /* A scan holds a window on every run. */
    const size_t fan_in = PT_MAX(sorter->settings.lane_bytes / PT_SPOOL_WINDOW, SMALLEST_FAN_IN);
    while (!err && run_count(sorter) > fan_in)
        err = merge_oldest(sorter, PT_MIN(fan_in, run_count(sorter) - fan_in + 1));
    return err;
}

pontis_error *pt_sorter_scan(const pt_sorter *sorter, size_t bucket,
                             pontis_error *(*visit)(void *context, const pt_record *record), void *context) {
    return pt_merge_runs(sorter->runs.data, run_count(sorter), bucket, sorter->settings.unique, visit,
                         context);
}
