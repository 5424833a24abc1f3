/* TransE (Bordes et al., 2013): a tail lies near its head plus the relation. */
#include "trainer/models/architecture.h"

static pt_tensor *translate(pt_tape *tape, pt_tensor *anchors, pt_tensor *relations,
                            const pt_adjacency *directions) {
    const pt_term terms[] = {{.x = anchors}, {.x = pt_aggregate(tape, relations, directions)}};
    return pt_linear(tape, anchors->rows, terms, PT_COUNT(terms), NULL, PT_IDENTITY);
}

static const pt_named_value defaults[] = {{"task", "link"}, {"dim", "128"}, {"negatives", "256"}, {0}};

const pt_architecture pt_transe = {.defaults = defaults,
                                   .query = translate,
                                   .likeness = PT_BY_DISTANCE,
                                   .relation_dims = 1,
                                   .relation_scale = 0.5F,
                                   .translates = true};
