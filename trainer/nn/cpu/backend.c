/* The CPU as a back end. Its memory is the host's, so nothing is copied on the way in or out. */
#include "trainer/nn/cpu/ops.h"
#include "trainer/nn/cpu/sparse_product.h"

static void begin(pt_tape *tape) {
    pt_step_memory_reset(&tape->memory);
}

#define OP(name, ...) .name = pt_cpu_##name,
const pt_backend pt_cpu_backend = {.begin = begin,
                                   .allocate = pt_tape_alloc,
                                   .add_gradient = pt_cpu_add_gradient,
                                   .finish_gradient = pt_cpu_finish_gradient,
                                   .skips_zeros_of = pt_is_mostly_zero,
                                   .aggregate_later = pt_cpu_aggregate_later,
                                   .stack = pt_cpu_stack,
                                   PT_OPS(OP)};
