#include "common/base/clock.h"

#include <errno.h>
#include <sched.h>

static struct timespec to_timespec(double seconds) {
    const double bounded = PT_MIN(PT_MAX(seconds, 0.0), 1e15);
    const time_t whole = (time_t)bounded;
    return (struct timespec){whole, (long)((bounded - (double)whole) * 1e9)};
}

#define SECONDS_OF_YIELDING 0.002
#define NAP_SECONDS 0.0001

double pt_now(void) {
    return pt_seconds_on(CLOCK_MONOTONIC);
}

int64_t pt_wall_micros(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

void pt_sleep(double seconds) {
    const struct timespec span = to_timespec(seconds);
    nanosleep(&span, NULL);
}

bool pt_wait_until(pthread_cond_t *cond, pthread_mutex_t *mutex, double deadline) {
    const struct timespec until = to_timespec(deadline);
    return pthread_cond_clockwait(cond, mutex, CLOCK_MONOTONIC, &until) != ETIMEDOUT;
}

bool pt_poll_again(double started, double timeout) {
    const double waited = pt_now() - started;
    if (waited < SECONDS_OF_YIELDING)
        sched_yield();
    else
        pt_sleep(NAP_SECONDS);
    return waited <= timeout;
}
