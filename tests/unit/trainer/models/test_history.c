/* Steps with history on a small graph with all neighbours, against the same model on the whole graph. */
#include <stdio.h>

#include "tests/unit/trainer/fixtures.h"
#include "trainer/models/history_edges.h"
#include "trainer/nn/numbering.h"

enum { NODES = 40, INPUTS = 5, DIM = 6, OUTPUTS = 3, BATCH = 8, EPOCH = NODES / BATCH, MAX_LAYERS = 4 };

typedef struct {
    pt_arena arena;
    test_model model;
    pt_adjacency graph;
    const float *features;
    pt_history_plan plan;
    pt_weights weights;
    pt_table_store *store;
    pt_variables *variables;
    pt_tape tape;
    pt_net net;
    uint64_t steps;
} world;

/* The weights are frozen: the learning rate is 0. */
static void open_world(world *w, const char *options, pt_history_plan plan) {
    *w = (world){.plan = plan};
    open_model(&w->model, options);
    w->graph = random_edges(&w->arena, NODES, NODES, 5, asks_for_gcn_coefficients(&w->model));
    w->features = random_floats(&w->arena, (size_t)NODES * INPUTS, 3);
    w->net = (pt_net){.architecture = w->model.architecture,
                      .tape = &w->tape,
                      .weights = &w->weights,
                      .settings = &w->model.settings,
                      .layers = plan.hidden_layers + 1,
                      .dim = DIM,
                      .outputs = OUTPUTS};
    assert_ok(pt_history_declare(&w->plan, &w->weights, DIM));
    assert_ok(pt_net_initialize(w->net, &w->weights, INPUTS, NULL, 1));
    assert_ok(pt_table_store_from_weights(&w->weights, &(pt_optimizer){.kind = PT_SGD}, &w->store));
    assert_ok(pt_local_variables_new(&w->weights, w->store, &w->variables));
}

static void close_world(world *w) {
    pt_variables_free(w->variables);
    pt_table_store_free(w->store);
    pt_weights_free(&w->weights);
    pt_tape_free(&w->tape);
    close_model(&w->model);
    pt_arena_free(&w->arena);
}

static pt_subgraph hop_from(world *w, const uint64_t *nodes, size_t count) {
    const pt_adjacency *graph = &w->graph;
    pt_numbering numbering = pt_numbering_new(&w->tape, NODES);
    uint64_t *offsets = pt_arena_alloc(&w->arena, count + 1, sizeof *offsets);
    uint32_t *neighbors = pt_arena_alloc(&w->arena, pt_edge_count(graph), sizeof *neighbors);
    float *coefficients = pt_arena_alloc(&w->arena, pt_edge_count(graph), sizeof *coefficients);
    float *own = graph->self_coefficients ? pt_arena_alloc(&w->arena, NODES, sizeof *own) : NULL;
    for (size_t i = 0; i < count; i++) pt_number_of(&numbering, nodes[i]);
    for (size_t i = 0, at = 0; i < count; offsets[++i] = at) {
        for (size_t e = graph->offsets[nodes[i]]; e < graph->offsets[nodes[i] + 1]; e++, at++) {
            neighbors[at] = pt_number_of(&numbering, graph->neighbors[e]);
            coefficients[at] = graph->coefficients[e];
        }
        if (own) own[i] = graph->self_coefficients[nodes[i]];
    }
    return (pt_subgraph){numbering.keys,
                         {count, numbering.count, offsets, neighbors, coefficients, own, .types = NULL}};
}

static pt_tensor *features_of(world *w, const pt_subgraph *hop) {
    pt_tensor *x = pt_tensor_new(&w->tape, hop->edges.sources, INPUTS);
    for (size_t i = 0; i < x->rows; i++)
        memcpy(x->values + i * INPUTS, w->features + hop->nodes[i] * INPUTS, INPUTS * sizeof(float));
    return x;
}

/* Runs an epoch, adds its dense gradients to `gradient` unless that is NULL, and gives each node's output.
 * The loss is the sum of the outputs. */
static const float *run_epoch(world *w, float *gradient) {
    float *outputs = pt_arena_alloc(&w->arena, (size_t)NODES * OUTPUTS, sizeof *outputs);
    for (size_t first = 0; first < NODES; first += BATCH) {
        uint64_t seeds[BATCH];
        for (size_t i = 0; i < BATCH; i++) seeds[i] = first + i;
        pt_tape_begin(&w->tape, true);
        pt_lookups lookups = {.tape = &w->tape, .variables = w->variables};
        pt_history history = {&w->plan, &lookups, ++w->steps, .batch = hop_from(w, seeds, BATCH)};
        pt_history_choose_stale(&history);
        const pt_subgraph stale = hop_from(w, history.stale, history.stale_count);
        pt_history_merge(&history, &stale);
        pt_lookups_fetch(&lookups);
        pt_net net = w->net;
        net.history = &history;
        net.edges = pt_history_edges(&history);
        pt_tensor *y = pt_net_forward(&net, features_of(w, &history.merged));
        pt_history_backward(&history, y);
        assert_ok(pt_tape_end(&w->tape));
        memcpy(outputs + first * OUTPUTS, y->values, sizeof(float[BATCH][OUTPUTS]));
        for (size_t i = 0; gradient && i < w->weights.size; i++) gradient[i] += w->weights.gradient[i];
        assert_ok(pt_variables_push(w->variables, BATCH));
    }
    return outputs;
}

