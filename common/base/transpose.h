/* Turns rows of 4-byte items into columns. */
#pragma once

#include "common/base/base.h"

#define PT_TRANSPOSED_ROWS 4

/* Item i of rows[k] goes to item i * stride + k of `out`. Nothing need be aligned. */
PT_INLINE void pt_transpose_rows(const char *const rows[PT_TRANSPOSED_ROWS], size_t count, void *out,
                                 size_t stride) {
    typedef uint32_t four __attribute__((vector_size(16)));
    char *const bytes = out;
    const size_t size = sizeof(uint32_t);
    size_t i = 0;
    for (; i + 4 <= count; i += 4) {
        four in[4];
        for (size_t k = 0; k < 4; k++) memcpy(&in[k], rows[k] + i * size, sizeof *in);
        const four a = __builtin_shufflevector(in[0], in[1], 0, 4, 1, 5),
                   b = __builtin_shufflevector(in[2], in[3], 0, 4, 1, 5),
                   c = __builtin_shufflevector(in[0], in[1], 2, 6, 3, 7),
                   d = __builtin_shufflevector(in[2], in[3], 2, 6, 3, 7);
        const four columns[4] = {
            __builtin_shufflevector(a, b, 0, 1, 4, 5), __builtin_shufflevector(a, b, 2, 3, 6, 7),
            __builtin_shufflevector(c, d, 0, 1, 4, 5), __builtin_shufflevector(c, d, 2, 3, 6, 7)};
        for (size_t k = 0; k < 4; k++) memcpy(bytes + (i + k) * stride * size, &columns[k], sizeof *columns);
    }
    for (; i < count; i++)
        for (size_t k = 0; k < 4; k++) memcpy(bytes + (i * stride + k) * size, rows[k] + i * size, size);
}
