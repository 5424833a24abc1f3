/* Loops that several kernels share. Inlined, they are compiled for each caller's instruction set. */
#pragma once

#include "common/base/base.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#define PT_MASK_SPAN 64 /* values that one mask of pt_nonzeros() covers */

/* Each row of y becomes `row`, or zeros if that is NULL. */
PT_INLINE void pt_fill_rows(float *y, const float *row, size_t rows, size_t cols) {
    for (size_t i = 0; row && i < rows; i++) memcpy(y + i * cols, row, cols * sizeof *y);
    if (!row) memset(y, 0, rows * cols * sizeof *y);
}

/* Written so that a NaN stays one, and reaches the loss. */
PT_INLINE void pt_rectify(float *y, size_t count) {
    for (size_t i = 0; i < count; i++) y[i] = y[i] < 0 ? 0 : y[i];
}

/* y += scale * x */
PT_INLINE void pt_add_scaled(float *restrict y, const float *restrict x, float scale, size_t count) {
    for (size_t i = 0; i < count; i++) y[i] += scale * x[i];
}

/* y = scale * x */
PT_INLINE void pt_set_scaled(float *restrict y, const float *restrict x, float scale, size_t count) {
    for (size_t i = 0; i < count; i++) y[i] = scale * x[i];
}

PT_INLINE void pt_prefetch_bytes(const char *row, size_t bytes) {
    bytes = PT_MIN(bytes, 1024); /* the hardware follows a longer row by itself */
    for (size_t i = 0; i < bytes; i += PT_CACHE_LINE) __builtin_prefetch(row + i);
    __builtin_prefetch(row + bytes - 1);
}

PT_INLINE void pt_prefetch_row(const float *row, size_t cols) {
    pt_prefetch_bytes((const char *)row, cols * sizeof *row);
}

/* Bit j says that x[j] is not zero; a NaN is not. The count is at most PT_MASK_SPAN. */
PT_INLINE uint64_t pt_nonzeros(const float *x, size_t count) {
    uint64_t mask = 0;
    size_t j = 0;
#ifdef __x86_64__
    if (count == PT_MASK_SPAN)
#pragma GCC unroll 16
        for (; j < PT_MASK_SPAN; j += 4)
            mask |= (uint64_t)_mm_movemask_ps(_mm_cmpneq_ps(_mm_loadu_ps(x + j), _mm_setzero_ps())) << j;
#endif
    for (; j < count; j++) mask |= (uint64_t)(x[j] != 0) << j;
    return mask;
}
