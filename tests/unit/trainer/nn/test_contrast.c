/* The ops of the models of triples, against plain formulas in double precision. */
#include "tests/unit/trainer/fixtures.h"
#include "trainer/nn/cpu/exponential.h"
#include "trainer/nn/cpu/ranking.h"
#include "trainer/nn/ops.h"

/* The first group takes two strips, and the last candidate is in no group. */
enum { ROWS = 263, COLS = 19, NEGATIVES = 18, CANDIDATES = 2 * NEGATIVES + 1 };
enum { ANCHOR, RELATION, ANSWER, CANDIDATE, INPUTS };
#define PENALTY 0.25F

static const size_t group_ends[] = {259, ROWS}, input_rows[INPUTS] = {ROWS, ROWS, ROWS, CANDIDATES};

static double score(const pt_contrast_plan *plan, float *const *in, size_t row, const float *other) {
    double dot = 0, square = 0;
    for (size_t k = 0; k < COLS; k++) {
        const double query = (double)in[ANCHOR][row * COLS + k] * in[RELATION][row * COLS + k];
        dot += query * other[k];
        square += (query - other[k]) * (query - other[k]);
    }
    return plan->likeness == PT_BY_DISTANCE ? -sqrt(square) : dot;
}

static double row_loss(const pt_contrast_plan *plan, float *const *in, size_t row) {
    const size_t first = row < group_ends[0] ? 0 : NEGATIVES;
    const double own = score(plan, in, row, in[ANSWER] + row * COLS);
    double sum = plan->by_sigmoids ? log1p(exp(-own - plan->offset)) : exp(own);
    for (size_t j = first; j < first + NEGATIVES; j++) {
        const double other = score(plan, in, row, in[CANDIDATE] + j * COLS);
        if (plan->candidate_keys[j] != plan->answer_keys[row])
            sum += plan->by_sigmoids ? log1p(exp(other + plan->offset)) : exp(other);
    }
    double cubes = 0;
    for (size_t k = 0; k < COLS; k++) cubes += pow(fabs((double)in[ANCHOR][row * COLS + k]), 3);
    return (plan->by_sigmoids ? sum : log(sum) - own) + PENALTY * cubes;
}

static double slope_by(const pt_contrast_plan *plan, float *const *in, const float *weights, size_t input,
                       size_t at) {
    const size_t first = input == CANDIDATE ? 0 : at / COLS, end = input == CANDIDATE ? ROWS : first + 1;
    const float before = in[input][at], steps[] = {before + 1e-3F, before - 1e-3F};
    double sums[2] = {0};
    for (size_t side = 0; side < 2; side++) {
        in[input][at] = steps[side];
        for (size_t row = first; row < end; row++) sums[side] += weights[row] * row_loss(plan, in, row);
    }
    in[input][at] = before;
    return (sums[0] - sums[1]) / ((double)steps[0] - steps[1]);
}

static void check_plan(const pt_contrast_plan *plan, pt_arena *arena) {
    float *in[INPUTS], *gradients[INPUTS];
    const float *weights = random_floats(arena, ROWS, 9);
    for (size_t i = 0; i < INPUTS; i++) {
        in[i] = random_floats(arena, input_rows[i] * COLS, i);
        gradients[i] = pt_arena_alloc(arena, input_rows[i] * COLS, sizeof(float));
    }
    pt_tape tape = {0};
    for (int pass = 0; pass < 2; pass++) { /* backward must add */
        pt_tape_begin(&tape, true);
        pt_tensor *x[INPUTS];
        for (size_t i = 0; i < INPUTS; i++)
            x[i] = pt_parameter(&tape, in[i], gradients[i], input_rows[i], COLS);
        pt_tensor *queries = pt_entrywise_product(&tape, x[ANCHOR], x[RELATION]);
        const pt_term terms[] = {{.x = pt_contrast(&tape, queries, x[ANSWER], x[CANDIDATE], plan)},
                                 {.x = pt_cubed_norms(&tape, x[ANCHOR], PENALTY)}};
        pt_tensor *losses = pt_linear(&tape, ROWS, terms, 2, NULL, PT_IDENTITY);
        pt_tape_backward(&tape, pt_entrywise_product(&tape, losses, pt_constant(&tape, weights, ROWS, 1)));
        assert_ok(pt_tape_end(&tape));
        for (size_t row = 0; row < ROWS; row++)
            expect_near("loss", row, losses->values[row], row_loss(plan, in, row), 2e-5);
    }
    for (size_t i = 0; i < INPUTS; i++)
        for (size_t at = 0; at < input_rows[i] * COLS; at += 17)
            expect_near("gradient", at, gradients[i][at] / 2, slope_by(plan, in, weights, i, at), 1e-4);
    pt_tape_free(&tape);
}

