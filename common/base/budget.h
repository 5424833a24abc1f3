/* Limits the work of one thread on a request. The budget is spent once its CPU time is used, or the caller
 * has left, and then it stays so. */
#pragma once

#include <stdatomic.h>

#include "common/base/base.h"

typedef struct {
    const atomic_bool *abandoned; /* set by another thread */
    double cpu_deadline;
    double next_check; /* the CPU clock is a system call, and cannot have run out before this time */
    bool is_spent;
} pt_budget;

/* For the calling thread, from now. */
pt_budget pt_budget_start(double cpu_seconds, const atomic_bool *abandoned);
/* Takes a few nanoseconds. A NULL budget is never spent. */
bool pt_budget_check(pt_budget *budget);
