/* Products that skip the zeros of a dense matrix, for inputs such as bags of words. */
#pragma once

#include "trainer/nn/tape.h"

/* Whether x is a constant for which these beat the BLAS, going by a sample of its rows. */
bool pt_is_mostly_zero(const pt_tensor *x);

/* For x [rows, in], weight [in, out] and y [rows, out]: y += x * weight, and dweight += x' * dy. */
void pt_sparse_product_forward(float *y, const float *x, const float *weight, size_t rows, size_t in,
                               size_t out);
void pt_sparse_product_backward(float *dweight, const float *x, const float *dy, size_t rows, size_t in,
                                size_t out);
