/* A pool of threads that runs queued tasks and parallel loops. A loop's caller works on it too, so a loop
 * ends even when all of the pool's threads are busy. */
#pragma once

#include <pthread.h>
#include <signal.h>

#include "common/base/error.h"

typedef struct pt_pool pt_pool;

/* Embed one in the work's own struct. It must stay alive until `run` is called or it is withdrawn. */
typedef struct pt_pool_job {
    void (*run)(void *context);
    void *context;
    struct pt_pool_job *next;
} pt_pool_job;

/* The CPUs that this process may run on. */
size_t pt_cpu_count(void);

/* Signals belong to the program's own threads. A new thread inherits the mask of the one that starts it, so
 * any call that may start one goes between these two. The first returns the mask to restore. */
static inline sigset_t pt_block_signals(void) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    return before;
}

static inline void pt_restore_signals(const sigset_t *mask) {
    pthread_sigmask(SIG_SETMASK, mask, NULL);
}

/* Starts a thread that receives no signals. */
pontis_error *pt_thread_start(pthread_t *thread, void *(*run)(void *), void *context);

/* `threads` 0 means one per CPU. */
pontis_error *pt_pool_new(size_t threads, pt_pool **out);
/* Runs what is queued first. */
void pt_pool_free(pt_pool *pool);
size_t pt_pool_threads(const pt_pool *pool);
/* Inside a task: which of its pool's threads runs it, from 0. */
size_t pt_pool_thread_number(void);

/* Tasks start in the order given. */
void pt_pool_submit(pt_pool *pool, pt_pool_job *task);
/* True if the task had not started, and now never will. */
bool pt_pool_withdraw(pt_pool *pool, pt_pool_job *task);

/* Calls body(context, index, lane) for each index below `count` and waits, on at most pt_pool_threads()
 * threads, the caller among them. Calls that overlap have different lanes, all below pt_pool_threads(), so a
 * lane can own scratch memory. A NULL pool is one thread. Loops may nest. */
void pt_parallel_for(pt_pool *pool, size_t count, void (*body)(void *context, size_t index, size_t lane),
                     void *context);
/* The same, for steps that can fail. No step starts after a failure or a stop signal, and the error is that
 * of the lowest index, so it does not depend on the threads. */
typedef pontis_error *pt_step(void *context, size_t index, size_t lane);
pontis_error *pt_try_each(pt_pool *pool, size_t count, pt_step *step, void *context);
