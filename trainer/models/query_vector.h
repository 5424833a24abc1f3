/* What an embedding becomes before it is searched, or searched for. */
#pragma once

#include "trainer/models/architecture.h"
#include "trainer/nn/cpu/top_k.h"

/* Zeroed compares rows as they are. A knowledge graph's rows mean nothing without a relation, so there each
 * node asks the model's own question: which tails go with this head, or which heads with this tail. */
typedef struct {
    bool is_cosine;
    const pt_architecture *architecture; /* or NULL */
    const float *relation;               /* or NULL */
    size_t relation_width;
    bool wants_heads;
    const float *normal; /* or NULL: see pt_find_normal() */
} pt_scoring_rule;

static inline pt_likeness pt_likeness_of_rule(const pt_scoring_rule *how) {
    return how->architecture ? how->architecture->likeness : PT_BY_DOT_PRODUCT;
}

/* Completes a rule that has a relation. If the model has normals, the relation's goes into `room` [dim]. Like
 * pt_make_query(), it takes a step of the tape. */
pontis_error *pt_find_normal(pt_scoring_rule *how, pt_tape *tape, float *room, size_t dim);

/* Each changes an embedding in place. A candidate depends on the relation only through its normal. */
void pt_make_candidate(const pt_scoring_rule *how, float *row, size_t dim);
pontis_error *pt_make_query(const pt_scoring_rule *how, pt_tape *tape, float *row, size_t dim);
