/* A small use of each op, at any shape, for comparison.c. */
#pragma once

#include "trainer/nn/cuda/comparison.h"
#include "trainer/nn/ops.h"

#define PT_MAX_CASE_INPUTS 6

/* One case on one tape. What it draws depends only on the order of its calls. */
typedef struct {
    pt_tape *tape;
    const pt_comparison *shape;
    const struct pt_op_case *op;
    bool is_on_device;
    uint64_t draws;
    pt_tensor *inputs[PT_MAX_CASE_INPUTS];
    size_t input_count;
} pt_case_run;

typedef struct pt_op_case {
    const char *name;
    pt_tensor *(*forward)(pt_case_run *run);
    bool has_products; /* whose rounding depends on the precision */
    /* Which variant, for the ops that have any. */
    bool with_self, averages, has_bias, by_sigmoids, has_rivals, has_normals;
    pt_activation activation;
    pt_likeness likeness;
} pt_op_case;

/* It ends with a zeroed one. */
extern const pt_op_case pt_op_cases[];

/* Eighths from -1 to 1, in the tape's memory. Every precision holds them and their products exactly, so that
 * two back ends never disagree on which side of a ReLU a sum is. NULL if the tape has failed. */
float *pt_case_values(pt_case_run *run, size_t count);
