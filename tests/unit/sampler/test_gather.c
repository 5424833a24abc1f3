#include "sampler/gather.h"
#include "tests/unit/check.h"

static void rows_arrive_whole_at_any_width_and_alignment(void **state) {
    (void)state;
    enum { ROWS = 101, MAX_WIDTH = 80 };
    static uint32_t table[ROWS][MAX_WIDTH], matrix[ROWS * MAX_WIDTH + 2];
    const void *sources[ROWS];
    for (size_t row = 0; row < ROWS; row++) {
        for (size_t i = 0; i < MAX_WIDTH; i++) table[row][i] = (uint32_t)(row * MAX_WIDTH + i + 1);
        sources[row] = table[row * 4 % ROWS];
    }
    for (size_t streamed = 0; streamed < 2; streamed++)
        for (size_t width = 1; width <= MAX_WIDTH; width++) {
            memset(matrix, 0, sizeof matrix);
            pt_gather_rows(matrix + 1, sources, ROWS, 4 * width, streamed ? SIZE_MAX : 0);
            for (size_t row = 0; row < ROWS; row++)
                assert_memory_equal(matrix + 1 + row * width, sources[row], 4 * width);
            assert_true(!matrix[0] && !matrix[1 + ROWS * width]);
        }
}

static void halves_are_widened_on_the_way(void **state) {
    (void)state;
    enum { ROWS = 70, MAX_WIDTH = 1030 };
    static const size_t widths[] = {1, 7, 16, 100, 1024, MAX_WIDTH};
    static float values[ROWS + MAX_WIDTH], matrix[ROWS * MAX_WIDTH + 2];
    static uint16_t halves[PT_COUNT(values)];
    const void *sources[ROWS];
    for (size_t i = 0; i < PT_COUNT(values); i++) values[i] = (float)(i % 251 + 1);
    for (size_t row = 0; row < ROWS; row++) sources[row] = halves + row * 3 % ROWS;
    for (size_t way = 0; way < 4 * PT_COUNT(widths); way++) {
        const pt_float_type type = way % 2 ? PT_F16 : PT_BF16;
        const size_t width = widths[way / 4];
        assert_int_equal(pt_narrow(halves, values, type, PT_COUNT(values)), PT_COUNT(values));
        memset(matrix, 0, sizeof matrix);
        pt_gather_floats(matrix + 1, sources, ROWS, type, width, way & 2 ? SIZE_MAX : 0);
        for (size_t row = 0; row < ROWS; row++)
            assert_memory_equal(matrix + 1 + row * width, values + row * 3 % ROWS, width * sizeof(float));
        assert_true(matrix[0] == 0 && matrix[1 + ROWS * width] == 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(rows_arrive_whole_at_any_width_and_alignment),
                                       cmocka_unit_test(halves_are_widened_on_the_way)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
