/* How a model of triples asks its questions, in training, in ranking and in serving alike.
 *
 * A relation's row is what the architecture reads. With --reciprocal (Lacroix, Usunier and Obozinski, 2018)
 * it is two of those, and a question for a head is one for a tail under the second. */
#pragma once

#include "trainer/models/architecture.h"

/* Without --reciprocal. */
static inline size_t pt_relation_width(const pt_architecture *architecture, size_t dim) {
    return (size_t)(architecture->relation_dims * (double)dim);
}

/* Each has a row for each question. */
typedef struct {
    pt_tensor *queries;
    pt_tensor *normals;   /* or NULL */
    pt_tensor *relations; /* as the architecture has read them */
} pt_queries;

/* Question i has row i of `anchors`, and row picks[i] of `relations`. */
pt_queries pt_ask(pt_tape *tape, const pt_architecture *architecture, pt_tensor *anchors,
                  pt_tensor *relations, const uint32_t *picks, const bool *asks_head);
