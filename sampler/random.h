/* A counter-based generator: draw i of a stream is a pure function of the stream's key and i, so no draw
 * depends on which thread, shard or attempt makes it. The mixer is the finalizer of SplitMix64 (Steele, Lea
 * and Flood, 2014). Changing anything here changes every sample: raise PT_SAMPLER_VERSION. */
#pragma once

#include "common/base/base.h"

#define PT_SAMPLER_VERSION 2
#define PT_GOLDEN_STEP UINT64_C(0x9e3779b97f4a7c15)

__extension__ typedef unsigned __int128 pt_u128;

/* A bijection in which every input bit affects every output bit. */
PT_INLINE uint64_t pt_mix(uint64_t x) {
    x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
    return x ^ x >> 31;
}

/* The key of an independent sub-stream: of a seed by hop, of a hop by position, and so on. */
PT_INLINE uint64_t pt_subkey(uint64_t key, uint64_t index) {
    return pt_mix(pt_mix(key + PT_GOLDEN_STEP) ^ (index + 1) * UINT64_C(0xd1342543de82ef95));
}

typedef struct {
    uint64_t counter;
} pt_random;

PT_INLINE pt_random pt_random_stream(uint64_t key, uint64_t position) {
    return (pt_random){pt_subkey(key, position)};
}

/* The stream as it will be after `draws` more numbers. */
PT_INLINE pt_random pt_random_skip(pt_random random, uint64_t draws) {
    return (pt_random){random.counter + draws * PT_GOLDEN_STEP};
}

PT_INLINE uint64_t pt_random_bits(pt_random *random) {
    return pt_mix(random->counter += PT_GOLDEN_STEP);
}

/* Spreads 64 random bits over [0, bound), with a bias below bound / 2^64. */
PT_INLINE uint64_t pt_scale(uint64_t bits, uint64_t bound) {
    return (uint64_t)((pt_u128)bits * bound >> 64);
}

/* Spreads 64 random bits over [0, 1). */
PT_INLINE double pt_unit(uint64_t bits) {
    return (double)(int64_t)(bits >> 11) * 0x1p-53;
}

PT_INLINE uint64_t pt_random_below(pt_random *random, uint64_t bound) {
    return pt_scale(pt_random_bits(random), bound);
}

PT_INLINE double pt_random_unit(pt_random *random) {
    return pt_unit(pt_random_bits(random));
}
