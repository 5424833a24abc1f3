/* The models of triples: their losses against the papers' formulas in double precision, and their gradients
 * against central differences of those. */
#include <complex.h>

#include "tests/unit/trainer/fixtures.h"
#include "trainer/models/queries.h"

enum { QUESTIONS = 5, DIM = 6, HALF = DIM / 2, KINDS = 2, NEGATIVES = 4 };
enum { ANCHORS, RELATIONS, ANSWERS, CANDIDATES, INPUTS };

static const uint32_t kind_of[QUESTIONS] = {0, 1, 1, 0, 1};
static const bool asks_head[QUESTIONS] = {false, false, true, true, false};
/* The second question's answer is among the negatives, and the third's is its own anchor. */
static const uint64_t answer_keys[QUESTIONS] = {10, 1, 12, 13, 14},
                      anchor_keys[QUESTIONS] = {20, 21, 12, 23, 24}, candidate_keys[NEGATIVES] = {0, 1, 2, 3};

static double complex value_at(const float *row, size_t k) {
    return CMPLX(row[k], row[HALF + k]);
}

static double distmult(const float *head, const float *relation, const float *tail) {
    double sum = 0;
    for (size_t k = 0; k < DIM; k++) sum += (double)head[k] * relation[k] * tail[k];
    return sum;
}

static double complex_model(const float *head, const float *relation, const float *tail) {
    double sum = 0;
    for (size_t k = 0; k < HALF; k++)
        sum += creal(value_at(head, k) * value_at(relation, k) * conj(value_at(tail, k)));
    return sum;
}

static double transe(const float *head, const float *relation, const float *tail) {
    double sum = 0;
    for (size_t k = 0; k < DIM; k++) sum += pow((double)head[k] + relation[k] - tail[k], 2);
    return -sqrt(sum);
}

static double transh(const float *head, const float *relation, const float *tail) {
    const float *normal = relation + DIM;
    double along = 0, square = 0, sum = 0;
    for (size_t k = 0; k < DIM; k++) {
        along += ((double)head[k] + relation[k] - tail[k]) * normal[k];
        square += (double)normal[k] * normal[k];
    }
    for (size_t k = 0; k < DIM; k++)
        sum += pow((double)head[k] + relation[k] - tail[k] - along / square * normal[k], 2);
    return -sqrt(sum);
}

static double rotate(const float *head, const float *relation, const float *tail) {
    double sum = 0;
    for (size_t k = 0; k < HALF; k++)
        sum += pow(cabs(value_at(head, k) * cexp(CMPLX(0, relation[k])) - value_at(tail, k)), 2);
    return -sqrt(sum);
}

typedef struct {
    const pt_architecture *architecture;
    double (*score)(const float *head, const float *relation, const float *tail);
    size_t width; /* of one of a relation's halves */
    bool is_reciprocal;
    float *in[INPUTS];
} model_case;

static double weight_of(const model_case *model, size_t question, const float *other) {
    const float *anchor = model->in[ANCHORS] + question * DIM,
                *relation = model->in[RELATIONS] +
                            (size_t)kind_of[question] * (1 + model->is_reciprocal) * model->width;
    if (!asks_head[question]) return exp(model->score(anchor, relation, other));
    return exp(model->is_reciprocal ? model->score(anchor, relation + model->width, other)
                                    : model->score(other, relation, anchor));
}

static double plain_loss(const model_case *model) {
    double loss = 0;
    for (size_t q = 0; q < QUESTIONS; q++) {
        const double own = weight_of(model, q, model->in[ANSWERS] + q * DIM);
        double sum = own;
        if (anchor_keys[q] != answer_keys[q]) sum += weight_of(model, q, model->in[ANCHORS] + q * DIM);
        for (size_t j = 0; j < NEGATIVES; j++)
            if (candidate_keys[j] != answer_keys[q])
                sum += weight_of(model, q, model->in[CANDIDATES] + j * DIM);
        loss -= log(own / sum);
    }
    return loss;
}

static double slope_by(const model_case *model, float *value) {
    const float before = *value, up = before + 1e-3F, down = before - 1e-3F;
    *value = up;
    const double above = plain_loss(model);
    *value = down;
    const double below = plain_loss(model);
    *value = before;
    return (above - below) / ((double)up - down);
}

static void check_model(model_case model) {
    const size_t rows[INPUTS] = {QUESTIONS, KINDS, QUESTIONS, NEGATIVES},
                 cols[INPUTS] = {DIM, model.width * (1 + model.is_reciprocal), DIM, DIM};
    pt_arena arena = {0};
    pt_tape tape = {0};
    pt_tensor *x[INPUTS];
    pt_tape_begin(&tape, true);
    for (size_t i = 0; i < INPUTS; i++) {
        model.in[i] = random_floats(&arena, rows[i] * cols[i], i);
        x[i] = pt_parameter(&tape, model.in[i], pt_arena_alloc(&arena, rows[i] * cols[i], sizeof(float)),
                            rows[i], cols[i]);
    }
    const pt_queries asked = pt_ask(&tape, model.architecture, x[ANCHORS], x[RELATIONS], kind_of, asks_head);
    const pt_contrast_plan plan = {.likeness = model.architecture->likeness,
                                   .negatives = NEGATIVES,
                                   .groups = 1,
                                   .group_ends = &(size_t){QUESTIONS},
                                   .answer_keys = answer_keys,
                                   .candidate_keys = candidate_keys,
                                   .normals = asked.normals,
                                   .rivals = x[ANCHORS],
                                   .rival_keys = anchor_keys};
    pt_tensor *losses = pt_contrast(&tape, asked.queries, x[ANSWERS], x[CANDIDATES], &plan);
    pt_tape_backward(&tape, losses);
    assert_ok(pt_tape_end(&tape));
    double loss = 0;
    for (size_t q = 0; q < QUESTIONS; q++) loss += losses->values[q];
    expect_near("loss", 0, loss, plain_loss(&model), 1e-4);
    for (size_t i = 0; i < INPUTS; i++)
        for (size_t at = 0; at < rows[i] * cols[i]; at++)
            expect_near("gradient", at, x[i]->gradient[at], slope_by(&model, &model.in[i][at]), 2e-4);
    pt_tape_free(&tape);
    pt_arena_free(&arena);
}

static void losses_and_gradients_match_the_formulas(void **state) {
    (void)state;
    model_case models[] = {{&pt_distmult, distmult, .width = DIM},
                           {&pt_complex, complex_model, .width = DIM},
                           {&pt_transe, transe, .width = DIM},
                           {&pt_transh, transh, .width = (size_t)2 * DIM},
                           {&pt_rotate, rotate, .width = HALF}};
    for (size_t m = 0; m < PT_COUNT(models); m++) {
        check_model(models[m]);
        models[m].is_reciprocal = true;
        check_model(models[m]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(losses_and_gradients_match_the_formulas)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
