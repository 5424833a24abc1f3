#include "trainer/search/vector_search.h"

#include <float.h>
#include <math.h>

#include "common/base/buffer.h"
#include "sampler/index.h"
#include "sampler/random.h"
#include "trainer/nn/cpu/ranking.h"

#define SCAN_RUN 64
#define USUAL_COUNT 10
/* Of the search for starts. */
#define ROWS_TO_A_SAMPLE 128
#define MAX_SAMPLES 4096
#define SAMPLE_BREADTH 48

typedef float lanes __attribute__((vector_size(32), aligned(sizeof(float))));
#define LANES (sizeof(lanes) / sizeof(float))

PT_INLINE float float_score(bool is_distance, const float *a, const float *b, size_t dim) {
    lanes sums[2] = {0};
    size_t i = 0;
    for (; i + 2 * LANES <= dim; i += 2 * LANES)
        for (size_t half = 0; half < 2; half++) {
            const lanes x = ((const lanes *)(a + i))[half], y = ((const lanes *)(b + i))[half];
            sums[half] += is_distance ? (x - y) * (y - x) : x * y;
        }
    const lanes all = sums[0] + sums[1];
    float sum = ((all[0] + all[4]) + (all[2] + all[6])) + ((all[1] + all[5]) + (all[3] + all[7]));
    for (; i < dim; i++) sum += is_distance ? (a[i] - b[i]) * (b[i] - a[i]) : a[i] * b[i];
    return sum;
}

PT_VECTORIZED static float squared_distance(const float *a, const float *b, size_t dim) {
    return -float_score(true, a, b, dim);
}

float pt_float_squared_distance(const float *a, const float *b, size_t dim) {
    return squared_distance(a, b, dim);
}

PT_VECTORIZED static void score_rows(const pt_vector_set *set, const float *query, pt_match *rows,
                                     size_t count) {
    const size_t dim = set->dim;
    for (size_t i = 0; set->likeness == PT_BY_DISTANCE && i < count; i++)
        rows[i].score = float_score(true, query, set->rows + rows[i].node * dim, dim);
    for (size_t i = 0; set->likeness != PT_BY_DISTANCE && i < count; i++)
        rows[i].score = float_score(false, query, set->rows + rows[i].node * dim, dim);
}

static pontis_error *verify(const pt_vector_set *set, const void *start, size_t bytes) {
    return set->verify ? set->verify(set->context, start, bytes) : NULL;
}

static bool is_hidden(const pt_vector_query *query, uint64_t row) {
    return query->hidden_count &&
           bsearch(&row, query->hidden, query->hidden_count, sizeof row, pt_compare_handles);
}

/* A row whose score in float32 is below this cannot be among the best: the usual bound on a sum's error. */
static float bar_of(const pt_vector_set *set, double query_length, const pt_best *best) {
    if (best->count < best->capacity) return -INFINITY;
    const double worst = best->matches[0].score,
                 terms = set->likeness == PT_BY_DISTANCE ? -worst : query_length * set->longest;
    return terms < FLT_MAX / 2 ? (float)(worst - (double)(set->dim + 4) * (FLT_EPSILON * terms + FLT_MIN))
                               : -INFINITY;
}

static void offer(const pt_vector_set *set, const pt_vector_query *query, double query_length,
                  const pt_match *rows, size_t count, pt_best *best) {
    float bar = bar_of(set, query_length, best);
    for (size_t i = 0; i < count; i++) {
        const uint64_t row = rows[i].node;
        if (rows[i].score < bar || set->states[row] == PT_ROW_REMOVED || is_hidden(query, row)) continue;
        pt_best_offer(best, (pt_match){row, pt_match_score(set->likeness, query->values,
                                                           set->rows + row * set->dim, set->dim)});
        bar = bar_of(set, query_length, best);
    }
}

static void offer_projected(const pt_vector_set *set, const pt_vector_query *query, size_t first, size_t end,
                            pt_best *best) {
    const double square = pt_dot(query->values, query->values, set->dim);
    for (size_t row = first; row < end; row++) {
        if (set->states[row] == PT_ROW_REMOVED || is_hidden(query, row)) continue;
        const float *values = set->rows + row * set->dim;
        const double height = pt_dot(query->normal, values, set->dim),
                     score = 2 * pt_exact_score(PT_BY_DISTANCE, query->values, values, set->dim) - square +
                             height * height;
        pt_best_offer(best, (pt_match){row, (float)fmin(0, score)});
    }
}

