/* Attention: two kernels each way, which kernels/attention.h has. */
#include "trainer/nn/cuda/ops.h"

typedef struct {
    pt_attention in;
    pt_tensor *y;
    size_t edge_count;
    pt_attend_args args;
} attention_op;

static void backward(pt_tape *tape, void *context) {
    attention_op *op = context;
    pt_attend_args *args = &op->args;
    const size_t sources = op->in.values->rows;
    args->dy = op->y->gradient;
    args->dscores = pt_cuda_alloc(tape, op->edge_count, args->heads * sizeof(float));
    args->drows = pt_cuda_target(tape, op->in.row_scores, op->y->rows);
    PT_QUEUE(tape, edge_softmax_backward, op->y->rows, args->heads, *args);
    args->edges = pt_cuda_transpose(tape, &args->edges, op->edge_count, sources);
    args->dvalues = pt_cuda_target(tape, op->in.values, sources);
    args->dsources = pt_cuda_target(tape, op->in.source_scores, sources);
    PT_QUEUE(tape, attend_backward, sources, op->in.values->cols, *args);
}

pt_tensor *pt_cuda_attend(pt_tape *tape, const pt_attention *attention, const pt_adjacency *edges) {
    const pt_tensor *values = attention->values, *sources = attention->source_scores,
                    *rows = attention->row_scores;
    const size_t heads = sources->cols, width = values->cols / heads;
    attention_op op = {*attention,
                       pt_tensor_new(tape, edges->rows, attention->averages ? width : values->cols),
                       .edge_count = pt_edge_count(edges)};
    op.args = (pt_attend_args){.edges = pt_cuda_edges(tape, edges),
                               .values = values->values,
                               .source_scores = sources->values,
                               .row_scores = rows->values,
                               .heads = heads,
                               .width = width,
                               .averages = attention->averages,
                               .key = attention->key,
                               .dropout = attention->dropout,
                               .scale = pt_attention_scale(attention),
                               .y = op.y->values};
    op.args.shares = pt_cuda_alloc(tape, op.edge_count, heads * sizeof(float));
    op.args.factors = pt_cuda_alloc(tape, op.edge_count, heads * sizeof(float));
    PT_QUEUE(tape, edge_softmax, edges->rows, heads, op.args);
    PT_QUEUE(tape, attend, edges->rows, op.y->cols, op.args);
    return pt_tape_record(tape, op.y,
                          values->needs_gradient || sources->needs_gradient || rows->needs_gradient, backward,
                          &op, sizeof op);
}
