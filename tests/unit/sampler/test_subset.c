#include "sampler/random.h"
#include "sampler/subset.h"
#include "tests/unit/check.h"

#define NONE UINT64_MAX

static void ranks_are_those_worked_out_by_hand(void **state) {
    (void)state;
    static const uint64_t members[] = {1, 63, 64, 1000, (uint64_t)1 << 40}, others[] = {0, 2, 65, 128, NONE};
    pt_subset set = {0};
    assert_ok(pt_subset_add(&set, (pt_subset_word){0}));
    assert_int_equal(pt_subset_rank(&set, 0), NONE);
    for (size_t i = 0; i < PT_COUNT(members); i++)
        assert_ok(pt_subset_add(&set, pt_subset_word_of(members[i])));
    assert_int_equal(set.count, PT_COUNT(members));
    assert_int_equal(pt_subset_word_count(&set), 4);
    for (size_t i = 0; i < PT_COUNT(members); i++) {
        assert_int_equal(pt_subset_at(&set, i), members[i]);
        assert_int_equal(pt_subset_rank(&set, members[i]), i);
        assert_int_equal(pt_subset_rank(&set, others[i]), NONE);
    }
    pt_subset_free(&set);
}

static void every_density_agrees_with_counting(void **state) {
    (void)state;
    enum { WORDS = 150 };
    static const uint64_t percents[] = {1, 10, 50, 90, 100};
    pt_random random = pt_random_stream(1, 0);
    for (size_t p = 0; p < PT_COUNT(percents); p++) {
        bool flags[64 * WORDS];
        pt_subset set = {0};
        for (size_t i = 0; i < PT_COUNT(flags); i++) flags[i] = pt_random_below(&random, 100) < percents[p];
        for (size_t w = 0; w < WORDS; w++)
            assert_ok(pt_subset_add(&set, (pt_subset_word){w, pt_pack_flags(flags + 64 * w)}));
        uint64_t rank = 0;
        for (size_t i = 0; i < PT_COUNT(flags); i++) {
            assert_int_equal(pt_subset_rank(&set, i), flags[i] ? rank : NONE);
            if (flags[i]) assert_int_equal(pt_subset_at(&set, rank++), i);
        }
        assert_int_equal(set.count, rank);
        pt_subset_free(&set);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranks_are_those_worked_out_by_hand),
        cmocka_unit_test(every_density_agrees_with_counting),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
