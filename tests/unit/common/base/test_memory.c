#include "common/base/arena.h"
#include "common/base/buffer.h"
#include "tests/unit/check.h"

static void arena_memory_is_zeroed_aligned_and_separate(void **state) {
    (void)state;
    pt_arena arena = {0};
    unsigned char *pieces[200];
    for (size_t i = 0; i < PT_COUNT(pieces); i++) {
        pieces[i] = pt_arena_alloc(&arena, i * i + 1, 3);
        assert_int_equal((uintptr_t)pieces[i] % _Alignof(max_align_t), 0);
        assert_int_equal(pieces[i][0] | pieces[i][3 * i * i + 2], 0);
        memset(pieces[i], (int)i, 3 * (i * i + 1));
    }
    for (size_t i = 0; i < PT_COUNT(pieces); i++)
        assert_true(pieces[i][0] == i && pieces[i][3 * i * i + 2] == i);
    assert_string_equal(pt_arena_text(&arena, "abcdef", 3), "abc");
    pt_arena_free(&arena);
}

static void sizes_that_overflow_are_refused(void **state) {
    (void)state;
    pt_arena arena = {0};
    assert_null(pt_arena_alloc(&arena, SIZE_MAX / 2 + 1, 2));
    assert_null(pt_arena_alloc(&arena, SIZE_MAX, 1));
    pt_buffer buffer = {0};
    assert_ok(pt_buffer_printf(&buffer, "kept"));
    assert_error(pt_buffer_resize(&buffer, SIZE_MAX / 2 + 1, 2), PT_ENOMEM, "out of memory");
    assert_int_equal(buffer.size, 4);
    assert_string_equal(buffer.data, "kept");
    pt_buffer_free(&buffer);
}

static void a_buffer_keeps_its_contents_as_it_grows(void **state) {
    (void)state;
    pt_buffer buffer = {0};
    assert_ok(pt_buffer_resize(&buffer, 0, 8));
    assert_non_null(buffer.data);
    const uint64_t count = 400000; /* beyond a huge page */
    for (uint64_t i = 0; i < count; i++) assert_ok(pt_buffer_append(&buffer, &i, sizeof i));
    assert_int_equal((uintptr_t)buffer.data % PT_CACHE_LINE, 0);
    for (uint64_t i = 0; i < count; i++) assert_int_equal(((uint64_t *)buffer.data)[i], i);

    const void *memory = buffer.data;
    buffer.size = 0;
    assert_ok(pt_buffer_printf(&buffer, "%d+", 1));
    assert_ok(pt_buffer_printf(&buffer, "%s", "two"));
    assert_string_equal(buffer.data, "1+two");
    assert_ptr_equal(buffer.data, memory);
    pt_buffer_free(&buffer);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arena_memory_is_zeroed_aligned_and_separate),
        cmocka_unit_test(sizes_that_overflow_are_refused),
        cmocka_unit_test(a_buffer_keeps_its_contents_as_it_grows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
