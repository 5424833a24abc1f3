/* The standard headers and the few macros that every folder needs. */
#pragma once

#include <assert.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static_assert(sizeof(size_t) == 8, "Pontis needs a 64-bit machine");
static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "files and messages are used in place");

#define PT_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define PT_MIN(a, b) ((a) < (b) ? (a) : (b))
#define PT_MAX(a, b) ((a) > (b) ? (a) : (b))
#define PT_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define PT_MUST_USE __attribute__((warn_unused_result))
#define PT_CACHE_LINE 64

#ifdef __CUDACC__
#define PT_INLINE static __device__ __forceinline__
#else
#define PT_INLINE static inline __attribute__((always_inline))
#endif

/* Compiles a static function once per instruction set; the loader picks one for the CPU. */
#if defined(__x86_64__) && !defined(__clang__) && !defined(PT_SANITIZED)
#define PT_VECTORIZED __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define PT_VECTORIZED
#endif

static inline size_t pt_ceil_div(size_t value, size_t divisor) {
    return value / divisor + (value % divisor != 0);
}

static inline size_t pt_round_up(size_t value, size_t multiple) {
    return pt_ceil_div(value, multiple) * multiple;
}
