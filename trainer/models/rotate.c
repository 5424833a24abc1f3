/* RotatE (Sun et al., 2019): a tail lies near its head, with each complex value turned by an angle of the
 * relation. The distance is Euclidean, where the paper sums the moduli, so that all scores are one product.
 */
#include <math.h>

#include "trainer/models/architecture.h"

static pt_tensor *rotate(pt_tape *tape, pt_tensor *anchors, pt_tensor *relations,
                         const pt_adjacency *directions) {
    return pt_complex_query(tape, anchors, pt_phasors(tape, relations), directions);
}

static const pt_named_value defaults[] = {{"task", "link"},         {"dim", "128"},
                                          {"negatives", "256"},     {"regularization", "0.01"},
                                          {"learning_rate", "0.3"}, {0}};

const pt_architecture pt_rotate = {.defaults = defaults,
                                   .query = rotate,
                                   .likeness = PT_BY_DISTANCE,
                                   .relation_dims = 0.5,
                                   .relation_scale = (float)M_PI,
                                   .is_complex = true,
                                   .has_angles = true};
