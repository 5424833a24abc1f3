/* What all back ends share: the checks of each op's shapes, and the ops that are made of others. */
#include "trainer/nn/backend.h"

/* Gathering a value takes about as long as this many multiply-adds of a matrix product. */
#define GATHER_COST 12.0

/* Calls the back end's op, unless the tape has failed. */
#define RUN(tape, op, ...) ((tape)->error ? &(tape)->empty : (tape)->backend->op(tape, __VA_ARGS__))
#define REFUSE(tape, ...) pt_tape_fail(tape, PT_ERROR(PT_EINVAL, __VA_ARGS__))

static pt_tensor *aggregate(pt_tape *tape, pt_tensor *x, const pt_adjacency *edges, bool only_for_linear) {
    if (x->rows != edges->sources || (edges->self_coefficients && edges->rows > edges->sources))
        REFUSE(tape, "aggregate: edges [%zu, %zu] do not fit %zu rows", edges->rows, edges->sources, x->rows);
    pt_adjacency weighted = *edges;
    if (!edges->coefficients && !tape->error) {
        float *ones = pt_tape_alloc(tape, pt_edge_count(edges), sizeof *ones);
        for (size_t e = 0; ones && e < pt_edge_count(edges); e++) ones[e] = 1;
        weighted.coefficients = ones;
    }
    if (only_for_linear && tape->backend->aggregate_later) return RUN(tape, aggregate_later, x, &weighted);
    return RUN(tape, aggregate, x, &weighted);
}

pt_tensor *pt_aggregate(pt_tape *tape, pt_tensor *x, const pt_adjacency *edges) {
    return aggregate(tape, x, edges, false);
}

pt_tensor *pt_maximum(pt_tape *tape, pt_tensor *x, const pt_adjacency *edges) {
    if (x->rows != edges->sources)
        REFUSE(tape, "maximum: %zu sources, but %zu rows", edges->sources, x->rows);
    return RUN(tape, maximum, x, edges);
}

pt_tensor *pt_attend(pt_tape *tape, const pt_attention *attention, const pt_adjacency *edges) {
    const pt_tensor *values = attention->values, *sources = attention->source_scores,
                    *rows = attention->row_scores;
    const size_t heads = sources->cols;
    if (!heads || values->cols % heads || rows->cols != heads || values->rows != edges->sources ||
        sources->rows != edges->sources || rows->rows != edges->rows)
        REFUSE(tape, "attend: the values or the scores do not fit");
    if (!(attention->dropout >= 0 && attention->dropout < 1))
        REFUSE(tape, "attend: a dropout of %g", attention->dropout);
    pt_attention wanted = *attention;
    if (!tape->training) wanted.dropout = 0;
    return RUN(tape, attend, &wanted, edges);
}

/* As a matrix product, which also sums the vectors' gradient over the rows. */
pt_tensor *pt_head_products(pt_tape *tape, pt_tensor *x, size_t rows, pt_tensor *vectors) {
    return pt_product(tape, rows, x, RUN(tape, block_diagonal, vectors));
}

pt_tensor *pt_linear(pt_tape *tape, size_t rows, const pt_term *terms, size_t term_count, pt_tensor *bias,
                     pt_activation activation) {
    if (!term_count || term_count > PT_MAX_TERMS) return REFUSE(tape, "linear: %zu terms", term_count);
    const size_t cols = pt_term_cols(terms);
    for (size_t t = 0; t < term_count; t++) {
        const pt_tensor *x = terms[t].x, *weight = terms[t].weight;
        if (x->rows < rows || pt_term_cols(&terms[t]) != cols || (weight && weight->rows != x->cols))
            REFUSE(tape, "linear: term %zu does not give [%zu, %zu]", t, rows, cols);
    }
    if (bias && (bias->rows != 1 || bias->cols != cols))
        REFUSE(tape, "linear: the bias is not [1, %zu]", cols);
    return RUN(tape, linear, rows, terms, term_count, bias, activation);
}

pt_tensor *pt_product(pt_tape *tape, size_t rows, pt_tensor *x, pt_tensor *weight) {
    return pt_linear(tape, rows, &(pt_term){x, weight}, 1, NULL, PT_IDENTITY);
}

pt_tensor *pt_grouped_product(pt_tape *tape, pt_tensor *x, const uint64_t *starts, pt_tensor *matrices) {
    if (!tape->error && (!x->cols || matrices->cols % x->cols || starts[matrices->rows] != x->rows))
        REFUSE(tape, "grouped product: the matrices do not fit [%zu, %zu]", x->rows, x->cols);
    return RUN(tape, grouped_product, x, starts, matrices);
}

/* Estimates the work of each order. (edges * x) * weight multiplies fewer rows; edges * (x * weight) gathers
 * narrower ones. */
pt_term pt_neighbor_term(pt_tape *tape, const pt_adjacency *edges, pt_tensor *x, pt_tensor *weight) {
    const size_t links = pt_edge_count(edges) + edges->rows;
    const double gather = GATHER_COST * (double)links, in = (double)weight->rows, out = (double)weight->cols;
    /* Each gradient that is needed repeats a product; one that crosses the edges repeats the gather. */
    const double product = in * out * (1 + x->needs_gradient + weight->needs_gradient);
    const double gather_first = gather * in * (1 + x->needs_gradient) + (double)edges->rows * product;
    const double multiply_first = gather * out * (1 + tape->training) + (double)edges->sources * product;
    /* Skipping zeros makes the product about as cheap as reading x, which gathering would do many times. */
    const bool may_skip = !tape->error && tape->backend->skips_zeros_of;
    if (gather_first <= multiply_first && !(may_skip && tape->backend->skips_zeros_of(x)))
        return (pt_term){aggregate(tape, x, edges, true), weight};
    return (pt_term){pt_aggregate(tape, pt_product(tape, x->rows, x, weight), edges), NULL};
}

