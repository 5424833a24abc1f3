/* A job on the graph's threads, and the wait for it. */
#pragma once

#include "client/core/graph.h"

struct pontis_future {
    pontis_graph *graph;
    pontis_job job;
    void *context;
    pt_pool_job task;
    pthread_mutex_t lock;
    pthread_cond_t ended;
    bool running;
    pontis_error *err;
};

/* For a future that is part of another struct. It may be started any number of times. */
void pt_future_init(pontis_future *future, pontis_graph *graph, pontis_job job, void *context);
void pt_future_start(pontis_future *future);
/* Waits for the job, if it was started, and takes its error. */
pontis_error *pt_future_wait(pontis_future *future);
/* Drops a job that is still queued, and waits for one that is not. */
void pt_future_release(pontis_future *future);
