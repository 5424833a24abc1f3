/* The loss of queries against shared negatives. A strip of queries is scored against its negatives in one
 * matrix product, and the scores become losses and slopes while they are in cache.
 *
 * A distance comes from that product too, as |q|^2 + |e|^2 - 2 q.e. The score -|q - e| has the derivative
 * (e - q) / distance by q. So once the slopes are divided by the distances, the backward pass is that of a
 * dot product, less each row times the sum of its slopes. With normals, a second product gives each
 * negative's height above each query's plane. */
#include "trainer/nn/cpu/matmul.h"
#include "trainer/nn/cpu/ops.h"

#define STRIP_ROWS 256

typedef struct {
    pt_contrast_plan plan;
    pt_precision precision;
    pt_tensor *queries, *answers, *candidates, *y;
    pt_tile *strips; /* of queries. A strip's `index` is its first negative */
    size_t strip_count;
    float *squares;             /* of the candidates' lengths */
    float *slopes, *own_slopes; /* [queries, negatives], and [queries, 2] of the rival and the answer */
    float *heights;             /* [queries, negatives] or NULL; in the backward pass, their slopes */
    float *scratch;             /* [strips, 3, negatives + 2] */
    float *copies;              /* [strips, negatives, cols] */
    pt_gradient_sink dqueries, danswers, dcandidates, drivals, dnormals;
} contrast_op;

/* Each takes `count` negatives' scores and then the answer's, and gives the loss and its slopes. */
PT_INLINE float softmax(float *restrict slopes, const float *restrict scores, size_t count) {
    const float largest = pt_largest_of(scores, count + 1);
    for (size_t j = 0; j <= count; j++) slopes[j] = pt_exp_negative(scores[j] - largest);
    const float sum = pt_sum_of(slopes, count + 1), share = 1 / sum;
    for (size_t j = 0; j <= count; j++) slopes[j] *= share;
    slopes[count] -= 1;
    return logf(sum) + (largest - scores[count]);
}

PT_INLINE float sigmoids(float *restrict slopes, float *restrict losses, const float *restrict scores,
                         size_t count, float offset) {
    for (size_t j = 0; j <= count; j++) {
        const float z = scores[j] + offset, small = pt_exp_negative(-fabsf(z));
        slopes[j] = (z > 0 ? 1 : small) / (1 + small);
        losses[j] = PT_MAX(z, 0) + pt_log1p_unit(small);
    }
    slopes[count] -= 1;
    losses[count] -= scores[count] + offset;
    return pt_sum_of(losses, count + 1);
}

/* Written so that a NaN stays one, and reaches the loss. */
PT_INLINE float score_of_square(float square) {
    return -sqrtf(square < PT_LEAST_SQUARE ? PT_LEAST_SQUARE : square);
}

/* Of a query and its answer or its rival. */
PT_INLINE float own_score(const contrast_op *op, size_t row, const pt_tensor *rows) {
    const size_t cols = op->queries->cols;
    const float *query = op->queries->values + row * cols, *own = rows->values + row * cols;
    const float dot = pt_dot_of(query, own, cols);
    if (op->plan.likeness != PT_BY_DISTANCE) return dot;
    const float height = op->plan.normals ? pt_dot_of(op->plan.normals->values + row * cols, own, cols) : 0;
    return score_of_square(pt_dot_of(query, query, cols) + pt_dot_of(own, own, cols) - 2 * dot -
                           height * height);
}

