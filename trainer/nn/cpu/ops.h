/* The CPU's ops. Each has a struct of what its backward pass needs, which the tape keeps, and a forward and a
 * backward kernel over tiles of rows (tiles.h). slice.c is the shortest example. A "slope" is a derivative
 * that the forward pass computes along the way, and keeps for the backward pass. */
#pragma once

#include <math.h>

#include "trainer/nn/backend.h"
#include "trainer/nn/cpu/exponential.h"
#include "trainer/nn/cpu/gradients.h"
#include "trainer/nn/cpu/vector.h"

#define PT_DECLARE_CPU_OP(name, ...) pt_tensor *pt_cpu_##name(pt_tape *tape, __VA_ARGS__);
PT_OPS(PT_DECLARE_CPU_OP)
PT_DECLARE_CPU_OP(aggregate_later, pt_tensor *x, const pt_adjacency *edges)
PT_DECLARE_CPU_OP(stack, pt_tensor *top, pt_tensor *bottom)
