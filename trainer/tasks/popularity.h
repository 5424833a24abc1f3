/* The baseline of a recommender: a node scores the number of sources that have a train edge to it. */
#pragma once

#include "trainer/tasks/pairs.h"

/* Counts the edges of the pair's type, or a sample of them if they are very many. It uses the batch's
 * scratch. */
pontis_error *pt_popularity_count(const pt_batch *batch, const pt_pair *pair, pt_buffer *counts);
float pt_popularity_of(const pt_buffer *counts, uint64_t node);
