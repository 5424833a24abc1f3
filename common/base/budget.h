/* How long one thread may go on with a request: until its CPU time is used, or nobody wants the answer. */
#pragma once

#include <stdatomic.h>

#include "common/base/base.h"

typedef struct {
    const atomic_bool *abandoned; /* set by another thread */
    double cpu_deadline;
    double next_look; /* the CPU clock is a system call, and cannot have run out before this time */
    bool is_spent;
} pt_budget;

/* For the calling thread, from now. */
pt_budget pt_budget_start(double cpu_seconds, const atomic_bool *abandoned);
/* Takes a few nanoseconds. A NULL budget is never spent. */
bool pt_budget_check(pt_budget *budget);
