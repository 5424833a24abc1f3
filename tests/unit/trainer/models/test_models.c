/* Whole models: against their formulas in plain loops, and on any number of threads. */
#include "tests/unit/trainer/fixtures.h"
#include "trainer/nn/cpu/sparse_product.h"

typedef struct {
    pt_arena arena;
    test_model model;
    pt_tape tape;
    pt_weights weights;
    pt_adjacency edges[2];
    pt_net net;
    pt_tensor *features;
} model_run;

static void start_run(model_run *run, const char *options, size_t nodes, size_t inputs, size_t threads) {
    static const uint32_t same_numbers[RANDOM_TYPES] = {0, 1, 2};
    *run = (model_run){.net = {.tape = &run->tape,
                               .weights = &run->weights,
                               .settings = &run->model.settings,
                               .layers = 2,
                               .edges = run->edges,
                               .dim = 16,
                               .outputs = 3,
                               .relations = {RANDOM_TYPES, same_numbers}}};
    open_model(&run->model, options);
    run->net.architecture = run->model.architecture;
    const bool self = asks_for_gcn_coefficients(&run->model);
    run->edges[0] = random_edges(&run->arena, nodes * 9 / 10, nodes, 7, self);
    run->edges[1] = random_edges(&run->arena, nodes / 10, nodes * 9 / 10, 5, self);
    assert_ok(pt_pool_new(threads, &run->tape.pool));
    assert_ok(pt_net_initialize(run->net, &run->weights, inputs, NULL, 1));
    pt_tape_begin(&run->tape, true);
    run->features = pt_constant(&run->tape, random_floats(&run->arena, nodes * inputs, 5), nodes, inputs);
}

static void end_run(model_run *run) {
    assert_ok(pt_tape_end(&run->tape));
    pt_pool_free(run->tape.pool);
    pt_tape_free(&run->tape);
    pt_weights_free(&run->weights);
    close_model(&run->model);
    pt_arena_free(&run->arena);
}

/* Row `row` of h times column `col` of a variable. */
static double dot(const model_run *run, const char *name, size_t layer, const float *h, size_t row,
                  size_t col) {
    const pt_variable *w = pt_weights_find(&run->weights, name, layer);
    double sum = 0;
    for (size_t k = 0; k < w->rows; k++)
        sum += (double)h[row * w->rows + k] * run->weights.values[w->offset + k * w->cols + col];
    return sum;
}

static float *plain_layer(model_run *run, size_t layer, const float *h, const char *self,
                          const char *neighbors) {
    const pt_adjacency *edges = &run->edges[layer];
    const pt_variable *bias = pt_weights_find(&run->weights, "bias", layer);
    float *y = pt_arena_alloc(&run->arena, edges->rows * bias->cols, sizeof *y);
    for (size_t i = 0; i < edges->rows; i++)
        for (size_t j = 0; j < bias->cols; j++) {
            double sum =
                dot(run, self, layer, h, i, j) * (edges->self_coefficients ? edges->self_coefficients[i] : 1);
            for (size_t e = edges->offsets[i]; e < edges->offsets[i + 1]; e++)
                sum += edges->coefficients[e] * dot(run, neighbors, layer, h, edges->neighbors[e], j);
            sum += run->weights.values[bias->offset + j];
            y[i * bias->cols + j] = (float)(layer == 0 ? fmax(sum, 0) : sum);
        }
    return y;
}

static void models_match_their_formulas(void **state) {
    (void)state;
    /* Narrow inputs are gathered first, and wide ones multiplied first. */
    static const struct {
        const char *model, *self, *neighbors;
        size_t inputs, spacing; /* between the inputs that are not zero */
    } cases[] = {
        {"model=graphsage", "self", "neighbors", 4, 1},    {"model=graphsage", "self", "neighbors", 70, 1},
        {"model=graphsage", "self", "neighbors", 150, 23}, {"model=gcn", "weight", "weight", 4, 1},
        {"model=gcn", "weight", "weight", 70, 1},
    };
    for (size_t c = 0; c < PT_COUNT(cases); c++) {
        model_run run;
        start_run(&run, cases[c].model, 700, cases[c].inputs, 2);
        for (size_t i = 0; i < 700 * cases[c].inputs; i++)
            run.features->values[i] *= (float)(i % cases[c].spacing == 0);
        assert_int_equal(pt_is_mostly_zero(run.features), cases[c].spacing > 1);
        const float *noise = random_floats(&run.arena, run.weights.size, 6); /* biases start at zero */
        for (size_t i = 0; i < run.weights.size; i++) run.weights.values[i] += noise[i] / 10;
        const float *h = run.features->values;
        for (size_t layer = 0; layer < 2; layer++)
            h = plain_layer(&run, layer, h, cases[c].self, cases[c].neighbors);
        const pt_tensor *logits = pt_net_forward(&run.net, run.features);
        assert_int_equal(logits->rows * logits->cols, 70 * 3);
        expect_values(cases[c].model, logits->values, h, logits->rows * logits->cols);
        end_run(&run);
    }
}

