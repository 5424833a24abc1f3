#include "trainer/nn/cpu/sparse_product.h"

#include "trainer/nn/cpu/vector.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#define SPAN 64 /* values that one mask covers */
#define ROWS_SAMPLED 32
#define LEAST_SPARSITY 16 /* values for each that is not zero */

/* Bit j says that x[j] is not zero; a NaN is not. The count is at most SPAN. */
PT_INLINE uint64_t nonzeros(const float *x, size_t count) {
    uint64_t mask = 0;
    size_t j = 0;
#ifdef __x86_64__
    if (count == SPAN)
#pragma GCC unroll 16
        for (; j < SPAN; j += 4)
            mask |= (uint64_t)_mm_movemask_ps(_mm_cmpneq_ps(_mm_loadu_ps(x + j), _mm_setzero_ps())) << j;
#endif
    for (; j < count; j++) mask |= (uint64_t)(x[j] != 0) << j;
    return mask;
}

bool pt_is_mostly_zero(const pt_tensor *x) {
    if (x->needs_gradient || x->cols < SPAN) return false;
    size_t seen = 0, found = 0;
    for (size_t i = 0; i < x->rows; i += pt_ceil_div(x->rows, ROWS_SAMPLED), seen += x->cols)
        for (size_t j = 0; j < x->cols; j++) found += pt_row_of(x, i)[j] != 0;
    return found * LEAST_SPARSITY < seen;
}

/* For each x[i, k] that is not zero, adds that many of row k of `from` to row i of `to`, or the reverse. */
PT_VECTORIZED static void add_products(float *to, const float *x, const float *from, size_t rows, size_t in,
                                       size_t out, bool transposed) {
    for (size_t i = 0; i < rows; i++, x += in)
        for (size_t first = 0; first < in; first += SPAN)
            for (uint64_t mask = nonzeros(x + first, PT_MIN(SPAN, in - first)); mask; mask &= mask - 1) {
                const size_t k = first + (size_t)__builtin_ctzll(mask);
                pt_add_scaled(to + (transposed ? k : i) * out, from + (transposed ? i : k) * out, x[k], out);
            }
}

void pt_sparse_product_forward(float *y, const float *x, const float *weight, size_t rows, size_t in,
                               size_t out) {
    add_products(y, x, weight, rows, in, out, false);
}

void pt_sparse_product_backward(float *dweight, const float *x, const float *dy, size_t rows, size_t in,
                                size_t out) {
    add_products(dweight, x, dy, rows, in, out, true);
}
