/* TransH (Wang et al., 2014): TransE within a plane of each relation, onto which heads and tails are
 * projected. A relation is a translation and then a normal. The translation is projected too, so it needs no
 * penalty to keep it in the plane. */
#include <math.h>

#include "trainer/models/architecture.h"

#define ABOVE_RMS_FLOOR 1e4 /* or a short normal would not come out with a length of 1 */

static pt_tensor *normals(pt_tape *tape, pt_tensor *relations) {
    const size_t rows = relations->rows, dim = relations->cols / 2;
    pt_tensor *scaled = pt_rms_norm(tape, pt_slice(tape, relations, rows, dim, dim, ABOVE_RMS_FLOOR));
    return pt_slice(tape, scaled, rows, 0, dim, 1 / sqrt((double)dim));
}

/* x - n (n . x), for each row. */
static pt_tensor *project(pt_tape *tape, pt_tensor *x, pt_tensor *n) {
    float *ones = pt_tape_alloc(tape, x->cols, sizeof *ones);
    for (size_t j = 0; ones && j < x->cols; j++) ones[j] = 1;
    pt_tensor *heights =
        pt_product(tape, x->rows, pt_entrywise_product(tape, x, n), pt_constant(tape, ones, x->cols, 1));
    pt_tensor *drops = pt_product(tape, x->rows, pt_slice(tape, heights, x->rows, 0, 1, -1),
                                  pt_constant(tape, ones, 1, x->cols));
    const pt_term terms[] = {{.x = x}, {.x = pt_entrywise_product(tape, drops, n)}};
    return pt_linear(tape, x->rows, terms, PT_COUNT(terms), NULL, PT_IDENTITY);
}

static pt_tensor *translate(pt_tape *tape, pt_tensor *anchors, pt_tensor *relations,
                            const pt_adjacency *directions) {
    pt_tensor *translations = pt_slice(tape, relations, anchors->rows, 0, anchors->cols, 1);
    pt_tensor *moved = pt_transe.query(tape, anchors, translations, directions);
    return project(tape, moved, normals(tape, relations));
}

static const pt_named_value defaults[] = {{"task", "link"},       {"dim", "128"},
                                          {"negatives", "128"},   {"regularization", "0.01"},
                                          {"reciprocal", "true"}, {0}};

const pt_architecture pt_transh = {.defaults = defaults,
                                   .query = translate,
                                   .normals = normals,
                                   .likeness = PT_BY_DISTANCE,
                                   .relation_dims = 2,
                                   .relation_scale = 0.5F,
                                   .translates = true};
