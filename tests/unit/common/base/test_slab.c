#include "common/base/slab.h"
#include "tests/unit/check.h"

#define ARRAYS 50
#define ROUNDS 40

static void arrays_stay_aligned_and_apart_as_they_grow(void **state) {
    (void)state;
    pt_slab slab = {0};
    unsigned char *arrays[ARRAYS] = {0};
    for (size_t round = 0; round < ROUNDS; round++)
        for (size_t i = 0; i < ARRAYS; i++) {
            const size_t step = 4 * (i + 1), bytes = round * step; /* the last pass PT_LARGEST_IN_SLAB */
            arrays[i] = pt_slab_grow(&slab, arrays[i], bytes, bytes + step);
            assert_non_null(arrays[i]);
            assert_int_equal((uintptr_t)arrays[i] % ((bytes + step) % PT_CACHE_LINE ? 8 : PT_CACHE_LINE), 0);
            memset(arrays[i] + bytes, (int)i, step);
        }
    for (size_t i = 0; i < ARRAYS; i++)
        for (size_t at = 0; at < (i + 1) * 4 * ROUNDS; at++) assert_int_equal(arrays[i][at], i);
    pt_slab_free(&slab);
    assert_int_equal(slab.bytes, 0);
}

static void an_outgrown_array_is_used_again(void **state) {
    (void)state;
    pt_slab slab = {0};
    void *first = pt_slab_grow(&slab, NULL, 0, 20);
    assert_ptr_not_equal(pt_slab_grow(&slab, first, 20, 40), first);
    assert_ptr_equal(pt_slab_grow(&slab, NULL, 0, 24), first);
    assert_ptr_not_equal(pt_slab_grow(&slab, NULL, 0, 24), first);
    pt_slab_free(&slab);
}

static void a_large_array_counts_only_at_its_latest_size(void **state) {
    (void)state;
    const size_t large = (size_t)2 * PT_LARGEST_IN_SLAB;
    pt_slab slab = {0};
    void *arrays[3];
    for (size_t i = 0; i < PT_COUNT(arrays); i++) arrays[i] = pt_slab_grow(&slab, NULL, 0, large);
    const size_t before = slab.bytes;
    assert_true(before >= 3 * large);
    for (size_t i = 1; i <= PT_COUNT(arrays); i++) {
        assert_non_null(pt_slab_grow(&slab, arrays[i % PT_COUNT(arrays)], large, 2 * large));
        assert_int_equal(slab.bytes, before + i * large);
    }
    pt_slab_free(&slab);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arrays_stay_aligned_and_apart_as_they_grow),
        cmocka_unit_test(an_outgrown_array_is_used_again),
        cmocka_unit_test(a_large_array_counts_only_at_its_latest_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
