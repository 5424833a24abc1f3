/* Attention, as cpu/attention.c describes it. Arrays with a value for each edge and head are [edges, heads],
 * and a lane takes either a head or a column. */
#pragma once

#include "trainer/nn/cuda/kernels/edges.h"

typedef struct {
    pt_sparse edges; /* transposed for attend_backward */
    const float *values, *source_scores, *row_scores;
    size_t heads, width;
    bool averages;
    uint64_t key;
    double dropout;
    float scale;             /* for the average, and for the dropout */
    float *shares, *factors; /* before and after the dropout and the scale */
    float *y;

    const float *dy;
    float *dscores;
    pt_target dvalues, dsources, drows; /* each without values if it is not needed */
} pt_edge_softmax_args, pt_attend_args, pt_edge_softmax_backward_args, pt_attend_backward_args;

PT_INLINE float pt_raw_score(const pt_attend_args *a, size_t row, size_t edge, size_t head) {
    return a->row_scores[row * a->heads + head] +
           a->source_scores[a->edges.neighbors[edge] * a->heads + head];
}

PT_INLINE const float *pt_head_of_dy(const pt_attend_args *a, size_t row, size_t head) {
    return a->dy + (a->averages ? row : row * a->heads + head) * a->width;
}

PT_KERNEL(edge_softmax) {
    const size_t first = a->edges.offsets[at.row], end = a->edges.offsets[at.row + 1], heads = a->heads;
    PT_FOR_COLS (h, heads) {
        float largest = -INFINITY, sum = 0;
        for (size_t e = first; e < end; e++) {
            const float raw = pt_raw_score(a, at.row, e, h), score = PT_MAX(raw, PT_ATTENTION_LEAK * raw);
            a->shares[e * heads + h] = score;
            largest = PT_MAX(largest, score);
        }
        for (size_t e = first; e < end; e++) sum += expf(a->shares[e * heads + h] - largest);
        for (size_t place = first * heads + h; place < end * heads; place += heads) {
            const float share = expf(a->shares[place] - largest) / sum;
            a->shares[place] = share;
            a->factors[place] = share * a->scale * (float)pt_attention_keeps(a->key, place, a->dropout);
        }
    }
}

PT_KERNEL(attend) {
    const size_t heads = a->heads, width = a->width, cols = a->averages ? width : heads * width;
    PT_FOR_COLS (c, cols) {
        const size_t own_head = c / width, col = c - own_head * width;
        const size_t end_head = a->averages ? heads : own_head + 1;
        float sum = 0;
        for (size_t e = a->edges.offsets[at.row]; e < a->edges.offsets[at.row + 1]; e++)
            for (size_t h = own_head; h < end_head; h++)
                sum +=
                    a->factors[e * heads + h] * a->values[(a->edges.neighbors[e] * heads + h) * width + col];
        a->y[at.row * cols + c] = sum;
    }
}

/* For each row: the gradient of its edges' scores, and of its own. */
PT_KERNEL(edge_softmax_backward) {
    const size_t first = a->edges.offsets[at.row], end = a->edges.offsets[at.row + 1], heads = a->heads;
    PT_FOR_COLS (h, heads) {
        const float *dy = pt_head_of_dy(a, at.row, h);
        float mean = 0, sum = 0;
        for (size_t e = first; e < end; e++) {
            const float *values = a->values + (a->edges.neighbors[e] * heads + h) * a->width;
            float dot = 0;
            for (size_t c = 0; c < a->width; c += 4) {
                const pt_quad left = pt_quad_load(dy + c, a->width - c),
                              right = pt_quad_load(values + c, a->width - c);
                PT_FOR_FOUR (i) dot += left.v[i] * right.v[i];
            }
            mean += a->dscores[e * heads + h] = a->factors[e * heads + h] * dot;
        }
        for (size_t e = first; e < end; e++) {
            const float slope = pt_raw_score(a, at.row, e, h) > 0 ? 1 : PT_ATTENTION_LEAK;
            sum += a->dscores[e * heads + h] =
                slope * (a->dscores[e * heads + h] - a->shares[e * heads + h] * mean);
        }
        if (a->drows.values) pt_target_add(&a->drows, at.row, h, sum);
    }
}

/* For each source: the gradient of its values and its scores. */
PT_KERNEL(attend_backward) {
    const size_t first = a->edges.offsets[at.row], end = a->edges.offsets[at.row + 1], heads = a->heads;
    PT_FOR_COLS (c, heads * a->width) {
        const size_t h = c / a->width, col = c - h * a->width;
        float dvalue = 0, dscore = 0;
        for (size_t e = first; e < end; e++) {
            const size_t place = a->edges.origins[e] * heads + h;
            dvalue += a->factors[place] * pt_head_of_dy(a, a->edges.neighbors[e], h)[col];
            dscore += a->dscores[place];
        }
        if (a->dvalues.values) pt_target_add(&a->dvalues, at.row, c, dvalue);
        if (a->dsources.values && !col) pt_target_add(&a->dsources, at.row, h, dscore);
    }
}
