/* The CPU's ops. Each has a struct of what its backward pass needs, which the tape keeps, and a forward and a
 * backward kernel over tiles of rows (tiles.h). slice.c is the shortest example. A "slope" is a derivative
 * that the forward pass computes along the way, and keeps for the backward pass. */
#pragma once

#include "trainer/nn/backend.h"
#include "trainer/nn/cpu/gradients.h"

#define PT_DECLARE_CPU_OP(name, type) type pt_cpu_##name;
PT_OPS(PT_DECLARE_CPU_OP)
