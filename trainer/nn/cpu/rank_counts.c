#include "trainer/nn/cpu/rank_counts.h"

#include <float.h>
#include <math.h>

#include "trainer/nn/cpu/exponential.h"
#include "trainer/nn/cpu/matmul.h"

#define SIDE 256 /* of a square of scores, which stays in cache */

typedef struct {
    const pt_rank_counts *rank_counts;
    const float *candidates;
    size_t count;
    uint8_t *verdicts;
    float *starts;  /* each one's merit before the dot product */
    double longest; /* of their lengths */
} contest;

/* -|q - e|^2 / 2 is q.e - |e|^2 / 2, but for a term that all rows share. */
static float share_of_square(pt_likeness likeness) {
    return likeness == PT_BY_DISTANCE ? 0.5F : 0;
}

PT_VECTORIZED static double merit(const float *query, const float *row, double share, size_t cols) {
    double lanes[PT_LANES] = {0}, sum = 0;
    size_t i = 0;
    for (; i + PT_LANES <= cols; i += PT_LANES)
        for (size_t k = 0; k < PT_LANES; k++) lanes[k] += (query[i + k] - share * row[i + k]) * row[i + k];
    for (size_t k = 0; k < PT_LANES; k++) sum += lanes[k];
    for (; i < cols; i++) sum += (query[i] - share * row[i]) * row[i];
    return sum;
}

/* Never inlined: equal rows must be rounded alike, whoever asks. */
__attribute__((noinline)) double pt_merit(pt_likeness likeness, const float *query, const float *row,
                                          size_t cols) {
    return merit(query, row, share_of_square(likeness), cols);
}

unsigned pt_verdict(const pt_rank_counts *rank_counts, size_t query, const float *row) {
    const size_t cols = rank_counts->cols;
    const double own = pt_merit(rank_counts->likeness, rank_counts->queries + query * cols, row, cols);
    return (own > rank_counts->bars[query]) + (own >= rank_counts->bars[query]);
}

/* The most by which a merit in float32 can be off. */
static float doubt(const contest *job, size_t query) {
    const pt_rank_counts *rank_counts = job->rank_counts;
    const float *values = rank_counts->queries + query * rank_counts->cols;
    const double length = sqrt(pt_merit(PT_BY_DOT_PRODUCT, values, values, rank_counts->cols));
    const double terms = (length + share_of_square(rank_counts->likeness) * job->longest) * job->longest;
    return (float)((double)(rank_counts->cols + 4) *
                   (FLT_EPSILON * terms + FLT_MIN * (2 + length + job->longest)));
}

PT_INLINE void judge_row(const contest *job, size_t query, const float *merits, size_t first, size_t count,
                         float margin) {
    const pt_rank_counts *rank_counts = job->rank_counts;
    const float low = (float)rank_counts->bars[query] - margin,
                high = (float)rank_counts->bars[query] + margin;
    uint32_t ahead = 0, behind = 0;
    for (size_t j = 0; j < count; j++) {
        ahead += merits[j] > high;
        behind += merits[j] < low;
    }
    rank_counts->halves[query] += (uint64_t)PT_AHEAD * ahead;
    uint8_t *verdicts = job->verdicts ? job->verdicts + query * job->count + first : NULL;
    for (size_t j = 0; verdicts && j < count; j++) verdicts[j] = merits[j] > high ? PT_AHEAD : PT_BEHIND;
    for (size_t j = 0, unsure = count - ahead - behind; unsure; j++) {
        if ((merits[j] > high) | (merits[j] < low)) continue;
        const unsigned verdict =
            pt_verdict(rank_counts, query, job->candidates + (first + j) * rank_counts->cols);
        rank_counts->halves[query] += verdict;
        if (verdicts) verdicts[j] = (uint8_t)verdict;
        unsure--;
    }
}

PT_VECTORIZED static void contest_tile(const void *context, pt_tile tile) {
    const contest *job = context;
    const size_t cols = job->rank_counts->cols, rows = tile.end - tile.first;
    _Alignas(PT_CACHE_LINE) float merits[SIDE * SIDE], margins[SIDE];
    for (size_t i = 0; i < rows; i++) margins[i] = doubt(job, tile.first + i);
    for (size_t first = 0; first < job->count; first += SIDE) {
        const size_t count = PT_MIN(job->count - first, SIDE);
        for (size_t i = 0; i < rows; i++)
            memcpy(merits + i * count, job->starts + first, count * sizeof *merits);
        pt_matmul_add(merits, job->rank_counts->queries + tile.first * cols, job->candidates + first * cols,
                      rows, count, cols, PT_A_BT);
        for (size_t i = 0; i < rows; i++)
            judge_row(job, tile.first + i, merits + i * count, first, count, margins[i]);
    }
}

void pt_rank_counts_add(pt_tape *tape, const pt_rank_counts *rank_counts, const float *candidates,
                        size_t count, uint8_t *verdicts) {
    contest job = {rank_counts, candidates, count, .starts = pt_tape_alloc(tape, count, sizeof(float))};
    job.verdicts = verdicts;
    for (size_t j = 0; !tape->error && j < count; j++) {
        const float *row = candidates + j * rank_counts->cols;
        const double square = pt_merit(PT_BY_DOT_PRODUCT, row, row, rank_counts->cols);
        if (!(square < FLT_MAX))
            pt_tape_fail(tape, PT_ERROR(PT_EDATA, "a learned row is not finite: lower --learning_rate"));
        job.starts[j] = (float)(-share_of_square(rank_counts->likeness) * square);
        job.longest = fmax(job.longest, sqrt(square));
    }
    pt_tape_tiles(tape, rank_counts->count, SIDE, contest_tile, &job);
}