pt_tensor *pt_concatenate(pt_tape *tape, pt_tensor *const *parts, size_t count, pt_direction direction) {
    if (!count) return REFUSE(tape, "concatenate: no parts");
    if (count == 1) return parts[0];
    const bool across = direction == PT_ACROSS;
    size_t rows = parts[0]->rows, cols = parts[0]->cols;
    for (size_t p = 1; p < count; p++) {
        if (across ? parts[p]->rows != rows : parts[p]->cols != cols)
            REFUSE(tape, "concatenate: part %zu does not fit", p);
        rows += across ? 0 : parts[p]->rows;
        cols += across ? parts[p]->cols : 0;
    }
    return RUN(tape, concatenate, parts, count, direction, rows, cols);
}

pt_tensor *pt_stack(pt_tape *tape, pt_tensor *top, pt_tensor *bottom) {
    if (top->cols == bottom->cols && tape->backend->stack) return RUN(tape, stack, top, bottom);
    return pt_concatenate(tape, (pt_tensor *[]){top, bottom}, 2, PT_DOWN);
}

pt_tensor *pt_slice(pt_tape *tape, pt_tensor *x, size_t rows, size_t first_col, size_t cols, double scale) {
    if (rows > x->rows || first_col + cols > x->cols)
        REFUSE(tape, "slice: it leaves [%zu, %zu]", x->rows, x->cols);
    return RUN(tape, slice, x, rows, first_col, cols, (float)scale);
}

pt_tensor *pt_rms_norm(pt_tape *tape, pt_tensor *x) {
    return RUN(tape, rms_norm, x);
}

pt_tensor *pt_dropout(pt_tape *tape, pt_tensor *x, double rate, uint64_t key) {
    if (!(rate >= 0 && rate < 1)) return REFUSE(tape, "dropout: a rate of %g", rate);
    if (!tape->training || rate == 0) return x;
    const pt_dropout_mask mask = {key, .threshold = (uint32_t)(rate * 0x1p32),
                                  .scale = (float)(1 / (1 - rate))};
    return RUN(tape, dropout, x, mask);
}

pt_tensor *pt_softmax_loss(pt_tape *tape, pt_tensor *logits, const int32_t *classes) {
    for (size_t i = 0; !tape->error && i < logits->rows; i++)
        if (classes[i] >= (int64_t)logits->cols)
            pt_tape_fail(tape, PT_ERROR(PT_EDATA, "a label is class %d of %zu", classes[i], logits->cols));
    return RUN(tape, loss, logits, PT_SOFTMAX_LOSS, classes);
}

pt_tensor *pt_sigmoid_loss(pt_tape *tape, pt_tensor *logits, const float *targets) {
    return RUN(tape, loss, logits, PT_SIGMOID_LOSS, targets);
}

pt_tensor *pt_squared_loss(pt_tape *tape, pt_tensor *outputs, const float *targets) {
    return RUN(tape, loss, outputs, PT_SQUARED_LOSS, targets);
}

pt_tensor *pt_entrywise_product(pt_tape *tape, pt_tensor *x, pt_tensor *y) {
    if (x->rows != y->rows || x->cols != y->cols)
        REFUSE(tape, "product: [%zu, %zu] does not fit [%zu, %zu]", x->rows, x->cols, y->rows, y->cols);
    return RUN(tape, entrywise_product, x, y);
}

pt_tensor *pt_phasors(pt_tape *tape, pt_tensor *angles) {
    return RUN(tape, phasors, angles);
}

pt_tensor *pt_cubed_norms(pt_tape *tape, pt_tensor *x, float weight) {
    return RUN(tape, cubed_norms, x, weight);
}

pt_tensor *pt_pair_scores(pt_tape *tape, pt_tensor *x, const uint32_t *picks, size_t count, size_t width) {
    for (size_t i = 0; !tape->error && i < count * (1 + width); i++)
        if (picks[i] >= x->rows && (picks[i] != PT_NO_ROW || i % (1 + width) == 0))
            REFUSE(tape, "pairs: there is no row %u in %zu", picks[i], x->rows);
    return RUN(tape, pair_scores, x, picks, count, width);
}

static bool is_absent_or_like(const pt_tensor *x, const pt_tensor *other) {
    return !x || (x->rows == other->rows && x->cols == other->cols);
}

pt_tensor *pt_contrast(pt_tape *tape, pt_tensor *queries, pt_tensor *answers, pt_tensor *candidates,
                       const pt_contrast_plan *plan) {
    const size_t rows = queries->rows, cols = queries->cols, used = plan->groups * plan->negatives;
    if (!is_absent_or_like(answers, queries) || !is_absent_or_like(plan->rivals, queries) ||
        !is_absent_or_like(plan->normals, queries) || candidates->cols != cols || candidates->rows < used ||
        !used || plan->group_ends[plan->groups - 1] != rows)
        REFUSE(tape, "contrast: the shapes do not fit %zu queries", rows);
    if (plan->normals && plan->likeness != PT_BY_DISTANCE) REFUSE(tape, "contrast: normals need distances");
    return RUN(tape, contrast, queries, answers, candidates, plan);
}
