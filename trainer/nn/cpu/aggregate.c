/* A sparse matrix times a dense one. The backward pass is the same product with the transposed matrix, and is
 * deferred if it can be (gradients.h). Rows are read in a random order, so they are prefetched. */
#include "trainer/nn/cpu/kernel_macros.h"
#include "trainer/nn/cpu/ops.h"

#define EDGES_AHEAD 8
#define ADDRESSES_AHEAD 24
#define TERMS_AT_ONCE 8
#define MOST_EIGHTS 8

typedef struct {
    pt_tensor *x, *y;
    pt_adjacency edges, transposed;
} aggregate_op;

/* Rows that are to be added to one row of y, in this order. */
typedef struct {
    const float *rows[TERMS_AT_ONCE];
    float scales[TERMS_AT_ONCE];
    size_t count;
} terms;

typedef float eight __attribute__((vector_size(8 * sizeof(float)), aligned(sizeof(float))));

/* From column `at` on, while so many `eights` are left. That is a constant, so the sums stay in registers. */
PT_INLINE size_t add_spans(float *restrict y, const terms *sum, size_t at, size_t cols, size_t eights) {
    for (; at + 8 * eights <= cols; at += 8 * eights) {
        eight sums[MOST_EIGHTS];
        PT_FOR_UNROLLED (v, eights) sums[v] = ((const eight *)(y + at))[v];
        for (size_t t = 0; t < sum->count; t++)
            PT_FOR_UNROLLED (v, eights) sums[v] += sum->scales[t] * ((const eight *)(sum->rows[t] + at))[v];
        PT_FOR_UNROLLED (v, eights) ((eight *)(y + at))[v] = sums[v];
    }
    return at;
}

PT_VECTORIZED static void add_terms(float *restrict y, terms *sum, size_t cols) {
    size_t at = add_spans(y, sum, 0, cols, MOST_EIGHTS);
    at = add_spans(y, sum, at, cols, 4);
    at = add_spans(y, sum, at, cols, 1);
    for (size_t t = 0; at < cols && t < sum->count; t++)
        pt_add_scaled(y + at, sum->rows[t] + at, sum->scales[t], cols % 8);
    sum->count = 0;
}

PT_INLINE void add_row(float *restrict y, terms *sum, const pt_tensor *x, size_t row, float scale) {
    if (x->float_type != PT_F32) {
        pt_add_widened(y, pt_row_of(x, row), x->float_type, scale, x->cols);
        return;
    }
    sum->rows[sum->count] = pt_row_of(x, row);
    sum->scales[sum->count++] = scale;
    if (sum->count == TERMS_AT_ONCE) add_terms(y, sum, x->cols);
}

/* Adds the tile's rows of edges * x to `y`, which starts at the tile's first row. Rows that were listed are
 * in the cache by now, unless they were too many. */
static void gather(float *restrict y, const pt_tensor *x, const pt_adjacency *edges, pt_tile tile,
                   bool was_listed) {
    const size_t cols = x->cols, row_bytes = cols * pt_float_size(x->float_type),
                 last_edge = edges->offsets[tile.end];
    const uint64_t *offsets = edges->offsets;
    const uint32_t *neighbors = edges->neighbors;
    const size_t own_rows = edges->self_coefficients ? PT_MIN(edges->rows, edges->sources) : 0;
    const bool prefetches =
        !was_listed || (last_edge - offsets[tile.first]) * row_bytes / PT_CACHE_LINE > PT_LOOKAHEAD_LINES;
    terms sum = {0};
    for (size_t i = tile.first; i < tile.end; i++, y += cols) {
        if (i < own_rows) add_row(y, &sum, x, i, edges->self_coefficients[i]);
        for (size_t e = offsets[i]; e < offsets[i + 1]; e++) {
            if (x->scattered && e + ADDRESSES_AHEAD < last_edge)
                __builtin_prefetch((const void *)&x->scattered[neighbors[e + ADDRESSES_AHEAD]]);
            if (prefetches && e + EDGES_AHEAD < last_edge)
                pt_prefetch_bytes(pt_row_of(x, neighbors[e + EDGES_AHEAD]), row_bytes);
            add_row(y, &sum, x, neighbors[e], edges->coefficients[e]);
        }
        if (sum.count) add_terms(y, &sum, cols);
    }
}

