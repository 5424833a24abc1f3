/* The largest of the neighbours' values in each column. The gradient goes to the first edge that has it. */
#include "trainer/nn/cpu/ops.h"

#define NO_EDGE UINT32_MAX

typedef struct {
    pt_tensor *x, *y;
    pt_adjacency edges, transposed;
    const uint64_t *origins;
    uint32_t *argmax; /* for each value of y, the edge that it came from, counted within the row */
} maximum_op;

/* A NaN wins, and so reaches the loss. */
PT_INLINE void keep_larger(float *restrict y, uint32_t *restrict argmax, const float *restrict x,
                           uint32_t edge, size_t cols) {
    for (size_t j = 0; j < cols; j++) {
        const bool wins = (argmax[j] == NO_EDGE) | (x[j] > y[j]) | (isnan(x[j]) != 0);
        argmax[j] = wins ? edge : argmax[j];
        y[j] = wins ? x[j] : y[j];
    }
}

PT_VECTORIZED static void forward_tile(const void *context, pt_tile tile) {
    const maximum_op *op = context;
    const pt_adjacency *edges = &op->edges;
    const size_t cols = op->y->cols;
    for (size_t i = tile.first; i < tile.end; i++) {
        float *y = memset(op->y->values + i * cols, 0, cols * sizeof *y);
        uint32_t *argmax = memset(op->argmax + i * cols, 0xff, cols * sizeof *argmax);
        for (size_t e = edges->offsets[i]; e < edges->offsets[i + 1]; e++)
            if (edges->coefficients[e] != 0)
                keep_larger(y, argmax, op->x->values + edges->neighbors[e] * cols,
                            (uint32_t)(e - edges->offsets[i]), cols);
    }
}

PT_INLINE void add_where_largest(float *restrict dx, const float *restrict dy,
                                 const uint32_t *restrict argmax, uint32_t edge, size_t cols) {
    for (size_t j = 0; j < cols; j++) dx[j] += dy[j] * (float)(argmax[j] == edge);
}

PT_VECTORIZED static void backward_tile(const void *context, pt_tile tile, float *dx) {
    const maximum_op *op = context;
    const size_t cols = op->y->cols;
    for (size_t s = tile.first; s < tile.end; s++, dx += cols)
        for (size_t e = op->transposed.offsets[s]; e < op->transposed.offsets[s + 1]; e++) {
            const size_t i = op->transposed.neighbors[e];
            add_where_largest(dx, op->y->gradient + i * cols, op->argmax + i * cols,
                              (uint32_t)(op->origins[e] - op->edges.offsets[i]), cols);
        }
}

static void backward(pt_tape *tape, void *context) {
    maximum_op *op = context;
    op->transposed = pt_transpose(tape, &op->edges, &op->origins);
    pt_gradient_add(tape, op->x, op->x->rows, (pt_gradient_term){backward_tile, .op = op});
}

pt_tensor *pt_cpu_maximum(pt_tape *tape, pt_tensor *x, const pt_adjacency *edges) {
    const maximum_op op = {.x = x,
                           .y = pt_tensor_new(tape, edges->rows, x->cols),
                           .edges = *edges,
                           .argmax = pt_tape_alloc(tape, edges->rows, x->cols * sizeof(uint32_t))};
    pt_tape_tiles(tape, edges->rows, pt_tile_rows(x->cols), forward_tile, &op);
    return pt_tape_record(tape, op.y, x->needs_gradient, backward, &op, sizeof op);
}
