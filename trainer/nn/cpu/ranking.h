/* Ranking many candidates for many queries: for the ranks of held-out edges and triples, and for nearest
 * neighbours.
 *
 * A float32 matrix product screens the candidates, and whatever it leaves in doubt is scored again in double
 * precision. So no result depends on how a product rounds, on the threads or on the order of the candidates.
 */
#pragma once

#include "common/base/buffer.h"
#include "trainer/nn/ops.h"

/* Orders rows as their likeness to this query does. Equal rows get equal scores, whoever asks. */
double pt_exact_score(pt_likeness likeness, const float *query, const float *row, size_t cols);

typedef struct {
    pt_likeness likeness;
    size_t cols, query_count, candidate_count;
    const float *queries, *candidates;
    const float *normals; /* one for each query, or NULL: see pt_likeness */
    const float *biases;  /* each candidate's score before the dot product, or NULL for zeros */
    double longest;       /* at least the Euclidean length of every candidate */
    /* Is given a query's scores for `count` candidates from `first` on, each within `margin` of the exact
     * one. Threads: several at once, but one for each query. */
    void (*visit)(const void *context, size_t query, const float *scores, size_t first, size_t count,
                  float margin);
    const void *context;
} pt_screening;

void pt_screen(pt_pool *pool, const pt_screening *screening);

/* What a candidate adds to an answer's rank, in half places: candidates that tie share their places. */
enum { PT_BEHIND, PT_TIED, PT_AHEAD };

static inline unsigned pt_half_places(double candidate, double answer) {
    return (candidate > answer) + (candidate >= answer);
}

/* For each query, how many candidates score above its answer. Set the first two, and leave the rest zero. */
typedef struct {
    pt_likeness likeness;
    size_t cols, count;
    pt_buffer queries, normals, answer_scores;
    pt_buffer half_places; /* uint64_t: the sum over the candidates so far */
} pt_rank_counts;

pontis_error *pt_rank_counts_append(pt_rank_counts *counts, const float *query, const float *answer);
/* Either all queries have a normal, or for all it is NULL. */
pontis_error *pt_rank_counts_append_in_plane(pt_rank_counts *counts, const float *query, const float *normal,
                                             const float *answer);
/* Counts `count` candidates for the queries from `first` to `end`. Unless it is NULL, `each` [end - first,
 * count] gets the half places of each. */
void pt_rank_counts_compare(pt_rank_counts *counts, size_t first, size_t end, pt_tape *tape,
                            const float *candidates, size_t count, uint8_t *each);
/* Takes back a candidate that has been counted but is no rival, because it is a true answer too. */
void pt_rank_counts_filter(pt_rank_counts *counts, size_t query, const float *candidate);
void pt_rank_counts_clear(pt_rank_counts *counts);
void pt_rank_counts_free(pt_rank_counts *counts);

static inline uint64_t pt_rank_counts_of(const pt_rank_counts *counts, size_t query) {
    return ((const uint64_t *)counts->half_places.data)[query];
}
