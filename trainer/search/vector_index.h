/* The rows that score highest for a query. A small set is searched exactly, and a large one approximately.
 * Threads: any number may search, beside one that changes it. */
#pragma once

#include "trainer/nn/cpu/top_k.h"

/* A cosine is the dot product of rows that the caller has scaled. */
typedef enum { PT_BY_DOT_PRODUCT, PT_BY_DISTANCE /* the score is minus its square */ } pt_search_metric;

typedef struct pt_vector_index pt_vector_index;

pontis_error *pt_vector_index_new(size_t dim, pt_search_metric metric, pt_vector_index **out);
void pt_vector_index_free(pt_vector_index *index);
/* Of those that have been added, removed or not. */
size_t pt_vector_index_count(const pt_vector_index *index);

/* Rows are numbered from 0 in the order of their adding. They are found from now on, but in a large set only
 * by a scan, until they have been linked. */
pontis_error *pt_vector_index_add(pt_vector_index *index, const float *rows, size_t count);
pontis_error *pt_vector_index_replace(pt_vector_index *index, size_t row, const float *values);
void pt_vector_index_remove(pt_vector_index *index, size_t row);
/* Does up to `most` rows of the work that adding and replacing have left, and says how many are left then. A
 * small set has none. `pool` may be NULL. */
pontis_error *pt_vector_index_link(pt_vector_index *index, size_t most, pt_pool *pool, size_t *left);

typedef struct {
    const float *values;
    size_t count;           /* how many are wanted */
    const uint64_t *hidden; /* rows that are no answer, rising */
    size_t hidden_count;
    bool is_exact; /* whatever the size of the set */
} pt_vector_query;

/* The best first, with a row's number as `node`. There are fewer than wanted only if the set has no more. */
pontis_error *pt_vector_index_search(const pt_vector_index *index, const pt_vector_query *query,
                                     pt_match *matches, size_t *found);
