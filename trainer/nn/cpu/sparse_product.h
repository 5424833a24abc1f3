/* Products that skip the zeros of a dense matrix, for inputs such as bags of words. */
#pragma once

#include "trainer/nn/cpu/matmul.h"
#include "trainer/nn/tape.h"

/* Whether x is a constant for which that beats a dense product, going by a sample of its rows. */
bool pt_is_mostly_zero(const pt_tensor *x);

/* pt_matmul(), skipping the zeros of a, and always in float32. Not for the form a * b'. */
void pt_sparse_matmul(const pt_matmul_args *args);
