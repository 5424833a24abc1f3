/* Matrix products on the calling thread: the only calls of the BLAS. Its own threads are turned off. Ours,
 * over tiles, run twice as fast, and cut the work the same way however many they are. */
#pragma once

#include "trainer/nn/formulas.h"

/* The BLAS keeps a fixed number of work buffers. */
#define PT_MAX_MATMUL_THREADS 64

/* c [rows, cols] += a * b, a' * b or a * b', each a sum of `inner` products. All are dense and row-major. */
typedef void pt_matmul(float *c, const float *a, const float *b, size_t rows, size_t cols, size_t inner,
                       pt_transposition form);
pt_matmul pt_matmul_add;
