/* Matrix products on the calling thread. Our pool shares out the tiles of a larger one, so they start no
 * thread. They allocate nothing, and cannot fail.
 *
 * Each result is summed in an order that depends only on `inner`, and not on its place in the matrix. */
#pragma once

#include "trainer/nn/formulas.h"

/* c [rows, cols] += a * b, a' * b or a * b', each a sum of `inner` products. All are dense and row-major. */
typedef struct {
    float *c;
    const float *a, *b;
    size_t rows, cols, inner;
    pt_transposition form;
    pt_precision precision; /* PT_BFLOAT16 rounds a and b, and needs PT_AVX512_BF16 */
    bool overwrites;        /* c is not read: the sums start from `bias`, or from zero without one */
    const float *bias;      /* [cols] */
    bool rectifies;         /* negative results become zero. A NaN stays one */
    const float *packed_b;  /* from pt_matmul_pack(), or NULL */
    const uintptr_t *ahead; /* lines to prefetch meanwhile: see lookahead.h */
    size_t ahead_count;
} pt_matmul_args;

void pt_matmul(const pt_matmul_args *args);

/* For a b that many products share: rearranges it once, into so many floats, aligned to a cache line. */
size_t pt_matmul_packed_floats(const pt_matmul_args *args);
void pt_matmul_pack(const pt_matmul_args *args, float *packed);

/* A CPU that has one has all before it. */
typedef enum { PT_ANY_CPU, PT_AVX2, PT_AVX512, PT_AVX512_BF16 } pt_instruction_set;

pt_instruction_set pt_cpu_instruction_set(void);
/* For tests: from now on, this thread works as if the CPU had no more than that. */
void pt_limit_instruction_set(pt_instruction_set most);
