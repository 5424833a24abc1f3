/* A few rows of b stay in the first cache. A row of c stays in registers while those of them are added to it
 * whose factor in a is not zero. */
#include "trainer/nn/cpu/gated_product.h"

#include "trainer/nn/cpu/kernel_macros.h"

#define DEPTH 32       /* rows of b at a time: the bits of a mask */
#define MAX_VECTORS 13 /* of each of them: 26 KiB in all */
#define LANES 16       /* of a vector, which is also a cache line */

#define ROWS_SAMPLED 32
#define LEAST_ROWS 1024
#define LEAST_COLS 96

#ifdef __x86_64__
#define AVX512 __attribute__((target("avx512f,avx512dq")))
/* Zen 4 takes two turns for each vector, so there the branches and the loads cost less beside them. */
#define MOST_DENSITY (__builtin_cpu_is("amdfam19h") ? 0.6 : 0.25)
#else
#define AVX512
#define MOST_DENSITY 0
#endif

bool pt_gated_product_pays(const pt_tensor *y, size_t cols) {
    if (pt_cpu_instruction_set() < PT_AVX512 || y->rows < LEAST_ROWS || cols < LEAST_COLS) return false;
    size_t seen = 0, found = 0;
    for (size_t i = 0; i < y->rows; i += pt_ceil_div(y->rows, ROWS_SAMPLED), seen += y->cols)
        for (size_t j = 0; j < y->cols; j++) found += y->values[i * y->cols + j] != 0;
    return (double)found < MOST_DENSITY * (double)seen;
}

/* An odd number of lines spreads a part of each row over all of the cache's sets. */
size_t pt_gated_product_cols(size_t cols) {
    const size_t lines = pt_ceil_div(cols, LANES);
    return (lines > MAX_VECTORS ? lines | 1 : lines) * LANES;
}

/* c [rows, vectors] += a' * b, for at most a vector's lanes of rows. */
typedef struct {
    const float *a, *b;
    float *c;
    size_t a_step, step, rows, vectors, depth;
    const uintptr_t *lines; /* to prefetch */
    size_t line_count, lines_a_row;
} window;

typedef float vector __attribute__((vector_size(LANES * sizeof(float))));
typedef uint32_t lane_masks __attribute__((vector_size(LANES * sizeof(float))));

/* `vectors` is a constant, so the loops over it unroll and a row's sums stay in registers. */
AVX512 PT_UNSANITIZED PT_INLINE void add_rows(const window *at, const float *factors, const uint32_t *masks,
                                              size_t vectors) {
    const window own = *at;
    for (size_t i = 0; i < own.rows; i++) {
        for (size_t n = i * own.lines_a_row; n < PT_MIN((i + 1) * own.lines_a_row, own.line_count); n++)
            __builtin_prefetch((const void *)own.lines[n], 0, 1);
        vector sums[MAX_VECTORS], *c = (vector *)(own.c + i * own.step);
        PT_FOR_UNROLLED (v, vectors) sums[v] = c[v];
        for (uint32_t mask = masks[i]; mask; mask &= mask - 1) {
            const size_t k = (size_t)__builtin_ctz(mask);
            const vector *b = (const vector *)(own.b + k * own.step);
            PT_FOR_UNROLLED (v, vectors) sums[v] += factors[k * LANES + i] * b[v];
        }
        PT_FOR_UNROLLED (v, vectors) c[v] = sums[v];
    }
}

AVX512 PT_UNSANITIZED static void add_window(const window *at) {
    /* A copy, since a's own lines may be too evenly spaced to share the first cache. */
    union {
        vector rows[DEPTH];
        float values[DEPTH * LANES];
    } factors;
    union {
        lane_masks all;
        uint32_t of_row[LANES];
    } masks = {{0}};
    for (size_t k = 0; k < at->depth; k++) {
        if (at->rows == LANES) {
            memcpy(&factors.rows[k], at->a + k * at->a_step, sizeof(vector));
        } else {
            factors.rows[k] = (vector){0};
            memcpy(&factors.rows[k], at->a + k * at->a_step, at->rows * sizeof(float));
        }
        masks.all |= (lane_masks)(factors.rows[k] != 0) & 1U << k;
    }
#define CASE(vectors)                                                                                        \
    case vectors:                                                                                            \
        add_rows(at, factors.values, masks.of_row, vectors);                                                 \
        break
    switch (at->vectors) {
        CASE(1);
        CASE(2);
        CASE(3);
        CASE(4);
        CASE(5);
        CASE(6);
        CASE(7);
        CASE(8);
        CASE(9);
        CASE(10);
        CASE(11);
        CASE(12);
        CASE(MAX_VECTORS);
    }
}

void pt_gated_product(const pt_matmul_args *args) {
    const size_t vectors = args->cols / LANES, panels = pt_ceil_div(vectors, MAX_VECTORS),
                 turns = pt_ceil_div(args->inner, DEPTH) * panels * args->rows;
    if (args->overwrites) memset(args->c, 0, args->rows * args->cols * sizeof(float));
    window at = {.a_step = args->rows,
                 .step = args->cols,
                 .lines = args->ahead,
                 .line_count = args->ahead_count,
                 .lines_a_row = pt_ceil_div(args->ahead_count, PT_MAX(turns, 1))};
    for (size_t k = 0; k < args->inner; k += DEPTH)
        for (size_t panel = 0; panel < panels; panel++)
            for (size_t i = 0; i < args->rows; i += LANES) {
                const size_t first = vectors * panel / panels;
                at.vectors = vectors * (panel + 1) / panels - first;
                at.depth = PT_MIN(DEPTH, args->inner - k);
                at.rows = PT_MIN(LANES, args->rows - i);
                at.a = args->a + k * args->rows + i;
                at.b = args->b + k * args->cols + first * LANES;
                at.c = args->c + i * args->cols + first * LANES;
                add_window(&at);
                const size_t fetched = PT_MIN(at.line_count, at.rows * at.lines_a_row);
                if (fetched) at.lines += fetched;
                at.line_count -= fetched;
            }
}
