/* What a graph holds for each edge, in as few bits as the largest value needs. Any item is still one read. */
#pragma once

#include "common/base/base.h"

#define PT_MAX_PACKED_BITS 57 /* what 8 bytes hold at any shift */

/* Item i starts at bit i * bits. A plain array of uint32 or uint64 is one too. After any other, 7 more bytes
 * must be readable. */
typedef struct {
    const char *data;
    uint64_t mask;
    uint32_t bits;
    uint32_t reach; /* the last byte that a read touches: 3 where that will do, to cross fewer cache lines */
} pt_packed;

PT_INLINE pt_packed pt_packed_view(const void *data, uint32_t bits) {
    return (pt_packed){data, UINT64_MAX >> (64 - bits), bits, bits <= 25 || bits == 32 ? 3 : 7};
}

/* At least 1. */
PT_INLINE uint32_t pt_bits_for(uint64_t largest) {
    return 64 - (uint32_t)__builtin_clzll(largest | 1);
}

PT_INLINE const char *pt_packed_address(pt_packed items, uint64_t i) {
    return items.data + i * items.bits / 8;
}

/* The item that starts at a bit of this byte. */
PT_INLINE uint64_t pt_packed_read(pt_packed items, const char *byte, uint64_t bit) {
    uint64_t word = 0;
    if (__builtin_expect(items.reach == 3, 1))
        memcpy(&word, byte, sizeof(uint32_t));
    else
        memcpy(&word, byte, sizeof(uint64_t));
    return word >> bit & items.mask;
}

PT_INLINE uint64_t pt_packed_at(pt_packed items, uint64_t i) {
    return pt_packed_read(items, pt_packed_address(items, i), i * items.bits % 8);
}

/* Into the second level of the cache, which can wait for more lines at once than the first. */
PT_INLINE void pt_prefetch(const void *address) {
    __builtin_prefetch(address, 0, 1);
}

PT_INLINE void pt_packed_prefetch(pt_packed items, uint64_t i) {
    pt_prefetch(pt_packed_address(items, i));
    pt_prefetch(pt_packed_address(items, i) + items.reach);
}

/* The first position in [begin, end) whose value is at least `value`, or `end`. The range is sorted. */
PT_INLINE uint64_t pt_packed_lower_bound(pt_packed items, uint64_t begin, uint64_t end, uint64_t value) {
    if (begin == end) return begin;
    for (uint64_t count = end - begin; count > 1; count -= count / 2)
        begin += pt_packed_at(items, begin + count / 2 - 1) < value ? count / 2 : 0;
    return begin + (pt_packed_at(items, begin) < value);
}

/* Floats that are not negative, packed without loss. The bits of such floats rise with their values, so each
 * is stored as its distance from the least, without the low bits that are zero in all. Ratings take 5 bits.
 */
typedef struct {
    pt_packed codes;
    uint32_t least, shift;
} pt_packed_weights;

PT_INLINE pt_packed_weights pt_plain_weights(const float *weights) {
    return (pt_packed_weights){.codes = pt_packed_view(weights, 32)};
}

PT_INLINE float pt_weight_at(const pt_packed_weights *weights, uint64_t i) {
    const uint32_t bits = ((uint32_t)pt_packed_at(weights->codes, i) << weights->shift) + weights->least;
    float weight = 0;
    memcpy(&weight, &bits, sizeof weight);
    return weight;
}
