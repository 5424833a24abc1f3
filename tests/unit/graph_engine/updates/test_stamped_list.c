#include "graph_engine/updates/stamped_list.h"
#include "tests/unit/check.h"

#define KEYS 37
#define ITEMS 700 /* past a search, and past what a slab cuts from its pieces */
#define PER_STAMP 3

typedef struct {
    pt_stamped head;
    uint32_t number;
} item;

/* They differ only in their highest bits. */
static uint64_t key_of(uint32_t number) {
    return (uint64_t)(number % KEYS) << (PT_KEY_BITS - 6);
}

/* Stamps are even, so the odd ones are versions that added nothing. */
static uint32_t seen_by(pt_stamp stamp, uint32_t count) {
    return PT_MIN(stamp / 2 * PER_STAMP, count);
}

static void check_version(const pt_stamped_list *list, pt_stamp stamp) {
    const uint32_t seen = seen_by(stamp, list->count);
    assert_int_equal(pt_stamped_count(list, sizeof(item), stamp), seen);
    assert_null(pt_stamped_find(list, sizeof(item), 1, stamp));
    for (uint32_t key = 0; key < KEYS; key++) {
        const item *found = pt_stamped_find(list, sizeof(item), key_of(key), stamp);
        for (uint32_t left = (seen + KEYS - 1 - key) / KEYS; left--;) {
            assert_non_null(found);
            assert_int_equal(found->number, left * KEYS + key);
            assert_int_equal(pt_stamped_index(list, sizeof(item), found), found->number);
            assert_int_equal(found->head.tag, UINT16_MAX);
            found = pt_stamped_earlier(list, sizeof(item), found);
        }
        assert_null(found);
    }
}

static void each_version_sees_its_prefix_at_every_length(void **state) {
    (void)state;
    pt_slab memory = {0};
    pt_stamped_list list = {0};
    check_version(&list, 0);
    for (uint32_t number = 0; number < ITEMS; number++) {
        const item added = {{key_of(number), UINT16_MAX, 2 + number / PER_STAMP * 2}, number};
        assert_ok(pt_stamped_push(&list, &added, sizeof added, &memory));
        check_version(&list, added.head.stamp);
        check_version(&list, added.head.stamp - 1);
    }
    for (pt_stamp stamp = 0; stamp <= list.last + 1; stamp++) check_version(&list, stamp);
    pt_slab_free(&memory);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_version_sees_its_prefix_at_every_length)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
