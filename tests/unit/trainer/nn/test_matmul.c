/* Every kernel that this CPU can run, against sums in double precision. */
#include <float.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/unit/trainer/fixtures.h"
#include "trainer/nn/cpu/gated_product.h"
#include "trainer/nn/ops.h"

/* The kernels are not sanitized, so an array ends where a page begins that cannot be touched. */
typedef struct {
    float *values;
    char *pages;
    size_t bytes;
} guarded;

static guarded guarded_floats(size_t count, uint64_t seed) {
    const size_t page = (size_t)sysconf(_SC_PAGESIZE),
                 bytes = pt_round_up(count * sizeof(float), page) + 2 * page;
    char *pages = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(pages != MAP_FAILED);
    assert_int_equal(mprotect(pages + page, bytes - 2 * page, PROT_READ | PROT_WRITE), 0);
    float *values = (float *)(pages + bytes - page) - count;
    pt_random random = pt_random_stream(seed, 0);
    for (size_t i = 0; i < count; i++) values[i] = (float)(2 * pt_random_unit(&random) - 1);
    return (guarded){values, pages, bytes};
}

static void release(guarded array) {
    assert_int_equal(munmap(array.pages, array.bytes), 0);
}

/* As the product reads them. */
static float *rounded(pt_arena *arena, const float *values, size_t count, pt_precision precision) {
    const pt_float_type type = precision == PT_BFLOAT16 ? PT_BF16 : PT_F32;
    float *narrow = pt_arena_alloc(arena, count, sizeof *narrow),
          *wide = pt_arena_alloc(arena, count, sizeof *wide);
    assert_int_equal(pt_narrow(narrow, values, type, count), count);
    pt_widen(wide, narrow, type, count);
    return wide;
}

static void expect_product(const pt_matmul_args *args, const float *before, pt_arena *arena) {
    const size_t rows = args->rows, cols = args->cols, inner = args->inner;
    const float *a = rounded(arena, args->a, rows * inner, args->precision),
                *b = rounded(arena, args->b, inner * cols, args->precision);
    char name[80];
    snprintf(name, sizeof name, "set %d, precision %d, form %d, %zu x %zu x %zu", pt_cpu_instruction_set(),
             args->precision, args->form, rows, cols, inner);
    for (size_t i = 0; i < rows; i++)
        for (size_t j = 0; j < cols; j++) {
            double sum = !args->overwrites ? before[i * cols + j] : args->bias ? args->bias[j] : 0;
            for (size_t k = 0; k < inner; k++)
                sum += (double)a[args->form == PT_AT_B ? k * rows + i : i * inner + k] *
                       b[args->form == PT_A_BT ? j * inner + k : k * cols + j];
            expect_near(name, i * cols + j, args->c[i * cols + j], args->rectifies ? fmax(sum, 0) : sum,
                        4 * FLT_EPSILON * (double)(inner + 1));
        }
}

/* Each bit of `way` turns an option on. */
static void check(const size_t shape[3], pt_transposition form, pt_precision precision, unsigned way) {
    const size_t rows = shape[0], cols = shape[1], inner = shape[2];
    pt_arena arena = {0};
    const guarded a = guarded_floats(rows * inner, 1), b = guarded_floats(inner * cols, 2),
                  c = guarded_floats(rows * cols, 3), bias = guarded_floats(cols, 4),
                  ahead = guarded_floats(way, 5);
    pt_matmul_args args = {c.values,
                           a.values,
                           b.values,
                           rows,
                           cols,
                           inner,
                           form,
                           precision,
                           .overwrites = way & 1,
                           .bias = way & 2 ? bias.values : NULL,
                           .rectifies = way & 4,
                           .ahead = (const uintptr_t *)(ahead.values + way % 2),
                           .ahead_count = way / 2};
    const guarded packed = guarded_floats(pt_matmul_packed_floats(&args), 6);
    if (way & 8) pt_matmul_pack(&args, packed.values);
    if (way & 8) args.packed_b = packed.values;
    for (size_t i = 0; args.overwrites && i < rows * cols; i++) c.values[i] = NAN;
    pt_matmul(&args);
    expect_product(&args, random_floats(&arena, rows * cols, 3), &arena);
    const guarded all[] = {a, b, c, bias, ahead, packed};
    for (size_t i = 0; i < PT_COUNT(all); i++) release(all[i]);
    pt_arena_free(&arena);
}

static pt_instruction_set widest;

static void every_kernel_matches_plain_sums(void **state) {
    (void)state;
    /* Rows, columns and inner: empty, a part of a tile, each number of vectors, and several blocks. */
    static const size_t shapes[][3] = {{0, 3, 2},   {3, 0, 2},    {7, 17, 0},  {1, 1, 1},    {5, 3, 7},
                                       {6, 16, 32}, {12, 32, 33}, {13, 47, 9}, {18, 48, 65}, {7, 100, 18},
                                       {6, 256, 5}, {7, 273, 3},  {8, 5, 513}, {6, 64, 257}, {2, 260, 515}};
    for (pt_instruction_set set = 0; set <= widest; set++) {
        pt_limit_instruction_set(set);
        for (size_t s = 0; s < PT_COUNT(shapes); s++)
            for (pt_transposition form = 0; form <= PT_A_BT; form++)
                for (unsigned way = 0; way < 16; way++)
                    check(shapes[s], form, set == PT_AVX512_BF16 ? PT_BFLOAT16 : PT_FLOAT32, way);
    }
}

