#include "sampler/pick.h"

pontis_error *pt_pick_many(pt_random *random, uint64_t size, size_t count, pt_buffer *scratch,
                           uint64_t *out) {
    pontis_error *err = pt_buffer_resize(scratch, pt_ceil_div(size, 64), sizeof(uint64_t));
    if (err) return err;
    uint64_t *taken = memset(scratch->data, 0, scratch->size);
    for (size_t i = 0; i < count; i++) {
        const uint64_t last = size - count + i, drawn = pt_random_below(random, last + 1);
        out[i] = taken[drawn / 64] >> drawn % 64 & 1 ? last : drawn;
        taken[out[i] / 64] |= (uint64_t)1 << out[i] % 64;
    }
    return NULL;
}

typedef struct {
    const float *weights;
    const int64_t *times;
} ranking;

static bool is_worse(ranking by, uint64_t a, uint64_t b) {
    if (by.weights && by.weights[a] != by.weights[b]) return by.weights[a] < by.weights[b];
    if (by.times && by.times[a] != by.times[b]) return by.times[a] < by.times[b];
    return a > b;
}

/* Puts `position` at `hole` of a heap whose root is the worst, and lets it sink. */
static void sink(ranking by, uint64_t *heap, size_t count, size_t hole, uint64_t position) {
    for (size_t child = 2 * hole + 1; child < count; hole = child, child = 2 * hole + 1) {
        child += child + 1 < count && is_worse(by, heap[child + 1], heap[child]);
        if (!is_worse(by, heap[child], position)) break;
        heap[hole] = heap[child];
    }
    heap[hole] = position;
}

void pt_pick_best(const pt_row *row, const float *weights, const int64_t *times, size_t count,
                  uint64_t *out) {
    const ranking by = {weights, times};
    size_t holes = count;
    for (const pt_span *span = row->spans; count && span < row->spans + row->span_count; span++)
        for (uint64_t position = span->begin; position < span->end; position++) {
            if (holes)
                sink(by, out, count, --holes, position);
            else if (is_worse(by, out[0], position))
                sink(by, out, count, 0, position);
        }
    while (count > 1) {
        const uint64_t worst = out[0];
        count--;
        sink(by, out, count, 0, out[count]);
        out[count] = worst;
    }
}
