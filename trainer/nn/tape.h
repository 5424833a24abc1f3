/* An eager tape: an op computes its output at once, and records how to pass a gradient back.
 *
 * The first failure is kept in the tape. After it every op does nothing and gives an empty tensor, so forward
 * code needs no checks of its own. Tensors live until the next pt_tape_begin(). */
#pragma once

#include "trainer/nn/scratch.h"
#include "trainer/nn/tiles.h"

/* Row-major float32. */
typedef struct {
    size_t rows, cols;
    float *values;
    bool needs_gradient;
    float *gradient;
    size_t gradient_rows; /* only so many hold a sum yet; the rest are uninitialised, and stand for zero */
} pt_tensor;

/* Set `pool`, which may be NULL, and leave the rest zero. */
typedef struct {
    pt_pool *pool;
    bool training;
    pontis_error *error;
    pt_scratch memory;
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

/* Both borrow their arrays. No work is ever spent on the gradient of a constant. */
pt_tensor *pt_constant(pt_tape *tape, const float *values, size_t rows, size_t cols);
pt_tensor *pt_parameter(pt_tape *tape, const float *values, float *gradient, size_t rows, size_t cols);

/* The rest is for writing ops. */

/* Takes `err`, which may be NULL for no failure, and gives the empty tensor. */
pt_tensor *pt_tape_fail(pt_tape *tape, pontis_error *err);
/* Uninitialised; NULL if the tape has failed. */
void *pt_tape_alloc(pt_tape *tape, size_t count, size_t item_size);
pt_tensor *pt_tensor_new(pt_tape *tape, size_t rows, size_t cols);
/* pt_for_tiles(), unless the tape has failed. */
void pt_tape_tiles(pt_tape *tape, size_t rows, size_t tile_rows, pt_tile_body *body, const void *context);

/* If some input needs a gradient, arranges for `backward` to get a copy of `op` once the gradient of `output`
 * is complete. It may overwrite that gradient. Gives `output`. */
pt_tensor *pt_tape_record(pt_tape *tape, pt_tensor *output, bool needs_gradient,
                          void (*backward)(pt_tape *tape, void *op), const void *op, size_t op_size);

/* A promise to add to the first `rows` of an input's gradient. Rows are zeroed only as a tile reaches them,
 * which spares a pass over memory. */
typedef struct {
    float *values; /* NULL if no gradient is needed */
    size_t cols, first_fresh_row;
} pt_gradient_sink;

pt_gradient_sink pt_sink_open(pt_tape *tape, pt_tensor *input, size_t rows);
/* Where to add the tile's first row. Call it exactly once for each of the promised rows. */
float *pt_sink_tile(const pt_gradient_sink *sink, pt_tile tile);
