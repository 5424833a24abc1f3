#include "tests/unit/check.h"
#include "trainer/ps/batch_leases.h"

static void expect_lease(pt_batch_leases *batch_leases, uint32_t worker, size_t wanted,
                         const uint64_t *batches, size_t count) {
    pt_buffer leased = {0};
    assert_ok(pt_batch_leases_lease(batch_leases, worker, wanted, &leased));
    assert_int_equal(leased.size, count * sizeof *batches);
    if (count) assert_memory_equal(leased.data, batches, leased.size);
    pt_buffer_free(&leased);
}

static void a_lost_workers_batches_go_first_and_count_once(void **state) {
    (void)state;
    pt_batch_leases batch_leases = {.next = 10, .end = 16, .window = 4, .steps = 10};
    expect_lease(&batch_leases, 0, 2, (uint64_t[]){10, 11}, 2);
    expect_lease(&batch_leases, 1, 5, (uint64_t[]){12, 13}, 2); /* the window is full */
    pt_batch_leases_finish(&batch_leases, (uint64_t[]){12, 13}, 2);
    assert_int_equal(pt_batch_leases_position(&batch_leases).batches, 10);
    expect_lease(&batch_leases, 1, 1, NULL, 0);

    pt_batch_leases_take_back(&batch_leases, 0);
    expect_lease(&batch_leases, 1, 5, (uint64_t[]){10, 11}, 2);
    assert_int_equal(batch_leases.reassigned, 2);
    pt_batch_leases_finish(&batch_leases, (uint64_t[]){10, 11}, 2);
    pt_batch_leases_finish(&batch_leases, (uint64_t[]){10}, 1); /* from worker 0, which was only slow */
    assert_int_equal(pt_batch_leases_position(&batch_leases).batches, 14);
    assert_int_equal(pt_batch_leases_position(&batch_leases).steps, 12);
    expect_lease(&batch_leases, 0, 5, (uint64_t[]){14, 15}, 2);
    pt_buffer_free(&batch_leases.leases);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_lost_workers_batches_go_first_and_count_once)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
