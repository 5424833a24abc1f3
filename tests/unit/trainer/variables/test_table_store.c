#include <math.h>

#include "tests/unit/check.h"
#include "trainer/variables/table_store.h"

enum { EMBEDDING, HISTORY, WIDTH = 3 };

static const pt_table_spec tables[] = {{"embedding", PT_TABLE_LEARNED, WIDTH, 0.5F, PT_F32},
                                       {"history", PT_TABLE_STORED, WIDTH, 0, PT_F32}};

static uint64_t read_row(const pt_table_store *store, uint32_t table, uint64_t key, float *values) {
    uint64_t stamp = 0;
    pt_table_store_read(store, &(pt_row_read){table, 1, &key, values, &stamp});
    return stamp;
}

static void push(pt_table_store *store, uint64_t key, float gradient) {
    const float values[WIDTH] = {gradient, gradient, gradient};
    assert_ok(
        pt_table_store_update(store, &(pt_row_update){EMBEDDING, PT_PUSH_GRADIENT, 0, 1, &key, values}, 1));
    assert_ok(pt_table_store_end_step(store, 1));
}

/* With the gradients 2 and then -1 at a rate of 0.1, worked out by hand. Another row's steps must not count.
 */
static void each_row_has_its_own_optimizer_state(void **state) {
    (void)state;
    static const double moved[PT_OPTIMIZERS] = {
        [PT_ADAM] = -0.126634, [PT_SGD] = -0.1, [PT_MOMENTUM] = -0.28, [PT_ADAGRAD] = -0.055279};
    for (pt_optimizer_kind kind = 0; kind < PT_OPTIMIZERS; kind++) {
        pt_table_store *store = NULL;
        float first[WIDTH], other[WIDTH], last[WIDTH];
        assert_ok(pt_table_store_new(&(pt_table_store_plan){2, tables, {kind, 0.1, 0}, 7}, &store));
        read_row(store, EMBEDDING, UINT64_MAX, first);
        read_row(store, EMBEDDING, 0, other);
        assert_true(first[0] != other[0] && fabsf(first[0]) <= 0.5F);
        assert_int_equal(store->rows[EMBEDDING].count, 0);
        push(store, 0, 9);
        push(store, UINT64_MAX, 2);
        push(store, 0, 9);
        push(store, UINT64_MAX, -1);
        assert_int_equal(read_row(store, EMBEDDING, UINT64_MAX, last), 2);
        for (size_t i = 0; i < WIDTH; i++)
            if (!(fabs(last[i] - first[i] - moved[kind]) < 1e-5))
                fail_msg("%s moved by %g", pt_optimizer_names[kind], last[i] - first[i]);
        pt_table_store_free(store);
    }
}

static void a_stale_step_is_shorter_for_the_dense_weights_alone(void **state) {
    (void)state;
    const pt_table_spec learned[] = {{"dense", PT_TABLE_LEARNED, 1, 0, PT_F32},
                                     {"rows", PT_TABLE_LEARNED, 1, 0, PT_F32}};
    static const float dense_after[] = {-1, -2, -2.5F};
    pt_table_store *store = NULL;
    assert_ok(pt_table_store_new(&(pt_table_store_plan){2, learned, {PT_SGD, 1, 0}, 0}, &store));
    for (store->staleness = 0; store->staleness < PT_COUNT(dense_after); store->staleness++) {
        const uint64_t key = 0;
        float values[2] = {1, 1};
        for (uint32_t t = 0; t < 2; t++)
            assert_ok(
                pt_table_store_update(store, &(pt_row_update){t, PT_PUSH_GRADIENT, 0, 1, &key, values}, 1));
        assert_ok(pt_table_store_end_step(store, 1));
        for (uint32_t t = 0; t < 2; t++) read_row(store, t, key, &values[t]);
        assert_true(values[0] == dense_after[store->staleness] && values[1] == -1 - (float)store->staleness);
    }
    pt_table_store_free(store);
}

/* A gradient of 2 at a rate of 0.5 moves a weight by 1 under momentum, and by 0.5 under Adam. */
static void workers_whose_gradients_will_be_stale_read_a_step_ahead(void **state) {
    (void)state;
    const pt_table_spec learned[] = {{"dense", PT_TABLE_LEARNED, 1, 0, PT_F32},
                                     {"rows", PT_TABLE_LEARNED, 1, 0, PT_F32}};
    static const struct {
        pt_optimizer_kind kind;
        float stored, ahead;
    } cases[] = {{PT_SGD, -1, -1}, {PT_MOMENTUM, -1, -2}, {PT_ADAM, -0.5F, -1}};
    for (size_t c = 0; c < PT_COUNT(cases); c++) {
        pt_table_store *store = NULL;
        assert_ok(pt_table_store_new(&(pt_table_store_plan){2, learned, {cases[c].kind, 0.5, 0}, 0}, &store));
        const uint64_t key = 0;
        float value = 2;
        for (uint32_t t = 0; t < 2; t++)
            assert_ok(
                pt_table_store_update(store, &(pt_row_update){t, PT_PUSH_GRADIENT, 0, 1, &key, &value}, 1));
        assert_ok(pt_table_store_end_step(store, 1));
        for (uint32_t i = 0; i < 4; i++) {
            const pt_row_read read = {.table = i % 2, .count = 1, .keys = &key};
            store->staleness = i < 2 ? 3 : 0;
            pt_table_store_read_stored(store, &read, &value);
            assert_float_equal(value, i ? cases[c].stored : cases[c].ahead, 1e-5);
        }
        pt_table_store_free(store);
    }
}

static void rows_survive_growth_across_pages(void **state) {
    (void)state;
    enum { ROWS = 300000 };
    pt_table_store *store = NULL;
    float values[WIDTH] = {0};
    assert_ok(pt_table_store_new(&(pt_table_store_plan){2, tables, {0}, 0}, &store));
    for (uint64_t i = 0; i < ROWS; i++) {
        const uint64_t key = i << 40;
        values[2] = (float)i;
        assert_ok(
            pt_table_store_update(store, &(pt_row_update){HISTORY, PT_ASSIGN, i + 1, 1, &key, values}, 1));
    }
    for (uint64_t i = 0; i < ROWS; i++)
        assert_true(read_row(store, HISTORY, i << 40, values) == i + 1 && values[2] == (float)i);
    assert_true(read_row(store, HISTORY, 1, values) == 0 && values[2] == 0);
    assert_int_equal(store->rows[HISTORY].count, ROWS);
    pt_table_store_free(store);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_row_has_its_own_optimizer_state),
        cmocka_unit_test(a_stale_step_is_shorter_for_the_dense_weights_alone),
        cmocka_unit_test(workers_whose_gradients_will_be_stale_read_a_step_ahead),
        cmocka_unit_test(rows_survive_growth_across_pages)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
