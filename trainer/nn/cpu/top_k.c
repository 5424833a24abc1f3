#include "trainer/nn/cpu/top_k.h"

#include <float.h>
#include <math.h>

#include "sampler/index.h"
#include "trainer/nn/cpu/ranking.h"

#define RUN 32 /* scores that one branch can rule out */

typedef struct {
    const pt_top_k *top;
    pt_node_rows candidates;
} offering;

double pt_dot(const float *a, const float *b, size_t dim) {
    return pt_exact_score(PT_BY_DOT_PRODUCT, a, b, dim);
}

double pt_length(const float *row, size_t dim) {
    return sqrt(pt_dot(row, row, dim));
}

float pt_match_score(pt_likeness likeness, const float *query, const float *row, size_t dim) {
    const double score = pt_exact_score(likeness, query, row, dim);
    return (float)(likeness == PT_BY_DISTANCE ? fmin(0, 2 * score - pt_dot(query, query, dim)) : score);
}

static bool is_worse(pt_match a, pt_match b) {
    return a.score < b.score || (a.score == b.score && a.node > b.node);
}

static void replace_worst(pt_match *heap, size_t size, pt_match match) {
    size_t at = 0;
    for (size_t child = 1; child < size; at = child, child = 2 * at + 1) {
        child += child + 1 < size && is_worse(heap[child + 1], heap[child]);
        if (!is_worse(heap[child], match)) break;
        heap[at] = heap[child];
    }
    heap[at] = match;
}

static void add_match(pt_match *heap, size_t at, pt_match match) {
    for (; at && is_worse(match, heap[(at - 1) / 2]); at = (at - 1) / 2) heap[at] = heap[(at - 1) / 2];
    heap[at] = match;
}

void pt_best_offer(pt_best *best, pt_match match) {
    if (best->count < best->capacity)
        add_match(best->matches, best->count++, match);
    else if (is_worse(best->matches[0], match))
        replace_worst(best->matches, best->count, match);
}

void pt_best_sort(pt_best *best) {
    pt_match *heap = best->matches;
    for (size_t size = best->count; size > 1; size--) {
        const pt_match worst = heap[0];
        replace_worst(heap, size - 1, heap[size - 1]);
        heap[size - 1] = worst;
    }
}

static pt_best best_of(const pt_top_k *top, size_t query) {
    return (pt_best){top->matches + query * top->k, top->found[query], top->k};
}

static bool is_hidden(const pt_top_k *top, size_t query, uint64_t node) {
    const size_t count = top->hidden ? top->hidden_offsets[query + 1] - top->hidden_offsets[query] : 0;
    return node == top->queries.nodes[query] ||
           (count &&
            bsearch(&node, top->hidden + top->hidden_offsets[query], count, sizeof node, pt_compare_handles));
}

static void consider(const offering *job, size_t query, size_t candidate) {
    const pt_top_k *top = job->top;
    const pt_match match = {job->candidates.nodes[candidate],
                            pt_match_score(top->likeness, top->queries.values + query * top->dim,
                                           job->candidates.values + candidate * top->dim, top->dim)};
    pt_best best = best_of(top, query);
    if ((best.count == top->k && !is_worse(best.matches[0], match)) || is_hidden(top, query, match.node))
        return;
    pt_best_offer(&best, match);
    top->found[query] = best.count;
}

/* A NaN from an overflow rules nothing out. */
PT_VECTORIZED static void screen(const void *context, size_t query, const float *scores, size_t first,
                                 size_t count, float margin) {
    const offering *job = context;
    const pt_top_k *top = job->top;
    const bool is_distance = top->likeness == PT_BY_DISTANCE; /* these scores then lack the query's term */
    const float *values = top->queries.values + query * top->dim;
    const double square = is_distance ? pt_dot(values, values, top->dim) : 0;
    for (size_t start = 0; start < count; start += RUN) {
        const size_t end = PT_MIN(start + RUN, count);
        const float worst = top->found[query] == top->k ? top->matches[query * top->k].score : -INFINITY,
                    bar = (is_distance ? (float)((worst * (1. + FLT_EPSILON) + square) / 2) : worst) - margin;
        unsigned below = 0;
        for (size_t i = 0; end - start == RUN && i < RUN; i++) below += scores[start + i] < bar;
        for (size_t i = start; below < RUN && i < end; i++)
            if (!(scores[i] < bar)) consider(job, query, first + i);
    }
}

void pt_top_k_offer(pt_top_k *top, pt_node_rows candidates, const float *biases, double longest) {
    pt_screen(top->pool, &(pt_screening){.likeness = top->likeness,
                                         .cols = top->dim,
                                         .query_count = top->queries.count,
                                         .candidate_count = candidates.count,
                                         .queries = top->queries.values,
                                         .candidates = candidates.values,
                                         .biases = biases,
                                         .longest = longest,
                                         .visit = screen,
                                         .context = &(offering){.top = top, .candidates = candidates}});
}

void pt_top_k_finish(pt_top_k *top) {
    for (size_t query = 0; query < top->queries.count; query++) {
        pt_best best = best_of(top, query);
        pt_best_sort(&best);
    }
}
