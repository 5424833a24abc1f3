#include <sched.h>
#include <stdatomic.h>

#include "common/base/clock.h"
#include "common/base/pool.h"
#include "tests/unit/check.h"

#define THREADS 4
#define SIDE 60

typedef struct {
    pt_pool *pool;
    atomic_int visits[SIDE], lane_users[THREADS], faults;
    bool nests;
} loop;

static bool runs_rightly(pt_pool *pool, bool nests);

static void visit(void *context, size_t index, size_t lane) {
    loop *shared = context;
    shared->faults += lane >= pt_pool_threads(shared->pool) || shared->lane_users[lane]++;
    shared->visits[index]++;
    if (shared->nests) shared->faults += !runs_rightly(shared->pool, false);
    sched_yield();
    shared->lane_users[lane]--;
}

static bool runs_rightly(pt_pool *pool, bool nests) {
    loop shared = {.pool = pool, .nests = nests};
    pt_parallel_for(pool, SIDE, visit, &shared);
    for (size_t i = 0; i < SIDE; i++) shared.faults += shared.visits[i] != 1;
    return !shared.faults;
}

static void nested_loops_visit_each_index_once_on_a_lane_of_its_own(void **state) {
    (void)state;
    assert_true(runs_rightly(NULL, true));
    for (size_t threads = 1; threads <= THREADS; threads++) {
        pt_pool *pool = NULL;
        assert_ok(pt_pool_new(threads, &pool));
        assert_true(runs_rightly(pool, true));
        pt_pool_free(pool);
    }
}

static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
static char order[8];

static void note_letter(void *letter) {
    pthread_mutex_lock(&gate);
    order[strlen(order)] = *(char *)letter;
    pthread_mutex_unlock(&gate);
}

static void tasks_run_in_order_unless_withdrawn(void **state) {
    (void)state;
    char letters[] = "abcd";
    pt_pool_job tasks[4];
    for (size_t i = 0; i < PT_COUNT(tasks); i++)
        tasks[i] = (pt_pool_job){note_letter, .context = letters + i};
    pt_pool *pool = NULL;
    assert_ok(pt_pool_new(1, &pool));
    pthread_mutex_lock(&gate); /* the one thread gets no further than the first task */
    for (size_t i = 0; i < 3; i++) pt_pool_submit(pool, &tasks[i]);
    assert_true(pt_pool_withdraw(pool, &tasks[2]));
    assert_false(pt_pool_withdraw(pool, &tasks[2]));
    pt_pool_submit(pool, &tasks[3]);
    pthread_mutex_unlock(&gate);
    pt_pool_free(pool);
    assert_string_equal(order, "abd");
}

static void a_wait_ends_at_its_deadline(void **state) {
    (void)state;
    static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    const double deadline = pt_now() + 0.02;
    pthread_mutex_lock(&gate);
    while (pt_wait_until(&never, &gate, deadline)) {
    }
    assert_false(pt_wait_until(&never, &gate, -1));
    pthread_mutex_unlock(&gate);
    assert_true(pt_now() >= deadline - 1e-6);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nested_loops_visit_each_index_once_on_a_lane_of_its_own),
        cmocka_unit_test(tasks_run_in_order_unless_withdrawn),
        cmocka_unit_test(a_wait_ends_at_its_deadline),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
