/* A hash map from 64-bit keys to rows of floats, such as embeddings. Its memory grows with the keys that are
 * used, and a row never moves. */
#pragma once

#include "common/base/buffer.h"

/* Checkpoints store these bytes as they are. */
typedef struct {
    uint64_t key, stamp;
    float values[];
} pt_keyed_row;

#define PT_MAX_ROW_MAP_OVERHEAD 64 /* bytes of its index for each row */

/* Set `row_bytes`, from pt_keyed_row_bytes(), and perhaps `stamp_is_key`, and leave the rest zero. */
typedef struct {
    size_t row_bytes, count;
    bool stamp_is_key; /* it is the second half of a key of 128 bits, so several rows may have one `key` */
    pt_buffer pages, slots;
    unsigned slot_bits;
} pt_row_map;

static inline size_t pt_keyed_row_bytes(size_t floats) {
    return sizeof(pt_keyed_row) + pt_round_up(floats, 2) * sizeof(float);
}

/* The row of the first of `count` keys, or NULL. For a loop over them: it prefetches for a later one. */
pt_keyed_row *pt_row_map_find_next(const pt_row_map *map, const uint64_t *keys, size_t count);
/* The same, but it also prefetches that many bytes of a later row's values. */
pt_keyed_row *pt_row_map_read_next(const pt_row_map *map, const uint64_t *keys, size_t count, size_t bytes);
/* A new row is all zero. NULL when memory runs out. */
pt_keyed_row *pt_row_map_get(pt_row_map *map, uint64_t key, bool *is_new);
/* These two tell rows apart by their stamps too, if `stamp_is_key`. The two above give any row with the key.
 */
pt_keyed_row *pt_row_map_find_stamped(const pt_row_map *map, uint64_t key, uint64_t stamp);
pt_keyed_row *pt_row_map_get_stamped(pt_row_map *map, uint64_t key, uint64_t stamp, bool *is_new);
/* For a map that is only a list, and is never searched: an uninitialised row at its end, or NULL. */
pt_keyed_row *pt_row_map_append(pt_row_map *map);
/* Adds a copy of a row of `row_bytes`, or replaces the one with its key, and its stamp if that counts. */
pontis_error *pt_row_map_put(pt_row_map *map, const pt_keyed_row *row);
/* The most that its rows and their index take. It does not jump when the index doubles. */
size_t pt_row_map_bytes(const pt_row_map *map);
/* Rows lie side by side in `pages`, so many to each. */
size_t pt_row_map_page_rows(const pt_row_map *map);
/* In the order that they were added. */
pt_keyed_row *pt_row_map_at(const pt_row_map *map, size_t index);
/* Keeps the memory. */
void pt_row_map_clear(pt_row_map *map);
void pt_row_map_free(pt_row_map *map);
