#include "trainer/nn/cuda/op_cases.h"

#include "trainer/nn/cuda/backend.h"

#define GROUPS 3

static uint64_t draw(pt_case_run *run, uint64_t bound) {
    return pt_scale(pt_subkey(0, run->draws++), bound);
}

float *pt_case_values(pt_case_run *run, size_t count) {
    float *values = pt_tape_alloc(run->tape, count, sizeof *values);
    for (size_t i = 0; values && i < count; i++) values[i] = (float)draw(run, 17) / 8 - 1;
    return values;
}

static pt_tensor *input_of(pt_case_run *run, const float *values, size_t rows, size_t cols) {
    pt_tensor *tensor = pt_constant(run->tape, values, rows, cols);
    tensor->needs_gradient = !run->tape->error;
    return run->inputs[run->input_count++] = tensor;
}

static pt_tensor *input(pt_case_run *run, size_t rows, size_t cols) {
    return input_of(run, pt_case_values(run, rows * cols), rows, cols);
}

/* [sources, cols], for an op that takes a model's input as it comes. */
static pt_tensor *features(pt_case_run *run) {
    pt_tape *tape = run->tape;
    const size_t rows = run->shape->sources, cols = run->shape->cols;
    if (run->shape->way != PT_INPUT_PICKED) return input(run, rows, cols);
    const float *tables[] = {pt_case_values(run, rows * cols), pt_case_values(run, rows * cols)};
    uint32_t *slots = pt_tape_alloc(tape, rows, sizeof *slots);
    const void **addresses = (const void **)pt_tape_alloc(tape, rows, sizeof *addresses);
    for (size_t i = 0; addresses && i < rows; i++) {
        const size_t table = draw(run, 2), row = draw(run, rows);
        slots[i] = (uint32_t)row | (table ? PT_UPLOADED_SLOT : 0);
        addresses[i] = tables[table] + row * cols;
    }
    if (!run->is_on_device) return pt_scattered(tape, addresses, PT_F32, rows, cols);
    const float *resident = pt_constant(tape, tables[0], rows, cols)->values;
    return pt_picked_rows(tape, resident, slots, rows, pt_constant(tape, tables[1], rows, cols));
}

/* Some rows have no edges, some edges no weight, and neighbours repeat. */
static pt_adjacency edges(pt_case_run *run) {
    const pt_comparison *shape = run->shape;
    uint64_t *offsets = pt_tape_alloc(run->tape, shape->rows + 1, sizeof *offsets);
    if (!offsets) return (pt_adjacency){0};
    offsets[0] = 0;
    for (size_t i = 0; i < shape->rows; i++)
        offsets[i + 1] =
            offsets[i] + draw(run, shape->degree + 1) + (i == shape->rows / 2 ? 2 * shape->hub : 0);
    const size_t count = offsets[shape->rows];
    uint32_t *neighbors = pt_tape_alloc(run->tape, count, sizeof *neighbors);
    for (size_t e = 0; neighbors && e < count; e++)
        neighbors[e] = draw(run, count) < shape->hub ? 0 : (uint32_t)draw(run, shape->sources);
    const float *coefficients = pt_case_values(run, count);
    return (pt_adjacency){.rows = shape->rows,
                          .sources = shape->sources,
                          .offsets = offsets,
                          .neighbors = neighbors,
                          .coefficients = coefficients,
                          .self_coefficients = run->op->with_self ? pt_case_values(run, shape->rows) : NULL};
}

static pt_tensor *aggregate(pt_case_run *run) {
    const pt_adjacency adjacency = edges(run);
    return pt_aggregate(run->tape, features(run), &adjacency);
}

static pt_tensor *maximum(pt_case_run *run) {
    const pt_adjacency adjacency = edges(run);
    return pt_maximum(run->tape, input(run, adjacency.sources, run->shape->cols), &adjacency);
}

static pt_tensor *attend(pt_case_run *run) {
    const pt_comparison *shape = run->shape;
    const pt_adjacency adjacency = edges(run);
    pt_attention attention = {
        .averages = run->op->averages, .dropout = run->op->averages ? 0.3 : 0, .key = 1};
    attention.values = input(run, shape->sources, shape->heads * shape->outputs);
    attention.source_scores = input(run, shape->sources, shape->heads);
    attention.row_scores = input(run, shape->rows, shape->heads);
    return pt_attend(run->tape, &attention, &adjacency);
}

static pt_tensor *head_products(pt_case_run *run) {
    const pt_comparison *shape = run->shape;
    pt_tensor *x = input(run, shape->sources, shape->heads * shape->outputs);
    return pt_head_products(run->tape, x, shape->rows, input(run, shape->heads, shape->outputs));
}

