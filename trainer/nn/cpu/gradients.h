/* How the CPU's ops add to the gradients of their inputs. A gradient is as large as its tensor, and a step is
 * bound by memory traffic, so three tricks spare whole passes over it.
 *
 * No zeroing in advance. Only a tensor's first `gradient_rows` hold a sum. An op adds through a sink, which
 * zeroes the other rows a tile at a time, just before the op adds to them.
 *
 * Constant rows. Below the few rows that a step computes, a tensor may have many that earlier steps stored.
 * It counts those in `constant_rows`. An op may leave them out of the gradient, and none reads them there.
 *
 * Deferred gradients. Take h = linear(x), and then aggregate(h). Plainly done, aggregate's backward pass
 * writes all of h's gradient to memory, and linear's reads it back. Instead, linear sets
 * `takes_gradient_by_tile` on h, and aggregate leaves on h a function that computes its term for any tile.
 * Linear's backward pass calls that through pt_gradient_tile(), and uses each tile while it is in the cache.
 * So the gradient of h is what is stored plus the deferred term, and is stored only for the rows that other
 * ops add to: usually the few that the next layer reads as its nodes' own. */
#pragma once

#include "trainer/nn/cpu/lookahead.h"
#include "trainer/nn/tape.h"

typedef struct {
    float *values; /* NULL if no gradient is needed */
    size_t cols;
    size_t first_fresh_row; /* from here on, rows are uninitialised */
} pt_gradient_sink;

/* For adding to the first `rows` of an input's gradient. They count as summed from now on, so the op must
 * call pt_sink_tile() exactly once for each of them, unless it overwrites a fresh one. */
pt_gradient_sink pt_sink_open(pt_tape *tape, pt_tensor *input, size_t rows);
/* The same, but it may allocate just these rows. Opening a sink for more rows then moves the gradient, which
 * spoils this one. An input may come twice, so all of an op's sinks must be opened this way, for as many
 * rows. */
pt_gradient_sink pt_sink_open_sparingly(pt_tape *tape, pt_tensor *input, size_t rows);
/* Zeroes the tile's fresh rows, and gives its first row. NULL if no gradient is needed. */
float *pt_sink_tile(const pt_gradient_sink *sink, pt_tile tile);

/* A term of an input's gradient, or a tensor's `pending` values: `add` adds the tile's rows of it to `dx`,
 * which starts at the tile. All that it reads must stay as it is until the backward pass ends. */
typedef struct pt_gradient_term {
    void (*add)(const void *op, pt_tile tile, float *dx);
    const void *op;
    void (*list_reads)(const void *op, pt_tile tile, pt_lookahead *list); /* what `add` will read; or NULL */
} pt_gradient_term;

static inline size_t pt_variable_rows(const pt_tensor *tensor) {
    return tensor->rows - tensor->constant_rows;
}

/* Adds a term to the first `rows` of an input's gradient. */
void pt_gradient_add(pt_tape *tape, pt_tensor *input, size_t rows, pt_gradient_term term);
/* pt_tape_record() for an op whose backward pass is just that. It keeps a copy of the term's `op`. */
pt_tensor *pt_record_term(pt_tape *tape, pt_tensor *output, pt_tensor *input, size_t rows,
                          pt_gradient_term term, size_t op_size);
/* Adds a term to every variable row of an input's gradient: later if the input takes it by tile and has no
 * deferred term yet, and else now. */
void pt_gradient_defer(pt_tape *tape, pt_tensor *input, pt_gradient_term term);
/* The tile's rows of the whole gradient, which may be overwritten. They are in `spare`, which has room for
 * them, unless all are stored. */
float *pt_gradient_tile(const pt_tensor *output, pt_tile tile, float *spare);

/* Lists what that will read. */
void pt_gradient_list_reads(const pt_tensor *output, pt_tile tile, pt_lookahead *list);

/* The two that the tape calls: see backend.h. */
void pt_cpu_add_gradient(pt_tape *tape, pt_tensor *tensor, const float *values);
bool pt_cpu_finish_gradient(pt_tape *tape, pt_tensor *tensor);