/* The first `layers` on the whole graph, without history, and so without the last one's ReLU. */
static pt_tensor *exact_output(world *w, size_t layers) {
    const pt_adjacency edges[MAX_LAYERS] = {w->graph, w->graph, w->graph, w->graph};
    pt_net net = w->net;
    net.edges = edges;
    net.layers = layers;
    pt_tape_begin(&w->tape, true);
    return pt_net_forward(&net, pt_constant(&w->tape, w->features, NODES, INPUTS));
}

static void expect_exact_table(world *w, size_t layer) {
    const pt_tensor *exact = exact_output(w, layer + 1);
    pt_table_spec table = {0};
    uint32_t number = 0;
    snprintf(table.name, sizeof table.name, "history/%zu", layer);
    assert_ok(pt_weights_table(&w->weights, &table, &number));
    for (uint64_t node = 0; node < NODES; node++) {
        float row[DIM];
        pt_table_store_read(w->store, &(pt_row_read){number, 1, &node, row, NULL});
        for (size_t j = 0; j < DIM; j++)
            expect_near(table.name, node, row[j], fmaxf(exact->values[node * DIM + j], 0), 1e-5);
    }
}

static double distance(const float *a, const float *b, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++) sum += fabsf(a[i] - b[i]);
    return sum;
}

/* Each epoch makes one more layer exact. */
static void history_converges_to_the_exact_layers(void **state) {
    (void)state;
    static const char *const models[] = {
        "model=scalable_sage", "model=scalable_gcn", "model=scalable_sage aggregator=gcn",
        "model=scalable_sage aggregator=meanpool", "model=scalable_sage aggregator=maxpool"};
    for (size_t m = 0; m < PT_COUNT(models); m++)
        for (size_t hidden = 1; hidden < MAX_LAYERS; hidden++)
            for (uint64_t refresh = 0; refresh <= 3; refresh += 3) {
                world w;
                open_world(&w, models[m], (pt_history_plan){.hidden_layers = hidden, .refresh = refresh});
                const float *early = run_epoch(&w, NULL);
                for (size_t epoch = 1; epoch < hidden; epoch++) run_epoch(&w, NULL);
                for (size_t layer = 0; layer < hidden; layer++) expect_exact_table(&w, layer);
                const float *late = run_epoch(&w, NULL);
                const float *exact = exact_output(&w, hidden + 1)->values;
                expect_values(models[m], late, exact, (size_t)NODES * OUTPUTS);
                assert_true(distance(early, exact, (size_t)NODES * OUTPUTS) > 1e-3);
                close_world(&w);
            }
}

/* How far a late epoch's gradient is from that of the whole graph. */
static double gradient_error(pt_history_plan plan) {
    world w;
    open_world(&w, "model=scalable_sage", plan);
    float *gradient = pt_arena_alloc(&w.arena, w.weights.size, sizeof *gradient);
    for (size_t epoch = 0; epoch < 2 * plan.hidden_layers + 1; epoch++) run_epoch(&w, NULL);
    run_epoch(&w, gradient);
    pt_tape_backward(&w.tape, exact_output(&w, plan.hidden_layers + 1));
    const double error = distance(gradient, w.weights.gradient, w.weights.size);
    close_world(&w);
    return error;
}

static void stored_gradients_complete_the_gradient_unless_too_old(void **state) {
    (void)state;
    for (size_t hidden = 1; hidden <= 2; hidden++) {
        const double without = gradient_error((pt_history_plan){.hidden_layers = hidden});
        assert_true(without > 1);
        assert_true(gradient_error((pt_history_plan){hidden, 0, true, .gradient_max_age = EPOCH}) < 1e-3);
        assert_true(gradient_error((pt_history_plan){hidden, 0, true, .gradient_max_age = EPOCH - 1}) ==
                    without);
    }
    /* Recomputed neighbours take their gradient at once. */
    assert_true(gradient_error((pt_history_plan){.hidden_layers = 1, .refresh = NODES}) < 1e-3);
}

static void the_never_written_come_first_and_then_the_stalest(void **state) {
    (void)state;
    pt_tape tape = {0};
    const uint32_t *order = pt_order_by_stamp(&tape, (uint64_t[]){9, 0, 7, 0, 3, 0}, 2, 6);
    assert_memory_equal(order, ((uint32_t[]){0, 1, 3, 5, 4, 2}), 6 * sizeof *order);
    order = pt_order_by_stamp(&tape, (uint64_t[]){1, UINT64_MAX, 256, 255, 65536, 256, 0}, 1, 7);
    assert_memory_equal(order, ((uint32_t[]){0, 6, 3, 2, 5, 4, 1}), 7 * sizeof *order);
    pt_tape_free(&tape);
}

static void unwritten_rows_are_left_out_of_the_mean(void **state) {
    (void)state;
    pt_tape tape = {0};
    pt_adjacency edges = {2, 5, (uint64_t[]){0, 4, 5}, (uint32_t[]){1, 2, 3, 4, 2},
                          .coefficients = (float[]){0.25F, 0.25F, 0.5F, 0.25F, 1}};
    pt_leave_out_unwritten(&tape, &edges, 2, (uint64_t[]){0, 8, 0});
    expect_values("coefficients", edges.coefficients, (float[]){0.5F, 0, 1, 0, 0}, 5);
    pt_tape_free(&tape);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(history_converges_to_the_exact_layers),
        cmocka_unit_test(stored_gradients_complete_the_gradient_unless_too_old),
        cmocka_unit_test(the_never_written_come_first_and_then_the_stalest),
        cmocka_unit_test(unwritten_rows_are_left_out_of_the_mean),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
