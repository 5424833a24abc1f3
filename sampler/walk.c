#include "sampler/walk.h"

uint64_t pt_walk_exact_step(const pt_walker *walker, pt_random stream, pt_walk_bias bias,
                            const uint64_t *neighbors, const float *weights, size_t count, uint64_t *linked,
                            size_t linked_count) {
    qsort(linked, linked_count, sizeof *linked, pt_compare_handles);
    /* One pass: each neighbour replaces the choice so far with its share of the weight so far. */
    pt_random random = pt_random_stream(pt_walker_random(stream, walker, PT_FOR_PROPOSAL).counter, 0);
    uint64_t chosen = PT_NO_NODE;
    double total = 0;
    for (size_t i = 0; i < count; i++) {
        double weight = bias.back;
        if (neighbors[i] != walker->previous)
            weight = bsearch(&neighbors[i], linked, linked_count, sizeof *linked, pt_compare_handles)
                         ? bias.linked
                         : bias.away;
        weight *= weights ? weights[i] : 1;
        total += weight;
        if (pt_random_unit(&random) * total < weight) chosen = neighbors[i];
    }
    return chosen;
}
