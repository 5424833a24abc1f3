/* ComplEx (Trouillon et al., 2016): a triple's score is the real part of the sum of head * relation * the
 * tail's conjugate. That is the dot product of head * relation and the tail, as rows of real numbers. */
#include "trainer/models/architecture.h"

pt_tensor *pt_complex_query(pt_tape *tape, pt_tensor *anchors, pt_tensor *relations,
                            const pt_adjacency *directions) {
    const size_t rows = anchors->rows, half = anchors->cols / 2;
    pt_tensor *real = pt_slice(tape, relations, rows, 0, half, 1);
    pt_tensor *imaginary = pt_aggregate(tape, pt_slice(tape, relations, rows, half, half, 1), directions);
    pt_tensor *times_i[] = {pt_slice(tape, anchors, rows, half, half, -1),
                            pt_slice(tape, anchors, rows, 0, half, 1)};
    pt_tensor *turned = pt_concatenate(tape, times_i, 2, PT_ACROSS);
    const pt_term terms[] = {
        {.x = pt_entrywise_product(tape, anchors,
                                   pt_concatenate(tape, (pt_tensor *[]){real, real}, 2, PT_ACROSS))},
        {.x = pt_entrywise_product(
             tape, turned, pt_concatenate(tape, (pt_tensor *[]){imaginary, imaginary}, 2, PT_ACROSS))}};
    return pt_linear(tape, rows, terms, PT_COUNT(terms), NULL, PT_IDENTITY);
}

static const pt_named_value defaults[] = {
    {"task", "link"}, {"dim", "128"}, {"negatives", "512"}, {"regularization", "0.08"}, {0}};

const pt_architecture pt_complex = {.defaults = defaults,
                                    .query = pt_complex_query,
                                    .likeness = PT_BY_DOT_PRODUCT,
                                    .relation_dims = 1,
                                    .relation_scale = 1,
                                    .is_complex = true};