pontis_error *pt_vector_scan(const pt_vector_set *set, const pt_vector_query *query, size_t first, size_t end,
                             pt_best *best) {
    const double length = pt_length(query->values, set->dim);
    pt_match run[SCAN_RUN];
    for (; first < end; first += SCAN_RUN) {
        const size_t count = PT_MIN(SCAN_RUN, end - first);
        pontis_error *err = verify(set, set->rows + first * set->dim, count * set->dim * sizeof(float));
        if (err) return err;
        if (query->normal) {
            offer_projected(set, query, first, first + count, best);
            continue;
        }
        for (size_t i = 0; i < count; i++) run[i].node = first + i;
        score_rows(set, query->values, run, count);
        offer(set, query, length, run, count, best);
    }
    return NULL;
}

typedef struct {
    const pt_vector_set *set;
    const pt_vector_query *query;
    uint64_t *seen; /* a bit for each row */
    size_t scored;
    pt_best beam;
    pt_buffer frontier; /* a heap of the rows whose links are yet to be followed, with the best on top */
} walker;

static pontis_error *push(pt_buffer *frontier, pt_match row) {
    size_t at = frontier->size / sizeof row;
    pontis_error *err = pt_buffer_append(frontier, &row, sizeof row);
    if (err) return err;
    pt_match *heap = frontier->data;
    for (; at && heap[(at - 1) / 2].score < row.score; at = (at - 1) / 2) heap[at] = heap[(at - 1) / 2];
    heap[at] = row;
    return NULL;
}

