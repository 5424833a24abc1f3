/* a' * b, where about half of a is zero: it is a gradient that has come back through a ReLU, and the product
 * is the transposed gradient of the weights. A dense product is bound by its multiply-adds, and this leaves
 * out half of them, for a load with each of the rest. */
#pragma once

#include "trainer/nn/cpu/matmul.h"
#include "trainer/nn/tape.h"

/* Whether that beats pt_matmul() on this CPU, for the gradient of a ReLU's output y and a b of so many
 * columns. It goes by a sample of y's rows. */
bool pt_gated_product_pays(const pt_tensor *y, size_t cols);
/* The columns that b and c must be padded to. Both must be aligned to a cache line. */
size_t pt_gated_product_cols(size_t cols);
/* pt_matmul() in the form a' * b and in float32, without a bias or a ReLU. It needs PT_AVX512. */
void pt_gated_product(const pt_matmul_args *args);
