/* The index against a plain search, over rows of very unequal length and queries from elsewhere. */
#include <math.h>
#include <stdatomic.h>

#include "sampler/random.h"
#include "tests/unit/check.h"
#include "trainer/search/vector_index.h"

#define DIM ((size_t)5)
#define ROWS ((size_t)4000)
#define LARGE 1000
#define WANTED 10

typedef struct {
    pt_vector_index *index;
    pt_likeness likeness;
    float rows[ROWS][DIM];
    bool is_removed[ROWS];
    size_t count;
    pt_random random;
} fixture;

static void draw(pt_random *random, float *row, double centre) {
    const double length = exp(2 * pt_random_unit(random));
    for (size_t j = 0; j < DIM; j++) row[j] = (float)(length * (pt_random_unit(random) - 0.5 + centre));
}

static void add(fixture *f, size_t count) {
    for (size_t i = 0; i < count; i++) draw(&f->random, f->rows[f->count + i], 0);
    assert_ok(pt_vector_index_add(f->index, f->rows[f->count], count));
    f->count += count;
    assert_int_equal(pt_vector_index_count(f->index), f->count);
}

static size_t link_rows(const fixture *f, size_t most) {
    size_t left = 0;
    assert_ok(pt_vector_index_link(f->index, most, NULL, &left));
    return left;
}

static fixture *make(pt_likeness likeness, size_t count) {
    fixture *f = calloc(1, sizeof *f);
    f->likeness = likeness;
    assert_ok(pt_vector_index_new(DIM, likeness, &f->index));
    pt_vector_index_set_large(f->index, LARGE);
    add(f, count);
    return f;
}

static void release(fixture *f) {
    pt_vector_index_free(f->index);
    free(f);
}

static float plain_score(const fixture *f, const float *query, size_t row) {
    double sum = 0;
    for (size_t j = 0; j < DIM; j++) {
        const double a = query[j], b = f->rows[row][j];
        sum += f->likeness == PT_BY_DISTANCE ? -(a - b) * (a - b) : a * b;
    }
    return (float)sum;
}

/* Each match must be allowed, in order and rightly scored. Gives the share of them that are among the best.
 */
static double recall_of(const fixture *f, const pt_vector_query *query) {
    static pt_match matches[ROWS];
    static bool is_allowed[ROWS];
    size_t found = 0, allowed = 0, better = 0;
    assert_ok(pt_vector_index_search(f->index, query, matches, &found));
    for (size_t row = 0; row < f->count; row++) is_allowed[row] = !f->is_removed[row];
    for (size_t i = 0; i < query->hidden_count; i++) is_allowed[query->hidden[i]] = false;
    for (size_t row = 0; row < f->count; row++) allowed += is_allowed[row];
    assert_int_equal(found, PT_MIN(query->count, allowed));
    if (!found) return 1;
    for (size_t i = 0; i < found; i++) {
        assert_true(is_allowed[matches[i].node]);
        is_allowed[matches[i].node] = false;
        const float score = plain_score(f, query->values, matches[i].node);
        assert_true(fabsf(matches[i].score - score) <= 1e-6F * (1 + fabsf(score)));
        assert_true(!i || matches[i].score <= matches[i - 1].score);
    }
    const float last = plain_score(f, query->values, matches[found - 1].node);
    for (size_t row = 0; row < f->count; row++)
        better += is_allowed[row] && plain_score(f, query->values, row) > last;
    return 1 - (double)PT_MIN(better, found) / (double)found;
}

/* Of new queries, which do not see their `hidden_count` best rows. */
static double mean_recall(fixture *f, size_t queries, size_t hidden_count) {
    static pt_match best[ROWS];
    static uint64_t hidden[ROWS];
    double sum = 0;
    for (size_t i = 0; i < queries; i++) {
        float values[DIM];
        draw(&f->random, values, 0.3);
        pt_vector_query query = {.values = values, .count = hidden_count, .hidden = hidden, .is_exact = true};
        size_t found = 0;
        assert_ok(pt_vector_index_search(f->index, &query, best, &found));
        for (size_t row = 0; found && row < f->count; row++)
            if (plain_score(f, values, row) >= best[found - 1].score) hidden[query.hidden_count++] = row;
        query.count = WANTED;
        query.is_exact = false;
        sum += recall_of(f, &query);
    }
    return sum / (double)queries;
}

