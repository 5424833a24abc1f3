#include "common/base/packed.h"
#include "common/sort/spool.h"
#include "tests/unit/sandbox.h"

static void a_spool_reads_back_from_memory_and_from_its_file(void **state) {
    (void)state;
    enum { COUNT = 100000 };
    pt_scratch *scratch = NULL;
    assert_ok(pt_scratch_open(".", 2 * PT_SPOOL_BLOCK, &scratch));
    for (int round = 0; round < 2; round++) {
        pt_spool spool = {.scratch = scratch};
        for (uint64_t i = 0; i < COUNT; i++) assert_ok(pt_spool_append(&spool, &i, 5));
        assert_int_equal(pt_spool_size(&spool), 5 * COUNT);
        pt_spool_reader reader = {.spool = &spool, .next = 5, .end = 5 * COUNT};
        const char *item = NULL;
        for (uint64_t i = 1; i < COUNT; i++) {
            assert_ok(pt_spool_take(&reader, 5, &item));
            assert_memory_equal(item, &i, 5);
        }
        assert_true(pt_spool_at_end(&reader));
        assert_error(pt_spool_take(&reader, 1, &item), PT_EIO, "middle of a record");
        pt_buffer_free(&reader.window);
        pt_spool_free(&spool);
        /* Of seven full blocks two stay in memory, and the second round uses the same places. */
        assert_int_equal(pt_scratch_spilled(scratch), 5 * PT_SPOOL_BLOCK);
    }
    pt_scratch_close(scratch);
}

static void what_is_forgotten_makes_room_and_what_is_sealed_stays(void **state) {
    (void)state;
    static char piece[PT_SPOOL_BLOCK / 2];
    pt_scratch *scratch = NULL;
    assert_ok(pt_scratch_open(".", 0, &scratch));
    pt_spool first = {.scratch = scratch}, second = first;
    for (int i = 0; i < 5; i++)
        assert_ok(pt_spool_append(&first, memset(piece, i, sizeof piece), sizeof piece));
    assert_ok(pt_spool_seal(&first));
    assert_int_equal(pt_spool_size(&first), 5 * sizeof piece);
    pt_spool_forget(&first, 3 * sizeof piece);
    for (int i = 0; i < 5; i++) assert_ok(pt_spool_append(&second, piece, sizeof piece));
    assert_int_equal(pt_scratch_spilled(scratch), 4 * PT_SPOOL_BLOCK);
    for (size_t i = 3; i < 5; i++) {
        assert_ok(pt_spool_read(&first, i * sizeof piece, piece, sizeof piece));
        assert_int_equal(piece[sizeof piece - 1], i);
    }
    pt_spool_free(&first);
    pt_spool_free(&second);
    pt_scratch_close(scratch);
}

static void packed_pairs_take_only_the_bytes_that_they_need(void **state) {
    (void)state;
    for (unsigned bits = 0; bits <= 64; bits++) {
        const uint64_t value = bits ? UINT64_MAX >> (64 - bits) : 0;
        char bytes[PT_MAX_PACKED];
        uint64_t first = 1, second = 1;
        const char *end = pt_pack_pair(bytes, value, UINT64_MAX);
        assert_int_equal(end - bytes, 1 + (bits + 7) / 8 + 8);
        assert_ptr_equal(pt_unpack_pair(bytes, &first, &second), end);
        assert_int_equal(first, value);
        assert_int_equal(second, UINT64_MAX);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        sandboxed_test(a_spool_reads_back_from_memory_and_from_its_file),
        sandboxed_test(what_is_forgotten_makes_room_and_what_is_sealed_stays),
        cmocka_unit_test(packed_pairs_take_only_the_bytes_that_they_need),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