static const char *const encoders[] = {"model=graphsage",
                                       "model=graphsage aggregator=gcn",
                                       "model=graphsage aggregator=maxpool",
                                       "model=gcn residual=true",
                                       "model=gat heads=4",
                                       "model=gat heads=4 output_heads=1",
                                       "model=gin mlp_layers=3",
                                       "model=appnp",
                                       "model=rgcn",
                                       "model=rgcn bases=2"};

static void take_gradient(model_run *run, const char *options, size_t threads) {
    start_run(run, options, 6000, 9, threads);
    run->net.dropout = run->model.settings.attention_dropout = run->model.settings.message_dropout = 0.3;
    pt_tensor *logits = pt_net_forward(&run->net, run->features);
    const int32_t *classes = pt_arena_alloc(&run->arena, logits->rows, sizeof *classes);
    pt_tape_backward(&run->tape, pt_softmax_loss(&run->tape, logits, classes));
    for (size_t v = 0; pt_weights_at(&run->weights, v); v++) {
        const pt_variable *variable = pt_weights_at(&run->weights, v);
        double sum = 0;
        for (size_t i = 0; i < variable->rows * variable->cols; i++)
            sum += fabsf(run->weights.gradient[variable->offset + i]);
        if (!(sum > 0)) fail_msg("%s: %s has no gradient", options, variable->name);
    }
}

static void gradients_do_not_depend_on_threads(void **state) {
    (void)state;
    for (size_t m = 0; m < PT_COUNT(encoders); m++) {
        model_run one, many;
        take_gradient(&one, encoders[m], 1);
        for (size_t threads = 2; threads <= 5; threads += 3) {
            take_gradient(&many, encoders[m], threads);
            assert_memory_equal(one.weights.gradient, many.weights.gradient,
                                one.weights.size * sizeof(float));
            end_run(&many);
        }
        end_run(&one);
    }
}

/* As an export does: only the layer's input and its own edges are there. */
static void layers_can_be_taken_one_at_a_time(void **state) {
    (void)state;
    for (size_t m = 0; m < PT_COUNT(encoders); m++) {
        model_run run;
        start_run(&run, encoders[m], 100, 9, 1);
        const pt_tensor *whole = pt_net_forward(&run.net, run.features);
        pt_tensor *h = run.features;
        for (size_t layer = 0; layer < 2; layer++) {
            pt_adjacency edges[2] = {{0}};
            pt_net net = run.net;
            edges[layer] = run.edges[layer];
            net.edges = edges;
            h = pt_net_layer(&net, layer, pt_constant(&run.tape, h->values, h->rows, h->cols));
        }
        assert_true(h->rows == 10 && h->cols == 3);
        expect_values(encoders[m], h->values, whole->values, h->rows * h->cols);
        end_run(&run);
    }
}

/* Its one neighbour drawn stands for all three. */
static void gin_scales_a_sample_to_the_full_degree(void **state) {
    (void)state;
    model_run run;
    start_run(&run, "model=gin mlp_layers=1", 10, 1, 1);
    run.edges[0] = (pt_adjacency){
        1, 2, (uint64_t[]){0, 1}, (uint32_t[]){1}, (float[]){0.7F}, .self_coefficients = (float[]){0.25F}};
    run.weights.values[pt_weights_find(&run.weights, "weight", 0)->offset] = 1;
    pt_tensor *x = pt_constant(&run.tape, (float[]){1, 10}, 2, 1);
    expect_values("sum", pt_net_layer(&run.net, 0, x)->values, (float[]){31}, 1);
    end_run(&run);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(models_match_their_formulas),
        cmocka_unit_test(gradients_do_not_depend_on_threads),
        cmocka_unit_test(layers_can_be_taken_one_at_a_time),
        cmocka_unit_test(gin_scales_a_sample_to_the_full_degree),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
