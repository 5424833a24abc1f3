/* What the ops compute, and how the tape behaves around them. */
#include "tests/unit/trainer/fixtures.h"

static int make_tape(void **state) {
    static pt_tape tape;
    pt_tape_begin(&tape, true);
    *state = &tape;
    return 0;
}

static int free_tape(void **state) {
    assert_ok(pt_tape_end(*state));
    pt_tape_free(*state);
    return 0;
}

static void aggregate_matches_hand_results(void **state) {
    pt_adjacency edges = {3, 4, (uint64_t[]){0, 0, 2, 4}, (uint32_t[]){0, 3, 1, 1},
                          .coefficients = (float[]){0.5F, 2, 1, 1}};
    pt_tensor *x = pt_constant(*state, (float[]){2, 4, 10, 20, 100, 200, 1, -1}, 4, 2);
    expect_values("plain", pt_aggregate(*state, x, &edges)->values, (float[]){0, 0, 3, 0, 20, 40}, 6);
    edges.self_coefficients = (float[]){1, 0.5F, 0.25F};
    expect_values("self", pt_aggregate(*state, x, &edges)->values, (float[]){2, 4, 8, 10, 45, 90}, 6);
    edges.coefficients = edges.self_coefficients = NULL;
    expect_values("sum", pt_aggregate(*state, x, &edges)->values, (float[]){0, 0, 3, 3, 20, 40}, 6);
}

static void concatenate_matches_hand_results(void **state) {
    pt_tensor *parts[] = {pt_constant(*state, (float[]){1, 2, 3, 4}, 2, 2),
                          pt_constant(*state, (float[]){5, 6}, 2, 1)};
    expect_values("across", pt_concatenate(*state, parts, 2, PT_ACROSS)->values, (float[]){1, 2, 5, 3, 4, 6},
                  6);
    parts[1] = pt_constant(*state, parts[1]->values, 1, 2);
    expect_values("down", pt_concatenate(*state, parts, 2, PT_DOWN)->values, (float[]){1, 2, 3, 4, 5, 6}, 6);
    pt_concatenate(*state, parts, 2, PT_ACROSS);
    assert_error(pt_tape_end(*state), PT_EINVAL, "part 1 does not fit");
}

static void linear_matches_hand_results(void **state) {
    pt_tape *tape = *state;
    const pt_term terms[] = {
        {pt_constant(tape, (float[]){1, 2, 3, 4, 9, 9}, 3, 2),
         pt_constant(tape, (float[]){1, -1, 2, 0}, 2, 2)},
        {pt_constant(tape, (float[]){10, 0, 20, 5}, 2, 2), NULL},
    };
    pt_tensor *bias = pt_constant(tape, (float[]){0.5F, -0.5F}, 1, 2);
    expect_values("identity", pt_linear(tape, 2, terms, 2, bias, PT_IDENTITY)->values,
                  (float[]){15.5F, -1.5F, 31.5F, 1.5F}, 4);
    expect_values("relu", pt_linear(tape, 2, terms, 2, NULL, PT_RELU)->values, (float[]){15, 0, 31, 2}, 4);
}

static void losses_match_hand_results_even_for_huge_logits(void **state) {
    pt_tensor *logits = pt_constant(*state, (float[]){0, logf(3), 5, 5, 1000, -1000}, 3, 2);
    expect_values("softmax", pt_softmax_loss(*state, logits, (int32_t[]){0, -1, 1})->values,
                  (float[]){logf(4), 0, 2000}, 3);
    expect_values("sigmoid", pt_sigmoid_loss(*state, logits, (float[]){1, 0, -1, -1, 0, 0})->values,
                  (float[]){logf(2) + logf(4), 0, 1000}, 3);
    expect_values("weighted", pt_sigmoid_loss(*state, logits, (float[]){3, 0, -1, -1, 0, 2})->values,
                  (float[]){3 * logf(2) + logf(4), 0, 3000}, 3);
    expect_values("squared",
                  pt_squared_loss(*state, logits, (float[]){2, logf(3), NAN, 0, 999, -997})->values,
                  (float[]){4, 0, 10}, 3);
}

