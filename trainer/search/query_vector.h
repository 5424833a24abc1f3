/* What an embedding becomes before it is searched, or searched for. */
#pragma once

#include "trainer/nn/cpu/top_k.h"

/* Zeroed compares rows as they are. A knowledge graph's rows mean nothing without a relation, so there each
 * node asks the model's own question: which tails go with this head, or which heads with this tail. */
typedef struct {
    bool is_cosine;
    const float *relation; /* or NULL */
    bool is_translation;   /* as in transe; or else the relation scales, as in distmult */
    bool wants_heads;
} pt_scoring_rule;

static inline pt_likeness pt_likeness_of_rule(const pt_scoring_rule *how) {
    return how->is_translation ? PT_BY_DISTANCE : PT_BY_DOT_PRODUCT;
}

/* Each changes an embedding in place. A candidate does not depend on the relation. */
void pt_make_candidate(const pt_scoring_rule *how, float *row, size_t dim);
void pt_make_query(const pt_scoring_rule *how, float *row, size_t dim);
