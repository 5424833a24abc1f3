#include "sampler/random.h"
#include "sampler/relabel.h"
#include "tests/unit/check.h"

#define BY_HASHING ((uint64_t)1 << 50)

static void new_nodes_follow_in_rising_order(void **state) {
    (void)state;
    static const uint64_t seeds[] = {70, 5, 70}, keys[] = {64, 70, 2, 5, 64, 71},
                          wanted[] = {70, 5, 70, 2, 64, 71};
    static const uint32_t wanted_locals[] = {4, 0, 3, 1, 4, 5};
    static const uint64_t bounds[] = {72, 1000, BY_HASHING};
    for (size_t b = 0; b < PT_COUNT(bounds); b++) {
        pt_buffer listed = {0};
        pt_relabel_scratch scratch = {0};
        uint32_t locals[PT_COUNT(keys)];
        assert_ok(pt_buffer_append(&listed, seeds, sizeof seeds));
        assert_ok(pt_relabel(&listed, keys, PT_COUNT(keys), bounds[b], &scratch, locals));
        assert_int_equal(listed.size, sizeof wanted);
        assert_memory_equal(listed.data, wanted, sizeof wanted);
        assert_memory_equal(locals, wanted_locals, sizeof locals);
        pt_buffer_free(&listed);
        pt_relabel_scratch_free(&scratch);
    }
}

static void the_three_methods_agree(void **state) {
    (void)state;
    enum { KEYS = 20001, BOUND = 50000, METHODS = 3 };
    static const uint64_t bounds[METHODS] = {BY_HASHING, BOUND, (uint64_t)20 * BOUND};
    static uint64_t keys[KEYS];
    static uint32_t locals[METHODS][KEYS];
    pt_buffer listed[METHODS] = {0};
    pt_relabel_scratch scratch = {0};
    pt_random random = pt_random_stream(1, 0);
    for (int hop = 0; hop < 3; hop++) {
        /* The second hop fills whole words of the bitmap. */
        for (size_t i = 0; i < KEYS; i++) keys[i] = pt_random_below(&random, hop == 1 ? 1000 : BOUND);
        for (size_t m = 0; m < METHODS; m++) {
            assert_ok(pt_relabel(&listed[m], keys, KEYS, bounds[m], &scratch, locals[m]));
            assert_int_equal(listed[0].size, listed[m].size);
            assert_memory_equal(listed[0].data, listed[m].data, listed[0].size);
            assert_memory_equal(locals[0], locals[m], sizeof locals[0]);
        }
        for (size_t i = 0; i < KEYS; i++)
            assert_int_equal(((uint64_t *)listed[0].data)[locals[0][i]], keys[i]);
    }
    for (size_t m = 0; m < METHODS; m++) pt_buffer_free(&listed[m]);
    pt_relabel_scratch_free(&scratch);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(new_nodes_follow_in_rising_order),
        cmocka_unit_test(the_three_methods_agree),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
