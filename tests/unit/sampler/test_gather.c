#include "sampler/gather.h"
#include "tests/unit/check.h"

static void rows_arrive_whole_at_any_width_and_alignment(void **state) {
    (void)state;
    enum { ROWS = 9, MAX_WIDTH = 80 };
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

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(rows_arrive_whole_at_any_width_and_alignment)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
