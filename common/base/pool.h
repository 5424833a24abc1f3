/* Threads that run queued tasks, and loops shared among them. */
#pragma once

#include <pthread.h>

#include "common/base/error.h"

typedef struct pt_pool pt_pool;

/* Embed one in the work's own struct. It must stay alive until `run` is called or it is withdrawn. */
typedef struct pt_task {
    void (*run)(void *context);
    void *context;
    struct pt_task *next;
} pt_task;

/* The CPUs that this process may run on. */
size_t pt_cpu_count(void);

/* Starts a thread that receives no signals: those belong to the program's own threads. */
pontis_error *pt_thread_start(pthread_t *thread, void *(*run)(void *), void *context);

/* `threads` 0 means one per CPU. */
pontis_error *pt_pool_new(size_t threads, pt_pool **out);
/* Runs what is queued first. */
void pt_pool_free(pt_pool *pool);
size_t pt_pool_threads(const pt_pool *pool);
/* Inside a task: which of its pool's threads runs it, from 0. */
size_t pt_pool_thread_number(void);

/* Tasks start in the order given. */
void pt_pool_submit(pt_pool *pool, pt_task *task);
/* True if the task had not started, and now never will. */
bool pt_pool_withdraw(pt_pool *pool, pt_task *task);

/* Calls body(context, index, lane) for each index below `count` and waits, on at most pt_pool_threads()
 * threads, the caller among them. Calls that overlap have different lanes, all below pt_pool_threads(), so
 * a lane can own scratch memory. A NULL pool is one thread. Loops may nest. */
void pt_parallel_for(pt_pool *pool, size_t count, void (*body)(void *context, size_t index, size_t lane),
                     void *context);
