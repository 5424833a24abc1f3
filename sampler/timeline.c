#include "sampler/timeline.h"

#define TRIES_PER_DRAW 128 /* each fails with a chance of at most a half */

/* The search for where a cut-off ends a run. The answer lies from `low` to the run's end, which falls to it.
 */
typedef struct {
    uint64_t low;
    int64_t cutoff;
    const pt_fences *fences;
    pt_span *run;
    unsigned level; /* at most PT_FENCE_STRIDE of its entries are in that range */
} search;

/* How many of 1 to PT_FENCE_STRIDE rising times are before the cut-off. No branch depends on them. */
PT_INLINE uint64_t count_earlier(const int64_t *times, uint64_t count, int64_t cutoff) {
    uint64_t earlier = 0;
    for (uint64_t step = PT_FENCE_STRIDE / 2; step; step /= 2)
        earlier += step & -(uint64_t)(times[PT_MIN(earlier + step, count) - 1] < cutoff);
    earlier = PT_MIN(earlier, count - 1);
    return earlier + (times[earlier] < cutoff);
}

PT_INLINE void fetch_level(const search *s) {
    const unsigned shift = s->level * PT_FENCE_BITS;
    __builtin_prefetch(s->fences->levels[s->level] + (s->low >> shift));
    __builtin_prefetch(s->fences->levels[s->level] + ((s->run->end - 1) >> shift));
}

/* Narrows the range to what lies between two fences. */
PT_INLINE void descend(search *s) {
    const unsigned shift = s->level * PT_FENCE_BITS;
    const uint64_t outside = s->low >> shift, inside = ((s->run->end - 1) >> shift) - outside;
    const int64_t *fences = s->fences->levels[s->level--] + outside + 1;
    const uint64_t last = outside + (inside ? count_earlier(fences, inside, s->cutoff) : 0);
    s->low = PT_MAX(s->low, last << shift);
    s->run->end = PT_MIN(s->run->end, (last + 1) << shift);
}

/* Takes a step of each search in turn, while what the others read next is on its way. */
static void cut_runs(search *searches, size_t count) {
    search *open[PT_TIMELINES_AT_ONCE];
    size_t left = 0;
    for (search *s = searches; s < searches + count; s++) {
        fetch_level(s);
        open[left] = s;
        left += s->level > 0;
    }
    while (left) {
        const size_t stepping = left;
        for (size_t i = 0; i < stepping; i++) descend(open[i]);
        left = 0;
        /* In a loop this short, many misses of the TLB overlap too. */
        for (size_t i = 0; i < stepping; i++) {
            const search *s = open[left] = open[i];
            fetch_level(s);
            left += s->level > 0;
        }
    }
    for (search *s = searches; s < searches + count; s++)
        s->run->end = s->low + count_earlier(s->fences->levels[0] + s->low, s->run->end - s->low, s->cutoff);
}

/* Drops the empty spans, and numbers the edges of the rest. */
PT_INLINE void make_row(pt_span *spans, size_t count, pt_row *out) {
    size_t kept = 0;
    uint64_t size = 0;
    for (size_t i = 0; i < count; i++) {
        const uint64_t begin = spans[i].begin, end = spans[i].end;
        spans[kept] = (pt_span){.begin = begin, .end = end, .before = size};
        kept += begin < end;
        size += end - begin;
    }
    out->spans = spans;
    out->span_count = kept;
    out->size = size;
}

void pt_timelines_cut(pt_timeline *timelines, size_t count, pt_span *runs, pt_span *hidden) {
    search searches[PT_TIMELINES_AT_ONCE];
    size_t waiting = 0, first_run = 0;
    for (pt_timeline *line = timelines; line < timelines + count; first_run += line++->run_count)
        for (size_t r = 0; line->cutoff && r < line->run_count; r++) {
            pt_span *run = &runs[first_run + r];
            const unsigned top_bit = 63 - (unsigned)__builtin_clzll((run->end - run->begin - 1) | 1);
            searches[waiting++] = (search){.low = run->begin,
                                           .cutoff = *line->cutoff,
                                           .fences = &line->adjacency->by_time.fences,
                                           .run = run,
                                           .level = top_bit / PT_FENCE_BITS};
            if (waiting < PT_COUNT(searches)) continue;
            cut_runs(searches, waiting);
            waiting = 0;
        }
    cut_runs(searches, waiting);
    for (pt_timeline *line = timelines; line < timelines + count; line++) {
        make_row(runs, line->run_count, &line->slots);
        make_row(hidden, line->hidden_count, &line->hidden);
        runs += line->run_count;
        hidden += line->hidden_count;
    }
}

