#include <math.h>
#include <stdlib.h>

#include "sampler/random.h"
#include "sampler/weight_tree.h"
#include "tests/unit/check.h"

/* Small whole weights, so that every sum is exact and a plain scan is the reference. */
static void every_range_agrees_with_a_scan(void **state) {
    (void)state;
    static const size_t sizes[] = {1, 16, 17, 256, 257, 5000};
    static float weights[5000];
    static double sums[400];
    pt_random random = pt_random_stream(1, 0);
    for (size_t s = 0; s < PT_COUNT(sizes); s++) {
        for (size_t i = 0; i < sizes[s]; i++) weights[i] = (float)pt_random_below(&random, 3);
        const pt_weight_tree tree = pt_weight_tree_build(weights, sums, sizes[s]);
        for (int round = 0; round < 300; round++) {
            if (round % 10 == 9)
                pt_weight_tree_remove(weights, sums, sizes[s], pt_random_below(&random, sizes[s]));
            const uint64_t begin = pt_random_below(&random, sizes[s]);
            const uint64_t end = begin + 1 + pt_random_below(&random, sizes[s] - begin);
            double sum = 0;
            uint64_t last = begin;
            for (uint64_t i = begin; i < end; i++) {
                if (!weights[i]) continue;
                assert_int_equal(pt_weight_tree_find(&tree, begin, end, sum), i);
                sum += weights[i];
                last = i;
            }
            assert_true(pt_weight_tree_sum(&tree, begin, end) == sum);
            assert_int_equal(pt_weight_tree_find(&tree, begin, end, sum + 1), last);
        }
    }
}

static void ten_million_small_weights_beside_a_huge_one_stay_exact(void **state) {
    (void)state;
    const uint64_t count = 10000001;
    float *weights = malloc(count * sizeof *weights);
    double *sums = malloc(pt_weight_tree_sum_count(count) * sizeof *sums);
    if (!weights || !sums) abort();
    for (uint64_t i = 0; i < count; i++) weights[i] = i ? 0.1F : 1e30F;
    const pt_weight_tree tree = pt_weight_tree_build(weights, sums, count);
    assert_true(fabs(pt_weight_tree_sum(&tree, 1, count) / (1e7 * 0.1F) - 1) < 1e-14);
    assert_int_equal(pt_weight_tree_find(&tree, 1, count, 9999998.5 * 0.1F), 9999999);
    free(weights);
    free(sums);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_range_agrees_with_a_scan),
        cmocka_unit_test(ten_million_small_weights_beside_a_huge_one_stay_exact),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
