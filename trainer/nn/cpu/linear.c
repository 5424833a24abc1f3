/* y = activation(bias + the sum of x * weight), a chunk of rows at a time. A chunk stays in the cache from
 * its first product to its last, and those prefetch what the next chunk reads (lookahead.h).
 *
 * A weight's gradient is a sum over all rows. The rows are cut into strips, each strip sums into its own
 * copy, and the copies are added in order: no race, and the same bits on any number of threads. */
#include "sampler/gather.h"
#include "trainer/nn/cpu/gated_product.h"
#include "trainer/nn/cpu/ops.h"
#include "trainer/nn/cpu/sparse_product.h"

#define FORWARD_ROWS 48 /* of a chunk */
#define BACKWARD_ROWS 96
#define ENOUGH_STRIPS 8
#define TURNED_ROWS 64 /* of a tile of a weight's gradient */

/* The gradient of a weight or the bias, and a copy for each strip. `copies` is NULL if none is needed. */
typedef struct {
    pt_gradient_sink sink;
    float *copies;
    size_t size, strips;
    size_t turned_cols; /* if not 0, the copies are transposed, with rows so far apart */
} strip_sum;

typedef struct {
    pt_term terms[PT_MAX_TERMS];
    void (*multiply[PT_MAX_TERMS])(const pt_matmul_args *args); /* for products with each x */
    pt_precision precision;
    size_t term_count;
    pt_tensor *bias, *y;
    pt_activation activation;
    pt_gradient_sink dx[PT_MAX_TERMS];
    strip_sum dweight[PT_MAX_TERMS], dbias;
    pt_matmul_args by_weight[PT_MAX_TERMS]; /* what all chunks' products with a weight share, in this pass */
    size_t products;                        /* of a chunk */
    size_t chunk_rows;
    float *gathered[PT_MAX_TERMS]; /* a chunk of a scattered x for each lane */
    float *spare_dy;               /* and one of y's gradient */
    /* For pt_gated_product(): the weights' gradients are then one sum, of the x side by side. */
    strip_sum joint;
    float *joint_x; /* a chunk for each lane */
} linear_op;

/* Written so that a NaN stays one, and reaches the loss. */
PT_INLINE void activate(pt_activation activation, float *y, size_t count) {
    if (activation == PT_RELU) pt_rectify(y, count);
    if (activation == PT_ELU)
        for (size_t i = 0; i < count; i++) y[i] = PT_MAX(0, y[i]) + (pt_exp_negative(PT_MIN(0, y[i])) - 1);
}

PT_INLINE void activate_backward(pt_activation activation, float *restrict dy, const float *restrict y,
                                 size_t count) {
    if (activation == PT_RELU)
        for (size_t i = 0; i < count; i++) dy[i] = y[i] > 0 ? dy[i] : 0;
    if (activation == PT_ELU)
        for (size_t i = 0; i < count; i++) dy[i] *= PT_MIN(0, y[i]) + 1;
}

/* Scratch of so many floats for each lane (see pt_tile). */
static float *alloc_per_lane(pt_tape *tape, size_t floats) {
    return pt_tape_alloc(tape, pt_pool_threads(tape->pool), floats * sizeof(float));
}

static const float *rows_of_x(const linear_op *op, size_t term, pt_tile tile) {
    const pt_tensor *x = op->terms[term].x;
    if (!x->scattered) return x->values + tile.first * x->cols;
    float *rows = op->gathered[term] + tile.lane * op->chunk_rows * x->cols;
    pt_gather_floats(rows, x->scattered + tile.first, tile.end - tile.first, x->float_type, x->cols, 0);
    return rows;
}

/* It is empty at the tile's end. */
static pt_tile chunk_from(pt_tile tile, size_t first, size_t rows) {
    return (pt_tile){
        .index = tile.index, .first = first, .end = PT_MIN(first + rows, tile.end), .lane = tile.lane};
}

PT_INLINE void list_rows(pt_lookahead *list, const pt_tensor *x, pt_tile chunk) {
    const size_t row_bytes = x->cols * pt_float_size(x->float_type);
    if (!x->scattered)
        pt_lookahead_add(list, pt_row_of(x, chunk.first), (chunk.end - chunk.first) * row_bytes);
    for (size_t i = chunk.first; x->scattered && i < chunk.end; i++)
        pt_lookahead_add(list, x->scattered[i], row_bytes);
}

/* Gives the next of a chunk's products an even share of the list, which it takes off the list's end. */
static void share_list(pt_matmul_args *args, pt_lookahead *list, size_t *products_left) {
    args->ahead_count = list->count / PT_MAX(*products_left, 1);
    --*products_left;
    list->count -= args->ahead_count;
    args->ahead = list->lines + list->count;
}

