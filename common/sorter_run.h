/* Inside the sorter: runs, how they are made, and how they are merged. */
#pragma once

#include "common/sorter.h"

/* A record in a run is its key, a uint32 size, and that many bytes. */
#define PT_RECORD_HEADER (sizeof(pt_sort_key) + sizeof(uint32_t))

typedef struct {
    pt_spool records;
    uint64_t *starts; /* of each bucket, and the end of the last */
} pt_run;

/* A record in a lane. Its size and bytes lie at `at` in the lane's data. */
typedef struct {
    uint64_t words[2]; /* the key */
    uint32_t bucket, at;
} pt_sort_entry;

static inline int pt_compare_bytes(const char *a, size_t a_size, const char *b, size_t b_size) {
    const int order = a_size && b_size ? memcmp(a, b, PT_MIN(a_size, b_size)) : 0;
    return order ? order : (a_size > b_size) - (a_size < b_size);
}

PT_INLINE pt_record pt_entry_record(const pt_sort_entry *entry, const char *data) {
    uint32_t size = 0;
    memcpy(&size, data + entry->at, sizeof size);
    return (pt_record){{entry->words[0], entry->words[1]}, data + entry->at + sizeof size, size};
}

/* Orders entries by bucket, key and bytes. `spare` has room for as many. */
void pt_sort_entries(pt_sort_entry *entries, pt_sort_entry *spare, size_t count, const char *data);

pontis_error *pt_merge_runs(const pt_run *runs, size_t count, size_t bucket, bool unique,
                            pontis_error *(*visit)(void *context, const pt_record *record), void *context);
