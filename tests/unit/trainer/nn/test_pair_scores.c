#include <float.h>

#include "tests/unit/trainer/fixtures.h"
#include "trainer/nn/ops.h"

enum { ROWS = 40, COLS = 19, COUNT = 700, WIDTH = 3, SCORES = COUNT * WIDTH };

/* The loss weighs each score differently, and is quadratic, so that a central difference is exact. */
static double weighted_sum(const float *x, const uint32_t *picks, const float *weights) {
    double sum = 0;
    for (size_t i = 0; i < COUNT; i++, picks += 1 + WIDTH)
        for (size_t j = 0; j < WIDTH; j++)
            for (size_t d = 0; picks[1 + j] != PT_NO_ROW && d < COLS; d++)
                sum +=
                    (double)weights[j] * x[(size_t)picks[0] * COLS + d] * x[(size_t)picks[1 + j] * COLS + d];
    return sum;
}

static void scores_match_hand_results(void **state) {
    (void)state;
    pt_tape tape = {0};
    pt_tape_begin(&tape, false);
    pt_tensor *x = pt_constant(&tape, (const float[]){1, 2, 3, 4, -5, 6}, 3, 2);
    const pt_tensor *scores = pt_pair_scores(&tape, x, (const uint32_t[]){0, 1, 2, 1, 1, PT_NO_ROW}, 2, 2);
    assert_ok(pt_tape_end(&tape));
    expect_values("scores", scores->values, (const float[]){11, 7, 25, -FLT_MAX}, 4);
    pt_pair_scores(&tape, x, (const uint32_t[]){0, 3}, 1, 1);
    assert_error(pt_tape_end(&tape), PT_EINVAL, "no row 3");
    pt_pair_scores(&tape, x, (const uint32_t[]){PT_NO_ROW, 0}, 1, 1);
    assert_error(pt_tape_end(&tape), PT_EINVAL, "no row");
    pt_tape_free(&tape);
}

static void gradients_match_differences(void **state) {
    (void)state;
    pt_arena arena = {0};
    pt_tape tape = {0};
    const size_t size = (size_t)ROWS * COLS;
    float *x = random_floats(&arena, size, 1), *gradient = pt_arena_alloc(&arena, size, sizeof *gradient);
    const float weights[WIDTH] = {0.5F, -2, 1e-3F};
    uint32_t picks[COUNT + SCORES]; /* the last row is never picked, and some are their own partners */
    for (size_t i = 0; i < PT_COUNT(picks); i++)
        picks[i] = i % 20 == 3 ? PT_NO_ROW : (uint32_t)pt_scale(pt_subkey(2, i), ROWS - 1);
    for (size_t i = 0; i < size; i++) gradient[i] = 1;

    pt_tape_begin(&tape, true);
    const pt_term term = {
        pt_pair_scores(&tape, pt_parameter(&tape, x, gradient, ROWS, COLS), picks, COUNT, WIDTH),
        pt_constant(&tape, weights, WIDTH, 1)};
    pt_tape_backward(&tape, pt_linear(&tape, COUNT, &term, 1, NULL, PT_IDENTITY));
    assert_ok(pt_tape_end(&tape));
    for (size_t i = 0; i < size; i += 3) {
        const float was = x[i];
        x[i] = was + 1;
        const double above = weighted_sum(x, picks, weights);
        x[i] = was - 1;
        const double below = weighted_sum(x, picks, weights);
        x[i] = was;
        expect_near("gradient", i, gradient[i], 1 + (above - below) / 2, 1e-4);
    }
    pt_tape_free(&tape);
    pt_arena_free(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(scores_match_hand_results),
                                       cmocka_unit_test(gradients_match_differences)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
