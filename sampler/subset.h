/* Some of the numbers from 0 on, as the words of a bitmap that are not zero. So it takes memory for its
 * members when they are few, and three bits a number when they are many. */
#pragma once

#include "common/base/buffer.h"

typedef struct {
    uint64_t number, bits; /* bit i stands for 64 * number + i */
} pt_subset_word;

/* Zeroed is empty. */
typedef struct {
    uint64_t count;
    pt_buffer words;  /* by rising number */
    pt_buffer before; /* for each, the members of those before it */
} pt_subset;

/* The new members follow all that it has. */
pontis_error *pt_subset_add(pt_subset *set, pt_subset_word word);
/* The member that has `rank` before it. */
uint64_t pt_subset_at(const pt_subset *set, uint64_t rank);
/* The reverse, or UINT64_MAX for a number that is no member. */
uint64_t pt_subset_rank(const pt_subset *set, uint64_t number);
void pt_subset_free(pt_subset *set);

static inline pt_subset_word pt_subset_word_of(uint64_t number) {
    return (pt_subset_word){number / 64, (uint64_t)1 << number % 64};
}

static inline size_t pt_subset_word_count(const pt_subset *set) {
    return set->words.size / sizeof(pt_subset_word);
}

/* A bit for each of 64. */
static inline uint64_t pt_pack_flags(const bool *flags) {
    uint64_t bits = 0;
    for (unsigned at = 0; at < 64; at += 8) {
        uint64_t bytes = 0;
        memcpy(&bytes, flags + at, sizeof bytes);
        bits |= bytes * 0x0102040810204080 >> 56 << at;
    }
    return bits;
}

/* The place of the set bit that has `rank` below it, with no branch (Vigna, 2008). */
PT_INLINE uint64_t pt_select_bit(uint64_t bits, uint64_t rank) {
    const uint64_t ones = 0x0101010101010101, tops = ones << 7;
    uint64_t sums = bits - (bits >> 1 & 0x5555555555555555);
    sums = (sums & 0x3333333333333333) + (sums >> 2 & 0x3333333333333333);
    sums = ((sums + (sums >> 4)) & 0x0f0f0f0f0f0f0f0f) * ones; /* in each byte, the bits up to its end */
    const uint64_t shift = 8 * (uint64_t)__builtin_popcountll(((rank * ones | tops) - sums) & tops);
    rank -= sums << 8 >> shift & 0xff;
    /* The same again, with a byte for each bit of that byte. */
    const uint64_t spread = (bits >> shift & 0xff) * ones & 0x8040201008040201;
    sums = ((spread + (tops - ones)) >> 7 & ones) * ones;
    return shift + (uint64_t)__builtin_popcountll(((rank * ones | tops) - sums) & tops);
}
