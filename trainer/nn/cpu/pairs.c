/* Dot products of pairs of rows. The gradient of each row is the other row, times the score's gradient. So
 * the backward pass is a symmetric sparse matrix times x, which pt_aggregate() sums in a fixed order. */
#include <float.h>

#include "trainer/nn/cpu/ops.h"

typedef struct {
    pt_tensor *x, *y;
    const uint32_t *picks;
    const float *sums;
} pairs_op;

PT_VECTORIZED static void forward_tile(const void *context, pt_tile tile) {
    const pairs_op *op = context;
    const size_t width = op->y->cols, cols = op->x->cols;
    const float *x = op->x->values;
    for (size_t i = tile.first; i < tile.end; i++) {
        const uint32_t *anchor = op->picks + i * (1 + width), *partners = anchor + 1;
        for (size_t j = 0; j < width; j++)
            op->y->values[i * width + j] = partners[j] == PT_NO_ROW
                                               ? -FLT_MAX
                                               : pt_dot_of(x + *anchor * cols, x + partners[j] * cols, cols);
    }
}

/* An entry for each end of each pair: counted first, and then placed from the back of its row. */
static pt_adjacency slopes_by_row(pt_tape *tape, const pairs_op *op) {
    const size_t rows = op->x->rows, width = op->y->cols, scores = op->y->rows * width;
    uint64_t *offsets = pt_tape_zeros(tape, rows + 1, sizeof *offsets);
    uint32_t *others = pt_tape_alloc(tape, 2 * scores, sizeof *others);
    float *slopes = pt_tape_alloc(tape, 2 * scores, sizeof *slopes);
    if (!offsets || !others || !slopes) return (pt_adjacency){0};
    for (int placing = 0; placing < 2; placing++) {
        for (size_t s = 0; s < scores; s++) {
            const uint32_t ends[] = {op->picks[s / width * (1 + width)], op->picks[s + s / width + 1]};
            for (size_t end = 0; ends[1] != PT_NO_ROW && end < 2; end++) {
                const size_t at = placing ? --offsets[ends[end]] : offsets[ends[end]]++;
                if (!placing) continue;
                others[at] = ends[!end];
                slopes[at] = op->y->gradient[s];
            }
        }
        for (size_t row = 0; !placing && row < rows; row++) offsets[row + 1] += offsets[row];
    }
    return (pt_adjacency){
        .rows = rows, .sources = rows, .offsets = offsets, .neighbors = others, .coefficients = slopes};
}

static void backward_tile(const void *context, pt_tile tile, float *dx) {
    const pairs_op *op = context;
    const size_t cols = op->x->cols;
    pt_add_scaled(dx, op->sums + tile.first * cols, 1, (tile.end - tile.first) * cols);
}

static void backward(pt_tape *tape, void *context) {
    pairs_op *op = context;
    const pt_tensor *x = op->x;
    const pt_adjacency slopes = slopes_by_row(tape, op);
    op->sums = pt_aggregate(tape, pt_constant(tape, x->values, x->rows, x->cols), &slopes)->values;
    pt_gradient_add(tape, op->x, x->rows, (pt_gradient_term){backward_tile, .op = op});
}

pt_tensor *pt_cpu_pair_scores(pt_tape *tape, pt_tensor *x, const uint32_t *picks, size_t count,
                              size_t width) {
    const pairs_op op = {.x = x, .y = pt_tensor_new(tape, count, width), .picks = picks};
    pt_tape_tiles(tape, count, pt_tile_rows(width * x->cols), forward_tile, &op);
    return pt_tape_record(tape, op.y, x->needs_gradient, backward, &op, sizeof op);
}
