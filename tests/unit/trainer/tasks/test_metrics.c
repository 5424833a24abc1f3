#include <math.h>

#include "tests/unit/check.h"
#include "trainer/tasks/metrics.h"

static double value_of(const pt_scorecard *card, const char *name) {
    for (size_t i = 0; i < card->metrics->count; i++)
        if (!strcmp(card->metrics->items[i].name.text, name)) return pt_scorecard_read(card).values[i];
    return INFINITY;
}

static void expect(const pt_scorecard *card, const char *name, double expected) {
    if (!(fabs(value_of(card, name) - expected) < 1e-12)) fail_msg("%s is %g", name, value_of(card, name));
}

static void scores_match_hand_results(void **state) {
    (void)state;
    pt_metrics metrics;
    pt_scorecard card;
    assert_null(pt_metrics_choose(~0U, PT_AUC, "hits@2", "1,2", &metrics));
    assert_null(pt_scorecard_init(&card, &metrics, 3));
    assert_string_equal(metrics.items[0].name.text, "hits_at_2");
    assert_true(isnan(value_of(&card, "auc")));

    /* Of six pairs of a positive and a negative, three are in order, one is tied and two are not. */
    static const struct {
        float score;
        bool positive;
    } scores[] = {{3, true}, {0.0F, true}, {-0.0F, false}, {-2, true}, {-1, false}};
    for (size_t i = 0; i < PT_COUNT(scores); i++) pt_note_score(&card, scores[i].score, scores[i].positive);
    expect(&card, "auc", 3.5 / 6);
    expect(&card, "average_precision", (1 + 2.0 / 3 + 3.0 / 5) / 3);

    pt_note_rank(&card, 0, 10);
    pt_note_rank(&card, 1, 10);
    pt_note_rank(&card, 6, 40);
    assert_true(pt_scorecard_read(&card).candidates == 20);
    expect(&card, "mrr", (1 + 1 / 1.5 + 0.25) / 3);
    expect(&card, "hits_at_1", 1.0 / 3);
    expect(&card, "hits_at_2", 2.0 / 3);

    /* One list has two of three wanted nodes, in places 2 and 3. The other is short, and has its only one. */
    pt_note_list(&card, PT_BY_MODEL, (const bool[]){false, true, true}, 3, 3);
    pt_note_list(&card, PT_BY_MODEL, (const bool[]){true}, 1, 1);
    pt_note_list(&card, PT_BY_POPULARITY, (const bool[]){true, true}, 2, 2);
    expect(&card, "recall_at_1", 1.0 / 2);
    expect(&card, "recall_at_2", (1.0 / 3 + 1) / 2);
    expect(&card, "ndcg_at_2", (1 / log2(3) / (1 + 1 / log2(3)) + 1) / 2);

    /* The third class is neither predicted nor present, and has no say. */
    pt_note_class(&card, 0, true, true);
    pt_note_class(&card, 0, true, false);
    pt_note_class(&card, 1, false, true);
    expect(&card, "macro_f1", (2.0 / 3 + 0) / 2);

    pt_note_value(&card, 0, 1e9 + 1, 1e9);
    pt_note_value(&card, 0, 1e9 + 1, 1e9 + 4);
    expect(&card, "rmse", sqrt(5));
    expect(&card, "mae", 2);
    expect(&card, "r2", 1 - 10.0 / 8);
    pt_scorecard_free(&card);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(scores_match_hand_results)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
