#include "trainer/nn/cpu/ranking.h"

#include <float.h>
#include <math.h>

#include "trainer/nn/cpu/exponential.h"
#include "trainer/nn/cpu/matmul.h"

#define SIDE 256          /* of a square of scores, which stays in cache */
#define BAND ((size_t)64) /* of its rows */

/* -|q - e|^2 / 2 is q.e - |e|^2 / 2, but for a term that all rows share. */
static float share_of_square(pt_likeness likeness) {
    return likeness == PT_BY_DISTANCE ? 0.5F : 0;
}

PT_VECTORIZED static double exact_score(const float *query, const float *row, double share, size_t cols) {
    double lanes[PT_LANES] = {0}, sum = 0;
    size_t i = 0;
    for (; i + PT_LANES <= cols; i += PT_LANES)
        for (size_t k = 0; k < PT_LANES; k++) lanes[k] += (query[i + k] - share * row[i + k]) * row[i + k];
    for (size_t k = 0; k < PT_LANES; k++) sum += lanes[k];
    for (; i < cols; i++) sum += (query[i] - share * row[i]) * row[i];
    return sum;
}

/* Never inlined, or two callers might round differently. */
__attribute__((noinline)) double pt_exact_score(pt_likeness likeness, const float *query, const float *row,
                                                size_t cols) {
    return exact_score(query, row, share_of_square(likeness), cols);
}

/* The most by which a score in float32 can be off: the usual bound on a dot product, and underflow. */
static float margin_of(const pt_screening *job, size_t query) {
    const float *values = job->queries + query * job->cols;
    const double length = sqrt(pt_exact_score(PT_BY_DOT_PRODUCT, values, values, job->cols));
    const double squares = share_of_square(job->likeness) + (job->normals ? 1 : 0);
    const double terms = (length + squares * job->longest) * job->longest;
    return (float)((double)(job->cols + 4) * (FLT_EPSILON * terms + FLT_MIN * (2 + length + job->longest)));
}

/* Adds half the square of each candidate's height above each query's plane. */
PT_VECTORIZED static void add_heights(const pt_screening *job, pt_tile tile, size_t first, size_t count,
                                      float *scores) {
    _Alignas(PT_CACHE_LINE) float heights[BAND * SIDE];
    for (size_t row = tile.first; row < tile.end; row += BAND, scores += BAND * count) {
        const size_t rows = PT_MIN(tile.end - row, BAND);
        pt_matmul(&(pt_matmul_args){.c = heights,
                                    .a = job->normals + row * job->cols,
                                    .b = job->candidates + first * job->cols,
                                    .rows = rows,
                                    .cols = count,
                                    .inner = job->cols,
                                    .form = PT_A_BT,
                                    .overwrites = true});
        for (size_t i = 0; i < rows * count; i++) scores[i] += heights[i] * heights[i] / 2;
    }
}

static void screen_tile(const void *context, pt_tile tile) {
    const pt_screening *job = context;
    const size_t rows = tile.end - tile.first;
    _Alignas(PT_CACHE_LINE) float scores[SIDE * SIDE], margins[SIDE];
    for (size_t i = 0; i < rows; i++) margins[i] = margin_of(job, tile.first + i);
    for (size_t first = 0; first < job->candidate_count; first += SIDE) {
        const size_t count = PT_MIN(job->candidate_count - first, SIDE);
        pt_matmul(&(pt_matmul_args){.c = scores,
                                    .a = job->queries + tile.first * job->cols,
                                    .b = job->candidates + first * job->cols,
                                    .rows = rows,
                                    .cols = count,
                                    .inner = job->cols,
                                    .form = PT_A_BT,
                                    .overwrites = true,
                                    .bias = job->biases ? job->biases + first : NULL});
        if (job->normals) add_heights(job, tile, first, count, scores);
        for (size_t i = 0; i < rows; i++)
            job->visit(job->context, tile.first + i, scores + i * count, first, count, margins[i]);
    }
}

void pt_screen(pt_pool *pool, const pt_screening *screening) {
    const size_t share = pt_ceil_div(screening->query_count, pt_pool_threads(pool));
    pt_for_tiles(pool, screening->query_count, PT_MIN(share, SIDE), screen_tile, screening);
}

static const float *normals_from(const pt_rank_counts *counts, size_t query) {
    return counts->normals.size ? (const float *)counts->normals.data + query * counts->cols : NULL;
}

__attribute__((noinline)) static double score_for(const pt_rank_counts *counts, size_t query,
                                                  const float *row) {
    const float *values = (const float *)counts->queries.data + query * counts->cols,
                *normal = normals_from(counts, query);
    const double height = normal ? pt_exact_score(PT_BY_DOT_PRODUCT, normal, row, counts->cols) : 0;
    return pt_exact_score(counts->likeness, values, row, counts->cols) + height * height / 2;
}

