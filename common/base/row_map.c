#include "common/base/row_map.h"

#define PAGE_BYTES ((size_t)4 << 20)
#define FIRST_SLOT_BITS 6
#define KEYS_AHEAD 16

typedef struct {
    uint64_t key;
    pt_keyed_row *row; /* NULL in an empty slot */
} slot;

static size_t rows_per_page(const pt_row_map *map) {
    return pt_ceil_div(PAGE_BYTES, map->row_bytes);
}

static size_t home_of(const pt_row_map *map, uint64_t key) {
    const uint64_t golden = 0x9e3779b97f4a7c15;
    key *= golden;
    return (key ^ key >> 32) * golden >> (64 - map->slot_bits);
}

/* The slot that has the key, or the empty one where it belongs. */
static slot *probe(const pt_row_map *map, uint64_t key) {
    slot *slots = map->slots.data;
    size_t at = home_of(map, key);
    while (slots[at].row && slots[at].key != key) at = (at + 1) & (((size_t)1 << map->slot_bits) - 1);
    return &slots[at];
}

static pt_keyed_row *find(const pt_row_map *map, uint64_t key) {
    return map->count ? probe(map, key)->row : NULL;
}

pt_keyed_row *pt_row_map_find_next(const pt_row_map *map, const uint64_t *keys, size_t count) {
    if (map->count && count > KEYS_AHEAD)
        __builtin_prefetch((slot *)map->slots.data + home_of(map, keys[KEYS_AHEAD]));
    return find(map, *keys);
}

pt_keyed_row *pt_row_map_at(const pt_row_map *map, size_t index) {
    const size_t per_page = rows_per_page(map);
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
        *probe(map, row->key) = (slot){row->key, row};
    }
    return NULL;
}

static pontis_error *make_room(pt_row_map *map) {
    pontis_error *err = 2 * map->count >= map->slots.size / sizeof(slot) ? grow_slots(map) : NULL;
    if (err || map->count < map->pages.size / sizeof(char *) * rows_per_page(map)) return err;
    /* The first page is left to small pages, so that a table of a few rows takes a few kilobytes. */
    const size_t bytes = rows_per_page(map) * map->row_bytes;
    char *page = map->pages.size ? pt_bulk_alloc(bytes) : malloc(bytes);
    err = page ? pt_buffer_append(&map->pages, &page, sizeof page) : pt_out_of_memory();
    if (err) free(page);
    return err;
}

pt_keyed_row *pt_row_map_get(pt_row_map *map, uint64_t key, bool *is_new) {
    pt_keyed_row *row = find(map, key);
    *is_new = !row;
    if (row) return row;
    pontis_error *err = make_room(map);
    pt_error_free(err);
    if (err) return NULL;
    row = memset(pt_row_map_at(map, map->count++), 0, map->row_bytes);
    row->key = key;
    *probe(map, key) = (slot){key, row};
    return row;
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