/* The product of some rows and a weight, or its transpose. Packing pays if several chunks use it. */
static pt_matmul_args plan_product(pt_tape *tape, const pt_tensor *weight, pt_transposition form,
                                   bool packs) {
    pt_matmul_args args = {.b = weight->values,
                           .cols = form == PT_A_B ? weight->cols : weight->rows,
                           .inner = form == PT_A_B ? weight->rows : weight->cols,
                           .form = form,
                           .precision = tape->precision};
    float *packed = packs ? pt_tape_alloc(tape, pt_matmul_packed_floats(&args), sizeof *packed) : NULL;
    if (packed) pt_matmul_pack(&args, packed);
    args.packed_b = packed;
    return args;
}

/* A product that comes first starts from the bias, and one that comes last applies a ReLU. */
PT_INLINE void forward_chunk(const linear_op *op, pt_tile chunk, pt_lookahead *list) {
    const size_t rows = chunk.end - chunk.first, cols = op->y->cols;
    float *y = op->y->values + chunk.first * cols;
    const float *bias = op->bias ? op->bias->values : NULL;
    const bool product_rectifies = op->activation == PT_RELU && op->terms[op->term_count - 1].weight;
    if (!op->terms[0].weight) pt_fill_rows(y, bias, rows, cols);
    for (size_t t = 0; t < op->term_count; t++) {
        const pt_tensor *x = op->terms[t].x;
        if (x->pending)
            x->pending->add(x->pending->op, chunk,
                            memset(x->values + chunk.first * x->cols, 0, rows * x->cols * sizeof *y));
    }
    for (size_t t = 0, products_left = op->products; t < op->term_count; t++) {
        pt_matmul_args args = op->by_weight[t];
        args.a = rows_of_x(op, t, chunk);
        if (!op->terms[t].weight) {
            pt_add_scaled(y, args.a, 1, rows * cols);
            continue;
        }
        args.c = y;
        args.rows = rows;
        args.overwrites = t == 0;
        args.bias = bias;
        args.rectifies = product_rectifies && t + 1 == op->term_count;
        share_list(&args, list, &products_left);
        op->multiply[t](&args);
    }
    if (!product_rectifies) activate(op->activation, y, rows * cols);
}

PT_VECTORIZED static void forward_tile(const void *context, pt_tile tile) {
    const linear_op *op = context;
    pt_lookahead list;
    for (pt_tile chunk = chunk_from(tile, tile.first, FORWARD_ROWS), next; chunk.first < tile.end;
         chunk = next) {
        next = chunk_from(tile, chunk.end, FORWARD_ROWS);
        list.count = 0;
        if (op->products && next.first < next.end) {
            for (size_t t = 0; t < op->term_count; t++) {
                const pt_tensor *x = op->terms[t].x;
                list_rows(&list, x, next);
                if (x->pending) x->pending->list_reads(x->pending->op, next, &list);
            }
            list_rows(&list, op->y, next);
        }
        forward_chunk(op, chunk, &list);
    }
}

static float *strip_copy(const strip_sum *sum, size_t strip) {
    return sum->copies + strip * sum->size;
}

PT_INLINE void add_to_joint_sum(const linear_op *op, pt_tile chunk, const float *dy, bool starts_strip,
                                pt_lookahead *list, size_t *products_left) {
    const size_t cols = op->joint.turned_cols;
    float *rows = op->joint_x + chunk.lane * op->chunk_rows * cols;
    for (size_t i = chunk.first; i < chunk.end; i++) {
        float *row = rows + (i - chunk.first) * cols;
        for (size_t t = 0; t < op->term_count; t++) {
            const pt_tensor *x = op->terms[t].x;
            if (!op->dweight[t].copies) continue;
            pt_widen(row, pt_row_of(x, i), x->float_type, x->cols);
            row += x->cols;
        }
    }
    pt_matmul_args args = {.c = strip_copy(&op->joint, chunk.index),
                           .a = dy,
                           .b = rows,
                           .rows = op->y->cols,
                           .cols = cols,
                           .inner = chunk.end - chunk.first,
                           .form = PT_AT_B,
                           .overwrites = starts_strip};
    share_list(&args, list, products_left);
    pt_gated_product(&args);
}

