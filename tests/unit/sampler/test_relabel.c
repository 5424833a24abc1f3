#include "sampler/random.h"
#include "sampler/relabel.h"
#include "tests/unit/check.h"

#define BY_HASHING ((uint64_t)1 << 50)

static void new_nodes_follow_in_rising_order(void **state) {
    (void)state;
    static const uint64_t seeds[] = {70, 5, 70}, keys[] = {64, 70, 2, 5, 64, 99},
                          wanted[] = {70, 5, 70, 2, 64, 99};
    static const uint32_t wanted_locals[] = {4, 0, 3, 1, 4, 5};
    static const uint64_t bounds[] = {100, BY_HASHING};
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

static void the_bitmap_and_the_hash_table_agree(void **state) {
    (void)state;
    enum { KEYS = 20000, BOUND = 50000 };
    static uint64_t keys[KEYS];
    static uint32_t locals[2][KEYS];
    pt_buffer listed[2] = {0};
    pt_relabel_scratch scratch = {0};
    pt_random random = pt_random_stream(1, 0);
    for (int hop = 0; hop < 3; hop++) {
        for (size_t i = 0; i < KEYS; i++) keys[i] = pt_random_below(&random, BOUND);
        assert_ok(pt_relabel(&listed[0], keys, KEYS, BOUND, &scratch, locals[0]));
        assert_ok(pt_relabel(&listed[1], keys, KEYS, BY_HASHING, &scratch, locals[1]));
        assert_int_equal(listed[0].size, listed[1].size);
        assert_memory_equal(listed[0].data, listed[1].data, listed[0].size);
        assert_memory_equal(locals[0], locals[1], sizeof locals[0]);
        for (size_t i = 0; i < KEYS; i++)
            assert_int_equal(((uint64_t *)listed[0].data)[locals[0][i]], keys[i]);
    }
    pt_buffer_free(&listed[0]);
    pt_buffer_free(&listed[1]);
    pt_relabel_scratch_free(&scratch);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(new_nodes_follow_in_rising_order),
        cmocka_unit_test(the_bitmap_and_the_hash_table_agree),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
