/* Each conversion has a loop for CPUs with AVX2, which all have F16C too, and a portable one that takes
 * whatever that leaves. Neither depends on the rounding mode or on whether subnormal floats are flushed. */
#include "common/base/float_type.h"

#include <float.h>
#include <math.h>

#define SIGN 0x80000000U
#define F16_SHIFT 13                    /* a float has so many more bits of fraction */
#define F16_REBIAS ((127U - 15U) << 23) /* and an exponent that is so much larger */
#define F16_LEAST_NORMAL 0x0400U
#define F16_INFINITY 0x7c00U
#define BF16_INFINITY 0x7f80U

const char *const pt_float_type_names[] = {"float32", "float16", "bfloat16"};

typedef union {
    uint32_t bits;
    float value;
} single;

float pt_float_max(pt_float_type type) {
    static const float largest[] = {FLT_MAX, 0x1.ffcp15F, 0x1.fep127F};
    return largest[type];
}

PT_INLINE float widen_one(const char *from, pt_float_type type) {
    uint16_t half = 0;
    memcpy(&half, from, sizeof half);
    const uint32_t high = (uint32_t)half << 16, size = half & 0x7fffU;
    if (type == PT_BF16) return (single){high}.value;
    const uint32_t subnormal = (single){.value = (float)(int32_t)size * 0x1p-24F}.bits,
                   normal = (size << F16_SHIFT) + (size < F16_INFINITY ? F16_REBIAS : 2 * F16_REBIAS);
    return (single){(high & SIGN) | (size < F16_LEAST_NORMAL ? subnormal : normal)}.value;
}

PT_INLINE uint32_t shift_to_nearest_even(uint32_t bits, uint32_t shift) {
    return (bits + (1U << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
}

/* A NaN becomes infinity, since both are refused. */
PT_INLINE uint16_t narrow_one(float value, pt_float_type type) {
    const uint32_t bits = (single){.value = value}.bits, sign = (bits & SIGN) >> 16, size = bits & ~SIGN;
    if (type == PT_BF16) return (uint16_t)(sign | PT_MIN(shift_to_nearest_even(size, 16), BF16_INFINITY));
    if (size >= F16_REBIAS + (F16_LEAST_NORMAL << F16_SHIFT))
        return (uint16_t)(sign | PT_MIN(shift_to_nearest_even(size - F16_REBIAS, F16_SHIFT), F16_INFINITY));
    const uint32_t significand = (size & 0x7fffff) | 0x800000, shift = 126 - (size >> 23);
    return (uint16_t)(sign | shift_to_nearest_even(significand, PT_MIN(shift, 25)));
}

PT_INLINE void widen_portably(float *restrict to, const char *restrict from, pt_float_type type, bool adds,
                              float scale, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const float value = widen_one(from + 2 * i, type);
        to[i] = adds ? to[i] + scale * value : value;
    }
}

#ifdef __x86_64__
#include <immintrin.h>

#define AVX2 __attribute__((target("avx2,f16c")))

AVX2 PT_INLINE __m256 widen_eight(__m128i halves, pt_float_type type) {
    return type == PT_F16 ? _mm256_cvtph_ps(halves)
                          : _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(halves), 16));
}

AVX2 PT_INLINE void widen_by_eight(float *restrict to, const char *restrict from, pt_float_type type,
                                   bool adds, float scale, size_t count) {
    size_t i = 0;
    for (; i + 8 <= count; i += 8) {
        __m256 values = widen_eight(_mm_loadu_si128((const __m128i_u *)(from + 2 * i)), type);
        if (adds) values = _mm256_loadu_ps(to + i) + scale * values;
        _mm256_storeu_ps(to + i, values);
    }
    if (i + 4 <= count) {
        __m128 values = _mm256_castps256_ps128(widen_eight(_mm_loadu_si64(from + 2 * i), type));
        if (adds) values = _mm_loadu_ps(to + i) + scale * values;
        _mm_storeu_ps(to + i, values);
        i += 4;
    }
    widen_portably(to + i, from + 2 * i, type, adds, scale, count % 4);
}

AVX2 static void widen_avx2(float *restrict to, const char *restrict from, pt_float_type type, size_t count) {
    if (type == PT_F16)
        widen_by_eight(to, from, PT_F16, false, 0, count);
    else
        widen_by_eight(to, from, PT_BF16, false, 0, count);
}

AVX2 static void add_avx2(float *restrict to, const char *restrict from, pt_float_type type, float scale,
                          size_t count) {
    if (type == PT_F16)
        widen_by_eight(to, from, PT_F16, true, scale, count);
    else
        widen_by_eight(to, from, PT_BF16, true, scale, count);
}

/* Gives how many it did. */
AVX2 static size_t narrow_f16c(char *restrict to, const float *restrict from, size_t count) {
    size_t i = 0;
    for (; i + 8 <= count; i += 8)
        _mm_storeu_si128((__m128i_u *)(to + 2 * i),
                         _mm256_cvtps_ph(_mm256_loadu_ps(from + i), _MM_FROUND_TO_NEAREST_INT));
    return i;
}

#define HAS_AVX2 __builtin_cpu_supports("avx2")
#else
#define HAS_AVX2 false
#define widen_avx2(...) (void)0
#define add_avx2(...) (void)0
#define narrow_f16c(...) 0
#endif

void pt_widen(float *restrict to, const void *restrict from, pt_float_type type, size_t count) {
    if (type == PT_F32)
        memcpy(to, from, count * sizeof *to);
    else if (HAS_AVX2)
        widen_avx2(to, from, type, count);
    else
        widen_portably(to, from, type, false, 0, count);
}

void pt_add_widened(float *restrict to, const void *restrict from, pt_float_type type, float scale,
                    size_t count) {
    if (HAS_AVX2)
        add_avx2(to, from, type, scale, count);
    else
        widen_portably(to, from, type, true, scale, count);
}

PT_VECTORIZED static size_t narrow(char *restrict to, const float *restrict from, pt_float_type type,
                                   size_t count) {
    for (size_t i = type == PT_F16 && HAS_AVX2 ? narrow_f16c(to, from, count) : 0; i < count; i++)
        memcpy(to + 2 * i, &(uint16_t){narrow_one(from[i], type)}, sizeof(uint16_t));
    const float overflows = type == PT_F16 ? 0x1.ffep15F : 0x1.ffp127F; /* halfway to the next power of two */
    int any = 0;
    for (size_t i = 0; i < count; i++) any |= !(fabsf(from[i]) < overflows);
    size_t first = any ? 0 : count;
    while (any && fabsf(from[first]) < overflows) first++;
    return first;
}

size_t pt_narrow(void *restrict to, const float *restrict from, pt_float_type type, size_t count) {
    if (type != PT_F32) return narrow(to, from, type, count);
    memcpy(to, from, count * sizeof *from);
    return count;
}

void pt_fill_nan(void *to, pt_float_type type, size_t count) {
    static const uint32_t nans[] = {0x7fc00000, 0x7e00, 0x7fc0};
    const size_t size = pt_float_size(type);
    for (size_t i = 0; i < count; i++) memcpy((char *)to + i * size, &nans[type], size);
}
