#include "tests/unit/check.h"
#include "trainer/ps/batch_leases.h"

static void expect_lease(pt_batch_leases *batch_leases, uint32_t worker, size_t wanted,
                         const uint64_t *batches, size_t count) {
    pt_buffer leased = {0};
    assert_ok(pt_batch_leases_lease(batch_leases, worker, wanted, (pt_batch_preference){0}, &leased));
    assert_int_equal(leased.size, count * sizeof *batches);
    if (count) assert_memory_equal(leased.data, batches, leased.size);
    pt_buffer_free(&leased);
}

static void a_lost_workers_batches_go_first_and_count_once(void **state) {
    (void)state;
    pt_batch_leases batch_leases = {.next = 10, .end = 16, .window = 4};
    expect_lease(&batch_leases, 0, 2, (uint64_t[]){10, 11}, 2);
    expect_lease(&batch_leases, 1, 5, (uint64_t[]){12, 13}, 2); /* the window is full */
    pt_batch_leases_finish(&batch_leases, (uint64_t[]){12, 13}, 2);
    assert_int_equal(pt_batch_leases_done(&batch_leases), 10);
    expect_lease(&batch_leases, 1, 1, NULL, 0);

    pt_batch_leases_take_back(&batch_leases, 0);
    expect_lease(&batch_leases, 1, 5, (uint64_t[]){10, 11}, 2);
    assert_int_equal(batch_leases.reassigned, 2);
    pt_batch_leases_finish(&batch_leases, (uint64_t[]){10, 11}, 2);
    pt_batch_leases_finish(&batch_leases, (uint64_t[]){10}, 1); /* from worker 0, which was only slow */
    assert_int_equal(pt_batch_leases_done(&batch_leases), 14);
    expect_lease(&batch_leases, 0, 5, (uint64_t[]){14, 15}, 2);
    pt_buffer_free(&batch_leases.leases);
}

static void a_worker_gets_its_own_shards_batches_until_it_is_far_ahead(void **state) {
    (void)state;
    pt_batch_leases leases = {.end = 13, .window = 100};
    const uint64_t expected[] = {1, 3, 5, 7, 0, 9, 2, 11, 4, 6, 8, 10, 12};
    for (size_t i = 0; i < PT_COUNT(expected); i++) {
        pt_buffer leased = {0};
        assert_ok(
            pt_batch_leases_lease(&leases, 1, 1, (pt_batch_preference){.shard = 1, .shards = 2}, &leased));
        assert_int_equal(leased.size, sizeof(uint64_t));
        assert_int_equal(*(uint64_t *)leased.data, expected[i]);
        pt_batch_leases_finish(&leases, leased.data, 1);
        if (i < 4) assert_int_equal(pt_batch_leases_done(&leases), 0);
        pt_buffer_free(&leased);
    }
    expect_lease(&leases, 0, 1, NULL, 0);
    assert_int_equal(pt_batch_leases_done(&leases), 13);
    assert_int_equal(leases.reassigned, 0);
    pt_buffer_free(&leases.leases);
}

static void batches_that_a_checkpoint_has_learned_are_not_leased(void **state) {
    (void)state;
    pt_batch_set learned = {.floor = 3};
    const uint64_t added[] = {8, 5, 3, 1, 5, 7, 11};
    for (size_t i = 0; i < PT_COUNT(added); i++) assert_ok(pt_batch_set_add(&learned, added[i]));
    assert_int_equal(learned.floor, 4);
    assert_int_equal(pt_batches_above(&learned), 4);
    pt_batch_leases leases = {.next = learned.floor, .end = 11, .window = 100};
    assert_ok(pt_batch_leases_skip(&leases, &learned));
    expect_lease(&leases, 0, 9, (uint64_t[]){4, 6, 9, 10}, 4);
    pt_buffer_free(&leases.leases);
    pt_buffer_free(&learned.above);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lost_workers_batches_go_first_and_count_once),
        cmocka_unit_test(batches_that_a_checkpoint_has_learned_are_not_leased),
        cmocka_unit_test(a_worker_gets_its_own_shards_batches_until_it_is_far_ahead)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
