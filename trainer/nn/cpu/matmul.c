/* After Goto and van de Geijn, "Anatomy of high-performance matrix multiplication" (2008), for the shapes of
 * a layer: a is tall and comes from memory, and b is small.
 *
 * A block of b stays in the second cache. A band of six rows of a stays in the first while it meets all of
 * the block, a tile of c at a time, whose sums stay in registers. So a and c are read once, where they lie.
 *
 * In bfloat16, two neighbours along `inner` share the four bytes of a float, and one instruction multiplies
 * both. So the loops count "words", and are the same in either precision. */
#include "trainer/nn/cpu/matmul.h"

#include <math.h>

#include "trainer/nn/cpu/kernel_macros.h"

#define TILE_ROWS 6
#define MAX_TILE_COLS 64
#define BLOCK_DEPTH 256 /* in words */
#define BLOCK_COLS 256

#define FRACTION_BITS 32

#define JOIN_NOW(a, b) a##b
#define JOIN(a, b) JOIN_NOW(a, b)

/* `at` and `step` are in fixed point, since there are fewer lines than turns of the loop. */
typedef struct {
    const uintptr_t *lines;
    uint64_t at, step;
} lookahead_cursor;

/* c = start + a * b, for TILE_ROWS rows and `cols` rounded up to whole vectors. Steps are in words. */
typedef struct {
    const float *a[TILE_ROWS], *b, *start;
    float *c;
    size_t a_step, b_step, start_step, c_step, depth, cols;
    float least; /* a result below it becomes zero */
    lookahead_cursor ahead;
} register_tile;

typedef struct {
    void (*run)(const register_tile *tile);
    size_t lanes, cols, words_per_prefetch;
} kernel;

#define NAME any_cpu
#define TARGET
#define LANES 4
#ifdef __aarch64__
#define VECTORS 4 /* it has 32 registers */
#else
#define VECTORS 2
#endif
#define MULTIPLY_ADD(sum, a, b) ((sum) + (a) * (b))
#include "trainer/nn/cpu/matmul_kernel.h"

#ifdef __x86_64__
#include <immintrin.h>

#define WITH_BF16 __attribute__((target("avx512f,avx512dq,avx512bw,avx512vl,avx512bf16")))

#define NAME avx2
#define TARGET __attribute__((target("avx2,fma")))
#define LANES 8
#define VECTORS 2
#define MULTIPLY_ADD(sum, a, b) _mm256_fmadd_ps(a, b, sum)
#include "trainer/nn/cpu/matmul_kernel.h" // NOLINT(readability-duplicate-include)

#define NAME avx512
#define TARGET __attribute__((target("avx512f,avx512dq")))
#define LANES 16
#define VECTORS 4
#define MULTIPLY_ADD(sum, a, b) _mm512_fmadd_ps(a, b, sum)
#include "trainer/nn/cpu/matmul_kernel.h" // NOLINT(readability-duplicate-include)

#define NAME avx512_bf16
#define TARGET WITH_BF16
#define LANES 16
#define VECTORS 4
#define MULTIPLY_ADD(sum, a, b) _mm512_dpbf16_ps(sum, (__m512bh)(a), (__m512bh)(b))
#include "trainer/nn/cpu/matmul_kernel.h" // NOLINT(readability-duplicate-include)

static const kernel *const kernels[] = {&any_cpu, &avx2, &avx512, &avx512_bf16};

static pt_instruction_set detect_instruction_set(void) {
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return PT_ANY_CPU;
    if (!__builtin_cpu_supports("avx512dq") || !__builtin_cpu_supports("avx512vl")) return PT_AVX2;
    return __builtin_cpu_supports("avx512bf16") ? PT_AVX512_BF16 : PT_AVX512;
}