/* The negatives' scores, then the rival's, and then the answer's. */
PT_INLINE void score_row(const contrast_op *op, size_t row, size_t candidate, float *restrict scores) {
    const size_t cols = op->queries->cols, count = op->plan.negatives;
    const float *query = op->queries->values + row * cols;
    const float *dots = op->slopes + row * count, *squares = op->squares + candidate;
    const uint64_t *keys = op->plan.candidate_keys + candidate, own = op->plan.answer_keys[row];
    if (op->plan.likeness == PT_BY_DISTANCE) {
        const float square = pt_dot_of(query, query, cols),
                    *heights = op->heights ? op->heights + row * count : NULL;
        for (size_t j = 0; j < count; j++) scores[j] = square + squares[j] - 2 * dots[j];
        for (size_t j = 0; heights && j < count; j++) scores[j] -= heights[j] * heights[j];
        for (size_t j = 0; j < count; j++) scores[j] = score_of_square(scores[j]);
    } else {
        memcpy(scores, dots, count * sizeof *scores);
    }
    for (size_t j = 0; j < count; j++) scores[j] = keys[j] == own ? PT_LEFT_OUT : scores[j];
    scores[count] = op->plan.rivals && op->plan.rival_keys[row] != own ? own_score(op, row, op->plan.rivals)
                                                                       : PT_LEFT_OUT;
    scores[count + 1] = own_score(op, row, op->answers);
}

/* Sets the strip's rows of `products` [queries, negatives] to those of x times its negatives. */
static void multiply(const contrast_op *op, pt_tile at, const pt_tensor *x, float *products) {
    pt_matmul(&(pt_matmul_args){.c = products + at.first * op->plan.negatives,
                                .a = x->values + at.first * x->cols,
                                .b = op->candidates->values + at.index * x->cols,
                                .rows = at.end - at.first,
                                .cols = op->plan.negatives,
                                .inner = x->cols,
                                .form = PT_A_BT,
                                .precision = op->precision,
                                .overwrites = true});
}

/* Its backward pass. The queries' comes first, and starts the strip's copy of the negatives' gradient. */
static void multiply_back(const contrast_op *op, pt_tile at, const pt_tensor *x, const float *dproducts,
                          float *dx, float *copy) {
    const size_t cols = x->cols, count = op->plan.negatives, rows = at.end - at.first;
    pt_matmul(&(pt_matmul_args){.c = dx,
                                .a = dproducts + at.first * count,
                                .b = op->candidates->values + at.index * cols,
                                .rows = rows,
                                .cols = cols,
                                .inner = count,
                                .form = PT_A_B,
                                .precision = op->precision});
    pt_matmul(&(pt_matmul_args){.c = copy,
                                .a = dproducts + at.first * count,
                                .b = x->values + at.first * cols,
                                .rows = count,
                                .cols = cols,
                                .inner = rows,
                                .form = PT_AT_B,
                                .precision = op->precision,
                                .overwrites = dproducts == op->slopes});
}

static float *scratch_of(const contrast_op *op, size_t strip) {
    return op->scratch + strip * 3 * (op->plan.negatives + 2);
}

PT_VECTORIZED static void forward_strip(const void *context, pt_tile tile) {
    const contrast_op *op = context;
    const pt_tile at = op->strips[tile.index];
    const size_t count = op->plan.negatives;
    float *scores = scratch_of(op, tile.index), *slopes = scores + count + 2;
    multiply(op, at, op->queries, op->slopes);
    if (op->heights) multiply(op, at, op->plan.normals, op->heights);
    for (size_t i = at.first; i < at.end; i++) {
        score_row(op, i, at.index, scores);
        op->y->values[i] = op->plan.by_sigmoids
                               ? sigmoids(slopes, slopes + count + 2, scores, count + 1, op->plan.offset)
                               : softmax(slopes, scores, count + 1);
        if (op->plan.likeness == PT_BY_DISTANCE)
            for (size_t j = 0; j < count + 2; j++) slopes[j] /= -scores[j];
        memcpy(op->slopes + i * count, slopes, count * sizeof *slopes);
        memcpy(op->own_slopes + 2 * i, slopes + count, 2 * sizeof *slopes);
    }
}

