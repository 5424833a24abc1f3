/* Whole models against the outputs and gradients that PyG computed: see make_pyg_fixture.py. */
#include "common/io/file.h"
#include "tests/unit/trainer/fixtures.h"

enum { NODES = 8, INPUTS = 4, SEEDS = 4, OUTPUTS = 3, TYPES = 4, MAX_EDGES = 16, MAX_LAYERS = 3 };

typedef struct {
    uint64_t offsets[NODES + 1];
    uint32_t neighbors[MAX_EDGES], types[MAX_EDGES];
    float coefficients[MAX_EDGES], own[NODES];
} small_graph;

static yajl_val array_of(yajl_val object, const char *key) {
    yajl_val array = pt_json_find(object, key);
    assert_true(YAJL_IS_ARRAY(array));
    return array;
}

static double number_at(yajl_val object, const char *key, size_t index) {
    yajl_val array = array_of(object, key);
    assert_true(index < array->u.array.len);
    return YAJL_GET_DOUBLE(array->u.array.values[index]);
}

static void read_floats(yajl_val object, const char *key, float *values, size_t count) {
    assert_int_equal(array_of(object, key)->u.array.len, count);
    for (size_t i = 0; i < count; i++) values[i] = (float)number_at(object, key, i);
}

static void expect_floats(const char *what, yajl_val object, const char *key, const float *got,
                          size_t count) {
    assert_int_equal(array_of(object, key)->u.array.len, count);
    for (size_t i = 0; i < count; i++) {
        const double wanted = number_at(object, key, i);
        expect_near(what, i, got[i], wanted, 1e-5 * (1 + fabs(wanted)));
    }
}

/* A hop of all neighbours from every node, with the coefficients that the model asks the sampler for. */
static pt_adjacency read_graph(yajl_val test, const test_model *model, small_graph *graph) {
    const size_t count = array_of(test, "sources")->u.array.len;
    const bool is_gcn = asks_for_gcn_coefficients(model);
    assert_true(count <= MAX_EDGES);
    *graph = (small_graph){0};
    for (size_t e = 0; e < count; e++) {
        for (size_t i = (size_t)number_at(test, "sources", e); i < NODES; i++) graph->offsets[i + 1]++;
        graph->neighbors[e] = (uint32_t)number_at(test, "targets", e);
        graph->types[e] = TYPES - 1 - (uint32_t)number_at(test, "types", e); /* unlike the model's numbers */
    }
    for (size_t i = 0; i < NODES; i++)
        graph->own[i] = 1 / (float)(graph->offsets[i + 1] - graph->offsets[i] + 1);
    for (size_t i = 0; i < NODES; i++)
        for (size_t e = graph->offsets[i]; e < graph->offsets[i + 1]; e++)
            graph->coefficients[e] = is_gcn ? sqrtf(graph->own[i] * graph->own[graph->neighbors[e]])
                                            : 1 / (float)(graph->offsets[i + 1] - graph->offsets[i]);
    return (pt_adjacency){NODES,
                          NODES,
                          graph->offsets,
                          graph->neighbors,
                          graph->coefficients,
                          is_gcn ? graph->own : NULL,
                          .types = graph->types};
}

static const pt_variable *variable_of(const pt_weights *weights, yajl_val described) {
    pontis_error *err = NULL;
    const char *name = pt_json_get_string(described, "name", &err);
    const size_t layer = pt_json_get_u64(described, "layer", MAX_LAYERS, &err);
    assert_ok(err);
    const pt_variable *variable = pt_weights_find(weights, name, layer);
    assert_non_null(variable);
    return variable;
}

static void check_case(yajl_val test, const char *options) {
    test_model model;
    open_model(&model, options);
    pt_tape tape = {0};
    pt_weights weights = {0};
    small_graph graph;
    const pt_adjacency all = read_graph(test, &model, &graph);
    pt_adjacency edges[MAX_LAYERS] = {all, all, all};
    pt_arena memory = {0};
    pt_fanouts fanouts;
    assert_ok(pt_fanouts_parse(model.settings.fanouts, &memory, &fanouts));
    pt_net net = {.architecture = model.architecture,
                  .tape = &tape,
                  .weights = &weights,
                  .settings = &model.settings,
                  .layers = fanouts.hop_count,
                  .edges = edges,
                  .dim = model.settings.dim,
                  .outputs = OUTPUTS,
                  .relations = {TYPES, (uint32_t[]){3, 2, 1, 0}}};
    pt_arena_free(&memory);
    edges[net.layers - 1].rows = SEEDS;
    assert_ok(pt_net_initialize(net, &weights, INPUTS, NULL, 0));
    yajl_val *variables = array_of(test, "variables")->u.array.values;
    const size_t variable_count = array_of(test, "variables")->u.array.len;
    assert_null(pt_weights_at(&weights, variable_count));
    for (size_t v = 0; v < variable_count; v++) {
        const pt_variable *own = variable_of(&weights, variables[v]);
        read_floats(variables[v], "values", weights.values + own->offset, own->rows * own->cols);
    }
    float x[NODES * INPUTS], dx[NODES * INPUTS] = {0};
    int32_t classes[SEEDS];
    read_floats(test, "x", x, PT_COUNT(x));
    for (size_t i = 0; i < SEEDS; i++) classes[i] = (int32_t)number_at(test, "classes", i);

    pt_tape_begin(&tape, true);
    pt_tensor *y = pt_net_forward(&net, pt_parameter(&tape, x, dx, NODES, INPUTS));
    pt_tape_backward(&tape, pt_softmax_loss(&tape, y, classes));
    assert_ok(pt_tape_end(&tape));
    expect_floats(options, test, "outputs", y->values, y->rows * y->cols);
    expect_floats(options, test, "dx", dx, PT_COUNT(dx));
    for (size_t v = 0; v < variable_count; v++) {
        const pt_variable *own = variable_of(&weights, variables[v]);
        expect_floats(options, variables[v], "gradient", weights.gradient + own->offset,
                      own->rows * own->cols);
    }
    pt_tape_free(&tape);
    pt_weights_free(&weights);
    close_model(&model);
}

static void outputs_and_gradients_match_pyg(void **state) {
    (void)state;
    yajl_val fixture = NULL;
    assert_ok(pt_json_file_read(PYG_FIXTURE, &fixture));
    yajl_val cases = array_of(fixture, "cases");
    assert_true(cases->u.array.len >= 11);
    for (size_t c = 0; c < cases->u.array.len; c++) {
        pontis_error *err = NULL;
        const char *options = pt_json_get_string(cases->u.array.values[c], "options", &err);
        assert_ok(err);
        check_case(cases->u.array.values[c], options);
    }
    yajl_tree_free(fixture);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(outputs_and_gradients_match_pyg)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
