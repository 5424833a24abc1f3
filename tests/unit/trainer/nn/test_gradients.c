/* Every op's gradient against central differences. */
#include "tests/unit/trainer/fixtures.h"
#include "trainer/nn/cpu/sparse_product.h"

#define MAX_INPUTS 5
#define STEP 1e-3F

static pt_adjacency plain_edges, self_edges, dense_edges, bags;

static pt_tensor *aggregate(pt_tape *tape, pt_tensor **in) {
    return pt_aggregate(tape, in[0], &plain_edges);
}

static pt_tensor *aggregate_with_self(pt_tape *tape, pt_tensor **in) {
    return pt_aggregate(tape, in[0], &self_edges);
}

static pt_tensor *embed(pt_tape *tape, pt_tensor **in) {
    return pt_aggregate(tape, in[0], &bags);
}

static pt_tensor *side_by_side(pt_tape *tape, pt_tensor **in) {
    return pt_concatenate(tape, in, 3, PT_ACROSS);
}

static pt_tensor *stacked(pt_tape *tape, pt_tensor **in) {
    return pt_concatenate(tape, (pt_tensor *[]){in[0], in[1], in[0]}, 3, PT_DOWN);
}

static pt_tensor *product(pt_tape *tape, pt_tensor **in) {
    return pt_product(tape, in[0]->rows, in[0], in[1]);
}

static pt_tensor *layer(pt_tape *tape, pt_tensor **in) {
    const pt_term terms[] = {{in[0], in[1]}, {in[2], NULL}, {in[0], in[3]}};
    return pt_linear(tape, 4, terms, PT_COUNT(terms), in[4], PT_RELU);
}

static pt_tensor *dropout(pt_tape *tape, pt_tensor **in) {
    return pt_dropout(tape, in[0], 0.4, 7);
}

static pt_tensor *softmax_loss(pt_tape *tape, pt_tensor **in) {
    static const int32_t classes[] = {2, -1, 0, 1};
    return pt_softmax_loss(tape, in[0], classes);
}

static pt_tensor *sigmoid_loss(pt_tape *tape, pt_tensor **in) {
    static const float targets[] = {1, 0, 1, -1, -1, -1, 0, 0, 0};
    return pt_sigmoid_loss(tape, in[0], targets);
}

static pt_tensor *weighted_sigmoid_loss(pt_tape *tape, pt_tensor **in) {
    static const float targets[] = {2.5F, 0, 1, 0, 4, 0};
    return pt_sigmoid_loss(tape, in[0], targets);
}

static pt_tensor *squared_loss(pt_tape *tape, pt_tensor **in) {
    static const float targets[] = {0.5F, -2, NAN, 0, 1, 0};
    return pt_squared_loss(tape, in[0], targets);
}

static pt_tensor *elu(pt_tape *tape, pt_tensor **in) {
    return pt_linear(tape, in[0]->rows, &(pt_term){in[0], in[1]}, 1, NULL, PT_ELU);
}

static pt_tensor *sparse_product(pt_tape *tape, pt_tensor **in) {
    static const float words[4][70] = {
        {[0] = 1, [63] = -2, [64] = 0.5F}, {0}, {[5] = 3, [69] = 1}, {[63] = 1}};
    pt_tensor *x = pt_constant(tape, (const float *)words, 4, 70);
    assert_true(pt_is_mostly_zero(x));
    return pt_product(tape, 4, x, in[0]);
}

static pt_tensor *grouped_product(pt_tape *tape, pt_tensor **in) {
    static const uint64_t few[] = {0, 2, 2, 7}, many[] = {0, 3, 3, 600};
    return pt_grouped_product(tape, in[0], in[0]->rows == 7 ? few : many, in[1]);
}

static pt_tensor *maximum(pt_tape *tape, pt_tensor **in) {
    return pt_maximum(tape, in[0], &dense_edges);
}

static pt_tensor *attend(pt_tape *tape, pt_tensor **in) {
    return pt_attend(tape, &(pt_attention){in[0], in[1], in[2], .averages = false}, &dense_edges);
}

static pt_tensor *attend_and_average(pt_tape *tape, pt_tensor **in) {
    return pt_attend(tape, &(pt_attention){in[0], in[1], in[2], true, 0.4, 5}, &dense_edges);
}