static pt_match pop(pt_buffer *frontier) {
    pt_match *heap = frontier->data;
    const size_t size = (frontier->size -= sizeof *heap) / sizeof *heap;
    const pt_match top = heap[0], last = heap[size];
    size_t at = 0;
    for (size_t child = 1; child < size; at = child, child = 2 * at + 1) {
        child += child + 1 < size && heap[child + 1].score > heap[child].score;
        if (!(heap[child].score > last.score)) break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return top;
}

static bool is_below_beam(const walker *walk, float score) {
    return walk->beam.count == walk->beam.capacity && score < walk->beam.matches[0].score;
}

/* Scores those of the rows that are new. All are fetched from memory at once, which is most of the time. */
static pontis_error *visit(walker *walk, const pt_hnsw_links *links, pt_match *best) {
    const pt_vector_set *set = walk->set;
    pontis_error *err = NULL;
    pt_match rows[PT_HNSW_LINKS];
    size_t count = 0;
    for (size_t i = 0; !err && i < PT_HNSW_LINKS; i++) {
        const uint32_t row = links->to[i];
        if (row >= set->linked || walk->seen[row / 64] >> row % 64 & 1) continue;
        walk->seen[row / 64] |= UINT64_C(1) << row % 64;
        rows[count++].node = row;
        const float *values = set->rows + row * set->dim;
        for (size_t j = 0; j < set->dim; j += PT_CACHE_LINE / sizeof *values) __builtin_prefetch(values + j);
        err = verify(set, values, set->dim * sizeof *values);
    }
    score_rows(set, walk->query->values, rows, count);
    walk->scored += count;
    for (size_t i = 0; !err && i < count; i++) {
        const pt_match row = rows[i];
        if (row.score > best->score) *best = row;
        if (walk->beam.count == walk->beam.capacity && !(row.score > walk->beam.matches[0].score)) continue;
        __builtin_prefetch(&set->links[0][row.node]);
        __builtin_prefetch(&set->links[0][row.node].to[PT_HNSW_LINKS / 2]);
        err = push(&walk->frontier, row);
        if (set->states[row.node] == PT_ROW_PRESENT && !is_hidden(walk->query, row.node))
            pt_best_offer(&walk->beam, row);
    }
    return err;
}

static pontis_error *follow(walker *walk, size_t row, size_t level, pt_match *best) {
    const pt_hnsw_links *links = &walk->set->links[level][pt_hnsw_place(row, level)];
    pontis_error *err = verify(walk->set, links, sizeof *links);
    return err ? err : visit(walk, links, best);
}

/* Greedily down the upper levels, and then always on from the best row of the frontier. */
static pontis_error *explore(walker *walk, size_t most_scored) {
    pt_match best = {.score = -INFINITY};
    pontis_error *err = visit(walk, &(pt_hnsw_links){0}, &best);
    for (size_t level = PT_HNSW_LEVELS - 1; !err && level;) {
        const uint64_t from = best.node;
        err = follow(walk, from, level, &best);
        level -= best.node == from;
    }
    const pt_walk_starts *starts = walk->set->starts;
    for (size_t i = 0; !err && i < PT_COUNT(starts->lists) && starts->lists[i].to[0]; i++)
        err = visit(walk, &starts->lists[i], &best);
    while (!err && walk->frontier.size && walk->scored < most_scored) {
        const pt_match next = pop(&walk->frontier);
        if (is_below_beam(walk, next.score)) break;
        err = follow(walk, next.node, 0, &best);
    }
    return err;
}

/* Matches that lie behind many hidden rows are harder to find. With this rule, recall on learned embeddings
 * was no lower there than at the top, so that one breadth serves a mix of queries. */
static size_t broaden(size_t breadth, size_t wanted, size_t hidden) {
    const double count = (double)PT_MAX(wanted, USUAL_COUNT);
    return (size_t)ceil((double)breadth * sqrt(count * (count + (double)hidden)) / USUAL_COUNT);
}

pontis_error *pt_vector_walk(const pt_vector_set *set, const pt_vector_query *query, size_t breadth,
                             pt_best *best, double *cost) {
    const size_t most_scored = set->linked / PT_WALK_COST;
    breadth = broaden(breadth, PT_MIN(query->count, set->linked), query->hidden_count);
    *cost = 1;
    if (breadth > most_scored) return NULL;
    const size_t seen_bytes = pt_ceil_div(set->linked, 64) * sizeof(uint64_t);
    walker walk = {.set = set,
                   .query = query,
                   .seen = pt_bulk_alloc(seen_bytes),
                   .beam = {.matches = malloc(breadth * sizeof(pt_match)), .capacity = breadth}};
    if (walk.seen) memset(walk.seen, 0, seen_bytes); /* calloc() would fetch new pages for each query */
    pontis_error *err = walk.seen && walk.beam.matches ? explore(&walk, most_scored) : pt_out_of_memory();
    const bool gave_up = walk.scored >= most_scored || walk.beam.count < breadth;
    *cost = gave_up + (double)walk.scored / (double)most_scored;
    if (!err && !gave_up) {
        pt_best_sort(&walk.beam);
        offer(set, query, pt_length(query->values, set->dim), walk.beam.matches, breadth, best);
    }
    free(walk.seen);
    free(walk.beam.matches);
    pt_buffer_free(&walk.frontier);
    return err;
}

static uint32_t *start_at(pt_walk_starts *starts, size_t place) {
    return &starts->lists[place / PT_HNSW_LINKS].to[place % PT_HNSW_LINKS];
}

pontis_error *pt_vector_find_starts(const pt_vector_set *set, pt_walk_starts *out) {
    const size_t samples =
        set->likeness == PT_BY_DISTANCE ? 0 : PT_MIN(set->linked / ROWS_TO_A_SAMPLE, MAX_SAMPLES);
    pontis_error *err = NULL;
    *out = (pt_walk_starts){0};
    for (size_t i = 0, count = 0; !err && i < samples && count < PT_COUNT(out->lists) * PT_HNSW_LINKS; i++) {
        const float *values = set->rows + pt_scale(pt_mix(i), set->linked) * set->dim;
        pt_match tip = {0};
        err = pt_vector_walk(set, &(pt_vector_query){values, .count = 1}, SAMPLE_BREADTH,
                             &(pt_best){&tip, .capacity = 1}, &(double){0});
        bool is_new = tip.node && tip.score > pt_match_score(set->likeness, values, values, set->dim);
        for (size_t place = 0; is_new && place < count; place++) is_new = *start_at(out, place) != tip.node;
        if (is_new) *start_at(out, count++) = (uint32_t)tip.node;
    }
    return err;
}
