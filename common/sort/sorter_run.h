/* Inside the sorter: runs, how they are made, and how they are merged. */
#pragma once

#include "common/base/packed.h"
#include "common/sort/sorter.h"

/* A record in a run is a packed pair, a size, and that many bytes. The pair is how far the key's high word
 * rose from the bucket's last record, and the low word, likewise if the high one stayed. The size is a byte;
 * from PT_LONG_RECORD on it is that and a uint32. */
#define PT_LONG_RECORD UINT8_MAX
#define PT_MAX_RECORD_HEADER (PT_MAX_PACKED + 1 + sizeof(uint32_t))

typedef struct {
    pt_spool records;
    uint64_t *starts; /* of each bucket, and the end of the last */
    pt_sort_key last; /* while it is written */
} pt_sorted_run;

/* A record in a lane. A few bytes lie in `at` itself, which saves a random read; for more, `at` is where
 * their uint32 size, and then they, lie in the lane. */
typedef struct {
    uint64_t words[2]; /* the key */
    uint32_t bucket : 29;
    uint32_t size_here : 3; /* more than sizeof at, if they are elsewhere */
    uint32_t at;
} pt_sort_entry;

static inline int pt_compare_bytes(const char *a, size_t a_size, const char *b, size_t b_size) {
    const int order = a_size && b_size ? memcmp(a, b, PT_MIN(a_size, b_size)) : 0;
    return order ? order : (a_size > b_size) - (a_size < b_size);
}

PT_INLINE pt_record pt_entry_record(const pt_sort_entry *entry, const char *lane) {
    const pt_sort_key key = {entry->words[0], entry->words[1]};
    uint32_t size = entry->size_here;
    if (size <= sizeof entry->at) return (pt_record){key, (const char *)&entry->at, size};
    memcpy(&size, lane + entry->at, sizeof size);
    return (pt_record){key, lane + entry->at + sizeof size, size};
}

/* `lane` begins with `count` entries. Gives their numbers, ordered by bucket, key and bytes, in `order`,
 * which has room for twice as many. */
void pt_sort_entries(const char *lane, size_t count, uint64_t *order);

pontis_error *pt_merge_runs(const pt_sorted_run *runs, size_t count, size_t bucket, bool unique,
                            pontis_error *(*visit)(void *context, const pt_record *record), void *context);