static pt_tensor *head_products(pt_tape *tape, pt_tensor **in) {
    return pt_head_products(tape, in[0], 4, in[1]);
}

static pt_tensor *slice(pt_tape *tape, pt_tensor **in) {
    return pt_slice(tape, in[0], 3, 1, 2, -0.7);
}

static pt_tensor *phasors(pt_tape *tape, pt_tensor **in) {
    return pt_phasors(tape, in[0]);
}

static pt_tensor *rms_norm(pt_tape *tape, pt_tensor **in) {
    return pt_rms_norm(tape, in[0]);
}

static pt_tensor *neighbor_layer(pt_tape *tape, pt_tensor **in, bool multiplies_first) {
    const pt_term term = pt_neighbor_term(tape, &dense_edges, in[0], in[1]);
    assert_int_equal(term.weight == NULL, multiplies_first);
    return pt_linear(tape, dense_edges.rows, &term, 1, NULL, PT_IDENTITY);
}

static pt_tensor *gather_first(pt_tape *tape, pt_tensor **in) {
    return neighbor_layer(tape, in, false);
}

static pt_tensor *multiply_first(pt_tape *tape, pt_tensor **in) {
    return neighbor_layer(tape, in, true);
}

/* One op adds to a few rows of h's gradient, and then another to all of them. */
static pt_tensor *shared_input(pt_tape *tape, pt_tensor **in) {
    pt_tensor *h = product(tape, in);
    const pt_term terms[] = {{h, NULL}, {pt_aggregate(tape, h, &plain_edges), NULL}};
    return pt_linear(tape, plain_edges.rows, terms, PT_COUNT(terms), NULL, PT_IDENTITY);
}

/* Each part is read where it lies. Below a constant, h has a gradient only for its first rows. */
static pt_tensor *stack_below(pt_tape *tape, pt_tensor **in, pt_tensor *bottom, double rate) {
    pt_tensor *h = pt_dropout(tape, pt_stack(tape, in[0], bottom), rate, 5);
    const pt_term terms[] = {{h, in[1]}, pt_neighbor_term(tape, &dense_edges, h, in[1])};
    return pt_linear(tape, dense_edges.rows, terms, PT_COUNT(terms), NULL, PT_IDENTITY);
}

static pt_tensor *stack_on_a_variable(pt_tape *tape, pt_tensor **in) {
    return stack_below(tape, in, in[2], 0);
}

static pt_tensor *stack_on_a_constant(pt_tape *tape, pt_tensor **in) {
    static const float values[] = {1, -2, 0.5F, 3, -1, 2, 0.25F, -0.5F, 1.5F, 1};
    return stack_below(tape, in, pt_constant(tape, values, 5, 2), 0.25);
}

/* Most rows of h, and all of another tensor, never reach the loss. */
static pt_tensor *partly_used(pt_tape *tape, pt_tensor **in) {
    pt_tensor *h = product(tape, in);
    pt_dropout(tape, h, 0.5, 1);
    return pt_linear(tape, 2, &(pt_term){h, NULL}, 1, NULL, PT_IDENTITY);
}

typedef struct {
    const char *name;
    pt_tensor *(*forward)(pt_tape *tape, pt_tensor **inputs);
    size_t shapes[MAX_INPUTS][2];
} op_case;

