/* For each head: a softmax over each row's edges, and the sum of the sources' values by those shares.
 *
 * The backward pass goes over the rows for the gradient of each edge's score, and then over the sources,
 * which gather theirs. Arrays with a value for each edge and head are [edges, heads]. */
#include "trainer/nn/cpu/ops.h"

typedef struct {
    pt_attention in;
    pt_tensor *y;
    size_t heads, width;
    size_t head_step; /* between the heads in a row of y: 0 if they are averaged */
    float scale;      /* for that average, and for the dropout */
    pt_adjacency edges, transposed;
    const uint64_t *origins;
    float *shares, *factors; /* before and after the dropout and the scale */
    float *dscores;
    pt_gradient_sink dvalues, dsources, drows;
} attention_op;

PT_INLINE float raw_score(const attention_op *op, size_t row, size_t edge, size_t head) {
    return op->in.row_scores->values[row * op->heads + head] +
           op->in.source_scores->values[op->edges.neighbors[edge] * op->heads + head];
}

PT_INLINE void edge_softmax(const attention_op *op, size_t row, size_t head) {
    const size_t first = op->edges.offsets[row], end = op->edges.offsets[row + 1], heads = op->heads;
    float *shares = op->shares + head, largest = -INFINITY, sum = 0;
    for (size_t e = first; e < end; e++) {
        const float raw = raw_score(op, row, e, head);
        shares[e * heads] = PT_MAX(raw, PT_ATTENTION_LEAK * raw);
        largest = PT_MAX(largest, shares[e * heads]);
    }
    for (size_t e = first; e < end; e++) sum += shares[e * heads] = expf(shares[e * heads] - largest);
    for (size_t at = first * heads + head; at < end * heads; at += heads) {
        const bool kept = pt_attention_keeps(op->in.key, at, op->in.dropout);
        op->shares[at] /= sum;
        op->factors[at] = op->shares[at] * op->scale * (float)kept;
    }
}

PT_VECTORIZED static void forward_tile(const void *context, pt_tile tile) {
    const attention_op *op = context;
    const size_t heads = op->heads, width = op->width;
    for (size_t i = tile.first; i < tile.end; i++) {
        float *y = memset(op->y->values + i * op->y->cols, 0, op->y->cols * sizeof *y);
        for (size_t h = 0; h < heads; h++) edge_softmax(op, i, h);
        for (size_t e = op->edges.offsets[i]; e < op->edges.offsets[i + 1]; e++) {
            const float *values = op->in.values->values + op->edges.neighbors[e] * heads * width;
            for (size_t h = 0; h < heads; h++)
                pt_add_scaled(y + h * op->head_step, values + h * width, op->factors[e * heads + h], width);
        }
    }
}

/* Fills in the head's dscores for the row's edges, and gives their sum. */
PT_INLINE float score_gradients(const attention_op *op, size_t row, size_t head) {
    const size_t first = op->edges.offsets[row], end = op->edges.offsets[row + 1], heads = op->heads;
    const float *dy = op->y->gradient + row * op->y->cols + head * op->head_step;
    float *dscores = op->dscores + head, mean = 0, sum = 0;
    for (size_t e = first; e < end; e++) {
        const float *values = op->in.values->values + (op->edges.neighbors[e] * heads + head) * op->width;
        mean += dscores[e * heads] = op->factors[e * heads + head] * pt_dot_of(dy, values, op->width);
    }
    for (size_t e = first; e < end; e++) {
        const float slope = raw_score(op, row, e, head) > 0 ? 1 : PT_ATTENTION_LEAK;
        sum += dscores[e * heads] = slope * (dscores[e * heads] - op->shares[e * heads + head] * mean);
    }
    return sum;
}

PT_VECTORIZED static void backward_rows(const void *context, pt_tile tile) {
    const attention_op *op = context;
    float *drows = pt_sink_tile(&op->drows, tile);
    for (size_t i = tile.first; i < tile.end; i++)
        for (size_t h = 0; h < op->heads; h++) {
            const float sum = score_gradients(op, i, h);
            if (drows) *drows++ += sum;
        }
}

PT_VECTORIZED static void backward_sources(const void *context, pt_tile tile) {
    const attention_op *op = context;
    const size_t heads = op->heads, width = op->width;
    float *dvalues = pt_sink_tile(&op->dvalues, tile);
    float *dsources = pt_sink_tile(&op->dsources, tile);
    for (size_t s = tile.first; s < tile.end; s++)
        for (size_t e = op->transposed.offsets[s]; e < op->transposed.offsets[s + 1]; e++) {
            const size_t at = op->origins[e] * heads, own = (s - tile.first) * heads;
            const float *dy = op->y->gradient + op->transposed.neighbors[e] * op->y->cols;
            if (dsources) pt_add_scaled(dsources + own, op->dscores + at, 1, heads);
            for (size_t h = 0; dvalues && h < heads; h++)
                pt_add_scaled(dvalues + (own + h) * width, dy + h * op->head_step, op->factors[at + h],
                              width);
        }
}

/* A row visits the values of all its edges, and so is much work for its width. */
static size_t tile_rows(const attention_op *op) {
    return pt_tile_rows(4 * op->heads * op->width);
}

static void backward(pt_tape *tape, void *context) {
    attention_op *op = context;
    op->dscores = pt_tape_alloc(tape, pt_edge_count(&op->edges), op->heads * sizeof(float));
    op->drows = pt_sink_open(tape, op->in.row_scores, op->edges.rows);
    pt_tape_tiles(tape, op->edges.rows, tile_rows(op), backward_rows, op);
    op->transposed = pt_transpose(tape, &op->edges, &op->origins);
    op->dvalues = pt_sink_open(tape, op->in.values, op->edges.sources);
    op->dsources = pt_sink_open(tape, op->in.source_scores, op->edges.sources);
    pt_tape_tiles(tape, op->edges.sources, tile_rows(op), backward_sources, op);
}

pt_tensor *pt_cpu_attend(pt_tape *tape, const pt_attention *attention, const pt_adjacency *edges) {
    const pt_tensor *values = attention->values, *sources = attention->source_scores,
                    *rows = attention->row_scores;
    const size_t heads = sources->cols;
    attention_op op = {*attention, .heads = heads, .width = values->cols / heads, .edges = *edges};
    op.head_step = attention->averages ? 0 : op.width;
    op.scale = pt_attention_scale(attention);
    op.y = pt_tensor_new(tape, edges->rows, attention->averages ? op.width : values->cols);
    op.shares = pt_tape_alloc(tape, pt_edge_count(edges), heads * sizeof(float));
    op.factors = pt_tape_alloc(tape, pt_edge_count(edges), heads * sizeof(float));
    pt_tape_tiles(tape, edges->rows, tile_rows(&op), forward_tile, &op);
    return pt_tape_record(tape, op.y,
                          values->needs_gradient || sources->needs_gradient || rows->needs_gradient, backward,
                          &op, sizeof op);
}