static void calibrate(fixture *f) {
    assert_int_equal(link_rows(f, SIZE_MAX), 0);
    assert_true(mean_recall(f, PT_FIRST_AUDITS, 0) == 1);
    assert_true(pt_vector_index_effort(f->index).breadth > 0);
}

static uint64_t best_row(const fixture *f, const float *values) {
    pt_match match;
    size_t found = 0;
    assert_ok(pt_vector_index_search(f->index, &(pt_vector_query){values, .count = 1}, &match, &found));
    return match.node;
}

static void a_small_set_is_searched_exactly(void **state) {
    (void)state;
    for (pt_likeness likeness = PT_BY_DOT_PRODUCT; likeness <= PT_BY_DISTANCE; likeness++) {
        fixture *f = make(likeness, 0);
        const pt_vector_query all = {(float[DIM]){1, 2, 3}, .count = SIZE_MAX};
        assert_true(recall_of(f, &all) == 1);
        add(f, LARGE - 1);
        assert_int_equal(link_rows(f, 0), 0);
        assert_true(mean_recall(f, 20, 0) == 1 && mean_recall(f, 5, LARGE - 4) == 1 &&
                    recall_of(f, &all) == 1);
        release(f);
    }
}

static void scores_are_exact_and_ties_go_to_the_lower_row(void **state) {
    (void)state;
    enum { WIDE = 35 };
    /* In float32 the ones vanish beside the large values. */
    const float rows[4][WIDE] = {{[34] = 0.5F}, {1e8F, 1, [17] = -1e8F}, {[20] = 1}, {[3] = 0.25F}};
    float query[WIDE];
    for (size_t j = 0; j < WIDE; j++) query[j] = 1;
    pt_vector_index *index = NULL;
    pt_match match;
    size_t found = 0;
    assert_ok(pt_vector_index_new(WIDE, PT_BY_DOT_PRODUCT, &index));
    assert_ok(pt_vector_index_add(index, rows[0], 4));
    assert_ok(pt_vector_index_search(index, &(pt_vector_query){query, .count = 1}, &match, &found));
    assert_true(found == 1 && match.node == 1 && match.score == 1);
    pt_vector_index_free(index);
}

static void bad_values_change_nothing(void **state) {
    (void)state;
    fixture *f = make(PT_BY_DISTANCE, 20);
    const float bad[DIM] = {1, NAN};
    assert_error(pt_vector_index_add(f->index, bad, 1), PT_EDATA, "not finite");
    assert_error(pt_vector_index_replace(f->index, 3, (float[DIM]){INFINITY}), PT_EDATA, "not finite");
    assert_error(pt_vector_index_replace(f->index, 20, f->rows[0]), PT_ERANGE, "no row 20");
    assert_error(
        pt_vector_index_search(f->index, &(pt_vector_query){bad, .count = 1}, &(pt_match){0}, &(size_t){0}),
        PT_EDATA, "not finite");
    assert_true(recall_of(f, &(pt_vector_query){f->rows[3], .count = 30}) == 1);
    release(f);
}

static void a_large_set_keeps_its_recall_behind_hidden_and_removed_rows(void **state) {
    (void)state;
    for (pt_likeness likeness = PT_BY_DOT_PRODUCT; likeness <= PT_BY_DISTANCE; likeness++) {
        fixture *f = make(likeness, ROWS);
        assert_int_equal(link_rows(f, 300), ROWS - 300);
        assert_true(mean_recall(f, 5, 0) == 1);
        calibrate(f);
        assert_true(mean_recall(f, 100, 0) >= 0.95 && mean_recall(f, 50, 40) >= 0.95);
        assert_true(mean_recall(f, 5, 2000) == 1 && mean_recall(f, 2, ROWS - 3) == 1);
        for (size_t row = 0; row < ROWS; row += 2) {
            pt_vector_index_remove(f->index, row);
            f->is_removed[row] = true;
        }
        assert_true(mean_recall(f, 100, 0) >= 0.95);
        release(f);
    }
}

