#include "client/core/future.h"

#include "common/base/clock.h"

/* Whether this thread is running a job, and so is one that others may be waiting for. */
static _Thread_local bool inside_job;

static void run_job(void *context) {
    pontis_future *future = context;
    const bool nested = inside_job;
    inside_job = true;
    pontis_error *err = future->job(future->graph, future->context);
    inside_job = nested;
    pthread_mutex_lock(&future->lock);
    future->err = err;
    future->running = false;
    pthread_cond_broadcast(&future->ended);
    pthread_mutex_unlock(&future->lock);
}

void pt_future_init(pontis_future *future, pontis_graph *graph, pontis_job job, void *context) {
    *future = (pontis_future){
        .graph = graph, .job = job, .context = context, .task = {.run = run_job, .context = future}};
    pthread_mutex_init(&future->lock, NULL);
    pthread_cond_init(&future->ended, NULL);
}

void pt_future_start(pontis_future *future) {
    future->running = true;
    pt_pool_submit(future->graph->pool, &future->task);
}

/* If every thread of the pool waited for a queued job, none would ever run it. */
static void run_here_if_needed(pontis_future *future) {
    if (inside_job && pt_pool_withdraw(future->graph->pool, &future->task)) run_job(future);
}

pontis_error *pt_future_wait(pontis_future *future) {
    run_here_if_needed(future);
    pthread_mutex_lock(&future->lock);
    while (future->running) pthread_cond_wait(&future->ended, &future->lock);
    pontis_error *err = future->err;
    future->err = NULL;
    pthread_mutex_unlock(&future->lock);
    return err;
}

void pt_future_release(pontis_future *future) {
    if (!pt_pool_withdraw(future->graph->pool, &future->task)) pt_error_free(pt_future_wait(future));
    pthread_cond_destroy(&future->ended);
    pthread_mutex_destroy(&future->lock);
}

pontis_error *pontis_future_start(pontis_graph *graph, pontis_job job, void *context, pontis_future **out) {
    *out = NULL;
    pontis_error *err = job ? pt_graph_check(graph) : PT_ERROR(PT_EINVAL, "the job is NULL");
    if (err) return err;
    *out = malloc(sizeof **out);
    if (!*out) return pt_out_of_memory();
    pt_future_init(*out, graph, job, context);
    pt_future_start(*out);
    return NULL;
}

int pontis_future_ready(pontis_future *future, double seconds) {
    const double deadline = pt_now() + seconds;
    run_here_if_needed(future);
    pthread_mutex_lock(&future->lock);
    while (future->running && pt_wait_until(&future->ended, &future->lock, deadline)) continue;
    const bool ready = !future->running;
    pthread_mutex_unlock(&future->lock);
    return ready;
}

pontis_error *pontis_future_finish(pontis_future *future) {
    if (!future) return NULL;
    pontis_error *err = pt_graph_check(future->graph);
    if (err) return err;
    err = pt_future_wait(future);
    pt_future_release(future);
    free(future);
    return err;
}