static unsigned exact_half_places(const pt_rank_counts *counts, size_t query, const float *candidate) {
    return pt_half_places(score_for(counts, query, candidate),
                          ((const double *)counts->answer_scores.data)[query]);
}

typedef struct {
    const pt_rank_counts *counts;
    size_t first_query, candidate_count;
    const float *candidates;
    uint8_t *each;
} comparison;

PT_VECTORIZED static void count_run(const void *context, size_t row, const float *scores, size_t first,
                                    size_t count, float margin) {
    const comparison *job = context;
    const size_t query = job->first_query + row;
    const float answer = (float)((const double *)job->counts->answer_scores.data)[query];
    const float low = answer - margin, high = answer + margin;
    uint32_t ahead = 0, behind = 0;
    for (size_t j = 0; j < count; j++) {
        ahead += scores[j] > high;
        behind += scores[j] < low;
    }
    uint64_t *sum = (uint64_t *)job->counts->half_places.data + query;
    *sum += (uint64_t)PT_AHEAD * ahead;
    uint8_t *each = job->each ? job->each + row * job->candidate_count + first : NULL;
    for (size_t j = 0; each && j < count; j++) each[j] = scores[j] > high ? PT_AHEAD : PT_BEHIND;
    for (size_t j = 0, unsure = count - ahead - behind; unsure; j++) {
        if ((scores[j] > high) | (scores[j] < low)) continue;
        const unsigned own =
            exact_half_places(job->counts, query, job->candidates + (first + j) * job->counts->cols);
        *sum += own;
        if (each) each[j] = (uint8_t)own;
        unsure--;
    }
}

void pt_rank_counts_compare(pt_rank_counts *counts, size_t first, size_t end, pt_tape *tape,
                            const float *candidates, size_t count, uint8_t *each) {
    comparison job = {
        .counts = counts, .first_query = first, .candidate_count = count, .candidates = candidates};
    job.each = each;
    float *biases = pt_tape_alloc(tape, count, sizeof *biases);
    double longest = 0;
    for (size_t j = 0; !tape->error && j < count; j++) {
        const float *row = candidates + j * counts->cols;
        const double square = pt_exact_score(PT_BY_DOT_PRODUCT, row, row, counts->cols);
        if (!(square < FLT_MAX))
            pt_tape_fail(tape, PT_ERROR(PT_EDATA, "a learned row is not finite: lower --learning_rate"));
        biases[j] = (float)(-share_of_square(counts->likeness) * square);
        longest = fmax(longest, sqrt(square));
    }
    if (tape->error) return;
    pt_screen(tape->pool,
              &(pt_screening){.likeness = counts->likeness,
                              .cols = counts->cols,
                              .query_count = end - first,
                              .candidate_count = count,
                              .queries = (const float *)counts->queries.data + first * counts->cols,
                              .candidates = candidates,
                              .normals = normals_from(counts, first),
                              .biases = biases,
                              .longest = longest,
                              .visit = count_run,
                              .context = &job});
}

pontis_error *pt_rank_counts_append(pt_rank_counts *counts, const float *query, const float *answer) {
    return pt_rank_counts_append_in_plane(counts, query, NULL, answer);
}

pontis_error *pt_rank_counts_append_in_plane(pt_rank_counts *counts, const float *query, const float *normal,
                                             const float *answer) {
    pontis_error *err = pt_buffer_append(&counts->queries, query, counts->cols * sizeof *query);
    if (!err && normal) err = pt_buffer_append(&counts->normals, normal, counts->cols * sizeof *normal);
    const double score = err ? 0 : score_for(counts, counts->count, answer);
    if (!err) err = pt_buffer_append(&counts->answer_scores, &score, sizeof score);
    if (!err) err = pt_buffer_append(&counts->half_places, &(uint64_t){0}, sizeof(uint64_t));
    counts->count += !err;
    return err;
}

void pt_rank_counts_filter(pt_rank_counts *counts, size_t query, const float *candidate) {
    ((uint64_t *)counts->half_places.data)[query] -= exact_half_places(counts, query, candidate);
}

void pt_rank_counts_clear(pt_rank_counts *counts) {
    counts->count = counts->queries.size = counts->normals.size = counts->answer_scores.size =
        counts->half_places.size = 0;
}

void pt_rank_counts_free(pt_rank_counts *counts) {
    pt_buffer_free(&counts->queries);
    pt_buffer_free(&counts->normals);
    pt_buffer_free(&counts->answer_scores);
    pt_buffer_free(&counts->half_places);
}