/* Those of row[first] to row[first + 16] that are before `count`, and zeros for the rest. */
WITH_BF16 PT_INLINE __m512 load_within(const float *row, size_t first, size_t count) {
    if (first >= count) return _mm512_setzero_ps();
    return _mm512_maskz_loadu_ps((__mmask16)((1U << PT_MIN(count - first, 16)) - 1), row + first);
}

/* Word k gets row[2 * k] and row[2 * k + 1]. It writes whole vectors. */
WITH_BF16 static void pair_along(float *words, const float *row, size_t count) {
    for (size_t k = 0; k < count; k += 32)
        _mm512_storeu_ps(words + k / 2, (__m512)_mm512_cvtne2ps_pbh(load_within(row, k + 16, count),
                                                                    load_within(row, k, count)));
}

/* Word j of row k gets column j of rows 2 * k and 2 * k + 1. It writes whole vectors. */
WITH_BF16 static void pair_down(float *words, size_t words_step, const float *from, size_t from_step,
                                size_t rows, size_t cols) {
    const __m512i each = _mm512_set_epi32(15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0),
                  alternating =
                      _mm512_mullo_epi32(each, _mm512_set1_epi32(0x10001)) | _mm512_set1_epi32(16 << 16);
    for (size_t k = 0; k < rows; k += 2, words += words_step)
        for (size_t j = 0; j < cols; j += 16) {
            const __m512 even = load_within(from + k * from_step, j, cols),
                         odd = k + 1 < rows ? load_within(from + (k + 1) * from_step, j, cols)
                                            : _mm512_setzero_ps();
            _mm512_storeu_si512(
                words + j, _mm512_permutexvar_epi16(alternating, (__m512i)_mm512_cvtne2ps_pbh(odd, even)));
        }
}
#else
static const kernel *const kernels[] = {&any_cpu};

static pt_instruction_set detect_instruction_set(void) {
    return PT_ANY_CPU;
}

#define pair_along(...) (void)0
#define pair_down(...) (void)0
#endif

static _Thread_local pt_instruction_set limit = PT_AVX512_BF16;

pt_instruction_set pt_cpu_instruction_set(void) {
    const pt_instruction_set detected = detect_instruction_set();
    return PT_MIN(detected, limit);
}

void pt_limit_instruction_set(pt_instruction_set most) {
    limit = most;
}

/* A product, and the block of b that it has got to. */
typedef struct {
    pt_matmul_args args;
    const kernel *kernel;
    bool is_paired;
    size_t first_col, cols, first_inner, inner, depth;
    size_t packed_at; /* the words of all blocks before it */
    const float *b;
    size_t b_step, panel_step; /* to the next word down, and for each column to the next tile's */
    lookahead_cursor ahead;
} block;

static size_t words_of(const block *at, size_t values) {
    return pt_ceil_div(values, at->is_paired ? 2 : 1);
}

static void measure_block(block *at) {
    at->cols = PT_MIN(BLOCK_COLS, at->args.cols - at->first_col);
    at->inner = PT_MIN(at->is_paired ? 2 * BLOCK_DEPTH : BLOCK_DEPTH, at->args.inner - at->first_inner);
    at->depth = words_of(at, at->inner);
}

/* Even with no `inner` there is one, since a sum of nothing has a start. */
static block first_block(const pt_matmul_args *args) {
    const pt_instruction_set set = pt_cpu_instruction_set();
    const bool is_paired = args->precision == PT_BFLOAT16 && set == PT_AVX512_BF16;
    block at = {
        .args = *args, .kernel = kernels[is_paired ? set : PT_MIN(set, PT_AVX512)], .is_paired = is_paired};
    measure_block(&at);
    return at;
}

/* After the last, it has no columns. */
static void next_block(block *at) {
    at->packed_at += at->depth * pt_round_up(at->cols, at->kernel->cols);
    at->first_inner += at->inner;
    if (at->first_inner == at->args.inner) {
        at->first_inner = 0;
        at->first_col += at->cols;
    }
    measure_block(at);
}

typedef float quad __attribute__((vector_size(4 * sizeof(float)), aligned(sizeof(float))));

