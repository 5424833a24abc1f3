/* Reverse-mode autodiff on an eager tape: an op computes its output at once, and records how to pass a
 * gradient back. pt_tape_backward() runs the records from the newest to the oldest. By the time that it
 * reaches an op, every op that read its output has run, so that output's gradient is complete.
 *
 * The first failure is kept in the tape. After it every op does nothing and gives an empty tensor, so forward
 * code needs no checks of its own. Tensors live until the next pt_tape_begin().
 *
 * A tensor's memory belongs to the tape's back end, and may be on a device. So models and tasks never read or
 * write it: values go in through pt_constant(), and come out through pt_download(). */
#pragma once

#include "common/base/float_type.h"
#include "trainer/nn/formulas.h"
#include "trainer/nn/step_memory.h"
#include "trainer/nn/tiles.h"

/* Row-major float32. */
typedef struct {
    size_t rows, cols;
    float *values;
    bool needs_gradient;
    float *gradient;
    size_t gradient_rows; /* only so many hold a sum yet; the rest are uninitialised, and stand for zero */

    /* The CPU's own. cpu/gradients.h explains those about the gradient. */
    const void *const *scattered;            /* instead of `values`: see pt_scattered() */
    pt_float_type float_type;                /* of the scattered rows */
    const struct pt_gradient_term *pending;  /* `values` are not there yet: see pt_cpu_aggregate_later() */
    size_t constant_rows;                    /* so many of the last rows need no gradient */
    bool takes_gradient_by_tile;             /* its op reads the gradient through pt_gradient_tile() */
    size_t gradient_room;                    /* the rows that `gradient` has memory for */
    const struct pt_gradient_term *deferred; /* a term of the gradient that is not in `gradient` */

    /* A device's own: see pt_picked_rows(). */
    const uint32_t *slots;
    const float *uploaded;
} pt_tensor;

/* Its values have the tensor's float type. */
PT_INLINE const void *pt_row_of(const pt_tensor *tensor, size_t row) {
    return tensor->scattered ? tensor->scattered[row] : tensor->values + row * tensor->cols;
}

/* Set `pool`, which may be NULL, and leave the rest zero: that computes on the CPU. */
typedef struct {
    pt_pool *pool;
    const struct pt_backend *backend; /* see cuda/backend.h */
    pt_precision precision;           /* of the CPU's products; a device has its own */
    bool training;
    pt_watch watch; /* if set after pt_tape_begin(), its failure is the step's */
    pontis_error *error;
    pt_step_memory memory;
    struct pt_tape_entry *newest;
    pt_tensor empty;
} pt_tape;

/* Forgets the last step. Unless `training`, nothing is recorded and dropout does nothing. */
void pt_tape_begin(pt_tape *tape, bool training);
/* Adds the gradient of the sum of `loss` to every parameter's. Once a step: it uses up the records. */
void pt_tape_backward(pt_tape *tape, pt_tensor *loss);
/* Hands over the step's failure, if any. */
pontis_error *pt_tape_end(pt_tape *tape) PT_MUST_USE;
void pt_tape_free(pt_tape *tape);

/* From the host's memory, which must be filled in by now and last until the step ends. No work is spent on
 * its gradient, unless the caller sets `needs_gradient`. */
pt_tensor *pt_constant(pt_tape *tape, const float *values, size_t rows, size_t cols);
/* Borrows two arrays that are in the back end's memory already. */
pt_tensor *pt_parameter(pt_tape *tape, const float *values, float *gradient, size_t rows, size_t cols);

/* A constant that is read in place, a row at each address. Only dropout, concatenation, aggregation and the
 * terms of pt_linear() take one, and they widen its values as they read them. */
pt_tensor *pt_scattered(pt_tape *tape, const void *const *addresses, pt_float_type type, size_t rows,
                        size_t cols);

/* The values in the host's memory, or NULL if the tape has failed. With a device, this waits for it. */
const float *pt_download(pt_tape *tape, const pt_tensor *tensor);
/* Does not wait: they are there once the device has passed a mark that is set afterwards. */
const float *pt_download_later(pt_tape *tape, const pt_tensor *tensor);
/* After the backward pass: the first `gradient_rows` of the gradient, which may be overwritten. */
float *pt_download_gradient(pt_tape *tape, const pt_tensor *tensor);
/* Before it: adds a value from the host's memory to each of the gradient's. */
void pt_add_gradient(pt_tape *tape, pt_tensor *tensor, const float *values);

/* The rest is for writing ops. */

/* Takes `err`, which may be NULL for no failure, and gives the empty tensor. */
pt_tensor *pt_tape_fail(pt_tape *tape, pontis_error *err);
/* Uninitialised memory of the host; NULL if the tape has failed. */
void *pt_tape_alloc(pt_tape *tape, size_t count, size_t item_size);
/* The same, zeroed or as a copy. */
void *pt_tape_zeros(pt_tape *tape, size_t count, size_t item_size);
void *pt_tape_copy(pt_tape *tape, const void *original, size_t bytes);
/* Around values that are in the back end's memory, */
pt_tensor *pt_tensor_of(pt_tape *tape, const float *values, size_t rows, size_t cols);
/* or with uninitialised ones there. */
pt_tensor *pt_tensor_new(pt_tape *tape, size_t rows, size_t cols);
/* pt_for_tiles(), unless the tape has failed. Its watch may fail it meanwhile. */
void pt_tape_tiles(pt_tape *tape, size_t rows, size_t tile_rows, pt_tile_body *body, const void *context);

/* If some input needs a gradient, arranges for `backward` to get a copy of `op` once the gradient of `output`
 * is complete. It may overwrite that gradient. Gives `output`. */
pt_tensor *pt_tape_record(pt_tape *tape, pt_tensor *output, bool needs_gradient,
                          void (*backward)(pt_tape *tape, void *op), const void *op, size_t op_size);
