/* One group of queries against its negatives, as cpu/contrast.c describes it. */
#pragma once

#include "trainer/nn/cuda/kernels/losses.h"
#include "trainer/nn/cuda/kernels/norms.h"

typedef struct {
    const float *queries, *answers;
    size_t cols, negatives;
    bool by_distance, by_sigmoids;
    float offset;
    const uint64_t *answer_keys, *candidate_keys;
    const float *squares;   /* of the negatives' lengths, for distances */
    const float *dots;      /* [queries, negatives] */
    float *scores, *slopes; /* [queries, negatives + 1]: the answer's comes last */
    float *y;

    const float *dy;
    float *ddots;
    pt_target dqueries, danswers; /* each without values if it is not needed */
} pt_contrast_args, pt_contrast_backward_args;

/* Written so that a NaN stays one, and reaches the loss. */
PT_INLINE float pt_score_of_square(float square) {
    return -sqrtf(square < PT_LEAST_SQUARE ? PT_LEAST_SQUARE : square);
}

PT_KERNEL(contrast) {
    const size_t count = a->negatives, cols = a->cols;
    const float *query = a->queries + at.row * cols, *answer = a->answers + at.row * cols;
    float *scores = a->scores + at.row * (count + 1), *slopes = a->slopes + at.row * (count + 1);
    const float own = pt_lanes_dot(at, query, answer, cols);
    const float square = a->by_distance ? pt_lanes_dot(at, query, query, cols) : 0;
    const float answer_square = a->by_distance ? pt_lanes_dot(at, answer, answer, cols) : 0;
    float loss = 0;
    PT_FOR_COLS (j, count + 1) {
        float score = j < count ? a->dots[at.row * count + j] : own;
        if (a->by_distance)
            score = pt_score_of_square(square + (j < count ? a->squares[j] : answer_square) - 2 * score);
        scores[j] = j < count && a->candidate_keys[j] == a->answer_keys[at.row] ? PT_LEFT_OUT : score;
        if (a->by_sigmoids) loss += pt_sigmoid_term(&slopes[j], scores[j] + a->offset, (float)(j == count));
    }
    if (!a->by_sigmoids) loss = pt_softmax_row(at, slopes, scores, count + 1, count);
    if (a->by_distance)
        PT_FOR_COLS (j, count + 1) slopes[j] /= -scores[j];
    loss = pt_lanes_sum(at, loss);
    if (!at.lane) a->y[at.row] = loss;
}

/* All of a query's gradient but the product with the negatives. */
PT_KERNEL(contrast_backward) {
    const size_t count = a->negatives, cols = a->cols;
    const float *query = a->queries + at.row * cols, *answer = a->answers + at.row * cols;
    const float *slopes = a->slopes + at.row * (count + 1), dy = a->dy[at.row], own = dy * slopes[count];
    float sum = 0;
    PT_FOR_COLS (j, count) sum += a->ddots[at.row * count + j] = dy * slopes[j];
    const float query_pull = a->by_distance ? own + pt_lanes_sum(at, sum) : 0,
                answer_pull = a->by_distance ? own : 0;
    PT_FOR_COLS (c, cols) {
        if (a->dqueries.values)
            pt_target_add(&a->dqueries, at.row, c, own * answer[c] - query_pull * query[c]);
        if (a->danswers.values)
            pt_target_add(&a->danswers, at.row, c, own * query[c] - answer_pull * answer[c]);
    }
}