/* The block's columns from `first` on, as many as a tile has. */
static void pack_panel(const block *at, float *restrict panel, size_t first) {
    const pt_matmul_args *args = &at->args;
    const size_t width = at->kernel->cols, cols = PT_MIN(width, at->cols - first),
                 col = at->first_col + first;
    if (cols < width) memset(panel, 0, at->depth * width * sizeof *panel);
    if (args->form != PT_A_BT) {
        const float *b = args->b + at->first_inner * args->cols + col;
        if (at->is_paired) pair_down(panel, width, b, args->cols, at->inner, cols);
        for (size_t k = 0; !at->is_paired && k < at->depth; k++)
            memcpy(panel + k * width, b + k * args->cols, cols * sizeof *b);
        return;
    }
    _Alignas(PT_CACHE_LINE) float pairs[4][BLOCK_DEPTH];
    for (size_t j = 0; j < cols; j += 4) {
        const float *b[4];
        for (size_t n = 0; n < 4; n++) {
            b[n] = args->b + (col + PT_MIN(j + n, cols - 1)) * args->inner + at->first_inner;
            if (!at->is_paired) continue;
            pair_along(pairs[n], b[n], at->inner);
            b[n] = pairs[n];
        }
        for (size_t k = 0; k < at->depth; k++)
            *(quad *)(panel + k * width + j) = (quad){b[0][k], b[1][k], b[2][k], b[3][k]};
    }
}

static void pack_block(const block *at, float *packed) {
    for (size_t j = 0; j < at->cols; j += at->kernel->cols) pack_panel(at, packed + j * at->depth, j);
}

/* The block is copied only if the kernel cannot read it at full speed where it lies. */
static void place_block(block *at, float *room) {
    const pt_matmul_args *args = &at->args;
    const size_t lanes = at->kernel->lanes;
    const bool stays = !args->packed_b && !at->is_paired && args->form != PT_A_BT &&
                       args->cols <= BLOCK_COLS && args->cols % lanes == 0 &&
                       (uintptr_t)args->b % (lanes * sizeof(float)) == 0;
    at->b = stays            ? args->b + at->first_inner * args->cols
            : args->packed_b ? args->packed_b + at->packed_at
                             : room;
    at->b_step = stays ? args->cols : at->kernel->cols;
    at->panel_step = stays ? 1 : at->depth;
    if (at->b == room) pack_block(at, room);
}

#define BAND_STEP 16 /* a band that is turned has a vector for each word */

/* Points the tile at `rows` of a, and repeats the last for those that it lacks. */
static void place_band(const block *at, const float *a, size_t rows, float *band, register_tile *tile) {
    const bool is_turned = at->args.form == PT_AT_B;
    size_t row_step = is_turned ? 1 : at->args.inner;
    tile->a_step = is_turned ? at->args.rows : 1;
    if (at->is_paired) {
        if (is_turned) pair_down(band, BAND_STEP, a, tile->a_step, at->inner, rows);
        for (size_t i = 0; !is_turned && i < rows; i++)
            pair_along(band + i * BLOCK_DEPTH, a + i * row_step, at->inner);
        a = band;
        row_step = is_turned ? 1 : BLOCK_DEPTH;
        tile->a_step = is_turned ? BAND_STEP : 1;
    } else if (is_turned && rows == TILE_ROWS && at->kernel->cols < MAX_TILE_COLS) {
        /* Its lines may be too evenly spaced to share the first cache, and narrow tiles read them often. */
        for (size_t k = 0; k < at->depth; k++)
            memcpy(band + k * TILE_ROWS, a + k * tile->a_step, TILE_ROWS * sizeof *a);
        a = band;
        tile->a_step = TILE_ROWS;
    }
    for (size_t i = 0; i < TILE_ROWS; i++) tile->a[i] = a + PT_MIN(i, rows - 1) * row_step;
}

