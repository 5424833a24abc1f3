/* The rows with the highest dot products, for many queries at once. Equal scores go to the lower node, so an
 * answer depends on the rows alone: not on their order, the other queries, the threads or the CPU. */
#pragma once

#include "common/base/pool.h"

typedef struct {
    const uint64_t *nodes;
    const float *values; /* [count, dim] */
    size_t count;
} pt_node_rows;

typedef struct {
    uint64_t node;
    float score;
} pt_match;

/* Set every member, and `found` to zeros. A query never matches its own node. */
typedef struct {
    pt_pool *pool;
    size_t dim, k;
    pt_node_rows queries;
    /* Query i never matches the nodes hidden[hidden_offsets[i]] and on, which rise. Both may be NULL. */
    const uint64_t *hidden_offsets, *hidden;
    pt_match *matches; /* [queries, k] */
    size_t *found;
} pt_top_k;

double pt_dot(const float *a, const float *b, size_t dim);

/* `longest` is at least the Euclidean length of every candidate. */
void pt_top_k_offer(pt_top_k *top, pt_node_rows candidates, double longest);
/* Puts each query's matches in order, the best first. */
void pt_top_k_finish(pt_top_k *top);
