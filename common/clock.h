/* Time in seconds, and waits that end at a deadline. */
#pragma once

#include <pthread.h>

#include "common/base.h"

/* Monotonic: for durations and deadlines. */
double pt_now(void);
/* Microseconds since 1970. */
int64_t pt_wall_micros(void);
void pt_sleep(double seconds);
/* Waits for a signal on `cond`; false once the deadline has passed. */
bool pt_wait_until(pthread_cond_t *cond, pthread_mutex_t *mutex, double deadline);
