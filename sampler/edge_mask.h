/* A bit for each edge of a partition: whether a request's conditions let it through.
 *
 * A line is filled when it is first read, so a condition costs the rows that it is used on and not the graph.
 * A line is one of the cache, and has its own counts. Threads: any; two may fill a line at once, with the
 * same bits. */
#pragma once

#include <stdatomic.h>

#include "sampler/subset.h"

#define PT_MASK_WORDS 7
#define PT_MASK_EDGES ((uint64_t)PT_MASK_WORDS * 64)
#define PT_MASK_COUNT_BITS 9

typedef struct {
    _Atomic uint64_t words[PT_MASK_WORDS];
    _Atomic uint64_t counts; /* 0 until it is filled. For each word, the bits that are set up to its end */
} pt_mask_line;

typedef struct pt_edge_mask {
    pt_mask_line *lines; /* with one to spare, for the end of the last row */
    void (*fill)(const struct pt_edge_mask *mask, uint64_t line); /* it calls pt_mask_line_set() */
    const void *owner;
} pt_edge_mask;

static inline void pt_mask_line_set(pt_mask_line *line, const uint64_t words[PT_MASK_WORDS]) {
    uint64_t counts = (uint64_t)1 << 63, count = 0;
    for (unsigned w = 0; w < PT_MASK_WORDS; w++) {
        atomic_store_explicit(&line->words[w], words[w], memory_order_relaxed);
        count += (uint64_t)__builtin_popcountll(words[w]);
        counts |= count << w * PT_MASK_COUNT_BITS;
    }
    atomic_store_explicit(&line->counts, counts, memory_order_release);
}

/* The line, filled. */
PT_INLINE const pt_mask_line *pt_mask_line_at(const pt_edge_mask *mask, uint64_t line) {
    if (__builtin_expect(!atomic_load_explicit(&mask->lines[line].counts, memory_order_acquire), 0))
        mask->fill(mask, line);
    return &mask->lines[line];
}

PT_INLINE uint64_t pt_mask_word(const pt_mask_line *line, uint64_t word) {
    return atomic_load_explicit(&line->words[word], memory_order_relaxed);
}

/* The bits that are set in its first `words`. */
PT_INLINE uint64_t pt_mask_count(const pt_mask_line *line, uint64_t words) {
    const uint64_t counts = atomic_load_explicit(&line->counts, memory_order_relaxed);
    /* For no words the shift wraps to 55, which the second factor undoes. */
    return (counts >> ((words - 1) * PT_MASK_COUNT_BITS & 63) & ((1U << PT_MASK_COUNT_BITS) - 1)) *
           (words > 0);
}

/* The bits that are set before a place of the line. */
PT_INLINE uint64_t pt_mask_rank(const pt_mask_line *line, uint64_t place) {
    const uint64_t below = pt_mask_word(line, place / 64) & (((uint64_t)1 << place % 64) - 1);
    return pt_mask_count(line, place / 64) + (uint64_t)__builtin_popcountll(below);
}

/* The reverse, for a rank that it has. */
PT_INLINE uint64_t pt_mask_select(const pt_mask_line *line, uint64_t rank) {
    const uint64_t ones = 0x0040201008040201, tops = ones << (PT_MASK_COUNT_BITS - 1), ranks = rank * ones;
    const uint64_t counts = atomic_load_explicit(&line->counts, memory_order_relaxed);
    /* All counts are compared with the rank at once: first their low bits, and then their top ones. */
    const uint64_t reached = (((ranks | tops) - (counts & ~tops)) | (counts ^ ranks)) ^ (counts & ~ranks);
    const uint64_t word = (uint64_t)__builtin_popcountll(reached & tops);
    return 64 * word + pt_select_bit(pt_mask_word(line, word), rank - pt_mask_count(line, word));
}

/* The first position in [begin, end) whose bit is `wanted`, or else `end`. */
static inline uint64_t pt_mask_find(const pt_edge_mask *mask, uint64_t begin, uint64_t end, bool wanted) {
    for (; begin < end; begin = (begin | 63) + 1) {
        const uint64_t word =
            pt_mask_word(pt_mask_line_at(mask, begin / PT_MASK_EDGES), begin / 64 % PT_MASK_WORDS);
        const uint64_t found = (wanted ? word : ~word) >> begin % 64;
        if (found) return PT_MIN(begin + (uint64_t)__builtin_ctzll(found), end);
    }
    return end;
}
