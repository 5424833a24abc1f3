/* An array of handles or offsets: 32 bits wide while they fit, else 64. */
#pragma once

#include "common/base/base.h"

typedef struct {
    const void *data;
    bool wide;
} pt_index;

PT_INLINE uint64_t pt_index_at(pt_index index, uint64_t i) {
    return index.wide ? ((const uint64_t *)index.data)[i] : ((const uint32_t *)index.data)[i];
}

PT_INLINE const void *pt_index_address(pt_index index, uint64_t i) {
    return (const char *)index.data + (i << (2 + index.wide));
}

/* The first position in [begin, end) whose value is at least `value`, or `end`. The range is sorted. */
PT_INLINE uint64_t pt_index_lower_bound(pt_index index, uint64_t begin, uint64_t end, uint64_t value) {
    uint64_t count = end - begin;
    if (!count) return begin;
    while (count > 1) {
        const uint64_t half = count / 2;
        begin = pt_index_at(index, begin + half - 1) < value ? begin + half : begin;
        count -= half;
    }
    return begin + (pt_index_at(index, begin) < value);
}

/* For qsort() and bsearch() over uint64_t. */
static inline int pt_compare_handles(const void *left, const void *right) {
    const uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}