/* chunk.index is the strip that it belongs to. */
PT_INLINE void backward_chunk(const linear_op *op, pt_tile chunk, bool starts_strip, pt_lookahead *list) {
    const size_t rows = chunk.end - chunk.first, cols = op->y->cols;
    float *dy = pt_gradient_tile(op->y, chunk, op->spare_dy + chunk.lane * op->chunk_rows * cols);
    activate_backward(op->activation, dy, op->y->values + chunk.first * cols, rows * cols);
    if (op->dbias.copies && starts_strip) pt_fill_rows(strip_copy(&op->dbias, chunk.index), NULL, 1, cols);
    for (size_t i = 0; op->dbias.copies && i < rows; i++)
        pt_add_scaled(strip_copy(&op->dbias, chunk.index), dy + i * cols, 1, cols);
    size_t products_left = op->products;
    if (op->joint.copies) add_to_joint_sum(op, chunk, dy, starts_strip, list, &products_left);
    for (size_t t = 0; t < op->term_count; t++) {
        const pt_tensor *x = op->terms[t].x;
        if (op->dweight[t].copies && !op->joint.copies) {
            pt_matmul_args args = {.c = strip_copy(&op->dweight[t], chunk.index),
                                   .a = rows_of_x(op, t, chunk),
                                   .b = dy,
                                   .rows = x->cols,
                                   .cols = cols,
                                   .inner = rows,
                                   .form = PT_AT_B,
                                   .precision = op->precision,
                                   .overwrites = starts_strip};
            share_list(&args, list, &products_left);
            op->multiply[t](&args);
        }
        if (!op->dx[t].values) continue;
        if (!op->terms[t].weight) {
            pt_add_scaled(pt_sink_tile(&op->dx[t], chunk), dy, 1, rows * cols);
            continue;
        }
        pt_matmul_args args = op->by_weight[t];
        args.overwrites = chunk.first >= op->dx[t].first_fresh_row;
        args.c = args.overwrites ? op->dx[t].values + chunk.first * x->cols : pt_sink_tile(&op->dx[t], chunk);
        args.a = dy;
        args.rows = rows;
        share_list(&args, list, &products_left);
        pt_matmul(&args);
    }
}

PT_VECTORIZED static void backward_strip(const void *context, pt_tile strip) {
    const linear_op *op = context;
    pt_lookahead list;
    for (pt_tile chunk = chunk_from(strip, strip.first, BACKWARD_ROWS), next;
         chunk.first < strip.end && pt_tile_is_wanted(strip); chunk = next) {
        next = chunk_from(strip, chunk.end, BACKWARD_ROWS);
        list.count = 0;
        if (op->products && next.first < next.end) {
            pt_gradient_list_reads(op->y, next, &list);
            for (size_t t = 0; t < op->term_count; t++)
                if (op->dweight[t].copies) list_rows(&list, op->terms[t].x, next);
            if (op->activation != PT_IDENTITY) list_rows(&list, op->y, next);
        }
        backward_chunk(op, chunk, chunk.first == strip.first, &list);
    }
}

PT_VECTORIZED static void add_copies_tile(const void *context, pt_tile tile) {
    const strip_sum *sum = context;
    const size_t cols = sum->sink.cols;
    float *total = pt_sink_tile(&sum->sink, tile);
    for (size_t strip = 0; strip < sum->strips; strip++)
        pt_add_scaled(total, strip_copy(sum, strip) + tile.first * cols, 1, (tile.end - tile.first) * cols);
}

/* The same sums, a row of the copies at a time. */
PT_VECTORIZED static void add_turned_copies_tile(const void *context, pt_tile tile) {
    const strip_sum *sum = context;
    const size_t rows = tile.end - tile.first, cols = sum->sink.cols;
    float *total = pt_sink_tile(&sum->sink, tile);
    for (size_t j = 0; j < cols; j++) {
        float column[TURNED_ROWS] = {0};
        for (size_t strip = 0; strip < sum->strips; strip++)
            pt_add_scaled(column, strip_copy(sum, strip) + j * sum->turned_cols + tile.first, 1, rows);
        for (size_t i = 0; i < rows; i++) total[i * cols + j] += column[i];
    }
}

static bool learns(const pt_tensor *weight) {
    return weight && weight->needs_gradient;
}

/* If it pays, makes each weight's sum a part of the joint one. */
static void start_joint_sum(pt_tape *tape, linear_op *op, size_t strips) {
    size_t inputs = 0;
    for (size_t t = 0; t < op->term_count; t++) {
        if (op->multiply[t] != pt_matmul) return;
        if (learns(op->terms[t].weight)) inputs += op->terms[t].x->cols;
    }
    if (op->activation != PT_RELU || op->precision != PT_FLOAT32 || !pt_gated_product_pays(op->y, inputs))
        return;
    const size_t cols = pt_gated_product_cols(inputs), size = op->y->cols * cols;
    op->joint_x = pt_tape_zeros(tape, pt_pool_threads(tape->pool), op->chunk_rows * cols * sizeof(float));
    op->joint = (strip_sum){.copies = pt_tape_alloc(tape, strips, size * sizeof(float)),
                            .size = size,
                            .strips = strips,
                            .turned_cols = cols};
    for (size_t t = 0, at = 0; op->joint.copies && t < op->term_count; t++) {
        if (!learns(op->terms[t].weight)) continue;
        op->dweight[t] = op->joint;
        op->dweight[t].copies += at;
        at += op->terms[t].x->cols;
    }
}

