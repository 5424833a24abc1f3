/* Whole models: against their formulas in plain loops, and on any number of threads. */
#include "tests/unit/trainer/fixtures.h"

typedef struct {
    pt_arena arena;
    pt_tape tape;
    pt_weights weights;
    pt_adjacency edges[2];
    pt_net net;
    pt_tensor *features;
} model_run;

static void start_run(model_run *run, const pt_model *model, size_t nodes, size_t inputs, size_t threads) {
    *run = (model_run){.net = {&run->tape, &run->weights, 2, run->edges, .dim = 12, .outputs = 3}};
    const bool self = !strcmp(model->coefficients, "gcn");
    run->edges[0] = random_edges(&run->arena, nodes * 9 / 10, nodes, 7, self);
    run->edges[1] = random_edges(&run->arena, nodes / 10, nodes * 9 / 10, 5, self);
    assert_ok(pt_pool_new(threads, &run->tape.pool));
    assert_ok(pt_model_initialize(model, run->net, inputs, 1));
    pt_tape_begin(&run->tape, true);
    run->features = pt_constant(&run->tape, random_floats(&run->arena, nodes * inputs, 5), nodes, inputs);
}

static void end_run(model_run *run) {
    assert_ok(pt_tape_end(&run->tape));
    pt_pool_free(run->tape.pool);
    pt_tape_free(&run->tape);
    pt_weights_free(&run->weights);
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
        size_t inputs;
    } cases[] = {
        {"graphsage", "self", "neighbors", 4},
        {"graphsage", "self", "neighbors", 70},
        {"gcn", "weight", "weight", 4},
        {"gcn", "weight", "weight", 70},
    };
    for (size_t c = 0; c < PT_COUNT(cases); c++) {
        pontis_error *err = NULL;
        const pt_model *model = pt_catalog_find(&pt_models, cases[c].model, &err);
        model_run run;
        assert_ok(err);
        start_run(&run, model, 700, cases[c].inputs, 2);
        const float *noise = random_floats(&run.arena, run.weights.size, 6); /* biases start at zero */
        for (size_t i = 0; i < run.weights.size; i++) run.weights.values[i] += noise[i] / 10;
        const float *h = run.features->values;
        for (size_t layer = 0; layer < 2; layer++)
            h = plain_layer(&run, layer, h, cases[c].self, cases[c].neighbors);
        const pt_tensor *logits = model->forward(&run.net, run.features);
        assert_int_equal(logits->rows * logits->cols, 70 * 3);
        expect_values(cases[c].model, logits->values, h, logits->rows * logits->cols);
        end_run(&run);
    }
}

static void take_gradient(model_run *run, const pt_model *model, size_t threads) {
    start_run(run, model, 20000, 9, threads);
    run->net.dropout = 0.3;
    pt_tensor *logits = model->forward(&run->net, run->features);
    const int32_t *classes = pt_arena_alloc(&run->arena, logits->rows, sizeof *classes);
    pt_tape_backward(&run->tape, pt_softmax_loss(&run->tape, logits, classes));
    assert_true(fabsf(run->weights.gradient[0]) > 0);
}

static void gradients_do_not_depend_on_threads(void **state) {
    (void)state;
    for (const pt_model *model = pt_models.rows; model->entry.name; model++) {
        model_run one, many;
        take_gradient(&one, model, 1);
        for (size_t threads = 2; threads <= 5; threads += 3) {
            take_gradient(&many, model, threads);
            assert_memory_equal(one.weights.gradient, many.weights.gradient,
                                one.weights.size * sizeof(float));
            end_run(&many);
        }
        end_run(&one);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(models_match_their_formulas),
        cmocka_unit_test(gradients_do_not_depend_on_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
