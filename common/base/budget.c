#include "common/base/budget.h"

#include "common/base/clock.h"

pt_budget pt_budget_start(double cpu_seconds, const atomic_bool *abandoned) {
    return (pt_budget){.abandoned = abandoned,
                       .cpu_deadline = pt_seconds_on(CLOCK_THREAD_CPUTIME_ID) + cpu_seconds,
                       .next_check = pt_seconds_on(CLOCK_MONOTONIC_COARSE) + cpu_seconds};
}

bool pt_budget_check(pt_budget *budget) {
    if (!budget) return false;
    budget->is_spent |= atomic_load_explicit(budget->abandoned, memory_order_relaxed);
    const double now = pt_seconds_on(CLOCK_MONOTONIC_COARSE);
    if (budget->is_spent || now < budget->next_check) return budget->is_spent;
    const double left = budget->cpu_deadline - pt_seconds_on(CLOCK_THREAD_CPUTIME_ID);
    budget->next_check = now + left;
    return budget->is_spent = left <= 0;
}
