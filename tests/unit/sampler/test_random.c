#include "sampler/permutation.h"
#include "sampler/pick.h"
#include "tests/unit/check.h"

/* The first outputs of SplitMix64 from the state 1234567, as its reference implementation gives them. */
static void a_stream_is_splitmix64(void **state) {
    (void)state;
    pt_random random = {1234567};
    assert_int_equal(pt_random_bits(&random), UINT64_C(6457827717110365317));
    assert_int_equal(pt_random_bits(&random), UINT64_C(3203168211198807973));
}

static void a_permutation_hits_everything_once(void **state) {
    (void)state;
    static const uint64_t sizes[] = {1, 2, 63, 64, 65, 4097};
    for (size_t s = 0; s < PT_COUNT(sizes); s++) {
        bool hit[4097] = {false};
        for (uint64_t i = 0; i < sizes[s]; i++) {
            const uint64_t place = pt_permute(s, sizes[s], i);
            assert_true(place < sizes[s] && !hit[place]);
            hit[place] = true;
        }
    }
}

static void all_orders_of_four_are_equally_likely(void **state) {
    (void)state;
    enum { EACH = 1000, ORDERS = 24 };
    unsigned counts[256] = {0};
    for (uint64_t seed = 0; seed < EACH * ORDERS; seed++) {
        unsigned order = 0;
        for (uint64_t i = 0; i < 4; i++) order = 4 * order + (unsigned)pt_permute(pt_subkey(seed, 0), 4, i);
        counts[order]++;
    }
    double chi_square = -EACH * ORDERS;
    for (size_t order = 0; order < PT_COUNT(counts); order++)
        chi_square += (double)counts[order] * counts[order] / EACH;
    assert_true(chi_square < 49.7); /* 23 degrees of freedom, p = 0.001 */
}

static void few_and_many_picks_are_the_same(void **state) {
    (void)state;
    static const uint64_t sizes[] = {PT_FEW_PICKS, 64, 65, 100000};
    pt_buffer scratch = {0};
    for (size_t s = 0; s < PT_COUNT(sizes); s++) {
        uint64_t few[PT_FEW_PICKS], many[PT_FEW_PICKS];
        pt_random a = pt_random_stream(1, s), b = a;
        pt_pick_few(&a, sizes[s], PT_FEW_PICKS, few);
        assert_ok(pt_pick_many(&b, sizes[s], PT_FEW_PICKS, &scratch, many));
        assert_memory_equal(few, many, sizeof few);
        for (size_t i = 0; i < PT_FEW_PICKS; i++) assert_true(few[i] < sizes[s] && !pt_among(few, i, few[i]));
    }
    pt_buffer_free(&scratch);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stream_is_splitmix64),
        cmocka_unit_test(a_permutation_hits_everything_once),
        cmocka_unit_test(all_orders_of_four_are_equally_likely),
        cmocka_unit_test(few_and_many_picks_are_the_same),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
