/* Products that skip the zeros of a dense matrix, for inputs such as bags of words. */
#pragma once

#include "trainer/nn/cpu/matmul.h"
#include "trainer/nn/tape.h"

/* Whether x is a constant for which that beats the BLAS, going by a sample of its rows. */
bool pt_is_mostly_zero(const pt_tensor *x);

/* Skips the zeros of a. Not for the form a * b'. */
pt_matmul pt_sparse_matmul_add;