/* Of values that only float32 holds, so this is where a precision shows. */
static pt_tensor *product(pt_case_run *run) {
    const pt_comparison *shape = run->shape;
    pt_tensor *x = features(run);
    float *weight = pt_case_values(run, shape->cols * shape->outputs);
    for (size_t i = 0; weight && i < shape->cols * shape->outputs; i++) weight[i] *= 0.7F;
    return pt_product(run->tape, shape->rows, x, input_of(run, weight, shape->cols, shape->outputs));
}

static pt_tensor *layer(pt_case_run *run) {
    const pt_comparison *shape = run->shape;
    pt_tensor *x = features(run);
    pt_term terms[3];
    terms[0] = (pt_term){x, input(run, shape->cols, shape->outputs)};
    terms[1] = (pt_term){input(run, shape->rows, shape->outputs), NULL};
    terms[2] = (pt_term){x, input(run, shape->cols, shape->outputs)};
    return pt_linear(run->tape, shape->rows, terms, PT_COUNT(terms),
                     run->op->has_bias ? input(run, 1, shape->outputs) : NULL, run->op->activation);
}

static pt_tensor *biased_sum(pt_case_run *run) {
    const pt_term term = {features(run), NULL};
    return pt_linear(run->tape, run->shape->rows, &term, 1, input(run, 1, run->shape->cols), PT_IDENTITY);
}

/* GROUPS + 1 bounds, of which the second group is empty. */
static const uint64_t *group_bounds(pt_case_run *run) {
    const size_t rows = run->shape->rows;
    const uint64_t bounds[GROUPS + 1] = {0, rows / 3, rows / 3, rows};
    return pt_tape_copy(run->tape, bounds, sizeof bounds);
}

static pt_tensor *grouped_product(pt_case_run *run) {
    const pt_comparison *shape = run->shape;
    pt_tensor *x = input(run, shape->rows, shape->cols);
    return pt_grouped_product(run->tape, x, group_bounds(run),
                              input(run, GROUPS, shape->cols * shape->outputs));
}

static pt_tensor *side_by_side(pt_case_run *run) {
    pt_tensor *x = features(run), *other = input(run, run->shape->sources, run->shape->outputs);
    return pt_concatenate(run->tape, (pt_tensor *[]){other, x, other}, 3, PT_ACROSS);
}

static pt_tensor *stacked(pt_case_run *run) {
    pt_tensor *x = features(run);
    return pt_concatenate(run->tape, (pt_tensor *[]){input(run, run->shape->rows, run->shape->cols), x}, 2,
                          PT_DOWN);
}

static pt_tensor *slice(pt_case_run *run) {
    const pt_comparison *shape = run->shape;
    pt_tensor *x = input(run, shape->sources, shape->cols + shape->outputs + 1);
    return pt_slice(run->tape, x, shape->rows, shape->cols, shape->outputs, -0.7);
}

static pt_tensor *rows_of_cols(pt_case_run *run) {
    return input(run, run->shape->rows, run->shape->cols);
}

static pt_tensor *rms_norm(pt_case_run *run) {
    return pt_rms_norm(run->tape, rows_of_cols(run));
}

static pt_tensor *dropout(pt_case_run *run) {
    return pt_dropout(run->tape, features(run), 0.4, 7);
}

static pt_tensor *softmax_loss(pt_case_run *run) {
    int32_t *classes = pt_tape_alloc(run->tape, run->shape->rows, sizeof *classes);
    for (size_t i = 0; classes && i < run->shape->rows; i++)
        classes[i] = i % 5 == 3 ? -1 : (int32_t)draw(run, run->shape->cols);
    return pt_softmax_loss(run->tape, rows_of_cols(run), classes);
}

/* 0, 1 and 2, and some rows that have `none`. A sigmoid loss also takes single unknowns. */
static const float *targets(pt_case_run *run, float none) {
    const size_t cols = run->shape->cols, count = run->shape->rows * cols;
    float *values = pt_tape_alloc(run->tape, count, sizeof *values);
    for (size_t i = 0; values && i < count; i++) values[i] = i / cols % 5 == 3 ? none : (float)draw(run, 3);
    for (size_t i = 0; values && !isnan(none) && i < count; i += 7)
        if (values[i] != none) values[i] = NAN;
    return values;
}

static pt_tensor *sigmoid_loss(pt_case_run *run) {
    const float *labels = targets(run, -1);
    return pt_sigmoid_loss(run->tape, rows_of_cols(run), labels);
}

