/* Loops that several kernels share. Inlined, they are compiled for each caller's instruction set. */
#pragma once

#include "common/base/base.h"

/* y += scale * x */
PT_INLINE void pt_add_scaled(float *restrict y, const float *restrict x, float scale, size_t count) {
    for (size_t i = 0; i < count; i++) y[i] += scale * x[i];
}

/* y = scale * x */
PT_INLINE void pt_set_scaled(float *restrict y, const float *restrict x, float scale, size_t count) {
    for (size_t i = 0; i < count; i++) y[i] = scale * x[i];
}

PT_INLINE void pt_prefetch_row(const float *row, size_t cols) {
    const size_t count = PT_MIN(cols, 256); /* the hardware follows a longer row by itself */
    for (size_t i = 0; i < count; i += PT_CACHE_LINE / sizeof *row) __builtin_prefetch(row + i);
    __builtin_prefetch(row + count - 1);
}