static void changed_rows_are_found_before_and_after_linking(void **state) {
    (void)state;
    fixture *f = make(PT_BY_DISTANCE, ROWS - 50);
    calibrate(f);
    for (size_t row = 0; row < f->count; row++) {
        f->rows[row][0] += row % 2 ? 1e-4F : 0;
        assert_ok(pt_vector_index_replace(f->index, row, f->rows[row]));
    }
    assert_int_equal(link_rows(f, 0), 0);
    add(f, 50);
    for (size_t row = 0; row < 50; row++) {
        for (size_t j = 0; j < DIM; j++) f->rows[row][j] = j ? -f->rows[row][j] : f->rows[row][j] + 1;
        assert_ok(pt_vector_index_replace(f->index, row, f->rows[row]));
        pt_vector_index_remove(f->index, row);
        assert_int_not_equal(best_row(f, f->rows[row]), row);
        assert_ok(pt_vector_index_replace(f->index, row, f->rows[row]));
    }
    assert_in_range(link_rows(f, 0), 95, 100);
    for (size_t round = 0; round < 2; round++) {
        for (size_t i = 0; i < 50; i++) {
            assert_int_equal(best_row(f, f->rows[i]), i);
            assert_int_equal(best_row(f, f->rows[ROWS - 1 - i]), ROWS - 1 - i);
        }
        assert_true(mean_recall(f, 50, 0) >= 0.95);
        assert_int_equal(link_rows(f, SIZE_MAX), 0);
    }
    release(f);
}

static void audits_begin_again_when_the_rows_are_others(void **state) {
    (void)state;
    fixture *f = make(PT_BY_DOT_PRODUCT, ROWS);
    calibrate(f);
    for (size_t row = 0; row < ROWS; row++) {
        draw(&f->random, f->rows[row], 0);
        assert_ok(pt_vector_index_replace(f->index, row, f->rows[row]));
    }
    assert_true(mean_recall(f, 5, 0) == 1);
    assert_int_equal(link_rows(f, SIZE_MAX), 0);
    assert_true(mean_recall(f, 1, 0) == 1 && !pt_vector_index_effort(f->index).breadth);
    assert_true(mean_recall(f, PT_FIRST_AUDITS - 1, 0) == 1 && mean_recall(f, 100, 0) >= 0.95);
    release(f);
}

static void walks_also_start_from_the_rows_that_most_queries_end_at(void **state) {
    (void)state;
    fixture *f = make(PT_BY_DOT_PRODUCT, ROWS);
    assert_ok(pt_vector_index_replace(f->index, 77, (float[DIM]){1000}));
    assert_int_equal(link_rows(f, SIZE_MAX), 0);
    size_t times = 0;
    for (size_t i = 0; i < PT_HNSW_LINKS; i++)
        times += pt_vector_index_set(f->index)->starts->lists[0].to[i] == 77;
    assert_int_equal(times, 1);
    release(f);
}

static void many_equal_rows_trap_no_search(void **state) {
    (void)state;
    fixture *f = make(PT_BY_DISTANCE, ROWS);
    for (size_t row = 6; row < ROWS; row += 2) {
        memcpy(f->rows[row], f->rows[row % 6], sizeof f->rows[row]);
        assert_ok(pt_vector_index_replace(f->index, row, f->rows[row]));
    }
    calibrate(f);
    assert_true(mean_recall(f, 100, 0) >= 0.95);
    release(f);
}

