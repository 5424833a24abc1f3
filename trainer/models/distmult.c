/* DistMult (Yang et al., 2015): a triple's score is the sum of head * relation * tail, either way round. */
#include "trainer/models/architecture.h"

static pt_tensor *scale(pt_tape *tape, pt_tensor *anchors, pt_tensor *relations,
                        const pt_adjacency *directions) {
    (void)directions;
    return pt_entrywise_product(tape, anchors, relations);
}

static const pt_named_value defaults[] = {
    {"task", "link"}, {"dim", "128"}, {"negatives", "512"}, {"regularization", "0.08"}, {0}};

const pt_architecture pt_distmult = {.defaults = defaults,
                                     .query = scale,
                                     .likeness = PT_BY_DOT_PRODUCT,
                                     .relation_dims = 1,
                                     .relation_scale = 1};
