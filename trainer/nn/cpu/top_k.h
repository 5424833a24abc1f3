/* The rows with the highest scores, for many queries at once. Equal scores go to the lower node, so an
 * answer depends on the rows alone: not on their order, the other queries, the threads or the CPU. */
#pragma once

#include "common/base/pool.h"
#include "trainer/nn/ops.h"

typedef struct {
    const uint64_t *nodes;
    const float *values; /* [count, dim] */
    size_t count;
} pt_node_rows;

typedef struct {
    uint64_t node;
    float score;
} pt_match;

/* The best matches so far. Until it is sorted it is a heap, with the worst on top. */
typedef struct {
    pt_match *matches;
    size_t count, capacity;
} pt_best;

void pt_best_offer(pt_best *best, pt_match match);
/* The best first. */
void pt_best_sort(pt_best *best);

/* Set every member, and `found` to zeros. A query never matches its own node. */
typedef struct {
    pt_pool *pool;
    pt_likeness likeness;
    size_t dim, k;
    pt_node_rows queries;
    /* Query i never matches the nodes hidden[hidden_offsets[i]] and on, which rise. Both may be NULL. */
    const uint64_t *hidden_offsets, *hidden;
    pt_match *matches; /* [queries, k] */
    size_t *found;
} pt_top_k;

double pt_dot(const float *a, const float *b, size_t dim);
double pt_length(const float *row, size_t dim);
/* The dot product, or minus the squared distance, computed in double precision. */
float pt_match_score(pt_likeness likeness, const float *query, const float *row, size_t dim);

/* `longest` is at least the Euclidean length of every candidate. By distance, `biases` has minus half the
 * square of each one's length; otherwise it is NULL. */
void pt_top_k_offer(pt_top_k *top, pt_node_rows candidates, const float *biases, double longest);
/* Puts each query's matches in order, the best first. */
void pt_top_k_finish(pt_top_k *top);