static void maximum_skips_edges_that_are_left_out(void **state) {
    const pt_adjacency edges = {3, 3, (uint64_t[]){0, 0, 3, 4}, (uint32_t[]){0, 1, 2, 2},
                                .coefficients = (float[]){1, 1, 0, 0}};
    pt_tensor *x = pt_constant(*state, (float[]){-1, 4, -3, 5, 9, 9}, 3, 2);
    expect_values("maximum", pt_maximum(*state, x, &edges)->values, (float[]){0, 0, -1, 5, 0, 0}, 6);
    x->values[0] = NAN;
    assert_true(isnan(pt_maximum(*state, x, &edges)->values[2]));
}

static void attention_survives_huge_scores_and_its_dropout_is_unbiased(void **state) {
    enum { ROWS = 10000 };
    static uint64_t offsets[ROWS + 1];
    static uint32_t neighbors[2 * ROWS];
    static const float zeros[ROWS];
    for (size_t i = 0; i < ROWS; i++) offsets[i + 1] = 2 * (i + 1), neighbors[2 * i + 1] = 1;
    const pt_adjacency edges = {ROWS, 2, offsets, .neighbors = neighbors};
    pt_tape *tape = *state;
    const pt_attention attention = {pt_constant(tape, (float[]){5, 3}, 2, 1),
                                    pt_constant(tape, (float[]){-1000, 1000}, 2, 1),
                                    pt_constant(tape, zeros, ROWS, 1), .dropout = 0.25};
    const float *y = pt_attend(tape, &attention, &edges)->values;
    double sum = 0;
    for (size_t i = 0; i < ROWS; i++) {
        assert_true(y[i] == 0 || y[i] == 4);
        sum += y[i];
    }
    expect_near("mean", 0, sum / ROWS, 3, 0.08);
    tape->training = false;
    expect_values("scoring", pt_attend(tape, &attention, &edges)->values, (float[]){3, 3, 3, 3}, 4);
}

static void only_the_relations_that_a_row_has_make_bundles(void **state) {
    const pt_adjacency edges = {3, 4, (uint64_t[]){0, 3, 3, 4}, (uint32_t[]){1, 2, 3, 0},
                                .types = (uint32_t[]){0, 1, 0, 1}};
    const pt_bundles bundles =
        pt_bundle_by_relation(*state, &edges, &(pt_relations){1000, (uint32_t[]){999, 7}});
    assert_true(bundles.means.rows == 3 && bundles.starts[7] == 0 && bundles.starts[999] == 2);
    pt_tensor *means =
        pt_aggregate(*state, pt_constant(*state, (float[]){1, 10, 100, 1000}, 4, 1), &bundles.means);
    expect_values("means", means->values, (float[]){100, 1, 505}, 3);
    expect_values("sums", pt_aggregate(*state, means, &bundles.sums)->values, (float[]){605, 0, 1}, 3);
    pt_bundle_by_relation(*state, &edges, &(pt_relations){1, (uint32_t[]){0, 1}});
    assert_error(pt_tape_end(*state), PT_EINVAL, "no weights for it");
}

static void a_nan_is_not_hidden(void **state) {
    pt_tensor *x = pt_dropout(*state, pt_constant(*state, (float[]){1, NAN}, 1, 2), 0.99, 0);
    pt_tensor *y = pt_linear(*state, 1, &(pt_term){x, NULL}, 1, NULL, PT_RELU);
    assert_true(isnan(pt_linear(*state, 1, &(pt_term){x, NULL}, 1, NULL, PT_ELU)->values[1]));
    assert_true(isnan(pt_softmax_loss(*state, y, (int32_t[]){0})->values[0]));
    assert_true(isnan(pt_sigmoid_loss(*state, y, (float[]){0, 0})->values[0]));
}

