/* One group of queries against its negatives, as cpu/contrast.c describes it. */
#pragma once

#include "trainer/nn/cuda/kernels/losses.h"
#include "trainer/nn/cuda/kernels/norms.h"

typedef struct {
    const float *queries, *answers;
    const float *rivals, *normals; /* or NULL */
    size_t cols, negatives;
    bool by_distance, by_sigmoids;
    float offset;
    const uint64_t *answer_keys, *candidate_keys, *rival_keys;
    const float *squares;   /* of the negatives' lengths, for distances */
    const float *dots;      /* [queries, negatives] */
    float *heights;         /* likewise, with normals. The backward pass leaves their slopes there */
    float *scores, *slopes; /* [queries, negatives + 2]: the rival's and the answer's come last */
    float *y;

    const float *dy;
    float *ddots;
    pt_target dqueries, danswers, drivals, dnormals; /* each without values if it is not needed */
} pt_contrast_args, pt_contrast_backward_args;

/* Written so that a NaN stays one, and reaches the loss. */
PT_INLINE float pt_score_of_square(float square) {
    return -sqrtf(square < PT_LEAST_SQUARE ? PT_LEAST_SQUARE : square);
}

/* Of a query and its row of `rows`, which are the answers or the rivals. */
PT_INLINE float pt_own_score(const pt_contrast_args *a, pt_lane at, const float *rows) {
    const float *query = a->queries + at.row * a->cols, *own = rows + at.row * a->cols;
    const float dot = pt_lanes_dot(at, query, own, a->cols);
    if (!a->by_distance) return dot;
    const float height = a->normals ? pt_lanes_dot(at, a->normals + at.row * a->cols, own, a->cols) : 0;
    const float square = pt_lanes_dot(at, query, query, a->cols);
    return pt_score_of_square(square + pt_lanes_dot(at, own, own, a->cols) - 2 * dot - height * height);
}

PT_KERNEL(contrast) {
    const size_t count = a->negatives, cols = a->cols;
    const float *query = a->queries + at.row * cols;
    float *scores = a->scores + at.row * (count + 2), *slopes = a->slopes + at.row * (count + 2);
    const uint64_t key = a->answer_keys[at.row];
    const float answer = pt_own_score(a, at, a->answers);
    const float rival = a->rivals ? pt_own_score(a, at, a->rivals) : PT_LEFT_OUT;
    const float square = a->by_distance ? pt_lanes_dot(at, query, query, cols) : 0;
    float loss = 0;
    PT_FOR_COLS (j, count + 2) {
        if (j < count) {
            const float dot = a->dots[at.row * count + j],
                        height = a->normals ? a->heights[at.row * count + j] : 0;
            const float score =
                a->by_distance ? pt_score_of_square(square + a->squares[j] - 2 * dot - height * height) : dot;
            scores[j] = a->candidate_keys[j] == key ? PT_LEFT_OUT : score;
        } else {
            scores[j] = j > count ? answer : a->rivals && a->rival_keys[at.row] == key ? PT_LEFT_OUT : rival;
        }
        if (a->by_sigmoids) loss += pt_sigmoid_term(&slopes[j], scores[j] + a->offset, (float)(j > count));
    }
    if (!a->by_sigmoids) loss = pt_softmax_row(at, slopes, scores, count + 2, count + 1);
    if (a->by_distance)
        PT_FOR_COLS (j, count + 2) slopes[j] /= -scores[j];
    loss = pt_lanes_sum(at, loss);
    if (!at.lane) a->y[at.row] = loss;
}

PT_INLINE void pt_own_backward(const pt_contrast_args *a, pt_lane at, const float *rows, float slope,
                               const pt_target *drows) {
    const float *query = a->queries + at.row * a->cols, *own = rows + at.row * a->cols;
    const float *normal = a->normals ? a->normals + at.row * a->cols : NULL;
    const float pull = a->by_distance ? slope : 0,
                dheight = normal ? slope * pt_lanes_dot(at, normal, own, a->cols) : 0;
    PT_FOR_COLS (c, a->cols) {
        if (a->dqueries.values) pt_target_add(&a->dqueries, at.row, c, slope * own[c] - pull * query[c]);
        if (drows->values)
            pt_target_add(drows, at.row, c,
                          slope * query[c] - pull * own[c] + (normal ? dheight * normal[c] : 0));
        if (a->dnormals.values) pt_target_add(&a->dnormals, at.row, c, dheight * own[c]);
    }
}

/* All of a query's gradient but the products with the negatives. */
PT_KERNEL(contrast_backward) {
    const size_t count = a->negatives;
    const float *slopes = a->slopes + at.row * (count + 2), dy = a->dy[at.row];
    float sum = 0;
    PT_FOR_COLS (j, count) {
        sum += a->ddots[at.row * count + j] = dy * slopes[j];
        if (a->normals) a->heights[at.row * count + j] *= dy * slopes[j];
    }
    const float pull = a->by_distance ? pt_lanes_sum(at, sum) : 0;
    if (a->by_distance && a->dqueries.values)
        PT_FOR_COLS (c, a->cols)
            pt_target_add(&a->dqueries, at.row, c, -pull * a->queries[at.row * a->cols + c]);
    if (a->rivals) pt_own_backward(a, at, a->rivals, dy * slopes[count], &a->drivals);
    pt_own_backward(a, at, a->answers, dy * slopes[count + 1], &a->danswers);
}
