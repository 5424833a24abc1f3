#include "trainer/variables/snapshot.h"

#define RELEASED UINT32_MAX

typedef struct {
    uintptr_t start;
    size_t first_row;
} page;

struct pt_row_snapshot {
    pt_row_map rows;   /* has the map's pages, and no index */
    pt_row_map copies; /* likewise, with pages of its own */
    uint32_t *copy_of; /* of each row: 0, one more than its place in `copies`, or RELEASED */
    size_t page_count;
    page pages[]; /* by address */
};

static int by_address(const void *left, const void *right) {
    const page *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

pontis_error *pt_row_snapshot_new(const pt_row_map *map, pt_row_snapshot **out) {
    *out = NULL;
    if (map->count >= RELEASED)
        return PT_ERROR(PT_ELIMIT, "a table of %zu rows is too large to be saved: use more parameter servers",
                        map->count);
    const size_t page_count = map->pages.size / sizeof(char *);
    pt_row_snapshot *self = malloc(sizeof *self + page_count * sizeof(page));
    if (!self) return pt_out_of_memory();
    *self = (pt_row_snapshot){.rows = {.row_bytes = map->row_bytes, .count = map->count},
                              .copies.row_bytes = map->row_bytes,
                              .copy_of = calloc(map->count + 1, sizeof *self->copy_of),
                              .page_count = page_count};
    for (size_t p = 0; p < page_count; p++)
        self->pages[p] = (page){(uintptr_t)((char **)map->pages.data)[p], p * pt_row_map_page_rows(map)};
    qsort(self->pages, page_count, sizeof(page), by_address);
    pontis_error *err = self->copy_of ? pt_buffer_append(&self->rows.pages, map->pages.data, map->pages.size)
                                      : pt_out_of_memory();
    if (err)
        pt_row_snapshot_free(self);
    else
        *out = self;
    return err;
}

void pt_row_snapshot_free(pt_row_snapshot *snapshot) {
    if (!snapshot) return;
    pt_buffer_free(&snapshot->rows.pages);
    pt_row_map_free(&snapshot->copies);
    free(snapshot->copy_of);
    free(snapshot);
}

/* SIZE_MAX for a row on a page that came later. */
static size_t index_of(const pt_row_snapshot *self, const pt_keyed_row *row) {
    if (!self->page_count) return SIZE_MAX;
    const page *found = self->pages;
    for (size_t left = self->page_count; left > 1; left -= left / 2)
        found += found[left / 2].start <= (uintptr_t)row ? left / 2 : 0;
    const size_t place = ((uintptr_t)row - found->start) / self->rows.row_bytes;
    return place < pt_row_map_page_rows(&self->rows) ? found->first_row + place : SIZE_MAX;
}

bool pt_row_snapshot_keep(pt_row_snapshot *snapshot, const pt_keyed_row *row) {
    const size_t index = index_of(snapshot, row);
    if (index >= snapshot->rows.count || snapshot->copy_of[index]) return true;
    pt_keyed_row *copy = pt_row_map_append(&snapshot->copies);
    if (!copy) return false;
    memcpy(copy, row, snapshot->rows.row_bytes);
    snapshot->copy_of[index] = (uint32_t)snapshot->copies.count;
    return true;
}

size_t pt_row_snapshot_bytes(const pt_row_snapshot *snapshot) {
    return snapshot ? pt_row_map_bytes(&snapshot->copies) : 0;
}

size_t pt_row_snapshot_count(const pt_row_snapshot *snapshot) {
    return snapshot->rows.count;
}

uint64_t pt_row_snapshot_key(const pt_row_snapshot *snapshot, size_t index) {
    return pt_row_map_at(&snapshot->rows, index)->key;
}

const pt_keyed_row *pt_row_snapshot_at(const pt_row_snapshot *snapshot, size_t index) {
    const uint32_t copy = snapshot->copy_of[index];
    return copy && copy != RELEASED ? pt_row_map_at(&snapshot->copies, copy - 1)
                                    : pt_row_map_at(&snapshot->rows, index);
}

void pt_row_snapshot_release(pt_row_snapshot *snapshot, size_t index) {
    snapshot->copy_of[index] = RELEASED;
}
