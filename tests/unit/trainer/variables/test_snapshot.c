#include "tests/unit/check.h"
#include "trainer/variables/checkpoint.h"

enum { WIDTH = 1000, ROWS = 3000 }; /* they fill several pages */

static const pt_table_spec table = {"history", PT_TABLE_STORED, WIDTH, 0, PT_F32};

static void add_to_rows(pt_table_store *store, uint64_t first, uint64_t end, uint64_t step) {
    static float values[WIDTH] = {1, [WIDTH - 1] = 1};
    for (uint64_t key = first; key < end; key += step)
        assert_ok(pt_table_store_update(store, &(pt_row_update){0, PT_ADD, 1, 1, &key, values}, 1));
}

typedef struct {
    pt_table_store *store;
    size_t count;
    uint64_t last_slice, last_key;
} reader;

static pontis_error *check_row_and_change_others(void *context, const pt_keyed_row *row) {
    reader *self = context;
    const uint64_t slice = pt_slice_of(row->key);
    assert_true(row->key < ROWS && row->values[0] == 1 && row->values[WIDTH - 1] == 1);
    assert_true(!self->count || slice > self->last_slice ||
                (slice == self->last_slice && row->key > self->last_key));
    *self = (reader){self->store, self->count + 1, slice, row->key};
    if (self->count % 500 == 0) add_to_rows(self->store, self->count / 500, (uint64_t)2 * ROWS, 7);
    return NULL;
}

static void a_snapshot_gives_the_rows_as_they_were_while_they_change(void **state) {
    (void)state;
    pt_table_store *store = NULL;
    pt_row_snapshot *snapshot = NULL;
    assert_ok(pt_table_store_new(&(pt_table_store_plan){.table_count = 1, .tables = &table}, &store));
    add_to_rows(store, 0, ROWS, 1);
    assert_ok(pt_row_snapshot_new(store->rows, &snapshot));
    store->snapshots = &snapshot;
    for (int twice = 0; twice < 2; twice++) add_to_rows(store, 0, (uint64_t)2 * ROWS, 10);
    assert_int_equal(pt_row_snapshot_bytes(snapshot), ROWS / 10 * store->rows->row_bytes);

    reader checker = {.store = store};
    assert_ok(pt_row_snapshot_give(snapshot, store->rows->row_bytes, NULL,
                                   (pt_row_sink){check_row_and_change_others, &checker}));
    assert_int_equal(checker.count, ROWS);
    const size_t copied = pt_row_snapshot_bytes(snapshot);
    add_to_rows(store, 0, ROWS, 1);
    assert_int_equal(pt_row_snapshot_bytes(snapshot), copied);
    pt_row_snapshot_free(snapshot);
    pt_table_store_free(store);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_snapshot_gives_the_rows_as_they_were_while_they_change)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
