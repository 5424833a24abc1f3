#include "common/base/pool.h"

#include <sched.h>
#include <stdatomic.h>

#include "common/base/stop.h"

struct pt_pool {
    pthread_mutex_t lock;
    pthread_cond_t work_arrived, helper_left;
    pt_pool_job *first, **last;
    bool stopping;
    size_t thread_count, threads_numbered;
    pthread_t threads[];
};

static _Thread_local size_t thread_number;

size_t pt_cpu_count(void) {
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) ? 1 : (size_t)CPU_COUNT(&allowed);
}

pontis_error *pt_thread_start(pthread_t *thread, void *(*run)(void *), void *context) {
    const sigset_t mask = pt_block_signals();
    const int failure = pthread_create(thread, NULL, run, context);
    pt_restore_signals(&mask);
    return failure ? PT_OS_ERROR(failure, "start a thread") : NULL;
}

static void unlink_task(pt_pool *pool, pt_pool_job **link) {
    *link = (*link)->next;
    if (!*link) pool->last = link;
}

static void *work(void *context) {
    pt_pool *pool = context;
    pthread_mutex_lock(&pool->lock);
    thread_number = pool->threads_numbered++;
    while (pool->first || !pool->stopping) {
        if (!pool->first) {
            pthread_cond_wait(&pool->work_arrived, &pool->lock);
            continue;
        }
        const pt_pool_job task = *pool->first;
        unlink_task(pool, &pool->first);
        pthread_mutex_unlock(&pool->lock);
        task.run(task.context);
        pthread_mutex_lock(&pool->lock);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

pontis_error *pt_pool_new(size_t threads, pt_pool **out) {
    *out = NULL;
    if (!threads) threads = pt_cpu_count();
    pt_pool *pool = calloc(1, sizeof *pool + threads * sizeof(pthread_t));
    if (!pool) return pt_out_of_memory();
    *pool = (pt_pool){.lock = PTHREAD_MUTEX_INITIALIZER,
                      .work_arrived = PTHREAD_COND_INITIALIZER,
                      .helper_left = PTHREAD_COND_INITIALIZER,
                      .last = &pool->first};
    for (; pool->thread_count < threads; pool->thread_count++) {
        pontis_error *err = pt_thread_start(&pool->threads[pool->thread_count], work, pool);
        if (err) {
            pt_pool_free(pool);
            return err;
        }
    }
    *out = pool;
    return NULL;
}

void pt_pool_free(pt_pool *pool) {
    if (!pool) return;
    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->work_arrived);
    pthread_mutex_unlock(&pool->lock);
    for (size_t i = 0; i < pool->thread_count; i++) pthread_join(pool->threads[i], NULL);
    free(pool);
}

size_t pt_pool_threads(const pt_pool *pool) {
    return pool ? pool->thread_count : 1;
}

size_t pt_pool_thread_number(void) {
    return thread_number;
}

void pt_pool_submit(pt_pool *pool, pt_pool_job *task) {
    task->next = NULL;
    pthread_mutex_lock(&pool->lock);
    *pool->last = task;
    pool->last = &task->next;
    pthread_cond_signal(&pool->work_arrived);
    pthread_mutex_unlock(&pool->lock);
}

bool pt_pool_withdraw(pt_pool *pool, pt_pool_job *task) {
    pthread_mutex_lock(&pool->lock);
    pt_pool_job **link = &pool->first;
    while (*link && *link != task) link = &(*link)->next;
    const bool queued = *link != NULL;
    if (queued) unlink_task(pool, link);
    pthread_mutex_unlock(&pool->lock);
    return queued;
}

#define MAX_HELPERS 255

typedef struct {
    pt_pool *pool;
    void (*body)(void *context, size_t index, size_t lane);
    void *context;
    size_t count;
    atomic_size_t next_index, next_lane;
    size_t helpers_done; /* under the pool's lock */
} shared_loop;

static void take_indices(shared_loop *loop) {
    const size_t lane = loop->next_lane++;
    for (size_t index = loop->next_index++; index < loop->count; index = loop->next_index++)
        loop->body(loop->context, index, lane);
}

static void help(void *context) {
    shared_loop *loop = context;
    pt_pool *pool = loop->pool;
    take_indices(loop);
    pthread_mutex_lock(&pool->lock);
    loop->helpers_done++;
    pthread_cond_broadcast(&pool->helper_left);
    pthread_mutex_unlock(&pool->lock);
}

void pt_parallel_for(pt_pool *pool, size_t count, void (*body)(void *context, size_t index, size_t lane),
                     void *context) {
    shared_loop loop = {.pool = pool, .body = body, .context = context, .count = count};
    const size_t lanes = PT_MIN(pt_pool_threads(pool), count);
    if (lanes < 2) {
        take_indices(&loop);
        return;
    }
    pt_pool_job helpers[MAX_HELPERS];
    const size_t asked = PT_MIN(lanes - 1, MAX_HELPERS);
    for (size_t i = 0; i < asked; i++) {
        helpers[i] = (pt_pool_job){.run = help, .context = &loop};
        pt_pool_submit(pool, &helpers[i]);
    }
    take_indices(&loop);
    /* Never wait for a helper that is still queued: its thread may be waiting for us. */
    size_t started = 0;
    for (size_t i = 0; i < asked; i++) started += !pt_pool_withdraw(pool, &helpers[i]);
    pthread_mutex_lock(&pool->lock);
    while (loop.helpers_done < started) pthread_cond_wait(&pool->helper_left, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
}

typedef struct {
    pt_step *step;
    void *context;
    pthread_mutex_t lock;
    atomic_size_t failed_index;
    pontis_error *failure;
} fallible_loop;

static void try_one(void *context, size_t index, size_t lane) {
    fallible_loop *loop = context;
    if (index > loop->failed_index) return;
    pontis_error *err = pt_check_stop();
    if (!err) err = loop->step(loop->context, index, lane);
    if (!err) return;
    pthread_mutex_lock(&loop->lock);
    if (index < loop->failed_index) {
        loop->failed_index = index;
        loop->failure = pt_error_first(err, loop->failure);
    } else {
        pt_error_free(err);
    }
    pthread_mutex_unlock(&loop->lock);
}

pontis_error *pt_try_each(pt_pool *pool, size_t count, pt_step *step, void *context) {
    fallible_loop loop = {
        .step = step, .context = context, .lock = PTHREAD_MUTEX_INITIALIZER, .failed_index = SIZE_MAX};
    pt_parallel_for(pool, count, try_one, &loop);
    return loop.failure;
}