/* A tile that c ends within is computed in a copy, by the same arithmetic. */
static void run_at_edge(const kernel *with, register_tile tile, size_t rows) {
    _Alignas(PT_CACHE_LINE) float copy[TILE_ROWS][MAX_TILE_COLS] = {0};
    float *c = tile.c;
    const size_t c_step = tile.c_step;
    for (size_t i = 0; i < rows; i++)
        memcpy(copy[i], tile.start + i * tile.start_step, tile.cols * sizeof *c);
    tile.start = tile.c = copy[0];
    tile.start_step = tile.c_step = MAX_TILE_COLS;
    with->run(&tile);
    for (size_t i = 0; i < rows; i++) memcpy(c + i * c_step, copy[i], tile.cols * sizeof *c);
}

static void multiply_band(block *at, size_t first_row) {
    static const float zeros[MAX_TILE_COLS];
    const pt_matmul_args *args = &at->args;
    const size_t rows = PT_MIN(TILE_ROWS, args->rows - first_row),
                 prefetches = at->depth / at->kernel->words_per_prefetch;
    const bool starts = args->overwrites && !at->first_inner,
               ends = at->first_inner + at->inner == args->inner;
    const float *a = args->a + (args->form == PT_AT_B ? at->first_inner * args->rows + first_row
                                                      : first_row * args->inner + at->first_inner);
    _Alignas(PT_CACHE_LINE) float band[BLOCK_DEPTH * BAND_STEP];
    register_tile tile = {.b_step = at->b_step,
                          .start_step = starts ? 0 : args->cols,
                          .c_step = args->cols,
                          .depth = at->depth,
                          .least = args->rectifies && ends ? 0 : -INFINITY};
    place_band(at, a, rows, band, &tile);
    for (size_t j = 0; j < at->cols; j += at->kernel->cols) {
        tile.cols = PT_MIN(at->kernel->cols, at->cols - j);
        tile.b = at->b + j * at->panel_step;
        tile.c = args->c + first_row * args->cols + at->first_col + j;
        tile.start = !starts ? tile.c : args->bias ? args->bias + at->first_col + j : zeros;
        tile.ahead = at->ahead;
        at->ahead.at += prefetches * at->ahead.step;
        if (rows == TILE_ROWS && !(tile.cols & (at->kernel->lanes - 1)))
            at->kernel->run(&tile);
        else
            run_at_edge(at->kernel, tile, rows);
    }
}

/* At a pace that ends the list with the product, but never above a line a turn. */
static lookahead_cursor start_lookahead(const block *at) {
    static const uintptr_t nothing[] = {(uintptr_t)nothing};
    const pt_matmul_args *args = &at->args;
    const size_t turns = pt_ceil_div(args->rows, TILE_ROWS) * pt_ceil_div(args->cols, at->kernel->cols) *
                         (words_of(at, args->inner) / at->kernel->words_per_prefetch);
    if (!args->ahead_count || !turns) return (lookahead_cursor){.lines = nothing};
    return (lookahead_cursor){args->ahead,
                              .step = (PT_MIN(args->ahead_count, turns) << FRACTION_BITS) / turns};
}

void pt_matmul(const pt_matmul_args *args) {
    _Alignas(PT_CACHE_LINE) float room[BLOCK_DEPTH * BLOCK_COLS];
    block at = first_block(args);
    for (at.ahead = start_lookahead(&at); args->rows && at.cols; next_block(&at)) {
        place_block(&at, room);
        for (size_t i = 0; i < args->rows; i += TILE_ROWS) multiply_band(&at, i);
    }
}

size_t pt_matmul_packed_floats(const pt_matmul_args *args) {
    const block at = first_block(args);
    return words_of(&at, args->inner) * pt_round_up(args->cols, at.kernel->cols);
}

void pt_matmul_pack(const pt_matmul_args *args, float *packed) {
    for (block at = first_block(args); at.cols; next_block(&at)) pack_block(&at, packed + at.packed_at);
}
