/* The variables seam: who owns the learned state and runs the optimizer. Above it, a step is one pull, the
 * arithmetic on the process's own pt_weights, and one push. */
#pragma once

#include "common/pool.h"
#include "trainer/nn/optimizer.h"
#include "trainer/variables/weights.h"

/* An implementation puts this first in its own struct. */
typedef struct pt_variables pt_variables;
struct pt_variables {
    /* Brings the weights' values up to date. */
    pontis_error *(*pull)(pt_variables *variables);
    /* Takes the weights' gradient, which is a sum over `examples` and not a mean, so that the gradients of
     * unequal or empty batches can simply be added. Leaves it zero. */
    pontis_error *(*push)(pt_variables *variables, uint64_t examples);
    void (*free)(pt_variables *variables);
};

/* Variables in this process: a push updates `weights` in place. It and `pool` are borrowed. */
pontis_error *pt_local_variables_new(pt_weights *weights, const pt_optimizer *optimizer, pt_pool *pool,
                                     pt_variables **out);