PT_VECTORIZED static void list_sources(pt_lookahead *list, const pt_tensor *x, const pt_adjacency *edges,
                                       pt_tile tile) {
    const size_t row_bytes = x->cols * pt_float_size(x->float_type), end = edges->offsets[tile.end];
    const size_t own_rows = edges->self_coefficients ? PT_MIN(edges->rows, edges->sources) : 0;
    for (size_t i = tile.first; i < PT_MIN(tile.end, own_rows); i++)
        pt_lookahead_add(list, pt_row_of(x, i), row_bytes);
    for (size_t e = edges->offsets[tile.first]; e < end && list->count < PT_LOOKAHEAD_LINES; e++) {
        if (x->scattered && e + ADDRESSES_AHEAD < pt_edge_count(edges))
            __builtin_prefetch((const void *)&x->scattered[edges->neighbors[e + ADDRESSES_AHEAD]]);
        /* An edge that is left out mostly leads to the row that stands for all unwritten ones. */
        if (edges->coefficients[e] != 0) pt_lookahead_add(list, pt_row_of(x, edges->neighbors[e]), row_bytes);
    }
}

static void add_forward(const void *context, pt_tile tile, float *y) {
    const aggregate_op *op = context;
    gather(y, op->x, &op->edges, tile, op->y->pending != NULL);
}

static void list_forward(const void *context, pt_tile tile, pt_lookahead *list) {
    const aggregate_op *op = context;
    list_sources(list, op->x, &op->edges, tile);
}

static void forward_tile(const void *context, pt_tile tile) {
    const aggregate_op *op = context;
    const size_t cols = op->y->cols;
    add_forward(op, tile,
                memset(op->y->values + tile.first * cols, 0, (tile.end - tile.first) * cols * sizeof(float)));
}

static void add_backward(const void *context, pt_tile tile, float *dx) {
    const aggregate_op *op = context;
    gather(dx, &(pt_tensor){.cols = op->y->cols, .values = op->y->gradient}, &op->transposed, tile, false);
}

static void list_backward(const void *context, pt_tile tile, pt_lookahead *list) {
    const aggregate_op *op = context;
    list_sources(list, &(pt_tensor){.cols = op->y->cols, .values = op->y->gradient}, &op->transposed, tile);
}

static void backward(pt_tape *tape, void *context) {
    aggregate_op *op = context;
    op->transposed = pt_transpose(tape, &op->edges, NULL);
    pt_gradient_defer(tape, op->x, (pt_gradient_term){add_backward, op, list_backward});
}

pt_tensor *pt_cpu_aggregate(pt_tape *tape, pt_tensor *x, const pt_adjacency *edges) {
    const aggregate_op op = {.x = x, .y = pt_tensor_new(tape, edges->rows, x->cols), .edges = *edges};
    pt_tape_tiles(tape, edges->rows, pt_tile_rows(x->cols), forward_tile, &op);
    return pt_tape_record(tape, op.y, x->needs_gradient, backward, &op, sizeof op);
}

/* The linear op that reads it adds up each tile just before its product, and prefetches the rows for that
 * during the product before. */
pt_tensor *pt_cpu_aggregate_later(pt_tape *tape, pt_tensor *x, const pt_adjacency *edges) {
    const aggregate_op op = {.x = x, .y = pt_tensor_new(tape, edges->rows, x->cols), .edges = *edges};
    const pt_gradient_term term = {add_forward, pt_tape_copy(tape, &op, sizeof op), list_forward};
    op.y->pending = pt_tape_copy(tape, &term, sizeof term);
    return pt_tape_record(tape, op.y, x->needs_gradient, backward, &op, sizeof op);
}
