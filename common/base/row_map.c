#include "common/base/row_map.h"

#define PAGE_BYTES ((size_t)4 << 20)
#define FIRST_SLOT_BITS 6
#define KEYS_AHEAD 16
#define ROWS_AHEAD 4
#define MOST_BYTES_AHEAD 1536 /* of one row. The CPU finds the rest by itself */

typedef struct {
    uint64_t key;
    pt_keyed_row *row; /* NULL in an empty slot */
} slot;

size_t pt_row_map_page_rows(const pt_row_map *map) {
    return pt_ceil_div(PAGE_BYTES, map->row_bytes);
}

static size_t home_of(const pt_row_map *map, uint64_t key) {
    const uint64_t golden = 0x9e3779b97f4a7c15;
    key *= golden;
    return (key ^ key >> 32) * golden >> (64 - map->slot_bits);
}

/* The slot that has the key, or the empty one where it belongs. With NULL any stamp will do. */
static slot *probe(const pt_row_map *map, uint64_t key, const uint64_t *stamp) {
    slot *slots = map->slots.data;
    size_t at = home_of(map, key);
    while (slots[at].row && (slots[at].key != key || (stamp && slots[at].row->stamp != *stamp)))
        at = (at + 1) & (((size_t)1 << map->slot_bits) - 1);
    return &slots[at];
}

static pt_keyed_row *find(const pt_row_map *map, uint64_t key, const uint64_t *stamp) {
    return map->count ? probe(map, key, stamp)->row : NULL;
}

pt_keyed_row *pt_row_map_find_stamped(const pt_row_map *map, uint64_t key, uint64_t stamp) {
    return find(map, key, map->stamp_is_key ? &stamp : NULL);
}

pt_keyed_row *pt_row_map_find_next(const pt_row_map *map, const uint64_t *keys, size_t count) {
    if (map->count && count > KEYS_AHEAD)
        __builtin_prefetch((slot *)map->slots.data + home_of(map, keys[KEYS_AHEAD]));
    return find(map, *keys, NULL);
}

pt_keyed_row *pt_row_map_read_next(const pt_row_map *map, const uint64_t *keys, size_t count, size_t bytes) {
    const char *later = count > ROWS_AHEAD ? (const char *)find(map, keys[ROWS_AHEAD], NULL) : NULL;
    const size_t end = PT_MIN(sizeof(pt_keyed_row) + bytes + PT_CACHE_LINE - 1, MOST_BYTES_AHEAD);
    for (size_t at = 0; later && at < end; at += PT_CACHE_LINE) __builtin_prefetch(later + at);
    return pt_row_map_find_next(map, keys, count);
}

pt_keyed_row *pt_row_map_at(const pt_row_map *map, size_t index) {
    const size_t per_page = pt_row_map_page_rows(map);
    return (pt_keyed_row *)(((char **)map->pages.data)[index / per_page] + index % per_page * map->row_bytes);
}

static pontis_error *grow_slots(pt_row_map *map) {
    const unsigned bits = map->slot_bits ? map->slot_bits + 1 : FIRST_SLOT_BITS;
    pontis_error *err = pt_buffer_resize(&map->slots, (size_t)1 << bits, sizeof(slot));
    if (err) return err;
    map->slot_bits = bits;
    memset(map->slots.data, 0, map->slots.size);
    for (size_t i = 0; i < map->count; i++) {
        pt_keyed_row *row = pt_row_map_at(map, i);
        *probe(map, row->key, &row->stamp) = (slot){row->key, row};
    }
    return NULL;
}

static pontis_error *add_page(pt_row_map *map) {
    /* The first page is left to small pages, so that a table of a few rows takes a few kilobytes. */
    const size_t bytes = pt_row_map_page_rows(map) * map->row_bytes;
    char *page = map->pages.size ? pt_bulk_alloc(bytes) : malloc(bytes);
    pontis_error *err = page ? pt_buffer_append(&map->pages, &page, sizeof page) : pt_out_of_memory();
    if (err) free(page);
    return err;
}

pt_keyed_row *pt_row_map_append(pt_row_map *map) {
    const bool is_full = map->count == map->pages.size / sizeof(char *) * pt_row_map_page_rows(map);
    pontis_error *err = is_full ? add_page(map) : NULL;
    pt_error_free(err);
    return err ? NULL : pt_row_map_at(map, map->count++);
}

static pt_keyed_row *get(pt_row_map *map, uint64_t key, const uint64_t *stamp, bool *is_new) {
    pt_keyed_row *row = find(map, key, stamp);
    *is_new = !row;
    if (row) return row;
    pontis_error *err = 2 * map->count >= map->slots.size / sizeof(slot) ? grow_slots(map) : NULL;
    pt_error_free(err);
    row = err ? NULL : pt_row_map_append(map);
    if (!row) return NULL;
    memset(row, 0, map->row_bytes);
    row->key = key;
    if (stamp) row->stamp = *stamp;
    *probe(map, key, stamp) = (slot){key, row};
    return row;
}

pt_keyed_row *pt_row_map_get(pt_row_map *map, uint64_t key, bool *is_new) {
    return get(map, key, NULL, is_new);
}

pt_keyed_row *pt_row_map_get_stamped(pt_row_map *map, uint64_t key, uint64_t stamp, bool *is_new) {
    return get(map, key, map->stamp_is_key ? &stamp : NULL, is_new);
}

pontis_error *pt_row_map_put(pt_row_map *map, const pt_keyed_row *row) {
    pt_keyed_row *copy = pt_row_map_get_stamped(map, row->key, row->stamp, &(bool){false});
    if (!copy) return pt_out_of_memory();
    memcpy(copy, row, map->row_bytes);
    return NULL;
}

size_t pt_row_map_bytes(const pt_row_map *map) {
    return map->count * (map->row_bytes + (map->slots.size ? PT_MAX_ROW_MAP_OVERHEAD : 0));
}

void pt_row_map_clear(pt_row_map *map) {
    if (map->count) memset(map->slots.data, 0, map->slots.size);
    map->count = 0;
}

void pt_row_map_free(pt_row_map *map) {
    for (size_t page = 0; page < map->pages.size / sizeof(char *); page++)
        free(((char **)map->pages.data)[page]);
    pt_buffer_free(&map->pages);
    pt_buffer_free(&map->slots);
}