static strip_sum start_sum(pt_tape *tape, const pt_tensor *weight, size_t strips) {
    if (!learns(weight)) return (strip_sum){0};
    const size_t size = weight->rows * weight->cols;
    return (strip_sum){
        .copies = pt_tape_alloc(tape, strips, size * sizeof(float)), .size = size, .strips = strips};
}

static void finish_sum(pt_tape *tape, strip_sum *sum, pt_tensor *weight) {
    if (!sum->copies) return;
    sum->sink = pt_sink_open(tape, weight, weight->rows);
    if (sum->turned_cols)
        pt_tape_tiles(tape, weight->rows, TURNED_ROWS, add_turned_copies_tile, sum);
    else
        pt_tape_tiles(tape, weight->rows, pt_tile_rows(weight->cols), add_copies_tile, sum);
}

/* Once there are enough strips to share out, a strip's copies get no more memory than its rows of y. */
static size_t choose_strip_rows(const linear_op *op) {
    size_t inputs = 0, rows = pt_strip_rows(op->y->rows);
    for (size_t t = 0; t < op->term_count; t++)
        if (learns(op->terms[t].weight)) inputs += op->terms[t].x->cols;
    while (rows < inputs && rows * ENOUGH_STRIPS < op->y->rows) rows *= 2;
    return rows;
}

static void backward(pt_tape *tape, void *context) {
    linear_op *op = context;
    const size_t rows = op->y->rows;
    const size_t strip_rows = choose_strip_rows(op);
    const size_t strips = pt_ceil_div(rows, strip_rows);
    op->spare_dy = alloc_per_lane(tape, op->chunk_rows * op->y->cols);
    op->dbias = start_sum(tape, op->bias, strips);
    start_joint_sum(tape, op, strips);
    op->products = op->joint.copies != NULL;
    for (size_t t = 0; t < op->term_count; t++) {
        const pt_tensor *weight = op->terms[t].weight;
        op->dx[t] = pt_sink_open_sparingly(tape, op->terms[t].x, rows);
        if (!op->joint.copies) op->dweight[t] = start_sum(tape, weight, strips);
        const bool passes_back = weight && op->dx[t].values;
        if (passes_back) op->by_weight[t] = plan_product(tape, weight, PT_A_BT, rows > BACKWARD_ROWS);
        op->products += (size_t)passes_back + (op->dweight[t].copies && !op->joint.copies);
    }
    pt_tape_tiles(tape, rows, strip_rows, backward_strip, op);
    finish_sum(tape, &op->dbias, op->bias);
    for (size_t t = 0; t < op->term_count; t++) finish_sum(tape, &op->dweight[t], op->terms[t].weight);
}

pt_tensor *pt_cpu_linear(pt_tape *tape, size_t rows, const pt_term *terms, size_t term_count, pt_tensor *bias,
                         pt_activation activation) {
    linear_op op = {.precision = tape->precision,
                    .term_count = term_count,
                    .bias = bias,
                    .activation = activation,
                    .chunk_rows = PT_MIN(rows, PT_MAX(FORWARD_ROWS, BACKWARD_ROWS))};
    bool needs_gradient = bias && bias->needs_gradient;
    for (size_t t = 0; t < term_count; t++) {
        op.terms[t] = terms[t];
        if (terms[t].x->scattered) op.gathered[t] = alloc_per_lane(tape, op.chunk_rows * terms[t].x->cols);
        const bool is_sparse =
            !tape->error && terms[t].weight && !terms[t].x->pending && pt_is_mostly_zero(terms[t].x);
        if (terms[t].weight)
            op.by_weight[t] = plan_product(tape, terms[t].weight, PT_A_B, !is_sparse && rows > FORWARD_ROWS);
        op.products += terms[t].weight != NULL;
        op.multiply[t] = is_sparse ? pt_sparse_matmul : pt_matmul;
        needs_gradient |= terms[t].x->needs_gradient || learns(terms[t].weight);
    }
    op.y = pt_tensor_new(tape, rows, pt_term_cols(terms));
    op.y->takes_gradient_by_tile = true;
    /* Long, since nothing prefetches for a tile's first chunk, but many, so that the threads end together. */
    const size_t chunks = PT_MIN(PT_MAX(rows / FORWARD_ROWS / 64, 4), 32);
    pt_tape_tiles(tape, rows, chunks * FORWARD_ROWS, forward_tile, &op);
    return pt_tape_record(tape, op.y, needs_gradient, backward, &op, sizeof op);
}
