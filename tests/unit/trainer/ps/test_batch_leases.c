#include "tests/unit/check.h"
#include "trainer/ps/batch_leases.h"

static void expect_lease(pt_ledger *ledger, uint32_t worker, size_t wanted, const uint64_t *batches,
                         size_t count) {
    pt_buffer leased = {0};
    assert_ok(pt_ledger_lease(ledger, worker, wanted, &leased));
    assert_int_equal(leased.size, count * sizeof *batches);
    if (count) assert_memory_equal(leased.data, batches, leased.size);
    pt_buffer_free(&leased);
}

static void a_lost_workers_batches_go_first_and_count_once(void **state) {
    (void)state;
    pt_ledger ledger = {.next = 10, .end = 16, .window = 4, .steps = 10};
    expect_lease(&ledger, 0, 2, (uint64_t[]){10, 11}, 2);
    expect_lease(&ledger, 1, 5, (uint64_t[]){12, 13}, 2); /* the window is full */
    pt_ledger_finish(&ledger, (uint64_t[]){12, 13}, 2);
    assert_int_equal(pt_ledger_position(&ledger).batches, 10);
    expect_lease(&ledger, 1, 1, NULL, 0);

    pt_ledger_take_back(&ledger, 0);
    expect_lease(&ledger, 1, 5, (uint64_t[]){10, 11}, 2);
    assert_int_equal(ledger.reassigned, 2);
    pt_ledger_finish(&ledger, (uint64_t[]){10, 11}, 2);
    pt_ledger_finish(&ledger, (uint64_t[]){10}, 1); /* from worker 0, which was only slow */
    assert_int_equal(pt_ledger_position(&ledger).batches, 14);
    assert_int_equal(pt_ledger_position(&ledger).steps, 12);
    expect_lease(&ledger, 0, 5, (uint64_t[]){14, 15}, 2);
    pt_buffer_free(&ledger.leases);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_lost_workers_batches_go_first_and_count_once)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
