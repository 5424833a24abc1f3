#include "common/sort/sorter.h"
#include "sampler/random.h"
#include "tests/unit/sandbox.h"

#define RECORDS 20000
#define BUCKETS 3
#define LANES 2

typedef struct {
    uint64_t fields[3]; /* bucket and key */
    char text[304];
} item;

static int in_order(const void *left, const void *right) {
    const item *a = left, *b = right;
    for (size_t i = 0; i < PT_COUNT(a->fields); i++)
        if (a->fields[i] != b->fields[i]) return a->fields[i] < b->fields[i] ? -1 : 1;
    return strcmp(a->text, b->text);
}

/* Words of every magnitude, with many ties, and the largest. */
static uint64_t skewed(pt_random *random) {
    const uint64_t shift = pt_random_below(random, 128);
    return shift < 64 ? pt_random_bits(random) >> shift : UINT64_MAX * (shift % 2);
}

static pontis_error *expect_next(void *context, const pt_record *record) {
    const item *next = (*(const item **)context)++;
    assert_int_equal(record->key.high, next->fields[1]);
    assert_int_equal(record->key.low, next->fields[2]);
    assert_int_equal(record->size, strlen(next->text));
    assert_memory_equal(record->data, next->text, record->size);
    return NULL;
}

static void check_sort(size_t lane_bytes, bool unique) {
    static item items[RECORDS + 1];
    pt_scratch *scratch = NULL;
    pt_sorter *sorter = NULL;
    pt_random random = {lane_bytes};
    assert_ok(pt_scratch_open(".", PT_SPOOL_BLOCK, &scratch));
    assert_ok(pt_sorter_new((pt_sorter_settings){scratch, BUCKETS, LANES, lane_bytes, unique}, &sorter));
    for (size_t i = 0; i < RECORDS; i++) {
        item *next = &items[i];
        *next = (item){.fields[0] = 2 * pt_random_below(&random, 2)}; /* bucket 1 stays empty */
        for (size_t word = 1; word < 3; word++) next->fields[word] = skewed(&random);
        /* Sizes on both sides of what an entry holds, and of what a run counts in one byte. */
        const size_t size = pt_random_below(&random, 7) + (i % 50 ? 0 : 252);
        for (size_t c = 0; c < size; c++) next->text[c] = "a\xff"[pt_random_below(&random, 2)];
        char *data = NULL;
        const pt_sort_key key = {next->fields[1], next->fields[2]};
        assert_ok(pt_sorter_add(sorter, i % LANES, next->fields[0], key, size, &data));
        memcpy(data, next->text, size);
    }
    assert_ok(pt_sorter_finish(sorter, NULL));
    qsort(items, RECORDS, sizeof *items, in_order);
    size_t count = 0;
    for (size_t i = 0; i < RECORDS; i++)
        if (!unique || !count || in_order(&items[count - 1], &items[i])) items[count++] = items[i];
    const item *next = items;
    for (size_t bucket = 0; bucket < BUCKETS; bucket++) {
        assert_ok(pt_sorter_scan(sorter, bucket, expect_next, (void *)&next));
        assert_int_equal(next[-1].fields[0], bucket / 2 * 2);
    }
    assert_int_equal(next - items, count);
    pt_sorter_free(sorter);
    pt_scratch_close(scratch);
}

static void the_order_is_that_of_qsort_in_any_memory(void **state) {
    (void)state;
    static const size_t lane_sizes[] = {2000, 100000, 1 << 21};
    for (size_t i = 0; i < PT_COUNT(lane_sizes); i++) {
        check_sort(lane_sizes[i], false);
        check_sort(lane_sizes[i], true);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        sandboxed_test(the_order_is_that_of_qsort_in_any_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
