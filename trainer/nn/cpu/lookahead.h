/* A list of the cache lines that the next piece of work will read. A core can wait for only so many lines at
 * a time, so reading scattered rows leaves its arithmetic idle, however far ahead they are prefetched. A
 * matrix product has the opposite trouble. So it takes such a list, and prefetches it evenly as it goes. */
#pragma once

#include "common/base/base.h"

#define PT_LOOKAHEAD_LINES 8192 /* half of a usual second cache. Any more are left out */

typedef struct {
    size_t count;
    uintptr_t lines[PT_LOOKAHEAD_LINES];
} pt_lookahead;

PT_INLINE void pt_lookahead_add(pt_lookahead *list, const void *start, size_t bytes) {
    const uintptr_t first = (uintptr_t)start / PT_CACHE_LINE * PT_CACHE_LINE;
    const size_t at = list->count,
                 count = PT_MIN(pt_ceil_div((uintptr_t)start + bytes - first, PT_CACHE_LINE),
                                PT_LOOKAHEAD_LINES - at);
    /* At once, so that the rows of a list wait for their pages' translations together. */
    if (count) __builtin_prefetch(start);
    for (size_t i = 0; i < count; i++) list->lines[at + i] = first + i * PT_CACHE_LINE;
    list->count = at + count;
}
