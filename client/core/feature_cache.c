#include "client/core/feature_cache.h"

#include <pthread.h>
#include <stdatomic.h>

#include "common/base/row_map.h"
#include "sampler/random.h"

#define BYTES_PER_MARK 16 /* of the cap: about ten marks or more for each row that fits */
#define MAX_MARKS ((size_t)1 << 32)

struct pt_feature_cache {
    pthread_rwlock_t lock;
    atomic_size_t room, users;
    uint64_t *marks; /* a bit for each hash of a row that was offered lately */
    size_t mark_words, marked;
    size_t column_count;
    pt_row_map columns[];
};

pontis_error *pt_feature_cache_new(size_t max_bytes, size_t columns, pt_feature_cache **out) {
    const size_t words = PT_MIN(max_bytes / BYTES_PER_MARK, MAX_MARKS) / 64 + 1;
    pt_feature_cache *cache = *out = calloc(1, sizeof *cache + columns * sizeof(pt_row_map));
    if (!cache) return pt_out_of_memory();
    pthread_rwlock_init(&cache->lock, NULL);
    cache->room = max_bytes - PT_MIN(max_bytes, words * sizeof *cache->marks);
    cache->marks = calloc(words, sizeof *cache->marks);
    cache->users = 1;
    cache->mark_words = words;
    cache->column_count = columns;
    return cache->marks ? NULL : pt_out_of_memory();
}

pt_feature_cache *pt_feature_cache_share(pt_feature_cache *cache) {
    cache->users++;
    return cache;
}

void pt_feature_cache_free(pt_feature_cache *cache) {
    if (!cache || --cache->users) return;
    for (size_t c = 0; c < cache->column_count; c++) pt_row_map_free(&cache->columns[c]);
    pthread_rwlock_destroy(&cache->lock);
    free(cache->marks);
    free(cache);
}

void pt_feature_cache_find(pt_feature_cache *cache, size_t column, const uint64_t *nodes, size_t count,
                           const void **rows) {
    pthread_rwlock_rdlock(&cache->lock);
    for (size_t i = 0; i < count; i++) {
        const pt_keyed_row *row = pt_row_map_find_next(&cache->columns[column], nodes + i, count - i);
        rows[i] = row ? row->values : NULL;
    }
    pthread_rwlock_unlock(&cache->lock);
}

/* The admission filter: a Bloom filter with one hash. It also marks the row. */
static bool was_offered_lately(pt_feature_cache *cache, size_t column, uint64_t node) {
    const size_t marks = cache->mark_words * 64, mark = pt_subkey(column, node) % marks;
    const uint64_t bit = (uint64_t)1 << mark % 64;
    if (cache->marks[mark / 64] & bit) return true;
    if (++cache->marked > marks / 4) { /* or in the end every row would pass */
        memset(cache->marks, 0, cache->mark_words * sizeof *cache->marks);
        cache->marked = 0;
    }
    cache->marks[mark / 64] |= bit;
    return false;
}

void pt_feature_cache_offer(pt_feature_cache *cache, size_t column, size_t row_bytes, const uint64_t *nodes,
                            size_t count, const void *const *rows) {
    const size_t keyed_bytes = pt_keyed_row_bytes(pt_ceil_div(row_bytes, sizeof(float)));
    const size_t cost = keyed_bytes + PT_MAX_ROW_MAP_OVERHEAD;
    if (cache->room < cost) return;
    pthread_rwlock_wrlock(&cache->lock);
    pt_row_map *map = &cache->columns[column];
    map->row_bytes = keyed_bytes;
    for (size_t i = 0; i < count && cache->room >= cost; i++) {
        if (!rows[i] || !was_offered_lately(cache, column, nodes[i])) continue;
        bool is_new = false;
        pt_keyed_row *row = pt_row_map_get(map, nodes[i], &is_new);
        if (!row) {
            cache->room = 0; /* the memory is better left to others */
        } else if (is_new) {
            memcpy(row->values, rows[i], row_bytes);
            cache->room -= cost;
        }
    }
    pthread_rwlock_unlock(&cache->lock);
}
