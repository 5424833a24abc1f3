/* A long list has an index after its items: for each item the earlier one of its key, and then a hash table
 * of each key's latest. A short one is searched. */
#include "graph_engine/updates/stamped_list.h"

#include "sampler/random.h"

#define LONGEST_SEARCHED 32
#define MAX_ITEMS (UINT32_C(1) << 30)

/* It grows in four steps to each doubling, since slack is most of what a short list wastes. */
static size_t capacity_for(size_t count) {
    const size_t step = count > 8 ? (size_t)1 << (61 - __builtin_clzll(count - 1)) : 2;
    return (count + step - 1) & ~(step - 1);
}

static size_t slots_for(size_t capacity) {
    return capacity + capacity / 2;
}

static size_t bytes_for(size_t capacity, size_t item_size) {
    const size_t index = capacity > LONGEST_SEARCHED ? capacity + slots_for(capacity) : 0;
    return capacity * item_size + index * sizeof(uint32_t);
}

static uint64_t key_at(const pt_stamped_list *list, size_t item_size, uint32_t index) {
    return ((const pt_stamped *)pt_stamped_at(list, item_size, index))->key;
}

static uint32_t *earlier_ones(const pt_stamped_list *list, size_t item_size) {
    return (uint32_t *)(list->items + capacity_for(list->count) * item_size);
}

static uint32_t *slot_of(const pt_stamped_list *list, size_t item_size, uint64_t key) {
    const size_t capacity = capacity_for(list->count), size = slots_for(capacity);
    uint32_t *slots = earlier_ones(list, item_size) + capacity;
    size_t at = pt_scale(pt_mix(key), size);
    while (slots[at] != PT_NO_ITEM && key_at(list, item_size, slots[at]) != key)
        at = at + 1 < size ? at + 1 : 0;
    return &slots[at];
}

pontis_error *pt_stamped_push(pt_stamped_list *list, const void *item, size_t item_size, pt_slab *memory) {
    if (list->count == MAX_ITEMS)
        return PT_ERROR(PT_ELIMIT, "more than %u changes are of one kind", MAX_ITEMS);
    const size_t before = capacity_for(list->count), capacity = capacity_for(list->count + 1);
    if (capacity > before) {
        char *items =
            pt_slab_grow(memory, list->items, bytes_for(before, item_size), bytes_for(capacity, item_size));
        if (!items) return pt_out_of_memory();
        list->items = items;
    }
    memcpy(pt_stamped_at(list, item_size, list->count++), item, item_size);
    list->last = ((const pt_stamped *)item)->stamp;
    if (capacity <= LONGEST_SEARCHED) return NULL;
    uint32_t *earlier = earlier_ones(list, item_size);
    if (capacity > before) memset(earlier + capacity, 0xff, slots_for(capacity) * sizeof *earlier);
    for (uint32_t i = capacity > before ? 0 : list->count - 1; i < list->count; i++) {
        uint32_t *slot = slot_of(list, item_size, key_at(list, item_size, i));
        earlier[i] = *slot;
        *slot = i;
    }
    return NULL;
}

static void *search_before(const pt_stamped_list *list, size_t item_size, uint64_t key, uint32_t end) {
    while (end--)
        if (key_at(list, item_size, end) == key) return pt_stamped_at(list, item_size, end);
    return NULL;
}

static void *item_or_null(const pt_stamped_list *list, size_t item_size, uint32_t index) {
    return index == PT_NO_ITEM ? NULL : pt_stamped_at(list, item_size, index);
}

void *pt_stamped_find(const pt_stamped_list *list, size_t item_size, uint64_t key, pt_stamp stamp) {
    pt_stamped *item = list->count <= LONGEST_SEARCHED
                           ? search_before(list, item_size, key, list->count)
                           : item_or_null(list, item_size, *slot_of(list, item_size, key));
    while (item && item->stamp > stamp) item = pt_stamped_earlier(list, item_size, item);
    return item;
}

void *pt_stamped_earlier(const pt_stamped_list *list, size_t item_size, const void *item) {
    const uint32_t index = pt_stamped_index(list, item_size, item);
    return list->count <= LONGEST_SEARCHED
               ? search_before(list, item_size, ((const pt_stamped *)item)->key, index)
               : item_or_null(list, item_size, earlier_ones(list, item_size)[index]);
}
