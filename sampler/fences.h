/* A search tree over times, as in a static B+ tree. Level 0 is the times, and each entry of the next level is
 * every PT_FENCE_STRIDE-th of the one below. So a search reads one cache line a level, and the upper levels
 * are dense enough to stay in the cache. The top level is the first with no more than that many entries. */
#pragma once

#include "common/base/base.h"

#define PT_FENCE_BITS 3
#define PT_FENCE_STRIDE (1 << PT_FENCE_BITS)
#define PT_FENCE_LEVELS (64 / PT_FENCE_BITS + 1)

typedef struct {
    const int64_t *levels[PT_FENCE_LEVELS];
} pt_fences;

/* The entries of the level above one of `count`, or 0 if there is none. */
static inline uint64_t pt_fences_above(uint64_t count) {
    return count > PT_FENCE_STRIDE ? pt_ceil_div(count, PT_FENCE_STRIDE) : 0;
}

/* The entries above level 0. They are stored level after level, each padded with zeros to whole strides. */
static inline uint64_t pt_fence_count(uint64_t count) {
    uint64_t fences = 0;
    while ((count = pt_fences_above(count))) fences += pt_round_up(count, PT_FENCE_STRIDE);
    return fences;
}

static inline pt_fences pt_fences_view(const int64_t *times, const int64_t *fences, uint64_t count) {
    pt_fences tree = {{times}};
    for (size_t level = 1; (count = pt_fences_above(count)); fences += pt_round_up(count, PT_FENCE_STRIDE))
        tree.levels[level++] = fences;
    return tree;
}
