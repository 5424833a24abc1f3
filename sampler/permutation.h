/* A shuffle of [0, size) that takes no memory: a Feistel network over the next power of four, applied again
 * until the value falls inside ("cycle walking", Black and Rogaway, 2002). */
#pragma once

#include "sampler/random.h"

/* Far more than cryptography's four, because halves of a few bits mix slowly. */
#define PT_FEISTEL_ROUNDS 12
#define PT_FEISTEL_LEAST_BITS 3

/* Where the shuffle with this key puts `index`, which is below `size`. */
static inline uint64_t pt_permute(uint64_t key, uint64_t size, uint64_t index) {
    unsigned half = PT_FEISTEL_LEAST_BITS;
    while (half < 32 && (size - 1) >> 2 * half) half++;
    const uint64_t mask = ((uint64_t)1 << half) - 1;
    do {
        uint64_t left = index >> half, right = index & mask;
        for (uint64_t round = 0; round < PT_FEISTEL_ROUNDS; round++) {
            const uint64_t mixed =
                (left + pt_mix(key + (right * PT_FEISTEL_ROUNDS + round) * PT_GOLDEN_STEP)) & mask;
            left = right;
            right = mixed;
        }
        index = left << half | right;
    } while (index >= size);
    return index;
}