static const op_case cases[] = {
    {"aggregate", aggregate, {{9, 3}}},
    {"aggregate with self terms", aggregate_with_self, {{9, 3}}},
    {"aggregate into more rows than sources", embed, {{3, 2}}},
    {"concatenate across", side_by_side, {{4, 2}, {4, 1}, {4, 3}}},
    {"concatenate down, one part twice", stacked, {{2, 3}, {4, 3}}},
    {"product", product, {{5, 3}, {3, 4}}},
    {"product over several strips", product, {{1100, 2}, {2, 2}}},
    {"terms, bias and relu", layer, {{6, 3}, {3, 2}, {4, 2}, {3, 2}, {1, 2}}},
    {"dropout", dropout, {{5, 19}}},
    {"softmax loss", softmax_loss, {{4, 3}}},
    {"sigmoid loss", sigmoid_loss, {{3, 3}}},
    {"sigmoid loss with targets above 1", weighted_sigmoid_loss, {{2, 3}}},
    {"squared loss", squared_loss, {{3, 2}}},
    {"elu", elu, {{5, 3}, {3, 4}}},
    {"product that skips zeros", sparse_product, {{70, 3}}},
    {"grouped product, one group empty", grouped_product, {{7, 3}, {3, 6}}},
    {"grouped product over several strips", grouped_product, {{600, 1}, {3, 2}}},
    {"maximum", maximum, {{9, 3}}},
    {"attention", attend, {{9, 6}, {9, 2}, {8, 2}}},
    {"attention, averaged and with dropout", attend_and_average, {{9, 34}, {9, 2}, {8, 2}}},
    {"head products", head_products, {{5, 6}, {2, 3}}},
    {"slice", slice, {{5, 4}}},
    {"phasors", phasors, {{4, 3}}},
    {"rms norm", rms_norm, {{4, 19}}},
    {"gather, then multiply", gather_first, {{9, 2}, {2, 6}}},
    {"multiply, then gather", multiply_first, {{9, 12}, {12, 1}}},
    {"an input that feeds two ops", shared_input, {{9, 2}, {2, 3}}},
    {"stack on a variable", stack_on_a_variable, {{4, 2}, {2, 6}, {5, 2}}},
    {"stack on a constant, with dropout", stack_on_a_constant, {{4, 2}, {2, 6}}},
    {"an output that is partly used", partly_used, {{9, 2}, {2, 3}}},
};

typedef struct {
    const op_case *op;
    pt_tape tape;
    float *values[MAX_INPUTS], *gradients[MAX_INPUTS];
} op_check;

/* The outputs are masked at random, so that each has a gradient of its own, some zero and some not 1. */
static pt_tensor *run_forward(op_check *check) {
    pt_tensor *inputs[MAX_INPUTS] = {0};
    pt_tape_begin(&check->tape, true);
    for (size_t i = 0; i < MAX_INPUTS; i++)
        inputs[i] = pt_parameter(&check->tape, check->values[i], check->gradients[i], check->op->shapes[i][0],
                                 check->op->shapes[i][1]);
    return pt_dropout(&check->tape, check->op->forward(&check->tape, inputs), 0.25, 3);
}

static double loss_with(op_check *check, float *value, float step) {
    const float before = *value;
    *value += step;
    const pt_tensor *output = run_forward(check);
    assert_ok(pt_tape_end(&check->tape));
    *value = before;
    double sum = 0;
    for (size_t i = 0; i < output->rows * output->cols; i++) sum += output->values[i];
    return sum;
}

static void check_op(const op_case *op, pt_arena *arena) {
    op_check check = {.op = op};
    size_t sizes[MAX_INPUTS];
    for (size_t i = 0; i < MAX_INPUTS; i++) {
        sizes[i] = op->shapes[i][0] * op->shapes[i][1];
        check.values[i] = random_floats(arena, sizes[i], 10 + i);
        check.gradients[i] = pt_arena_alloc(arena, sizes[i], sizeof(float));
    }
    /* Three times: backward must add, and must not trust what an earlier step left in the tape's memory. */
    for (int pass = 0; pass < 3; pass++) {
        pt_tape_backward(&check.tape, run_forward(&check));
        assert_ok(pt_tape_end(&check.tape));
    }
    for (size_t i = 0; i < MAX_INPUTS && sizes[i]; i++) {
        double largest = 0;
        for (size_t j = 0; j < sizes[i]; j++) {
            float *value = &check.values[i][j];
            const double slope =
                (loss_with(&check, value, STEP) - loss_with(&check, value, -STEP)) / (2 * STEP);
            expect_near(op->name, j, check.gradients[i][j] / 3, slope, 2e-3 * (1 + fabs(slope)));
            largest = fmax(largest, fabs(slope));
        }
        if (largest < 0.1) fail_msg("%s: input %zu has no gradient to check", op->name, i);
    }
    pt_tape_free(&check.tape);
}

static void gradients_match_finite_differences(void **state) {
    (void)state;
    pt_arena arena = {0};
    plain_edges = random_edges(&arena, 6, 9, 4, false);
    self_edges = random_edges(&arena, 6, 9, 4, true);
    bags = random_edges(&arena, 10, 3, 4, false);
    dense_edges = random_edges(&arena, 8, 9, 8, true);
    for (size_t c = 0; c < PT_COUNT(cases); c++) check_op(&cases[c], &arena);
    pt_arena_free(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(gradients_match_finite_differences)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