static void losses_and_gradients_match_the_formulas(void **state) {
    (void)state;
    uint64_t answer_keys[ROWS], candidate_keys[CANDIDATES];
    for (size_t i = 0; i < ROWS; i++) answer_keys[i] = i % 40;
    for (size_t j = 0; j < CANDIDATES; j++) candidate_keys[j] = j % 30;
    pt_arena arena = {0};
    for (unsigned kind = 0; kind < 4; kind++)
        check_plan(&(pt_contrast_plan){kind % 2 ? PT_BY_DISTANCE : PT_BY_DOT_PRODUCT, kind / 2, 1.5F,
                                       NEGATIVES, 2, group_ends, answer_keys,
                                       .candidate_keys = candidate_keys},
                   &arena);
    pt_arena_free(&arena);
}

static void exponentials_are_as_good_as_floats(void **state) {
    (void)state;
    for (size_t i = 0; i <= 8700; i++) {
        const float x = (float)i / -100, unit = (float)i / 8700;
        expect_near("exp", i, pt_exp_negative(x) / exp((double)x), 1, 3e-7);
        expect_near("log1p", i, pt_log1p_unit(unit), log1p((double)unit), 3e-7 * unit);
    }
    assert_true(pt_exp_negative(-88) == 0 && pt_exp_negative(-INFINITY) == 0 && isnan(pt_exp_negative(NAN)));
    assert_true(pt_largest_of((const float[]){-3, -2, -5}, 3) == -2);
}

/* The candidates are the answer itself, or one float32 step from it in a value that decides the order. */
static void ties_and_near_ties_are_told_apart(void **state) {
    (void)state;
    enum { COUNT = 301 };
    pt_arena arena = {0};
    pt_tape tape = {0};
    float *query = random_floats(&arena, COLS, 1), *answer = random_floats(&arena, COLS, 2);
    float *candidates = pt_arena_alloc(&arena, COUNT, COLS * sizeof(float));
    query[0] = 1;
    answer[0] = 0.01F;
    for (size_t j = 0; j < COUNT; j++) {
        memcpy(candidates + j * COLS, answer, COLS * sizeof(float));
        if (j % 3 != PT_TIED) candidates[j * COLS] = nextafterf(answer[0], j % 3 == PT_AHEAD ? 1 : 0);
    }
    for (pt_likeness likeness = PT_BY_DOT_PRODUCT; likeness <= PT_BY_DISTANCE; likeness++) {
        pt_rank_counts counts = {.likeness = likeness, .cols = COLS};
        uint8_t each[COUNT];
        assert_ok(pt_rank_counts_append(&counts, query, answer));
        pt_rank_counts_compare(&counts, 0, 1, &tape, candidates, COUNT, each);
        assert_ok(pt_tape_end(&tape));
        assert_int_equal(pt_rank_counts_of(&counts, 0), 300);
        for (size_t j = 0; j < COUNT; j++) pt_rank_counts_filter(&counts, 0, candidates + j * COLS);
        assert_int_equal(pt_rank_counts_of(&counts, 0), 0);
        pt_rank_counts_free(&counts);
        for (size_t j = 0; j < COUNT; j++) assert_int_equal(each[j], j % 3);
    }
    pt_tape_free(&tape);
    pt_arena_free(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(losses_and_gradients_match_the_formulas),
                                       cmocka_unit_test(exponentials_are_as_good_as_floats),
                                       cmocka_unit_test(ties_and_near_ties_are_told_apart)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
