#include "graph_engine/filters/filter_cache.h"

#include <xxhash.h>

#define ALWAYS_KEPT 4 /* one job may need so many in turn */
#define MAX_ENTRIES 64

static void free_entries(pt_filter_entry *entry) {
    for (pt_filter_entry *next = NULL; entry; entry = next) {
        next = entry->next;
        entry->kind->clear(entry);
        pthread_mutex_destroy(&entry->lock);
        free(entry);
    }
}

static bool starts_with(const uint64_t *words, pt_words part) {
    return !part.count || !memcmp(words, part.items, part.count * sizeof *words);
}

/* The key is kept behind it. */
static pt_filter_entry *new_entry(const pt_filter_kind *kind, const pt_words key[2], uint64_t hash,
                                  size_t bytes) {
    const size_t count = key[0].count + key[1].count, head = pt_round_up(bytes, sizeof(uint64_t));
    pt_filter_entry *entry = calloc(1, head + count * sizeof(uint64_t));
    if (!entry) return NULL;
    uint64_t *words = (uint64_t *)((char *)entry + head);
    for (size_t i = 0; i < count; i++)
        words[i] = i < key[0].count ? key[0].items[i] : key[1].items[i - key[0].count];
    *entry = (pt_filter_entry){.lock = PTHREAD_MUTEX_INITIALIZER,
                               .bytes = head + count * sizeof *words,
                               .key = {words, count},
                               .kind = kind,
                               .hash = hash};
    return entry;
}

pontis_error *pt_filter_cache_get(pt_filter_cache *cache, const pt_filter_kind *kind, const pt_words key[2],
                                  size_t bytes, pt_filter_entry **out) {
    const uint64_t hash = XXH3_64bits_withSeed(key[1].items, key[1].count * sizeof(uint64_t),
                                               XXH3_64bits(key[0].items, key[0].count * sizeof(uint64_t)));
    pthread_mutex_lock(&cache->lock);
    pt_filter_entry **link = &cache->latest, *entry = NULL;
    for (; (entry = *link); link = &entry->next)
        if (entry->hash == hash && entry->kind == kind && entry->key.count == key[0].count + key[1].count &&
            starts_with(entry->key.items, key[0]) && starts_with(entry->key.items + key[0].count, key[1]))
            break;
    if (entry)
        *link = entry->next;
    else
        entry = new_entry(kind, key, hash, bytes);
    if (entry) {
        entry->users++;
        entry->next = cache->latest;
        cache->latest = entry;
    }
    pthread_mutex_unlock(&cache->lock);
    *out = entry;
    return entry ? NULL : pt_out_of_memory();
}

void pt_filter_cache_release(pt_filter_cache *cache, pt_filter_entry *entry) {
    if (!entry) return;
    pt_filter_entry *dropped = NULL;
    size_t count = 0, bytes = 0;
    pthread_mutex_lock(&cache->lock);
    entry->users--;
    for (pt_filter_entry **link = &cache->latest; (entry = *link);) {
        if (entry->users || count < ALWAYS_KEPT ||
            (count < MAX_ENTRIES && bytes + entry->bytes <= cache->max_bytes)) {
            count++;
            bytes += entry->bytes;
            link = &entry->next;
        } else {
            *link = entry->next;
            entry->next = dropped;
            dropped = entry;
        }
    }
    pthread_mutex_unlock(&cache->lock);
    free_entries(dropped);
}

void pt_filter_cache_free(pt_filter_cache *cache) {
    free_entries(cache->latest);
}
