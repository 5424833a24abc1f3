/* A sparse matrix times a dense one. The backward pass is the same product with the transposed matrix, and is
 * deferred if it can be (gradients.h). Rows are read in a random order, so they are prefetched. */
#include "trainer/nn/cpu/ops.h"

#define EDGES_AHEAD 8
#define ADDRESSES_AHEAD 24

typedef struct {
    pt_tensor *x, *y;
    pt_adjacency edges, transposed;
} aggregate_op;

PT_INLINE void add_row(float *restrict y, const pt_tensor *x, size_t row, float scale) {
    if (x->float_type == PT_F32)
        pt_add_scaled(y, pt_row_of(x, row), scale, x->cols);
    else
        pt_add_widened(y, pt_row_of(x, row), x->float_type, scale, x->cols);
}

/* Adds the tile's rows of edges * x to `y`, which starts at the tile's first row. */
PT_VECTORIZED static void gather(float *restrict y, const pt_tensor *x, const pt_adjacency *edges,
                                 pt_tile tile) {
    const size_t cols = x->cols, row_bytes = cols * pt_float_size(x->float_type),
                 last_edge = edges->offsets[tile.end];
    const uint64_t *offsets = edges->offsets;
    const uint32_t *neighbors = edges->neighbors;
    const size_t own_rows = edges->self_coefficients ? PT_MIN(edges->rows, edges->sources) : 0;
    for (size_t i = tile.first; i < tile.end; i++, y += cols) {
        if (i < own_rows) add_row(y, x, i, edges->self_coefficients[i]);
        for (size_t e = offsets[i]; e < offsets[i + 1]; e++) {
            if (x->scattered && e + ADDRESSES_AHEAD < last_edge)
                __builtin_prefetch((const void *)&x->scattered[neighbors[e + ADDRESSES_AHEAD]]);
            if (e + EDGES_AHEAD < last_edge)
                pt_prefetch_bytes(pt_row_of(x, neighbors[e + EDGES_AHEAD]), row_bytes);
            add_row(y, x, neighbors[e], edges->coefficients[e]);
        }
    }
}

static void forward_tile(const void *context, pt_tile tile) {
    const aggregate_op *op = context;
    const size_t cols = op->y->cols;
    float *y = op->y->values + tile.first * cols;
    memset(y, 0, (tile.end - tile.first) * cols * sizeof *y);
    gather(y, op->x, &op->edges, tile);
}

static void backward_tile(const void *context, pt_tile tile, float *dx) {
    const aggregate_op *op = context;
    gather(dx, &(pt_tensor){.cols = op->y->cols, .values = op->y->gradient}, &op->transposed, tile);
}

static void backward(pt_tape *tape, void *context) {
    aggregate_op *op = context;
    op->transposed = pt_transpose(tape, &op->edges, NULL);
    pt_gradient_defer(tape, op->x, (pt_gradient_term){backward_tile, op});
}

pt_tensor *pt_cpu_aggregate(pt_tape *tape, pt_tensor *x, const pt_adjacency *edges) {
    const aggregate_op op = {.x = x, .y = pt_tensor_new(tape, edges->rows, x->cols), .edges = *edges};
    pt_tape_tiles(tape, edges->rows, pt_tile_rows(x->cols), forward_tile, &op);
    return pt_tape_record(tape, op.y, x->needs_gradient, backward, &op, sizeof op);
}
