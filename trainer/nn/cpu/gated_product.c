/* A few rows of b stay in the first cache. A row of c stays in registers while those of them are added to it
 * whose factor in a is not zero. */
#include "trainer/nn/cpu/gated_product.h"

#include "trainer/nn/cpu/kernel_macros.h"

#define DEPTH 32       /* rows of b at a time: the bits of a mask */
#define MAX_VECTORS 13 /* of sums, of the 16 registers that AVX2 has */
#define LINE_FLOATS (PT_CACHE_LINE / sizeof(float))

#define ROWS_SAMPLED 32
#define LEAST_ROWS 1024
#define LEAST_COLS 96
#define MOST_DENSITY 0.6

bool pt_gated_product_pays(const pt_tensor *y, size_t cols) {
    if (pt_cpu_instruction_set() < PT_AVX2 || y->rows < LEAST_ROWS || cols < LEAST_COLS) return false;
    size_t seen = 0, found = 0;
    for (size_t i = 0; i < y->rows; i += pt_ceil_div(y->rows, ROWS_SAMPLED), seen += y->cols)
        for (size_t j = 0; j < y->cols; j++) found += y->values[i * y->cols + j] != 0;
    return (double)found < MOST_DENSITY * (double)seen;
}

/* An odd number of lines spreads a part of each row over all of the cache's sets. */
size_t pt_gated_product_cols(size_t cols) {
    const size_t lines = pt_ceil_div(cols, LINE_FLOATS);
    return (lines > MAX_VECTORS ? lines | 1 : lines) * LINE_FLOATS;
}

/* c [rows, vectors] += a' * b, for at most a vector's lanes of rows. */
typedef struct {
    const float *a, *b;
    float *c;
    size_t a_step, step, rows, vectors, depth;
    const uintptr_t *lines; /* to prefetch */
    size_t line_count, lines_a_row;
} window;

#ifdef __x86_64__
#define NAME avx2
#define TARGET __attribute__((target("avx2,fma")))
#define LANES 8
#include "trainer/nn/cpu/gated_kernel.h"

#define NAME avx512
#define TARGET __attribute__((target("avx512f,avx512dq")))
#define LANES 16
#include "trainer/nn/cpu/gated_kernel.h" // NOLINT(readability-duplicate-include)
#else
#define avx2 NULL
#define avx512 NULL
#endif

void pt_gated_product(const pt_matmul_args *args) {
    const bool is_wide = pt_cpu_instruction_set() >= PT_AVX512;
    void (*const run)(const window *at) = is_wide ? avx512 : avx2;
    const size_t lanes = is_wide ? 16 : 8, vectors = args->cols / lanes,
                 panels = pt_ceil_div(vectors, MAX_VECTORS),
                 turns = pt_ceil_div(args->inner, DEPTH) * panels * args->rows;
    if (args->overwrites) memset(args->c, 0, args->rows * args->cols * sizeof(float));
    window at = {.a_step = args->rows,
                 .step = args->cols,
                 .lines = args->ahead,
                 .line_count = args->ahead_count,
                 .lines_a_row = pt_ceil_div(args->ahead_count, PT_MAX(turns, 1))};
    for (size_t k = 0; k < args->inner; k += DEPTH)
        for (size_t panel = 0; panel < panels; panel++)
            for (size_t i = 0; i < args->rows; i += lanes) {
                const size_t first = vectors * panel / panels;
                at.vectors = vectors * (panel + 1) / panels - first;
                at.depth = PT_MIN(DEPTH, args->inner - k);
                at.rows = PT_MIN(lanes, args->rows - i);
                at.a = args->a + k * args->rows + i;
                at.b = args->b + k * args->cols + first * lanes;
                at.c = args->c + i * args->cols + first * lanes;
                run(&at);
                const size_t fetched = PT_MIN(at.line_count, at.rows * at.lines_a_row);
                if (fetched) at.lines += fetched;
                at.line_count -= fetched;
            }
}
