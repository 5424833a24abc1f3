#include "tests/unit/trainer/fixtures.h"
#include "trainer/variables/variables.h"

/* A weight of 1 gets the gradients 2 and then -1, at a rate of 0.1. */
static const struct {
    const char *name;
    pt_optimizer optimizer;
    double after[2];
} cases[] = {
    {"sgd", {PT_SGD, 0.1, 0}, {0.8, 0.9}},
    /* The gradients become 2 + 0.5 * 1 and -1 + 0.5 * 0.75. */
    {"sgd with decay", {PT_SGD, 0.1, 0.5}, {0.75, 0.8125}},
    /* The velocity is 2, then 0.8. */
    {"momentum", {PT_MOMENTUM, 0.1, 0}, {0.8, 0.72}},
    /* 0.9 + 0.1 / sqrt(5) */
    {"adagrad", {PT_ADAGRAD, 0.1, 0}, {0.9, 0.9447214}},
    /* 0.9 - 0.1 * (0.08 / 0.19) / sqrt(0.004996 / 0.001999) */
    {"adam", {PT_ADAM, 0.1, 0}, {0.9, 0.8733663}},
    /* The gradients become 2.5 and -0.55: 0.9 - 0.1 * (0.17 / 0.19) / sqrt(0.00654625 / 0.001999) */
    {"adam with decay", {PT_ADAM, 0.1, 0.5}, {0.9, 0.8505569}},
};

/* Enough weights for several tiles, with the gradient given as a sum over four examples. */
static void pushes_match_hand_results(void **state) {
    (void)state;
    static const float gradients[] = {2, -1};
    for (size_t c = 0; c < PT_COUNT(cases); c++) {
        pt_weights weights = {0};
        pt_variables *variables = NULL;
        assert_ok(pt_weights_declare(&weights, (pt_variable){.name = "w", .rows = 7, .cols = 10001}));
        assert_ok(pt_weights_initialize(&weights, 0));
        for (size_t i = 0; i < weights.size; i++) weights.values[i] = 1;
        pt_table_store *store = NULL;
        assert_ok(pt_table_store_from_weights(&weights, &cases[c].optimizer, &store));
        assert_ok(pt_local_variables_new(&weights, store, &variables));
        for (size_t step = 0; step < 2; step++) {
            assert_ok(pt_variables_push(variables, 0)); /* an empty batch is no step */
            for (size_t i = 0; i < weights.size; i++) weights.gradient[i] += 4 * gradients[step];
            assert_ok(pt_variables_push(variables, 4));
            assert_ok(pt_variables_pull(variables));
            for (size_t i = 0; i < weights.size; i++)
                expect_near(cases[c].name, i, weights.values[i], cases[c].after[step], 1e-6);
        }
        pt_variables_free(variables);
        pt_table_store_free(store);
        pt_weights_free(&weights);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(pushes_match_hand_results)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
