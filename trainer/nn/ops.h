/* The ops. Each checks its shapes here, and is then computed and recorded by the tape's back end (backend.h).
 * Plain arrays that an op is given are in the host's memory, and must last until the step ends.
 * tests/unit/trainer/nn/test_gradients.c checks each one's gradient on the CPU, and cuda/comparison.h
 * compares a device with that. */
#pragma once

#include "trainer/nn/edges.h"
#include "trainer/nn/formulas.h"

/* [rows, cols]: each row is the weighted sum of its neighbours' rows of x [sources, cols], and of its own. */
pt_tensor *pt_aggregate(pt_tape *tape, pt_tensor *x, const pt_adjacency *edges);

/* [rows, cols]: the largest of the neighbours' values, or 0 without any. An edge of coefficient 0 is none. */
pt_tensor *pt_maximum(pt_tape *tape, pt_tensor *x, const pt_adjacency *edges);

typedef struct {
    pt_tensor *values;                     /* [sources, heads * width] */
    pt_tensor *source_scores, *row_scores; /* [sources, heads] and [rows, heads] */
    bool averages;                         /* the heads, instead of putting them side by side */
    double dropout;                        /* of each head's edges, in training */
    uint64_t key;
} pt_attention;

/* Each head sums its values over a row's edges, by the softmax of LeakyReLU(source's score + row's score). */
pt_tensor *pt_attend(pt_tape *tape, const pt_attention *attention, const pt_adjacency *edges);
/* [rows, heads]: each head's share of the first rows of x, times its row of vectors [heads, width]. */
pt_tensor *pt_head_products(pt_tape *tape, pt_tensor *x, size_t rows, pt_tensor *vectors);

/* x times weight, or x alone if `weight` is NULL. */
typedef struct {
    pt_tensor *x, *weight;
} pt_term;

static inline size_t pt_term_cols(const pt_term *term) {
    return term->weight ? term->weight->cols : term->x->cols;
}

/* [rows, cols]: the activation of the sum of the terms and the bias [1, cols], which may be NULL. It reads
 * the first `rows` of each x. One op, so that a tile stays in cache from the bias to the activation. */
pt_tensor *pt_linear(pt_tape *tape, size_t rows, const pt_term *terms, size_t term_count, pt_tensor *bias,
                     pt_activation activation);

/* The first `rows` of x times weight. */
pt_tensor *pt_product(pt_tape *tape, size_t rows, pt_tensor *x, pt_tensor *weight);
/* Rows starts[g] to starts[g + 1] of x, times the matrix that row g of `matrices` holds. */
pt_tensor *pt_grouped_product(pt_tape *tape, pt_tensor *x, const uint64_t *starts, pt_tensor *matrices);

/* The term edges * x * weight, multiplied in whichever order is less work. Only pt_linear() may read it. */
pt_term pt_neighbor_term(pt_tape *tape, const pt_adjacency *edges, pt_tensor *x, pt_tensor *weight);

typedef enum { PT_ACROSS, PT_DOWN } pt_direction;

/* The parts side by side, or one below the other. */
pt_tensor *pt_concatenate(pt_tape *tape, pt_tensor *const *parts, size_t count, pt_direction direction);
/* One below the other, perhaps without a copy. So only the ops that take pt_scattered() may read it. */
pt_tensor *pt_stack(pt_tape *tape, pt_tensor *top, pt_tensor *bottom);

/* [rows, cols]: `scale` times the first rows of x, from that column on. */
pt_tensor *pt_slice(pt_tape *tape, pt_tensor *x, size_t rows, size_t first_col, size_t cols, double scale);

/* Scales each row to a root mean square of 1. */
pt_tensor *pt_rms_norm(pt_tape *tape, pt_tensor *x);

/* Zeroes each value with probability `rate`, and scales up the others. The mask depends only on the key. */
pt_tensor *pt_dropout(pt_tape *tape, pt_tensor *x, double rate, uint64_t key);

/* Each gives the negative log-likelihood of each row of logits, [rows, 1]. A row whose class is negative, or
 * whose targets [rows, cols] are, has no label: it costs nothing. A target above 1 is a 1 of that weight,
 * and a NaN is left out. */
pt_tensor *pt_softmax_loss(pt_tape *tape, pt_tensor *logits, const int32_t *classes);
pt_tensor *pt_sigmoid_loss(pt_tape *tape, pt_tensor *logits, const float *targets);
/* The sum of squared errors. A row of targets that starts with NaN has no label. */
pt_tensor *pt_squared_loss(pt_tape *tape, pt_tensor *outputs, const float *targets);

/* Each value of x times the same one of y. */
pt_tensor *pt_entrywise_product(pt_tape *tape, pt_tensor *x, pt_tensor *y);
/* [rows, 2 * cols]: the cosines of the angles, and then their sines. */
pt_tensor *pt_phasors(pt_tape *tape, pt_tensor *angles);
/* [rows, 1]: `weight` times the sum of each row's |x|^3. */
pt_tensor *pt_cubed_norms(pt_tape *tape, pt_tensor *x, float weight);

/* [count, width]: dot products of rows of x. Each row of `picks` [count, 1 + width] names an anchor, and then
 * its partners. The partner PT_NO_ROW scores -FLT_MAX, which as a negative costs nothing in any loss. */
pt_tensor *pt_pair_scores(pt_tape *tape, pt_tensor *x, const uint32_t *picks, size_t count, size_t width);

/* The score of a query q and a row e: q . e, or -|q - e|. By distance, a query may have a normal n, of length
 * 1 and at right angles to it. Then e is first projected along n, which takes (n . e)^2 off the square. */
typedef enum { PT_BY_DOT_PRODUCT, PT_BY_DISTANCE } pt_likeness;

/* The queries come in groups. Group g has the `negatives` rows of the candidates from g * negatives on, so
 * that all its scores are one matrix product. */
typedef struct {
    pt_likeness likeness;
    bool by_sigmoids; /* one for each score plus `offset`, in place of a softmax over them */
    float offset;

    size_t negatives, groups;
    const size_t *group_ends;
    const uint64_t *answer_keys, *candidate_keys; /* a negative that is the query's own answer is left out */
    /* Each may be NULL, or has a row for each query. A rival is one more negative, for that query alone. */
    pt_tensor *normals, *rivals;
    const uint64_t *rival_keys;
} pt_contrast_plan;

static inline bool pt_contrast_learns(const pt_tensor *queries, const pt_tensor *answers,
                                      const pt_tensor *candidates, const pt_contrast_plan *plan) {
    return queries->needs_gradient || answers->needs_gradient || candidates->needs_gradient ||
           (plan->normals && plan->normals->needs_gradient) || (plan->rivals && plan->rivals->needs_gradient);
}

/* [queries, 1]: the negative log-likelihood of each query's row of `answers`. */
pt_tensor *pt_contrast(pt_tape *tape, pt_tensor *queries, pt_tensor *answers, pt_tensor *candidates,
                       const pt_contrast_plan *plan);
