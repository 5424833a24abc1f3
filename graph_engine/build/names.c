#include "graph_engine/build/names.h"

#include <xxhash.h>

#define MAX_NAMES (1U << 22)

pt_string_view pt_names_at(const pt_names *names, uint32_t number) {
    return ((const pt_string_view *)names->views.data)[number];
}

/* The slot that has the name, or else the empty one where it belongs. */
static uint32_t *slot_of(const pt_names *names, pt_string_view name) {
    for (size_t at = XXH3_64bits(name.text, name.length);; at++) {
        uint32_t *slot = &names->slots[at & (names->slot_count - 1)];
        if (!*slot) return slot;
        const pt_string_view there = pt_names_at(names, *slot - 1);
        if (there.length == name.length && !memcmp(there.text, name.text, name.length)) return slot;
    }
}

uint32_t pt_names_find(const pt_names *names, pt_string_view name) {
    return names->count ? *slot_of(names, name) - 1 : PT_NO_NAME;
}

static void fill_slots(pt_names *names) {
    memset(names->slots, 0, names->slot_count * sizeof *names->slots);
    for (uint32_t i = 0; i < names->count; i++) *slot_of(names, pt_names_at(names, i)) = i + 1;
}

static pontis_error *make_room(pt_names *names) {
    if (names->count == MAX_NAMES)
        return PT_ERROR(PT_ELIMIT, "there are more than %u different values", MAX_NAMES);
    if (2 * (size_t)names->count < names->slot_count) return NULL;
    const size_t slot_count = PT_MAX(2 * names->slot_count, 16);
    uint32_t *slots = realloc(names->slots, slot_count * sizeof *slots);
    if (!slots) return pt_out_of_memory();
    names->slots = slots;
    names->slot_count = slot_count;
    fill_slots(names);
    return NULL;
}

pontis_error *pt_names_add(pt_names *names, pt_string_view name, uint32_t *number) {
    *number = pt_names_find(names, name);
    if (*number != PT_NO_NAME) return NULL;
    pontis_error *err = pt_require_text(name, "the name");
    if (!err) err = make_room(names);
    if (err) return err;
    const pt_string_view copy = {pt_arena_text(&names->texts, name.text, name.length), name.length};
    err = copy.text ? pt_buffer_append(&names->views, &copy, sizeof copy) : pt_out_of_memory();
    if (err) return err;
    *slot_of(names, name) = names->count + 1;
    *number = names->count++;
    return NULL;
}

static int by_bytes(const void *a, const void *b) {
    return strcmp(((const pt_string_view *)a)->text, ((const pt_string_view *)b)->text);
}

/* A long double holds every 64-bit integer. */
static int by_value(const void *a, const void *b) {
    const long double x = strtold(((const pt_string_view *)a)->text, NULL),
                      y = strtold(((const pt_string_view *)b)->text, NULL);
    return x == y ? by_bytes(a, b) : (x > y) - (x < y);
}

void pt_names_sort(pt_names *names) {
    if (!names->count) return;
    bool numbers = true;
    double value = 0;
    for (uint32_t i = 0; numbers && i < names->count; i++)
        numbers = pt_parse_double(pt_names_at(names, i).text, &value);
    qsort(names->views.data, names->count, sizeof(pt_string_view), numbers ? by_value : by_bytes);
    fill_slots(names);
}

void pt_names_free(pt_names *names) {
    pt_buffer_free(&names->views);
    pt_arena_free(&names->texts);
    free(names->slots);
    *names = (pt_names){0};
}
