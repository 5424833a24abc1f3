/* One query against rows that lie in memory or in a mapped file: by a scan, or by a walk along their links.
 * Either way float32 only screens the rows, and a match gets the score of pt_match_score(). */
#pragma once

#include "trainer/nn/cpu/top_k.h"
#include "trainer/search/hnsw.h"

/* Sets of fewer rows get no links, and are always searched exactly. */
#define PT_LARGE_SET 50000
/* A row that a walk scores costs as much as this many in a scan. */
#define PT_WALK_COST 6

typedef enum { PT_ROW_PRESENT, PT_ROW_MOVED /* far from its links */, PT_ROW_REMOVED } pt_row_state;

/* Rows from which every walk also sets out. Unused places hold 0. */
typedef struct {
    pt_hnsw_links lists[16];
} pt_walk_starts;

typedef struct {
    size_t dim, count, linked; /* the first `linked` rows have links */
    pt_likeness likeness;
    double longest; /* at least the length of every row */
    float *rows;
    pt_hnsw_links *links[PT_HNSW_LEVELS];
    const pt_walk_starts *starts;
    uint8_t *states; /* of pt_row_state */
    /* If set, it is asked before any rows or links are read. */
    pontis_error *(*verify)(void *context, const void *start, size_t bytes);
    void *context;
} pt_vector_set;

typedef struct {
    const float *values;
    size_t count;           /* how many are wanted */
    const uint64_t *hidden; /* rows that are no answer, rising */
    size_t hidden_count;
    bool is_exact;       /* whatever the size of the set */
    const float *normal; /* or NULL: see pt_likeness. The links know nothing of it, so it calls for a scan */
} pt_vector_query;

float pt_float_squared_distance(const float *a, const float *b, size_t dim);

/* Offers `best` the rows from `first` to `end`. */
pontis_error *pt_vector_scan(const pt_vector_set *set, const pt_vector_query *query, size_t first, size_t end,
                             pt_best *best);

/* Offers `best` the linked and present rows that a walk finds. It ends when no link of its `breadth` best
 * rows leads to a better one. Hidden rows do not count among those. That breadth is for ten
 * matches and nothing hidden: more of either makes it broader.
 *
 * A scan costs 1. If the walk would cost more, or cannot reach enough rows, it gives up and offers none. Its
 * cost then includes the scan that must follow. */
pontis_error *pt_vector_walk(const pt_vector_set *set, const pt_vector_query *query, size_t breadth,
                             pt_best *best, double *cost);
/* The highest dot product is often at the tip of a far cluster, to which no ever better rows lead. The tips
 * are few, and are found as the best matches of a sample of the rows. A cosine or a distance has none. */
pontis_error *pt_vector_find_starts(const pt_vector_set *set, pt_walk_starts *out);
