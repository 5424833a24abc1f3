/* A list that only grows, of items that each have a key and the stamp of the batch that added them. So one
 * list answers for every version: what a version sees is a prefix. Items of a key are found in O(1), latest
 * first. */
#pragma once

#include "common/base/slab.h"

/* A graph version, counted from the build's own, which is 0. */
typedef uint32_t pt_stamp;

#define PT_NEVER UINT32_MAX
#define PT_NO_ITEM UINT32_MAX
#define PT_KEY_BITS 48
#define PT_KEY_MASK ((UINT64_C(1) << PT_KEY_BITS) - 1)

/* The first member of every item. */
typedef struct __attribute__((packed, aligned(4))) {
    uint64_t key : PT_KEY_BITS, tag : 16; /* the tag is the owner's to use */
    pt_stamp stamp;
} pt_stamped;

/* Zeroed is empty. A graph has two for each changed row, so the size of an item is left to the caller, and
 * the capacity follows from the count. */
typedef struct {
    char *items;
    uint32_t count : 31, is_marked : 1; /* the mark is the owner's to use */
    pt_stamp last;                      /* of the last item */
} pt_stamped_list;

PT_INLINE void *pt_stamped_at(const pt_stamped_list *list, size_t item_size, uint32_t index) {
    return list->items + index * item_size;
}

/* How many items a version sees. */
PT_INLINE uint32_t pt_stamped_count(const pt_stamped_list *list, size_t item_size, pt_stamp stamp) {
    if (list->last <= stamp) return list->count;
    uint32_t low = 0;
    for (uint32_t high = list->count; low < high;) {
        const uint32_t middle = low + (high - low) / 2;
        if (((const pt_stamped *)pt_stamped_at(list, item_size, middle))->stamp <= stamp)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Appends a copy of `item`, which may move the others. */
pontis_error *pt_stamped_push(pt_stamped_list *list, const void *item, size_t item_size, pt_slab *memory);
/* The latest item with this key that a version sees, or NULL. */
void *pt_stamped_find(const pt_stamped_list *list, size_t item_size, uint64_t key, pt_stamp stamp);
/* The one before `item` with its key, or NULL. */
void *pt_stamped_earlier(const pt_stamped_list *list, size_t item_size, const void *item);

PT_INLINE uint32_t pt_stamped_index(const pt_stamped_list *list, size_t item_size, const void *item) {
    return (uint32_t)((size_t)((const char *)item - list->items) / item_size);
}