pontis_error *pt_timeline_keep_since(pt_timeline *timeline, pt_buffer *memory) {
    const size_t slot_room = 2 * timeline->slots.span_count;
    pontis_error *err =
        pt_buffer_reserve(memory, slot_room + 2 * timeline->hidden.span_count, sizeof(pt_span));
    if (err) return err;
    pt_row_keep_since(&timeline->slots, timeline->adjacency->by_time.times, timeline->start, memory->data);
    pt_row_keep_since(&timeline->hidden, timeline->adjacency->times, timeline->start,
                      (pt_span *)memory->data + slot_room);
    return NULL;
}

static bool is_hidden(const pt_timeline *timeline, uint64_t slot) {
    if (!timeline->hidden.span_count) return false;
    const uint64_t position = pt_packed_at(timeline->adjacency->by_time.positions, slot);
    const pt_span *span = timeline->hidden.spans;
    for (size_t count = timeline->hidden.span_count; count > 1; count -= count / 2)
        span = span[count / 2].begin <= position ? span + count / 2 : span;
    return span->begin <= position && position < span->end;
}

/* The latest edge that a run has left. */
typedef struct {
    int64_t time;
    uint64_t slot, begin, order;
} run_head;

/* Ties go by position. Between whole runs, slots are in that order too, and cost no read. */
static run_head head_at(const pt_timeline *timeline, uint64_t slot, uint64_t begin) {
    const pt_timed_edges *edges = &timeline->adjacency->by_time;
    return (run_head){edges->times[slot], slot, begin,
                      timeline->has_holes ? pt_packed_at(edges->positions, slot) : slot};
}

static bool comes_first(run_head a, run_head b) {
    return a.time != b.time ? a.time > b.time : a.order < b.order;
}

static void sink(run_head *heap, size_t count, size_t hole, run_head head) {
    for (size_t child = 2 * hole + 1; child < count; hole = child, child = 2 * hole + 1) {
        child += child + 1 < count && comes_first(heap[child + 1], heap[child]);
        if (!comes_first(heap[child], head)) break;
        heap[hole] = heap[child];
    }
    heap[hole] = head;
}

pontis_error *pt_timeline_latest(const pt_timeline *timeline, size_t *count, pt_buffer *scratch,
                                 uint64_t *out) {
    const pt_span *runs = timeline->slots.spans;
    size_t left = timeline->slots.span_count;
    pontis_error *err = pt_buffer_resize(scratch, left, sizeof(run_head));
    if (err) return err;
    run_head *heap = scratch->data;
    for (size_t r = left; r--;) sink(heap, left, r, head_at(timeline, runs[r].end - 1, runs[r].begin));
    size_t have = 0;
    while (left && have < *count) {
        const run_head top = heap[0];
        out[have] = top.slot;
        have += !is_hidden(timeline, top.slot);
        const run_head next =
            top.slot > top.begin ? head_at(timeline, top.slot - 1, top.begin) : heap[--left];
        sink(heap, left, 0, next);
    }
    *count = have;
    return NULL;
}

pontis_error *pt_timeline_draw(pt_random *random, const pt_timeline *timeline, size_t *count, bool replace,
                               pt_buffer *scratch, uint64_t *out) {
    pt_pick_set taken = {0};
    pontis_error *err = replace ? NULL : pt_pick_set_begin(scratch, timeline->slots.size, *count, &taken);
    size_t have = 0;
    for (uint64_t tries = TRIES_PER_DRAW * *count; !err && tries && have < *count; tries--) {
        const uint64_t index = pt_random_below(random, timeline->slots.size);
        out[have] = pt_row_position(&timeline->slots, index);
        have += !is_hidden(timeline, out[have]) && (replace || pt_pick_set_add(taken, index));
    }
    *count = have;
    return err;
}

pontis_error *pt_timeline_visible(const pt_timeline *timeline, pt_buffer *memory, pt_row *out) {
    const pt_row *slots = &timeline->slots;
    pontis_error *err = NULL;
    memory->size = 0;
    for (const pt_span *run = slots->spans; run < slots->spans + slots->span_count; run++)
        for (pt_span span = {.begin = run->begin}; !err && span.begin < run->end; span.begin = span.end + 1) {
            span.end = span.begin;
            while (span.end < run->end && !is_hidden(timeline, span.end)) span.end++;
            if (span.end > span.begin) err = pt_buffer_append(memory, &span, sizeof span);
        }
    make_row(memory->data, memory->size / sizeof(pt_span), out);
    out->heaviest = slots->heaviest;
    return err;
}
