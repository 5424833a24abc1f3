/* The rows that score highest for a query. A small set is searched exactly, and a large one approximately:
 * on average at least 95% of the matches are the exact ones, and every score is exact.
 *
 * To keep that true the index audits its own searches. It answers the first PT_FIRST_AUDITS by a scan, and
 * later ones for about 5% of its time. It goes on scanning for as long as its links do no better.
 *
 * Threads: any number may search, beside one that changes it. */
#pragma once

#include "trainer/search/calibration.h"

typedef struct pt_vector_index pt_vector_index;

/* A cosine is the dot product of rows that the caller has scaled: see query_vector.h. By distance, a score is
 * minus its square. */
pontis_error *pt_vector_index_new(size_t dim, pt_likeness likeness, pt_vector_index **out);
void pt_vector_index_free(pt_vector_index *index);
/* Before any search: how many rows make a set large, if not PT_LARGE_SET. */
void pt_vector_index_set_large(pt_vector_index *index, size_t rows);
/* Of those that have been added, removed or not. */
size_t pt_vector_index_count(const pt_vector_index *index);
/* What searches use just now. */
pt_effort pt_vector_index_effort(const pt_vector_index *index);
/* For the thread that changes it, until it next does. */
const pt_vector_set *pt_vector_index_set(const pt_vector_index *index);

/* Makes room for this many rows in all, which spares the copies of growing. */
pontis_error *pt_vector_index_reserve(pt_vector_index *index, size_t rows);
/* Rows are numbered from 0 in the order of their adding. They are found from now on, but in a large set only
 * by a scan, until they have been linked. A value that is not finite is refused. */
pontis_error *pt_vector_index_add(pt_vector_index *index, const float *rows, size_t count);
/* It also brings back a row that was removed. Equal values cost only their comparison. */
pontis_error *pt_vector_index_replace(pt_vector_index *index, size_t row, const float *values);
void pt_vector_index_remove(pt_vector_index *index, size_t row);
/* Does up to `most` rows of the work that adding and replacing have left, and says how many are left then. A
 * small set has none. `pool` may be NULL. */
pontis_error *pt_vector_index_link(pt_vector_index *index, size_t most, pt_pool *pool, size_t *left);

/* Like the next, but exact, and among only these rows, which are distinct. */
pontis_error *pt_vector_index_search_among(const pt_vector_index *index, const pt_vector_query *query,
                                           const uint64_t *rows, size_t count, pt_match *matches,
                                           size_t *found);
/* The best first, with a row's number as `node`. There are fewer than wanted only if the set has no more. */
pontis_error *pt_vector_index_search(const pt_vector_index *index, const pt_vector_query *query,
                                     pt_match *matches, size_t *found);
