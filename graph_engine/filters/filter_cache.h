/* What a shard has worked out about the latest conditions. An entry can always be made again, so the ones
 * that were used longest ago are dropped when they take too much. Threads: any. */
#pragma once

#include <stdatomic.h>

#include "graph_engine/filters/condition.h"

/* The first member of every kind of entry. */
typedef struct pt_filter_entry {
    pthread_mutex_t lock; /* its owner's to use */
    atomic_size_t bytes;  /* its owner's to raise */
    pt_words key;

    const struct pt_filter_kind *kind;
    uint64_t hash;
    size_t users;
    struct pt_filter_entry *next;
} pt_filter_entry;

typedef struct pt_filter_kind {
    void (*clear)(pt_filter_entry *entry); /* frees what it points to */
} pt_filter_kind;

/* Set `max_bytes`, and leave the rest zero. */
typedef struct {
    size_t max_bytes;
    pthread_mutex_t lock;
    pt_filter_entry *latest;
} pt_filter_cache;

/* The key is the two parts, end to end. A new entry has `bytes`, and is zeroed beyond its head. Release *out.
 */
pontis_error *pt_filter_cache_get(pt_filter_cache *cache, const pt_filter_kind *kind, const pt_words key[2],
                                  size_t bytes, pt_filter_entry **out);
/* It accepts NULL. */
void pt_filter_cache_release(pt_filter_cache *cache, pt_filter_entry *entry);
void pt_filter_cache_free(pt_filter_cache *cache);
