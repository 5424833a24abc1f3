#include "sampler/pick_lanes.h"
#include "tests/unit/check.h"

#define LONGEST 300

static void fill(pt_lanes *lanes, pt_random *random, uint32_t longest) {
    for (size_t lane = 0; lane < PT_PICK_LANES; lane++) {
        lanes->streams[lane] = (pt_random){pt_random_bits(random)};
        lanes->sizes[lane] = (uint32_t)pt_random_below(random, lane % 2 ? longest : 40);
    }
}

static void assert_picks(const pt_lanes *lanes, size_t lane, const uint64_t *picks, size_t count) {
    assert_int_equal(lanes->counts[lane], count);
    for (size_t i = 0; i < count; i++) assert_int_equal(lanes->picks[i][lane], picks[i]);
}

static void uniform_picks_are_those_of_one_row(void **state) {
    (void)state;
    pt_random random = {1};
    pt_lanes lanes;
    for (uint32_t fanout = 1; fanout <= PT_MAX_LANE_PICKS; fanout++) {
        fill(&lanes, &random, fanout % 2 ? LONGEST : PT_MAX_LANE_ROW);
        pt_pick_lanes(&lanes, fanout);
        for (size_t lane = 0; lane < PT_PICK_LANES; lane++) {
            uint64_t picks[PT_MAX_LANE_PICKS];
            for (size_t i = 0; i < fanout; i++) picks[i] = i;
            if (lanes.sizes[lane] > fanout)
                pt_pick_few(&lanes.streams[lane], lanes.sizes[lane], fanout, picks);
            assert_picks(&lanes, lane, picks, PT_MIN(fanout, lanes.sizes[lane]));
        }
    }
}

static void picks_by_weight_are_those_of_one_row(void **state) {
    (void)state;
    pt_random random = {2};
    pt_lanes lanes;
    pt_buffer scratch = {0};
    pt_backlog backlog = {0};
    float weights[LONGEST + PT_PICK_LANES + 1];
    double sums[LONGEST];
    size_t compared = 0;
    for (size_t i = 0; i < PT_COUNT(weights); i++) weights[i] = i % 7 ? (float)pt_random_unit(&random) : 0;
    const pt_weight_tree tree = pt_weight_tree_build(weights, sums, PT_COUNT(weights));
    for (uint32_t fanout = 1; fanout <= PT_MAX_LANE_PICKS; fanout++) {
        fill(&lanes, &random, LONGEST);
        for (size_t lane = 0; lane < PT_PICK_LANES; lane++)
            pt_lane_set_weights(&lanes, lane, &tree.weights, lane, 1);
        pt_backlog_add(&backlog, weights, weights + fanout);
        pt_pick_lanes_by_weight(&lanes, fanout, &backlog);
        assert_int_equal(backlog.count, 0);
        for (size_t lane = 0; lane < PT_PICK_LANES; lane++) {
            if (lanes.counts[lane] == PT_NOT_PICKED) continue;
            const pt_span span = {.begin = lane, .end = lane + lanes.sizes[lane]};
            const pt_row row = {.spans = &span, .span_count = 1, .size = lanes.sizes[lane], .heaviest = 1};
            uint64_t picks[PT_MAX_LANE_PICKS];
            size_t count = fanout;
            assert_ok(pt_pick_weighted_distinct(&lanes.streams[lane], &row, &tree, &scratch, &count, picks));
            assert_picks(&lanes, lane, picks, count);
            compared++;
        }
    }
    assert_true(compared > PT_MAX_LANE_PICKS * PT_PICK_LANES * 3 / 4);
    pt_buffer_free(&scratch);
}

static void the_backlog_lists_each_line_and_never_overflows(void **state) {
    (void)state;
    static _Alignas(PT_CACHE_LINE) const char lines[PT_BACKLOG_LINES][PT_CACHE_LINE];
    pt_backlog backlog = {0};
    pt_backlog_add(&backlog, lines[0], &lines[0][PT_CACHE_LINE - 1]);
    pt_backlog_add(&backlog, &lines[1][PT_CACHE_LINE - 1], lines[2]);
    assert_int_equal(backlog.count, 3);
    for (size_t i = 0; i < 3; i++)
        assert_int_equal((backlog.addresses[i] - (uintptr_t)lines) / PT_CACHE_LINE, i);
    pt_backlog_issue(&backlog, 4);
    assert_int_equal(backlog.issued, 3);
    for (size_t i = 0; i < PT_BACKLOG_SIZE; i++) {
        pt_backlog_add(&backlog, lines[0], lines[i % PT_BACKLOG_LINES]);
        assert_true(backlog.count + PT_BACKLOG_LINES <= PT_BACKLOG_SIZE);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(uniform_picks_are_those_of_one_row),
        cmocka_unit_test(picks_by_weight_are_those_of_one_row),
        cmocka_unit_test(the_backlog_lists_each_line_and_never_overflows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