/* The backward pass of own_score(). */
PT_INLINE void own_backward(const contrast_op *op, size_t row, const pt_tensor *rows, float slope,
                            float *dquery, float *down, float *dnormal) {
    const size_t cols = op->queries->cols;
    const float *query = op->queries->values + row * cols, *own = rows->values + row * cols;
    pt_add_scaled(dquery, own, slope, cols);
    pt_add_scaled(down, query, slope, cols);
    if (op->plan.likeness != PT_BY_DISTANCE) return;
    pt_add_scaled(dquery, query, -slope, cols);
    pt_add_scaled(down, own, -slope, cols);
    if (!dnormal) return;
    const float *normal = op->plan.normals->values + row * cols,
                dheight = slope * pt_dot_of(normal, own, cols);
    pt_add_scaled(dnormal, own, dheight, cols);
    pt_add_scaled(down, normal, dheight, cols);
}

/* All that a query owes to its negatives but the products. `sums` collects the slopes of each negative. */
PT_INLINE void negatives_backward(const contrast_op *op, size_t row, float *dquery, float *sums) {
    const size_t cols = op->queries->cols, count = op->plan.negatives;
    const float dy = op->y->gradient[row];
    float *slopes = op->slopes + row * count;
    for (size_t j = 0; dy != 1 && j < count; j++) slopes[j] *= dy;
    if (op->plan.likeness != PT_BY_DISTANCE) return;
    pt_add_scaled(dquery, op->queries->values + row * cols, -pt_sum_of(slopes, count), cols);
    pt_add_scaled(sums, slopes, 1, count);
    for (size_t j = 0; op->heights && j < count; j++) op->heights[row * count + j] *= slopes[j];
}

PT_VECTORIZED static void backward_strip(const void *context, pt_tile tile) {
    const contrast_op *op = context;
    const pt_tile at = op->strips[tile.index];
    const size_t cols = op->queries->cols, count = op->plan.negatives;
    const float *negatives = op->candidates->values + at.index * cols;
    float *dqueries = pt_sink_tile(&op->dqueries, at), *danswers = pt_sink_tile(&op->danswers, at);
    float *drivals = op->plan.rivals ? pt_sink_tile(&op->drivals, at) : NULL;
    float *dnormals = op->plan.normals ? pt_sink_tile(&op->dnormals, at) : NULL;
    float *sums = memset(scratch_of(op, tile.index), 0, count * sizeof *sums);
    float *copy = op->copies + tile.index * count * cols;
    for (size_t i = at.first, place = 0; i < at.end; i++, place += cols) {
        const float dy = op->y->gradient[i], *slopes = op->own_slopes + 2 * i;
        float *dquery = dqueries + place, *dnormal = dnormals ? dnormals + place : NULL;
        if (drivals) own_backward(op, i, op->plan.rivals, dy * slopes[0], dquery, drivals + place, dnormal);
        own_backward(op, i, op->answers, dy * slopes[1], dquery, danswers + place, dnormal);
        negatives_backward(op, i, dquery, sums);
    }
    multiply_back(op, at, op->queries, op->slopes, dqueries, copy);
    if (dnormals) multiply_back(op, at, op->plan.normals, op->heights, dnormals, copy);
    for (size_t j = 0; op->plan.likeness == PT_BY_DISTANCE && j < count; j++)
        pt_add_scaled(copy + j * cols, negatives + j * cols, -sums[j], cols);
}

PT_VECTORIZED static void add_copies_tile(const void *context, pt_tile tile) {
    const contrast_op *op = context;
    const size_t cols = op->queries->cols, count = op->plan.negatives;
    float *total = pt_sink_tile(&op->dcandidates, tile);
    for (size_t s = 0; s < op->strip_count; s++) {
        const size_t start = op->strips[s].index;
        const size_t first = PT_MAX(tile.first, start), end = PT_MIN(tile.end, start + count);
        if (first < end)
            pt_add_scaled(total + (first - tile.first) * cols,
                          op->copies + (s * count + first - start) * cols, 1, (end - first) * cols);
    }
}