static double share_both_dropped(const float *a, const float *b, size_t count) {
    size_t both = 0;
    for (size_t i = 0; i < count; i++) both += a[i] == 0 && b[i] == 0;
    return (double)both / (double)count;
}

static void dropout_is_unbiased_independent_and_keyed(void **state) {
    enum { ROWS = 500, COLS = 400, SIZE = ROWS * COLS };
    pt_tape *tape = *state;
    pt_tensor *ones = pt_tensor_new(tape, ROWS, COLS);
    for (size_t i = 0; i < SIZE; i++) ones->values[i] = 1;
    const float *y = pt_dropout(tape, ones, 0.2, 1)->values;
    for (size_t i = 0; i < SIZE; i++) assert_true(y[i] == 0 || y[i] == 1.25F);
    /* The tolerances are about 4.5 standard deviations. */
    expect_near("rate", 0, share_both_dropped(y, y, SIZE), 0.2, 0.004);
    expect_near("next column", 0, share_both_dropped(y, y + 1, SIZE - 1), 0.04, 0.0023);
    expect_near("next row", 0, share_both_dropped(y, y + COLS, SIZE - COLS), 0.04, 0.0023);
    expect_near("next key", 0, share_both_dropped(y, pt_dropout(tape, ones, 0.2, 2)->values, SIZE), 0.04,
                0.002);
    assert_memory_equal(y, pt_dropout(tape, ones, 0.2, 1)->values, SIZE * sizeof *y);

    pt_tape_begin(tape, false);
    pt_tensor *x = pt_constant(tape, (float[]){1}, 1, 1);
    assert_ptr_equal(pt_dropout(tape, x, 0.2, 1), x);
}

static void constants_get_no_gradient(void **state) {
    float gradient = 0;
    pt_tensor *x = pt_dropout(*state, pt_constant(*state, (float[]){3}, 1, 1), 1e-9, 0);
    const pt_term term = {x, pt_parameter(*state, (float[]){2}, &gradient, 1, 1)};
    pt_tape_backward(*state, pt_linear(*state, 1, &term, 1, NULL, PT_IDENTITY));
    assert_true(gradient == 3);
    assert_null(x->gradient);
}

static void the_first_failure_is_kept(void **state) {
    pt_tape *tape = *state;
    pt_tensor *x = pt_constant(tape, (float[]){1, 2}, 1, 2);
    pt_tensor *y = pt_linear(tape, 1, &(pt_term){x, x}, 1, NULL, PT_RELU);
    pt_tape_backward(tape, pt_softmax_loss(tape, pt_aggregate(tape, y, &(pt_adjacency){.sources = 5}), NULL));
    assert_error(pt_tape_end(tape), PT_EINVAL, "term 0 does not give [1, 2]");
    pt_softmax_loss(tape, x, (int32_t[]){2});
    assert_error(pt_tape_end(tape), PT_EDATA, "class 2 of 2");
    assert_int_equal(pt_tensor_new(tape, (size_t)1 << 40, (size_t)1 << 20)->rows, 0);
    assert_error(pt_tape_end(tape), PT_ENOMEM, "out of memory");
}

static void later_steps_reuse_the_memory(void **state) {
    pt_tape *tape = *state;
    const float *second = NULL;
    for (size_t step = 0; step < 5; step++) {
        pt_tape_begin(tape, true);
        const float *values = pt_tensor_new(tape, 1000 + 50 * step, 64)->values;
        if (step == 1) second = values;
        if (step > 1) assert_ptr_equal(values, second);
        assert_int_equal(tape->memory.spilled != NULL, step == 0);
    }
}

#define TAPE_TEST(name) cmocka_unit_test_setup_teardown(name, make_tape, free_tape)

static void shorten(float *values, size_t count) {
    for (size_t i = 0; i < count; i++) values[i] = roundf(values[i] * 256) / 256;
}

/* Two layers over several tiles. `copied` puts an op between them that needs its whole gradient in memory,
 * and aggregates ahead of the products. */
