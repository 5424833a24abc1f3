/* A node's out-edges (its row), and the part of them that a request may see. A filter copies no edges: it
 * gives spans of positions, from which the kernels of pick.h sample. */
#pragma once

#include "common/base/buffer.h"
#include "sampler/edge_mask.h"
#include "sampler/fences.h"
#include "sampler/index.h"
#include "sampler/weight_tree.h"

#define PT_ANY_TYPE UINT32_MAX
#define PT_NO_NODE UINT64_MAX

/* The edges once more, in slots. A run, which is a row's edges of one type, has the slots with the numbers of
 * its positions, by rising time and then by falling position. Times and neighbours are copies: reading them
 * through `positions` would cost a cache miss each. */
typedef struct {
    pt_packed positions, neighbors;
    const int64_t *times;
    pt_fences fences;
    pt_weight_tree weights;
} pt_timed_edges;

/* The edges of one partition in CSR form. A row is ordered by type, neighbour and time. */
typedef struct {
    uint64_t first_node, nodes, first_edge;
    pt_index offsets; /* row `set * nodes + node`: a set of rows for each split */
    pt_packed neighbors;
    const uint16_t *types;  /* NULL if there is one type */
    const int64_t *times;   /* NULL if there are none */
    pt_weight_tree weights; /* zeroed if there are none */
    const float *heaviest;  /* of each row, if there are weights */
    pt_timed_edges by_time; /* if there are times */
    uint32_t partition;
} pt_out_edges;

typedef struct {
    uint64_t source, target;
    uint64_t type; /* or PT_ANY_TYPE */
} pt_edge_key;

typedef struct {
    unsigned row_sets;           /* a bit for each */
    const uint32_t *types;       /* rising */
    size_t type_count;           /* 0: every type */
    const pt_edge_key *excluded; /* ordered by source */
    size_t excluded_count;
    const int64_t *cutoff;  /* if set, only edges with an earlier time */
    const uint64_t *target; /* if set, only edges to this node */
    bool has_start;         /* then only edges from `start` on, and those without a time */
    int64_t start;
    const pt_edge_mask *masks; /* if set, one for each partition */
} pt_row_filter;

/* Positions [begin, end) of an adjacency, which follow `before` edges of earlier spans. Never empty. */
typedef struct {
    uint64_t begin, end, before;
} pt_span;

/* Edges as spans in rising order. An edge's index counts through the spans. */
typedef struct {
    const pt_span *spans;
    size_t span_count;
    uint64_t size;
    float heaviest; /* none weighs more */
} pt_row;

/* Whether the filter lets through exactly the first set's row, so that pt_whole_row() will do. */
static inline bool pt_filter_is_plain(const pt_row_filter *filter) {
    return filter->row_sets == 1 && !filter->type_count && !filter->excluded_count && !filter->cutoff &&
           !filter->target && !filter->has_start && !filter->masks;
}

/* An edge without a time has the least. */
PT_INLINE bool pt_filter_sees_time(const pt_row_filter *filter, int64_t time) {
    return (!filter->cutoff || time < *filter->cutoff) &&
           (!filter->has_start || time >= filter->start || time == INT64_MIN);
}

/* `node` counts from the adjacency's first. `heaviest` is left to callers that need it. */
PT_INLINE pt_row pt_whole_row(const pt_out_edges *adjacency, uint64_t node, pt_span *span) {
    *span = (pt_span){.begin = pt_index_at(adjacency->offsets, node),
                      .end = pt_index_at(adjacency->offsets, node + 1)};
    return (pt_row){.spans = span, .span_count = span->end > span->begin, .size = span->end - span->begin};
}

/* Fetches what pt_whole_row() reads. The row's end may be on the next cache line. */
PT_INLINE void pt_prefetch_offsets(const pt_out_edges *adjacency, uint64_t node) {
    pt_prefetch(pt_index_address(adjacency->offsets, node));
    pt_prefetch(pt_index_address(adjacency->offsets, node + 1));
}

/* The row, among those of `sets` splits, that holds a position. */
static inline uint64_t pt_row_of_position(const pt_out_edges *adjacency, size_t sets, uint64_t position) {
    return pt_index_lower_bound(adjacency->offsets, 1, adjacency->nodes * sets, position + 1) - 1;
}

/* The spans live in `memory` until its next use. O(log degree) for each type and excluded edge; times
 * without a target read the whole row, which timeline.h does not, and so does a mask. */
pontis_error *pt_row_select(const pt_out_edges *adjacency, uint64_t node, const pt_row_filter *filter,
                            pt_buffer *memory, pt_row *out);

/* Drops what a filter's `start` hides from spans whose times rise. There is room for twice as many. */
void pt_row_keep_since(pt_row *row, const int64_t *times, int64_t start, pt_span *room);

/* For timeline.c: appends to buffers of pt_span the whole runs of the filter's sets and types, and their
 * excluded edges from before the cut-off. */
pontis_error *pt_row_list_runs(const pt_out_edges *adjacency, uint64_t node, const pt_row_filter *filter,
                               pt_buffer *runs, pt_buffer *hidden, float *heaviest);

/* The span that holds the edge with this index. */
PT_INLINE const pt_span *pt_row_span(const pt_row *row, uint64_t index) {
    const pt_span *span = row->spans;
    for (size_t count = row->span_count; count > 1; count -= count / 2)
        span = span[count / 2].before <= index ? span + count / 2 : span;
    return span;
}

PT_INLINE uint64_t pt_row_position(const pt_row *row, uint64_t index) {
    const pt_span *span = pt_row_span(row, index);
    return span->begin + (index - span->before);
}
