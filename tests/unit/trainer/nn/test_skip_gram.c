#include <math.h>

#include "sampler/random.h"
#include "tests/unit/check.h"
#include "trainer/nn/cpu/skip_gram.h"

enum { WORDS = 41, NOISE = WORDS - 1, MAX_WIDTH = 35 };

/* One sentence of the words from 0 on, whose only negative is `negative`. */
typedef struct {
    float values[2][WORDS][MAX_WIDTH], *rows[2][WORDS]; /* inputs, and outputs */
    uint64_t offsets[2];
    uint32_t words[WORDS], range_of_word[WORDS], negative;
    pt_negative_range range;
    pt_corpus corpus;
    pt_skip_gram model;
} fixture;

static void set_up(fixture *f, size_t length, size_t window, size_t width, size_t negatives, float rate) {
    *f = (fixture){.offsets = {0, length}, .negative = NOISE, .range = {0, 1}};
    pt_random random = pt_random_stream(width, negatives);
    for (uint32_t word = 0; word < WORDS; word++) {
        f->words[word] = word;
        for (size_t side = 0; side < 2; side++) {
            f->rows[side][word] = f->values[side][word];
            for (size_t d = 0; d < MAX_WIDTH; d++)
                f->values[side][word][d] = (float)pt_random_unit(&random) - 0.5F;
        }
    }
    f->corpus = (pt_corpus){1, f->offsets, f->words, window, &f->negative, &f->range, f->range_of_word};
    f->model = (pt_skip_gram){f->rows[0], f->rows[1], width, negatives, rate, rate, 7};
}

static pt_skip_gram_sum learn(fixture *f) {
    pt_skip_gram_sum sum = {0};
    assert_null(pt_skip_gram_learn(&f->model, &f->corpus, NULL, &(pt_watch){0}, &sum));
    return sum;
}

/* The plain rule: inputs against `word` and `negatives` times the noise, all from the same starting point. */
static double plain_step(fixture *f, const size_t *inputs, size_t count, size_t word, size_t negatives) {
    const fixture before = *f;
    double loss = 0;
    for (size_t i = 0; i < count; i++)
        for (size_t k = 0; k <= negatives; k++) {
            const size_t output = k ? NOISE : word;
            const float *x = before.values[0][inputs[i]], *y = before.values[1][output];
            double margin = 0, sign = output == NOISE ? -1 : 1;
            for (size_t d = 0; d < f->model.width; d++) margin += sign * x[d] * y[d];
            loss += log1p(exp(-margin));
            const float step = (float)(f->model.first_rate * sign / (1 + exp(margin)));
            for (size_t d = 0; d < f->model.width; d++) {
                f->values[0][inputs[i]][d] += step * y[d];
                f->values[1][output][d] += step * x[d];
            }
        }
    return loss;
}

/* Beyond the width too, where nothing may change. */
static void assert_same_rows(const fixture *a, const fixture *b, float tolerance) {
    for (size_t side = 0; side < 2; side++)
        for (size_t word = 0; word < WORDS; word++)
            for (size_t d = 0; d < MAX_WIDTH; d++)
                assert_true(fabsf(a->values[side][word][d] - b->values[side][word][d]) <= tolerance);
}

static void neighbours_match_the_plain_rule(void **state) {
    (void)state;
    static const size_t widths[] = {1, 7, 8, 32, 35};
    for (size_t w = 0; w < PT_COUNT(widths); w++)
        for (size_t negatives = 1; negatives <= 5; negatives += 2) {
            fixture ours, plain;
            set_up(&ours, 3, 1, widths[w], negatives, 0.3F);
            set_up(&plain, 3, 1, widths[w], negatives, 0.3F);
            double loss = plain_step(&plain, (size_t[]){1}, 1, 0, negatives);
            loss += plain_step(&plain, (size_t[]){0, 2}, 2, 1, negatives);
            loss += plain_step(&plain, (size_t[]){1}, 1, 2, negatives);
            const pt_skip_gram_sum sum = learn(&ours);
            assert_int_equal(sum.pairs, 4);
            assert_true(fabs(sum.loss - loss) < 1e-4);
            assert_same_rows(&ours, &plain, 1e-5F);
        }
}

/* So wide a window reaches every word. A block has at most 12 inputs and 6 outputs. */
static void long_windows_and_many_negatives_take_several_blocks(void **state) {
    (void)state;
    enum { LENGTH = 30, NEGATIVES = 13 };
    fixture ours, plain;
    set_up(&ours, LENGTH, 1 << 30, 19, NEGATIVES, 0.01F);
    set_up(&plain, LENGTH, 1 << 30, 19, NEGATIVES, 0.01F);
    double loss = 0;
    for (size_t word = 0; word < LENGTH; word++) {
        size_t others[LENGTH - 1];
        for (size_t i = 0; i < LENGTH - 1; i++) others[i] = i + (i >= word);
        for (size_t first = 0; first < LENGTH - 1; first += 12) {
            const size_t count = PT_MIN(12, LENGTH - 1 - first);
            loss += plain_step(&plain, others + first, count, word, 5);
            loss += plain_step(&plain, others + first, count, NOISE, 5);
            loss += plain_step(&plain, others + first, count, NOISE, 1);
        }
    }
    const pt_skip_gram_sum sum = learn(&ours);
    assert_int_equal(sum.pairs, LENGTH * (LENGTH - 1));
    assert_true(fabs(sum.loss / loss - 1) < 1e-4);
    assert_same_rows(&ours, &plain, 1e-4F);
}

static void an_edge_predicts_only_its_target_which_is_never_its_negative(void **state) {
    (void)state;
    for (size_t is_target = 0; is_target < 2; is_target++) {
        fixture ours, plain;
        set_up(&ours, 2, 0, 16, 5, 0.3F);
        set_up(&plain, 2, 0, 16, 5, 0.3F);
        if (is_target) ours.negative = 1;
        plain_step(&plain, (size_t[]){0}, 1, 1, is_target ? 0 : 5);
        assert_int_equal(learn(&ours).pairs, 1);
        assert_same_rows(&ours, &plain, 1e-5F);
    }
}

/* A reach of r in a sentence of n words gives r (2n - r - 1) pairs: 78, 154, 228 and 300, or 190 on average.
 */
static void the_reach_is_uniform_up_to_the_window(void **state) {
    (void)state;
    fixture f;
    set_up(&f, 40, 4, 1, 1, 0);
    uint64_t pairs = 0;
    for (f.model.key = 0; f.model.key < 400; f.model.key++) pairs += learn(&f).pairs;
    assert_in_range(pairs, 187 * 400, 193 * 400);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(neighbours_match_the_plain_rule),
        cmocka_unit_test(long_windows_and_many_negatives_take_several_blocks),
        cmocka_unit_test(an_edge_predicts_only_its_target_which_is_never_its_negative),
        cmocka_unit_test(the_reach_is_uniform_up_to_the_window),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
