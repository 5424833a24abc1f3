/* How many candidates score higher than each query's answer. A float32 product settles all but the near ties,
 * and those are compared in double precision, so no count depends on how the BLAS rounds. */
#pragma once

#include "trainer/nn/ops.h"

/* What a candidate adds to the answer's place, in halves: ties share their places. */
enum { PT_BEHIND, PT_LEVEL, PT_AHEAD };

typedef struct {
    pt_likeness likeness;
    size_t count, cols;
    const float *queries; /* [count, cols] */
    const double *bars;   /* pt_merit() of each one's answer */
    uint64_t *halves;     /* the sum of its verdicts so far */
} pt_rank_counts;

/* Orders rows as their scores for this query do. */
double pt_merit(pt_likeness likeness, const float *query, const float *row, size_t cols);
unsigned pt_verdict(const pt_rank_counts *rank_counts, size_t query, const float *row);
/* Adds the verdicts on `count` candidates. Unless it is NULL, `verdicts` [queries, count] gets each one. */
void pt_rank_counts_add(pt_tape *tape, const pt_rank_counts *rank_counts, const float *candidates,
                        size_t count, uint8_t *verdicts);
