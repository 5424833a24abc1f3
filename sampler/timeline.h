/* A row's edges from before a cut-off, found in O(log degree) and sampled without reading the rest.
 *
 * A run is the edges of one row and type. The time order (row.h) lists each run by time, so what precedes a
 * cut-off is a prefix of every run. Those prefixes are a pt_row whose spans count slots of the time order
 * instead of positions, and the kernels of pick.h sample from it as from any other. Excluded edges lie
 * scattered among the slots, so they stay in the row, and the kernels here pass over them. */
#pragma once

#include "sampler/pick.h"

/* Timelines that are cut together: each search waits for memory, and here their waits overlap. */
#define PT_TIMELINES_AT_ONCE 64

typedef struct {
    const pt_out_edges *adjacency;
    const int64_t *cutoff; /* or NULL */
    bool has_start;
    int64_t start;
    size_t run_count, hidden_count;
    bool has_holes; /* a caller has cut slots out, so a run may be several spans */
    /* From pt_timelines_cut() on: */
    pt_row slots;
    pt_row hidden; /* the positions of those that are excluded */
} pt_timeline;

/* Appends the runs that a filter without a target or masks keeps, and its excluded edges, to buffers of
 * pt_span. */
PT_INLINE pontis_error *pt_timeline_begin(const pt_out_edges *adjacency, uint64_t node,
                                          const pt_row_filter *filter, pt_buffer *runs, pt_buffer *hidden,
                                          pt_timeline *out) {
    const size_t runs_before = runs->size, hidden_before = hidden->size;
    pontis_error *err = NULL;
    if (filter->row_sets == 1 && !adjacency->types && !filter->type_count && !filter->excluded_count) {
        pt_span run;
        if (pt_whole_row(adjacency, node, &run).size) err = pt_buffer_append(runs, &run, sizeof run);
        out->slots.heaviest = adjacency->heaviest ? adjacency->heaviest[node] : 0;
    } else {
        err = pt_row_list_runs(adjacency, node, filter, runs, hidden, &out->slots.heaviest);
    }
    out->adjacency = adjacency;
    out->cutoff = filter->cutoff;
    out->has_start = filter->has_start;
    out->start = filter->start;
    out->has_holes = false;
    out->run_count = (runs->size - runs_before) / sizeof(pt_span);
    out->hidden_count = (hidden->size - hidden_before) / sizeof(pt_span);
    return err;
}

/* Completes timelines that were begun in this order, and whose spans are all that the arrays hold. */
void pt_timelines_cut(pt_timeline *timelines, size_t count, pt_span *runs, pt_span *hidden);

/* For one that has been cut, and has a start. Its spans then live in `memory`. */
pontis_error *pt_timeline_keep_since(pt_timeline *timeline, pt_buffer *memory);

static inline uint64_t pt_timeline_degree(const pt_timeline *timeline) {
    return timeline->slots.size - PT_MIN(timeline->hidden.size, timeline->slots.size);
}

/* The slots of the *count latest edges, latest first; ties keep their stored order. *count is at most the
 * degree. Here and below, it becomes less only if the time order is one that verification would refuse. */
pontis_error *pt_timeline_latest(const pt_timeline *timeline, size_t *count, pt_buffer *scratch,
                                 uint64_t *out);

/* Whether at least every second try of pt_timeline_draw() succeeds. */
static inline bool pt_timeline_can_draw(const pt_timeline *timeline, size_t count, bool replace) {
    return timeline->hidden.size + (replace ? 0 : count) <= timeline->slots.size / 2;
}

/* The slots of *count uniform draws, by rejecting the excluded edges. */
pontis_error *pt_timeline_draw(pt_random *random, const pt_timeline *timeline, size_t *count, bool replace,
                               pt_buffer *scratch, uint64_t *out);

/* The slots without the excluded ones, as spans in `memory`. It reads them all. */
pontis_error *pt_timeline_visible(const pt_timeline *timeline, pt_buffer *memory, pt_row *out);
