/* The ops that combine each row's neighbours column by column: their weighted sum, and their maximum. */
#include "trainer/nn/cuda/ops.h"

typedef struct {
    pt_tensor *x, *y;
    pt_sparse edges;
    size_t edge_count;
    uint32_t *winners;
} neighbors_op;

static neighbors_op start(pt_tape *tape, pt_tensor *x, const pt_adjacency *edges) {
    neighbors_op op = {
        .x = x, .y = pt_tensor_new(tape, edges->rows, x->cols), .edge_count = pt_edge_count(edges)};
    op.edges = pt_cuda_edges(tape, edges);
    return op;
}

void pt_cuda_sum_edges(pt_tape *tape, const pt_sparse *edges, size_t edge_count, pt_row_view x, size_t cols,
                       pt_target y) {
    const size_t segments = edge_count / PT_SEGMENT_EDGES;
    const pt_aggregate_args args = {.edges = *edges,
                                    .x = x,
                                    .cols = cols,
                                    .segments = pt_cuda_alloc(tape, segments, cols * sizeof(float)),
                                    .y = y};
    PT_QUEUE(tape, sum_segments, segments, cols, args);
    PT_QUEUE(tape, aggregate, edges->rows, cols, args);
}

static void aggregate_backward(pt_tape *tape, void *context) {
    const neighbors_op *op = context;
    const pt_sparse transposed = pt_cuda_transpose(tape, &op->edges, op->edge_count, op->x->rows);
    pt_cuda_sum_edges(tape, &transposed, op->edge_count, pt_gradient_of(op->y), op->x->cols,
                      pt_cuda_target(tape, op->x, op->x->rows));
}

pt_tensor *pt_cuda_aggregate(pt_tape *tape, pt_tensor *x, const pt_adjacency *edges) {
    const neighbors_op op = start(tape, x, edges);
    pt_cuda_sum_edges(tape, &op.edges, op.edge_count, pt_source_of(x), x->cols, pt_output_of(op.y));
    return pt_tape_record(tape, op.y, x->needs_gradient, aggregate_backward, &op, sizeof op);
}

static void maximum_backward(pt_tape *tape, void *context) {
    const neighbors_op *op = context;
    const pt_sparse transposed = pt_cuda_transpose(tape, &op->edges, op->edge_count, op->x->rows);
    PT_QUEUE(
        tape, maximum_backward, op->x->rows, op->x->cols,
        {transposed, op->y->gradient, op->winners, op->x->cols, pt_cuda_target(tape, op->x, op->x->rows)});
}

pt_tensor *pt_cuda_maximum(pt_tape *tape, pt_tensor *x, const pt_adjacency *edges) {
    neighbors_op op = start(tape, x, edges);
    op.winners = pt_cuda_alloc(tape, edges->rows, x->cols * sizeof *op.winners);
    PT_QUEUE(tape, maximum, edges->rows, x->cols, {op.edges, x->values, x->cols, op.y->values, op.winners});
    return pt_tape_record(tape, op.y, x->needs_gradient, maximum_backward, &op, sizeof op);
}
