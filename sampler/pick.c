#include "sampler/pick.h"

pontis_error *pt_pick_set_begin(pt_buffer *scratch, uint64_t size, size_t count, pt_pick_set *out) {
    const unsigned bits = 64 - (unsigned)__builtin_clzll(2 * count + 1);
    const uint64_t words = pt_ceil_div(size, 64), slots = (uint64_t)1 << bits;
    pontis_error *err = pt_buffer_resize(scratch, PT_MIN(words, slots), sizeof(uint64_t));
    if (!err) *out = (pt_pick_set){memset(scratch->data, 0, scratch->size), words > slots ? bits : 0};
    return err;
}

pontis_error *pt_pick_many(pt_random *random, uint64_t size, size_t count, pt_buffer *scratch,
                           uint64_t *out) {
    pt_pick_set taken = {0};
    pontis_error *err = pt_pick_set_begin(scratch, size, count, &taken);
    for (size_t i = 0; !err && i < count; i++) {
        const uint64_t last = size - count + i;
        const uint64_t drawn = pt_random_below(random, last + 1);
        out[i] = pt_pick_set_add(taken, drawn) ? drawn : last;
        pt_pick_set_add(taken, out[i]);
    }
    return err;
}

typedef struct {
    const pt_packed_weights *weights;
    const int64_t *times;
} ranking;

static bool is_worse(ranking by, uint64_t a, uint64_t b) {
    if (by.weights && pt_weight_at(by.weights, a) != pt_weight_at(by.weights, b))
        return pt_weight_at(by.weights, a) < pt_weight_at(by.weights, b);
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

void pt_pick_best(const pt_row *row, const pt_packed_weights *weights, const int64_t *times, size_t count,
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