static void a_scan_is_chosen_where_no_walk_does_better(void **state) {
    (void)state;
    static const struct {
        float recall, cost;
        size_t audits, breadth;
    } cases[] = {{1, 0.1F, PT_FIRST_AUDITS, 32},
                 {1, 0.1F, PT_FIRST_AUDITS - 1, 0},
                 {0.94F, 0.1F, PT_KEPT_AUDITS + 9, 0},
                 {1, 1.5F, PT_FIRST_AUDITS, 0}};
    for (size_t c = 0; c < PT_COUNT(cases); c++) {
        static pt_calibration calibration;
        pt_audit audit = {.recalls = {0.5F, 0.9F}};
        for (size_t step = 2; step < PT_BREADTHS; step++) {
            audit.recalls[step] = cases[c].recall;
            audit.costs[step] = cases[c].cost;
        }
        for (calibration.count = 0; calibration.count < cases[c].audits;)
            pt_calibration_add(&calibration, &audit);
        assert_int_equal(pt_calibration_effort(&calibration).breadth, cases[c].breadth);
    }
}

typedef struct {
    const pt_vector_index *index;
    atomic_bool is_over;
    atomic_size_t searches, faults;
} readers;

/* The query is the first axis, and a row's first value is always its number: so a score names its row. */
static void *keep_searching(void *context) {
    readers *all = context;
    for (; !all->is_over; all->searches++) {
        pt_match matches[WANTED];
        size_t found = 0;
        pontis_error *err = pt_vector_index_search(
            all->index, &(pt_vector_query){(float[DIM]){1}, .count = WANTED}, matches, &found);
        all->faults += err || found != WANTED;
        for (size_t i = 0; i < found; i++)
            all->faults += matches[i].score != (float)matches[i].node / 1024 ||
                           (i && matches[i].node >= matches[i - 1].node);
        pt_error_free(err);
    }
    return NULL;
}

static void searches_go_on_beside_changes(void **state) {
    (void)state;
    fixture *f = make(PT_BY_DOT_PRODUCT, 0);
    readers all = {.index = f->index};
    pthread_t threads[2];
    pt_pool *pool = NULL;
    assert_ok(pt_pool_new(2, &pool));
    for (size_t row = 0; row < ROWS || all.searches < (size_t)4 * PT_FIRST_AUDITS; row++) {
        const size_t changed = row < ROWS ? row : pt_random_below(&f->random, ROWS), other = changed / 2;
        draw(&f->random, f->rows[changed], 0);
        f->rows[changed][0] = (float)changed / 1024;
        assert_ok(row < ROWS ? pt_vector_index_add(f->index, f->rows[row], 1)
                             : pt_vector_index_replace(f->index, changed, f->rows[changed]));
        for (size_t i = 0; row == 100 && i < PT_COUNT(threads); i++)
            assert_ok(pt_thread_start(&threads[i], keep_searching, &all));
        if (row % 50) continue;
        pt_vector_index_remove(f->index, other);
        f->rows[other][1] += 2;
        assert_ok(pt_vector_index_replace(f->index, other, f->rows[other]));
        assert_ok(pt_vector_index_link(f->index, 200, pool, &(size_t){0}));
    }
    all.is_over = true;
    for (size_t i = 0; i < PT_COUNT(threads); i++) pthread_join(threads[i], NULL);
    assert_int_equal(all.faults, 0);
    f->count = ROWS;
    assert_true(mean_recall(f, 50, 0) >= 0.95);
    pt_pool_free(pool);
    release(f);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_small_set_is_searched_exactly),
        cmocka_unit_test(scores_are_exact_and_ties_go_to_the_lower_row),
        cmocka_unit_test(bad_values_change_nothing),
        cmocka_unit_test(a_large_set_keeps_its_recall_behind_hidden_and_removed_rows),
        cmocka_unit_test(changed_rows_are_found_before_and_after_linking),
        cmocka_unit_test(audits_begin_again_when_the_rows_are_others),
        cmocka_unit_test(walks_also_start_from_the_rows_that_most_queries_end_at),
        cmocka_unit_test(many_equal_rows_trap_no_search),
        cmocka_unit_test(a_scan_is_chosen_where_no_walk_does_better),
        cmocka_unit_test(searches_go_on_beside_changes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