static void the_gated_product_matches_plain_sums(void **state) {
    (void)state;
    if (widest < PT_AVX512) skip();
    for (size_t lines = 1; lines < 30; lines++) {
        const size_t rows = 1 + lines * 5 % 37, cols = pt_gated_product_cols(lines * 16 - 3),
                     inner = lines * 11 % 70;
        pt_arena arena = {0};
        const guarded a = guarded_floats(rows * inner, 1), b = guarded_floats(inner * cols, 2),
                      c = guarded_floats(rows * cols, 3), ahead = guarded_floats(2 * lines * lines, 4);
        for (size_t i = 0; i < rows * inner; i++) a.values[i] = pt_mix(i) % 2 ? a.values[i] : 0;
        const pt_matmul_args args = {c.values,
                                     a.values,
                                     b.values,
                                     rows,
                                     cols,
                                     inner,
                                     PT_AT_B,
                                     .overwrites = lines % 2,
                                     .ahead = (const uintptr_t *)ahead.values,
                                     .ahead_count = lines * lines};
        pt_gated_product(&args);
        expect_product(&args, random_floats(&arena, rows * cols, 3), &arena);
        release(a), release(b), release(c), release(ahead);
        pt_arena_free(&arena);
    }
}

/* Two weights with a term that has none between them, over several strips and chunks. */
static void learn_a_wide_layer(pt_pool *pool, pt_arena *arena, float *gradients) {
    enum { ROWS = 1100, FIRST = 70, SECOND = 33, COLS = 21 };
    pt_tape tape = {.pool = pool};
    pt_tape_begin(&tape, true);
    const size_t widths[] = {FIRST, COLS, SECOND};
    pt_term terms[3] = {0};
    for (size_t t = 0; t < 3; t++) {
        terms[t].x = pt_constant(&tape, random_floats(arena, ROWS * widths[t], t), ROWS, widths[t]);
        if (t == 1) continue;
        terms[t].weight =
            pt_parameter(&tape, random_floats(arena, widths[t] * COLS, 5 + t), gradients, widths[t], COLS);
        gradients += widths[t] * COLS;
    }
    float bias[COLS]; /* so low that it pays on any CPU that can run it */
    for (size_t j = 0; j < COLS; j++) bias[j] = -3.5F;
    pt_tensor *y = pt_linear(&tape, ROWS, terms, 3, pt_constant(&tape, bias, 1, COLS), PT_RELU);
    assert_int_equal(pt_gated_product_pays(y, FIRST + SECOND), pt_cpu_instruction_set() >= PT_AVX512);
    pt_tape_backward(&tape, y);
    assert_ok(pt_tape_end(&tape));
    pt_tape_free(&tape);
}

static void a_layer_learns_the_same_by_the_gated_product_on_any_threads(void **state) {
    (void)state;
    pt_arena arena = {0};
    pt_pool *pool = NULL;
    assert_ok(pt_pool_new(3, &pool));
    float dense[103 * 21] = {0}, gated[PT_COUNT(dense)] = {0}, shared[PT_COUNT(dense)] = {0};
    pt_limit_instruction_set(PT_ANY_CPU);
    learn_a_wide_layer(NULL, &arena, dense);
    pt_limit_instruction_set(widest);
    learn_a_wide_layer(NULL, &arena, gated);
    learn_a_wide_layer(pool, &arena, shared);
    for (size_t i = 0; i < PT_COUNT(dense); i++) expect_near("gradient", i, gated[i], dense[i], 1e-3);
    assert_memory_equal(gated, shared, sizeof gated);
    pt_pool_free(pool);
    pt_arena_free(&arena);
}

static void a_result_depends_neither_on_its_place_nor_on_the_width_of_the_vectors(void **state) {
    (void)state;
    enum { ROWS = 13, COLS = 70, INNER = 300 };
    pt_arena arena = {0};
    const float *a = random_floats(&arena, (size_t)ROWS * INNER, 1),
                *b = random_floats(&arena, (size_t)COLS * INNER, 2);
    float whole[ROWS * COLS];
    for (pt_instruction_set set = 0; set <= widest; set++) {
        pt_limit_instruction_set(set);
        if (set <= PT_AVX2)
            pt_matmul(&(pt_matmul_args){whole, a, b, ROWS, COLS, INNER, PT_A_BT, .overwrites = true});
        for (size_t i = 0; i < PT_COUNT(whole); i++) {
            float alone = 0;
            pt_matmul(&(pt_matmul_args){&alone, a + i / COLS * INNER, b + i % COLS * INNER, 1, 1, INNER,
                                        .form = PT_A_B});
            assert_memory_equal(&alone, &whole[i], sizeof alone);
        }
    }
    pt_arena_free(&arena);
}

static void a_relu_keeps_a_nan_and_without_one_nothing_is_clipped(void **state) {
    (void)state;
    for (pt_instruction_set set = 0; set <= widest; set++)
        for (int rectifies = 0; rectifies < 2; rectifies++) {
            pt_limit_instruction_set(set);
            float c[3];
            pt_matmul(&(pt_matmul_args){c, (float[]){2}, (float[]){NAN, -INFINITY, 3}, 1, 3, 1, PT_A_B,
                                        set == PT_AVX512_BF16 ? PT_BFLOAT16 : PT_FLOAT32, .overwrites = true,
                                        .rectifies = rectifies});
            assert_true(isnan(c[0]) && c[1] == (rectifies ? 0 : -INFINITY) && c[2] == 6);
        }
}

int main(void) {
    widest = pt_cpu_instruction_set();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kernel_matches_plain_sums),
        cmocka_unit_test(the_gated_product_matches_plain_sums),
        cmocka_unit_test(a_layer_learns_the_same_by_the_gated_product_on_any_threads),
        cmocka_unit_test(a_result_depends_neither_on_its_place_nor_on_the_width_of_the_vectors),
        cmocka_unit_test(a_relu_keeps_a_nan_and_without_one_nothing_is_clipped)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