static pt_tensor *squared_loss(pt_case_run *run) {
    const float *labels = targets(run, NAN);
    return pt_squared_loss(run->tape, rows_of_cols(run), labels);
}

static pt_tensor *phasors(pt_case_run *run) {
    return pt_phasors(run->tape, rows_of_cols(run));
}

static pt_tensor *entrywise_product(pt_case_run *run) {
    pt_tensor *x = rows_of_cols(run);
    return pt_entrywise_product(run->tape, x, rows_of_cols(run));
}

static pt_tensor *cubed_norms(pt_case_run *run) {
    return pt_cubed_norms(run->tape, rows_of_cols(run), 0.3F);
}

static pt_tensor *pair_scores(pt_case_run *run) {
    const pt_comparison *shape = run->shape;
    const size_t width = shape->heads, count = shape->rows * (1 + width);
    uint32_t *picks = pt_tape_alloc(run->tape, count, sizeof *picks);
    for (size_t i = 0; picks && i < count; i++)
        picks[i] = i % (1 + width) && !draw(run, 5) ? PT_NO_ROW
                   : draw(run, 4)                   ? (uint32_t)draw(run, shape->sources)
                                                    : 0;
    return pt_pair_scores(run->tape, input(run, shape->sources, shape->cols), picks, shape->rows, width);
}

static pt_tensor *contrast(pt_case_run *run) {
    const pt_comparison *shape = run->shape;
    const size_t used = GROUPS * shape->outputs;
    const uint64_t *bounds = group_bounds(run);
    uint64_t *keys = pt_tape_alloc(run->tape, 2 * shape->rows + used, sizeof *keys);
    if (!keys) return &run->tape->empty;
    for (size_t i = 0; i < 2 * shape->rows + used; i++) keys[i] = draw(run, 8);
    pt_contrast_plan plan = {.likeness = run->op->likeness,
                             .by_sigmoids = run->op->by_sigmoids,
                             .offset = 0.5F,
                             .negatives = shape->outputs,
                             .groups = GROUPS,
                             .group_ends = bounds + 1,
                             .answer_keys = keys,
                             .candidate_keys = keys + shape->rows,
                             .rival_keys = keys + shape->rows + used};
    pt_tensor *queries = rows_of_cols(run), *answers = rows_of_cols(run);
    if (run->op->has_rivals) plan.rivals = rows_of_cols(run);
    /* Short ones, since these queries are not in their planes, and a square must stay positive. */
    if (run->op->has_normals)
        plan.normals =
            pt_slice(run->tape, rows_of_cols(run), shape->rows, 0, shape->cols, 0.125 / (double)shape->cols);
    return pt_contrast(run->tape, queries, answers, input(run, used + 1, shape->cols), &plan);
}

const pt_op_case pt_op_cases[] = {
    {"aggregate", .forward = aggregate},
    {"aggregate with self terms", aggregate, .with_self = true},
    {"maximum", .forward = maximum},
    {"attention", .forward = attend},
    {"averaged attention", attend, .averages = true},
    {"head products", head_products, .has_products = true},
    {"product", product, .has_products = true},
    {"linear with ReLU", layer, .has_products = true, .activation = PT_RELU, .has_bias = true},
    {"linear with ELU", layer, .has_products = true, .activation = PT_ELU},
    {"linear without weights", .forward = biased_sum},
    {"grouped product", grouped_product, .has_products = true},
    {"concatenate across", .forward = side_by_side},
    {"concatenate down", .forward = stacked},
    {"slice", .forward = slice},
    {"RMS norm", .forward = rms_norm},
    {"dropout", .forward = dropout},
    {"softmax loss", .forward = softmax_loss},
    {"sigmoid loss", .forward = sigmoid_loss},
    {"squared loss", .forward = squared_loss},
    {"entrywise product", .forward = entrywise_product},
    {"phasors", .forward = phasors},
    {"cubed norms", .forward = cubed_norms},
    {"pair scores", .forward = pair_scores},
    {"softmax of dot products", contrast, .has_products = true, .likeness = PT_BY_DOT_PRODUCT},
    {"sigmoids of dot products", contrast, .has_products = true, .likeness = PT_BY_DOT_PRODUCT,
     .by_sigmoids = true},
    {"softmax of distances", contrast, .likeness = PT_BY_DISTANCE},
    {"sigmoids of distances", contrast, .likeness = PT_BY_DISTANCE, .by_sigmoids = true},
    {"dot products with rivals", contrast, .has_products = true, .likeness = PT_BY_DOT_PRODUCT,
     .has_rivals = true},
    {"distances in planes", contrast, .likeness = PT_BY_DISTANCE, .has_rivals = true, .has_normals = true},
    {0},
};