/* The gradient of a constant goes to a stand-in. */
static pt_gradient_sink open_sink(pt_tape *tape, pt_tensor *input, size_t rows) {
    pt_tensor stand_in = {.rows = input->rows, .cols = input->cols, .needs_gradient = true};
    return pt_sink_open(tape, input->needs_gradient ? input : &stand_in, rows);
}

static void backward(pt_tape *tape, void *context) {
    contrast_op *op = context;
    const size_t cols = op->queries->cols, used = op->plan.groups * op->plan.negatives;
    op->copies = pt_tape_alloc(tape, op->strip_count * op->plan.negatives, cols * sizeof(float));
    op->dqueries = open_sink(tape, op->queries, op->y->rows);
    op->danswers = open_sink(tape, op->answers, op->y->rows);
    if (op->plan.rivals) op->drivals = open_sink(tape, op->plan.rivals, op->y->rows);
    if (op->plan.normals) op->dnormals = open_sink(tape, op->plan.normals, op->y->rows);
    op->dcandidates = open_sink(tape, op->candidates, used);
    pt_tape_tiles(tape, op->strip_count, 1, backward_strip, op);
    pt_tape_tiles(tape, used, pt_tile_rows(cols), add_copies_tile, op);
}

PT_VECTORIZED static void square_tile(const void *context, pt_tile tile) {
    const contrast_op *op = context;
    const size_t cols = op->candidates->cols;
    for (size_t i = tile.first; i < tile.end; i++) {
        const float *row = op->candidates->values + i * cols;
        op->squares[i] = pt_dot_of(row, row, cols);
    }
}

static void cut_strips(pt_tape *tape, contrast_op *op) {
    const pt_contrast_plan *plan = &op->plan;
    op->strips = pt_tape_alloc(tape, op->queries->rows / STRIP_ROWS + plan->groups, sizeof *op->strips);
    for (size_t g = 0, first = 0; op->strips && g < plan->groups; first = plan->group_ends[g++])
        for (; first < plan->group_ends[g]; first += STRIP_ROWS)
            op->strips[op->strip_count++] =
                (pt_tile){g * plan->negatives, first, .end = PT_MIN(first + STRIP_ROWS, plan->group_ends[g])};
}

pt_tensor *pt_cpu_contrast(pt_tape *tape, pt_tensor *queries, pt_tensor *answers, pt_tensor *candidates,
                           const pt_contrast_plan *plan) {
    const size_t rows = queries->rows, cols = queries->cols, used = plan->groups * plan->negatives;
    contrast_op op = {.plan = *plan,
                      /* A distance is a small difference of large terms. */
                      .precision = plan->likeness == PT_BY_DISTANCE ? PT_FLOAT32 : tape->precision,
                      .queries = queries,
                      .answers = answers,
                      .candidates = candidates,
                      .y = pt_tensor_new(tape, rows, 1)};
    cut_strips(tape, &op);
    op.squares = pt_tape_alloc(tape, used, sizeof(float));
    op.slopes = pt_tape_alloc(tape, rows, plan->negatives * sizeof(float));
    op.own_slopes = pt_tape_alloc(tape, rows, 2 * sizeof(float));
    if (plan->normals) op.heights = pt_tape_alloc(tape, rows, plan->negatives * sizeof(float));
    op.scratch = pt_tape_alloc(tape, 3 * op.strip_count, (plan->negatives + 2) * sizeof(float));
    if (plan->likeness == PT_BY_DISTANCE) pt_tape_tiles(tape, used, pt_tile_rows(cols), square_tile, &op);
    pt_tape_tiles(tape, op.strip_count, 1, forward_strip, &op);
    const bool learns = pt_contrast_learns(queries, answers, candidates, plan);
    return pt_tape_record(tape, op.y, learns, backward, &op, sizeof op);
}