static void learn_two_layers(pt_tape *tape, pt_arena *arena, pt_float_type type, bool scattered, bool copied,
                             float *out) {
    enum { SOURCES = 2000, HIDDEN = 1300, SEEDS = 600, WIDTH = 20 };
    float *inputs = random_floats(arena, (size_t)SOURCES * WIDTH, 1);
    const void **addresses = (const void **)pt_arena_alloc(arena, SOURCES, sizeof *addresses);
    for (size_t i = 0; i < SOURCES; i++) {
        void *row = pt_arena_alloc(arena, WIDTH + i % 3, pt_float_size(type));
        assert_int_equal(pt_narrow(row, inputs + i * WIDTH, type, WIDTH), WIDTH);
        pt_widen(inputs + i * WIDTH, addresses[i] = row, type, WIDTH);
    }
    const pt_adjacency edges[] = {random_edges(arena, HIDDEN, SOURCES, 5, true),
                                  random_edges(arena, SEEDS, HIDDEN, 4, false)};
    if (type != PT_F32) { /* then a product is exact, whether or not it is fused with its sum */
        shorten((float *)edges->coefficients, edges->offsets[HIDDEN]);
        shorten((float *)edges->self_coefficients, HIDDEN);
    }
    pt_tape_begin(tape, true);
    pt_tensor *weight = pt_parameter(tape, random_floats(arena, (size_t)WIDTH * WIDTH, 2), out, WIDTH, WIDTH);
    pt_tensor *h = scattered ? pt_scattered(tape, addresses, type, SOURCES, WIDTH)
                             : pt_constant(tape, inputs, SOURCES, WIDTH);
    pt_tensor *twice = pt_concatenate(tape, (pt_tensor *[]){h, pt_dropout(tape, h, 0.5, 7)}, 2, PT_ACROSS);
    pt_tensor *dropped = pt_slice(tape, twice, HIDDEN, WIDTH / 2, WIDTH, 1);
    for (size_t layer = 0; layer < 2; layer++) {
        const pt_term terms[] = {{h, weight},
                                 copied ? (pt_term){pt_aggregate(tape, h, &edges[layer]), weight}
                                        : pt_neighbor_term(tape, &edges[layer], h, weight),
                                 {dropped, NULL}};
        h = pt_linear(tape, edges[layer].rows, terms, PT_COUNT(terms), NULL, PT_RELU);
        if (copied) h = pt_slice(tape, h, h->rows, 0, WIDTH, 1);
    }
    pt_tape_backward(tape, h);
    assert_ok(pt_tape_end(tape));
}

static void rows_in_place_and_gradients_by_tile_change_no_bit(void **state) {
    pt_arena arena = {0};
    for (pt_float_type type = 0; type < PT_FLOAT_TYPES; type++) {
        float plain[400] = {0};
        learn_two_layers(*state, &arena, type, false, true, plain);
        assert_true(fabsf(plain[0]) > 0);
        for (unsigned way = 0; way < 3; way++) {
            float gradient[400] = {0};
            learn_two_layers(*state, &arena, type, way > 0, way > 1, gradient);
            assert_memory_equal(gradient, plain, sizeof plain);
        }
    }
    pt_arena_free(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TAPE_TEST(aggregate_matches_hand_results),
        TAPE_TEST(concatenate_matches_hand_results),
        TAPE_TEST(linear_matches_hand_results),
        TAPE_TEST(losses_match_hand_results_even_for_huge_logits),
        TAPE_TEST(maximum_skips_edges_that_are_left_out),
        TAPE_TEST(attention_survives_huge_scores_and_its_dropout_is_unbiased),
        TAPE_TEST(only_the_relations_that_a_row_has_make_bundles),
        TAPE_TEST(a_nan_is_not_hidden),
        TAPE_TEST(dropout_is_unbiased_independent_and_keyed),
        TAPE_TEST(constants_get_no_gradient),
        TAPE_TEST(the_first_failure_is_kept),
        TAPE_TEST(later_steps_reuse_the_memory),
        TAPE_TEST(rows_in_place_and_gradients_by_tile_change_no_bit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
