/* Time in seconds, and waits that end at a deadline. */
#pragma once

#include <pthread.h>
#include <time.h>

#include "common/base/base.h"

static inline double pt_seconds_on(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* Monotonic: for durations and deadlines. */
double pt_now(void);
/* Microseconds since 1970. */
int64_t pt_wall_micros(void);
void pt_sleep(double seconds);
/* For a loop that polls for what is usually quick: yields to other threads, and later sleeps. False once
 * `timeout` seconds have passed since `started`. */
bool pt_poll_again(double started, double timeout);
/* Waits for a signal on `cond`; false once the deadline has passed. */
bool pt_wait_until(pthread_cond_t *cond, pthread_mutex_t *mutex, double deadline);
