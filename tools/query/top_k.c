#include "tools/query/top_k.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/buffer.h"
#include "trainer/nn/cpu/matmul.h"

/* The scores of a tile stay in the second-level cache. */
#define TILE_QUERIES 128
#define TILE_CANDIDATES 512
#define RUN 32 /* scores that one branch can rule out */

typedef struct {
    const pt_top_k *top;
    pt_node_rows candidates;
    double longest;
    size_t tile_queries;
} offering;

double pt_dot(const float *a, const float *b, size_t dim) {
    double sum = 0;
    for (size_t j = 0; j < dim; j++) sum += (double)a[j] * b[j];
    return sum;
}

int pt_by_node(const void *left, const void *right) {
    const uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static bool is_worse(pt_match a, pt_match b) {
    return a.score < b.score || (a.score == b.score && a.node > b.node);
}

/* A query's matches are a heap with the worst on top. */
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

static bool is_hidden(const pt_top_k *top, size_t query, uint64_t node) {
    const size_t count = top->hidden ? top->hidden_offsets[query + 1] - top->hidden_offsets[query] : 0;
    return node == top->queries.nodes[query] ||
           (count &&
            bsearch(&node, top->hidden + top->hidden_offsets[query], count, sizeof node, pt_by_node));
}

static void consider(const offering *job, size_t query, size_t candidate) {
    const pt_top_k *top = job->top;
    const pt_match match = {job->candidates.nodes[candidate],
                            (float)pt_dot(top->queries.values + query * top->dim,
                                          job->candidates.values + candidate * top->dim, top->dim)};
    pt_match *heap = top->matches + query * top->k;
    const bool is_full = top->found[query] == top->k;
    if ((is_full && !is_worse(heap[0], match)) || is_hidden(top, query, match.node)) return;
    if (is_full)
        replace_worst(heap, top->k, match);
    else
        add_match(heap, top->found[query]++, match);
}

/* `slack` is the most by which the product can have erred. A NaN from an overflow rules nothing out. */
PT_VECTORIZED static void screen(const offering *job, size_t query, const float *scores, size_t first,
                                 size_t count, float slack) {
    const pt_top_k *top = job->top;
    for (size_t start = 0; start < count; start += RUN) {
        const size_t end = PT_MIN(start + RUN, count);
        const float bar =
            top->found[query] == top->k ? top->matches[query * top->k].score - slack : -INFINITY;
        unsigned below = 0;
        for (size_t i = 0; end - start == RUN && i < RUN; i++) below += scores[start + i] < bar;
        for (size_t i = start; below < RUN && i < end; i++)
            if (!(scores[i] < bar)) consider(job, query, first + i);
    }
}

static void offer_to_tile(void *context, size_t index, size_t lane) {
    const offering *job = context;
    const pt_top_k *top = job->top;
    const size_t first = index * job->tile_queries,
                 count = PT_MIN(job->tile_queries, top->queries.count - first);
    const float *queries = top->queries.values + first * top->dim;
    float *scores = top->scores + lane * TILE_QUERIES * TILE_CANDIDATES, slacks[TILE_QUERIES];
    for (size_t i = 0; i < count; i++) {
        const float *row = queries + i * top->dim;
        slacks[i] = (float)((double)(top->dim + 2) *
                            (FLT_EPSILON * job->longest * sqrt(pt_dot(row, row, top->dim)) + FLT_MIN));
    }
    for (size_t at = 0; at < job->candidates.count; at += TILE_CANDIDATES) {
        const size_t width = PT_MIN(TILE_CANDIDATES, job->candidates.count - at);
        memset(scores, 0, count * width * sizeof *scores);
        pt_matmul_add(scores, queries, job->candidates.values + at * top->dim, count, width, top->dim,
                      PT_A_BT);
        for (size_t i = 0; i < count; i++) screen(job, first + i, scores + i * width, at, width, slacks[i]);
    }
}

pontis_error *pt_top_k_offer(pt_top_k *top, pt_node_rows candidates, double longest) {
    const size_t threads = pt_pool_threads(top->pool);
    if (!top->scores) top->scores = pt_bulk_alloc(threads * TILE_QUERIES * TILE_CANDIDATES * sizeof(float));
    if (!top->scores) return pt_out_of_memory();
    offering job = {top, candidates, longest, PT_MIN(TILE_QUERIES, pt_ceil_div(top->queries.count, threads))};
    pt_parallel_for(top->pool, pt_ceil_div(top->queries.count, job.tile_queries), offer_to_tile, &job);
    return NULL;
}

void pt_top_k_finish(pt_top_k *top) {
    for (size_t query = 0; query < top->queries.count; query++) {
        pt_match *heap = top->matches + query * top->k;
        for (size_t size = top->found[query]; size > 1; size--) {
            const pt_match worst = heap[0];
            replace_worst(heap, size - 1, heap[size - 1]);
            heap[size - 1] = worst;
        }
    }
    free(top->scores);
    top->scores = NULL;
}
