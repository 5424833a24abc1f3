/* The GPU's ops, and what they are written with. An op lays out memory and queues the kernels of kernels/.
 * Like all on a tape, these do nothing once it has failed. */
#pragma once

#include "trainer/nn/backend.h"
#include "trainer/nn/cuda/device.h"

#define PT_DECLARE_CUDA_OP(name, ...) pt_tensor *pt_cuda_##name(pt_tape *tape, __VA_ARGS__);
PT_OPS(PT_DECLARE_CUDA_OP)

/* backend.c */

pt_device *pt_device_of(const pt_tape *tape);
/* PT_LAUNCH(), unless the tape fails before or while the arguments are made. */
#define PT_QUEUE(tape, name, rows, cols, ...)                                                                \
    pt_cuda_queue(tape, PT_KERNEL_##name, (const pt_##name##_args[]){__VA_ARGS__}, rows, cols)
void pt_cuda_queue(pt_tape *tape, pt_kernel kernel, const void *args, size_t rows, size_t cols);
/* Uninitialised memory of the device, for this step. */
void *pt_cuda_alloc(pt_tape *tape, size_t count, size_t item_size);
/* A copy of an array there, to be read only. NULL gives NULL. */
const void *pt_cuda_upload(pt_tape *tape, const void *array, size_t count, size_t item_size);

/* gradients.c */

/* A promise to add to every value in the first `rows` of an input's gradient. It has no values if none is
 * needed. */
pt_target pt_cuda_target(pt_tape *tape, pt_tensor *input, size_t rows);
/* Zeroes whatever of those rows has no sum yet, for work that does not reach every value or cannot tell. */
pt_target pt_cuda_zeroed_target(pt_tape *tape, pt_tensor *input, size_t rows);
void pt_cuda_add_gradient(pt_tape *tape, pt_tensor *tensor, const float *values);
bool pt_cuda_finish_gradient(pt_tape *tape, pt_tensor *tensor);

static inline pt_row_view pt_rows_at(const float *values, size_t stride) {
    return (pt_row_view){.values = values, .stride = stride};
}

static inline pt_row_view pt_source_of(const pt_tensor *x) {
    return (pt_row_view){.values = x->values, .stride = x->cols, .slots = x->slots, .uploaded = x->uploaded};
}

static inline pt_row_view pt_gradient_of(const pt_tensor *y) {
    return pt_rows_at(y->gradient, y->cols);
}

static inline pt_target pt_output_of(const pt_tensor *y) {
    return (pt_target){.values = y->values, .stride = y->cols};
}

/* entrywise.c: y += scale * x, unless y has no values. The second also multiplies each row by its factor. */
void pt_cuda_copy(pt_tape *tape, pt_row_view x, size_t rows, size_t cols, float scale, pt_target y);
void pt_cuda_scale_rows(pt_tape *tape, const float *x, const float *factors, size_t rows, float scale,
                        pt_target y);

/* edges.c */

pt_sparse pt_cuda_edges(pt_tape *tape, const pt_adjacency *edges);
/* Sorts `count` items by their keys, which are at most `rows`. Gives a matrix whose row k has an edge for
 * each item with the key k, in order. It has only offsets, and the items as its origins. */
pt_sparse pt_cuda_group_by(pt_tape *tape, const uint32_t *keys, size_t count, size_t rows);
/* See pt_transpose(). */
pt_sparse pt_cuda_transpose(pt_tape *tape, const pt_sparse *edges, size_t edge_count, size_t sources);

/* aggregate.c: y += edges * x. The count may be too high. */
void pt_cuda_sum_edges(pt_tape *tape, const pt_sparse *edges, size_t edge_count, pt_row_view x, size_t cols,
                       pt_target y);

/* linear.c */

/* The first `rows` of x as cuBLAS takes them: in one piece, and narrowed if the precision calls for it. */
pt_operand pt_cuda_operand(pt_tape *tape, pt_row_view x, size_t rows, size_t cols, pt_precision precision);
/* Sets c to the product, or adds that to it. Does nothing if c is NULL. */
void pt_cuda_multiply(pt_tape *tape, pt_operand a, pt_operand b, pt_transposition form, float *c, bool adds);
/* Takes `dy` back through an activation, and adds its rows to the one row of `sums` if that has values. */
void pt_cuda_sum_rows(pt_tape *tape, pt_sum_strips_args args);
