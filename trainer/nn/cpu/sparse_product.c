#include "trainer/nn/cpu/sparse_product.h"

#include "trainer/nn/cpu/vector.h"

#define ROWS_SAMPLED 32
#define LEAST_SPARSITY 16 /* values for each that is not zero */

bool pt_is_mostly_zero(const pt_tensor *x) {
    if (x->needs_gradient || x->cols < PT_MASK_SPAN) return false;
    size_t seen = 0, found = 0;
    for (size_t i = 0; i < x->rows; i += pt_ceil_div(x->rows, ROWS_SAMPLED), seen += x->cols)
        for (size_t first = 0; first < x->cols; first += PT_MASK_SPAN) {
            const size_t count = PT_MIN(PT_MASK_SPAN, x->cols - first);
            float span[PT_MASK_SPAN];
            pt_widen(span, (const char *)pt_row_of(x, i) + first * pt_float_size(x->float_type),
                     x->float_type, count);
            found += (size_t)__builtin_popcountll(pt_nonzeros(span, count));
        }
    return found * LEAST_SPARSITY < seen;
}

/* For each x[i, k] that is not zero, adds that many of row k of `from` to row i of `to`, or the reverse. */
PT_VECTORIZED static void add_products(float *to, const float *x, const float *from, size_t rows, size_t in,
                                       size_t out, bool transposed) {
    for (size_t i = 0; i < rows; i++, x += in)
        for (size_t first = 0; first < in; first += PT_MASK_SPAN)
            for (uint64_t mask = pt_nonzeros(x + first, PT_MIN(PT_MASK_SPAN, in - first)); mask;
                 mask &= mask - 1) {
                const size_t k = first + (size_t)__builtin_ctzll(mask);
                pt_add_scaled(to + (transposed ? k : i) * out, from + (transposed ? i : k) * out, x[k], out);
            }
}

void pt_sparse_matmul(const pt_matmul_args *args) {
    if (args->overwrites) pt_fill_rows(args->c, args->bias, args->rows, args->cols);
    if (args->form == PT_AT_B)
        add_products(args->c, args->a, args->b, args->inner, args->rows, args->cols, true);
    else
        add_products(args->c, args->a, args->b, args->rows, args->inner, args->cols, false);
    if (args->rectifies) pt_rectify(args->c, args->rows * args->cols);
}
