/* Each group of rows times its own matrix. Groups are cut into strips; as in linear.c, each strip sums its
 * matrix's gradient into a copy of its own, and the copies are added in order. */
#include "trainer/nn/cpu/matmul.h"
#include "trainer/nn/cpu/ops.h"

typedef struct {
    pt_tensor *x, *matrices, *y;
    pt_tile *strips;      /* whose `index` is the group */
    size_t *group_strips; /* each group's first, and then their count */
    pt_precision precision;
    float *copies;
    pt_gradient_sink dx, dmatrices;
} grouped_op;

static void forward_strip(const void *context, pt_tile tile) {
    const grouped_op *op = context;
    const pt_tile strip = op->strips[tile.index];
    const size_t rows = strip.end - strip.first, in = op->x->cols, out = op->y->cols;
    pt_matmul(&(pt_matmul_args){.c = op->y->values + strip.first * out,
                                .a = op->x->values + strip.first * in,
                                .b = op->matrices->values + strip.index * in * out,
                                .rows = rows,
                                .cols = out,
                                .inner = in,
                                .form = PT_A_B,
                                .precision = op->precision,
                                .overwrites = true});
}

static void backward_strip(const void *context, pt_tile tile) {
    const grouped_op *op = context;
    const pt_tile strip = op->strips[tile.index];
    const size_t rows = strip.end - strip.first, in = op->x->cols, out = op->y->cols, size = in * out;
    const float *dy = op->y->gradient + strip.first * out;
    if (op->copies)
        pt_matmul(&(pt_matmul_args){.c = op->copies + tile.index * size,
                                    .a = op->x->values + strip.first * in,
                                    .b = dy,
                                    .rows = in,
                                    .cols = out,
                                    .inner = rows,
                                    .form = PT_AT_B,
                                    .precision = op->precision,
                                    .overwrites = true});
    if (op->dx.values)
        pt_matmul(&(pt_matmul_args){.c = pt_sink_tile(&op->dx, strip),
                                    .a = dy,
                                    .b = op->matrices->values + strip.index * size,
                                    .rows = rows,
                                    .cols = in,
                                    .inner = out,
                                    .form = PT_A_BT,
                                    .precision = op->precision});
}

PT_VECTORIZED static void add_copies_tile(const void *context, pt_tile groups) {
    const grouped_op *op = context;
    const size_t size = op->matrices->cols;
    float *total = pt_sink_tile(&op->dmatrices, groups);
    for (size_t s = op->group_strips[groups.first]; s < op->group_strips[groups.end]; s++)
        pt_add_scaled(total + (op->strips[s].index - groups.first) * size, op->copies + s * size, 1, size);
}

static void backward(pt_tape *tape, void *context) {
    grouped_op *op = context;
    const size_t groups = op->matrices->rows, size = op->matrices->cols, strips = op->group_strips[groups];
    op->dx = pt_sink_open(tape, op->x, op->x->rows);
    op->dmatrices = pt_sink_open(tape, op->matrices, groups);
    if (op->dmatrices.values) op->copies = pt_tape_alloc(tape, strips, size * sizeof(float));
    pt_tape_tiles(tape, strips, 1, backward_strip, op);
    if (op->copies) pt_tape_tiles(tape, groups, pt_tile_rows(size), add_copies_tile, op);
}

pt_tensor *pt_cpu_grouped_product(pt_tape *tape, pt_tensor *x, const uint64_t *starts, pt_tensor *matrices) {
    const size_t groups = matrices->rows, strip_rows = pt_strip_rows(x->rows);
    grouped_op op = {x, matrices, .y = pt_tensor_new(tape, x->rows, matrices->cols / x->cols),
                     .precision = tape->precision};
    op.strips = pt_tape_alloc(tape, groups + x->rows / strip_rows, sizeof *op.strips);
    op.group_strips = pt_tape_alloc(tape, groups + 1, sizeof *op.group_strips);
    if (!op.group_strips) return &tape->empty;
    op.group_strips[0] = 0;
    for (size_t g = 0, count = 0; g < groups; op.group_strips[++g] = count)
        for (size_t first = starts[g]; first < starts[g + 1]; first += strip_rows)
            op.strips[count++] = (pt_tile){g, first, .end = PT_MIN(first + strip_rows, starts[g + 1])};
    pt_tape_tiles(tape, op.group_strips[groups], 1, forward_strip, &op);
    return pt_tape_record(tape, op.y, x->needs_gradient || matrices->needs_gradient, backward, &op,
                          sizeof op);
}
