/* How one row starts, and what a step makes of it. The results are the same bytes on any CPU. */
#pragma once

#include "trainer/tables/config.h"

/* Values lie in a message at any alignment. */
typedef float pt_loose_float __attribute__((aligned(1), may_alias));

/* The values of a row that was never written. They depend only on the settings and the key. */
void pt_table_start_values(const pt_table_config *config, uint64_t key, uint64_t stamp, float *values);
/* Its optimizer's state, which follows the values in `row`. */
void pt_table_start_state(const pt_table_config *config, float *row);

/* The learning rate, with Adam's correction for the bias at that step. */
float pt_table_stride(const pt_table_config *config, double learning_rate, uint64_t step);
/* As torch.optim's SGD, Adagrad and SparseAdam. False if `next` is not all finite. */
bool pt_table_step_row(const pt_table_config *config, float stride, const float *row,
                       const pt_loose_float *gradient, float *next);

bool pt_all_finite(const pt_loose_float *values, size_t count);
