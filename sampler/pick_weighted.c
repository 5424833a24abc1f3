/* Draws by weight, in three tiers. A failed try tells nothing about the next, so handing over from one tier
 * to the next at any point leaves the distribution exact.
 *
 * 1. Rejection: a uniform edge is accepted with its share of the row's heaviest weight. One read a try, and
 *    no table; it stalls when weights are very uneven.
 * 2. The partition's weight tree, O(log degree) whatever the weights; without replacement it stalls once the
 *    picks hold most of the weight.
 * 3. A private tree of the row, from which picks are removed: O(degree), and it never stalls. */
#include "sampler/pick.h"

#define LONG_ROW 512 /* below this, the third tier is cheaper than the second */

PT_INLINE bool try_uniform_edge(pt_random *random, const pt_row *row, const pt_weight_tree *tree,
                                uint64_t *index) {
    /* The high half of the product is the index, and the low half is a second uniform number. */
    const pt_u128 product = (pt_u128)pt_random_bits(random) * row->size;
    *index = (uint64_t)(product >> 64);
    return pt_unit((uint64_t)product) * row->heaviest < pt_tree_weight(tree, pt_row_position(row, *index));
}

double pt_row_weight(const pt_row *row, const pt_weight_tree *tree) {
    double sum = 0;
    for (size_t s = 0; s < row->span_count; s++)
        sum += pt_weight_tree_sum(tree, row->spans[s].begin, row->spans[s].end);
    return sum;
}

/* `total` is pt_row_weight(), and above zero. */
static uint64_t draw_from_tree(pt_random *random, const pt_row *row, const pt_weight_tree *tree,
                               double total) {
    double target = pt_random_unit(random) * total;
    const pt_span *found = row->spans;
    for (size_t s = 0; row->span_count > 1 && s < row->span_count; s++) {
        const double weight = pt_weight_tree_sum(tree, row->spans[s].begin, row->spans[s].end);
        if (weight > 0) found = &row->spans[s];
        if (target < weight) break;
        target -= weight;
    }
    return found->before + (pt_weight_tree_find(tree, found->begin, found->end, target) - found->begin);
}

size_t pt_pick_weighted(pt_random *random, const pt_row *row, const pt_weight_tree *tree, size_t count,
                        uint64_t *out) {
    if (!row->size) return 0;
    double total = 0;
    for (size_t i = 0; i < count; i++) {
        bool accepted = false;
        for (int tries = 0; !accepted && tries < PT_TRIES_PER_PICK; tries++)
            accepted = try_uniform_edge(random, row, tree, &out[i]);
        if (accepted) continue;
        if (!(total > 0)) total = pt_row_weight(row, tree);
        if (!(total > 0)) return 0;
        out[i] = draw_from_tree(random, row, tree, total);
    }
    return count;
}

static size_t take_all_with_weight(const pt_row *row, const pt_weight_tree *tree, uint64_t *out) {
    size_t have = 0;
    for (uint64_t index = 0; index < row->size; index++) {
        out[have] = index;
        have += pt_tree_weight(tree, pt_row_position(row, index)) > 0;
    }
    return have;
}

PT_INLINE size_t pick_by_rejection(pt_random *random, const pt_row *row, const pt_weight_tree *tree,
                                   size_t count, uint64_t *restrict out) {
    size_t have = 0;
    uint64_t taken = 0;
    for (size_t tries = PT_TRIES_PER_PICK * count + PT_SPARE_TRIES; tries && have < count; tries--) {
        uint64_t index = 0;
        bool accepted = try_uniform_edge(random, row, tree, &index);
        /* The mask is exact on a short row, and on a long one it rules out most repeats. */
        if (row->size <= 64)
            accepted &= !(taken >> index & 1);
        else if (taken >> (index & 63) & 1)
            accepted &= !pt_among(out, have, index);
        taken |= (uint64_t)accepted << (index & 63);
        out[have] = index;
        have += accepted;
    }
    return have;
}

static size_t pick_from_shared_tree(pt_random *random, const pt_row *row, const pt_weight_tree *tree,
                                    size_t have, size_t count, uint64_t *out) {
    const double total = pt_row_weight(row, tree);
    for (size_t tries = 2 * count + PT_SPARE_TRIES; total > 0 && tries && have < count; tries--) {
        out[have] = draw_from_tree(random, row, tree, total);
        have += !pt_among(out, have, out[have]);
    }
    return have;
}

static pontis_error *pick_from_own_tree(pt_random *random, const pt_row *row, const pt_weight_tree *tree,
                                        pt_buffer *scratch, size_t have, size_t *count, uint64_t *out) {
    const uint64_t size = row->size, sum_count = pt_weight_tree_sum_count(size);
    pontis_error *err = pt_buffer_resize(scratch, 2 * sum_count + size, sizeof(float));
    if (err) return err;
    double *sums = scratch->data;
    float *left = (float *)(sums + sum_count);
    for (const pt_span *span = row->spans; span < row->spans + row->span_count; span++)
        for (uint64_t i = 0; i < span->end - span->begin; i++)
            left[span->before + i] = pt_tree_weight(tree, span->begin + i);
    for (size_t i = 0; i < have; i++) left[out[i]] = 0;
    const pt_weight_tree own = pt_weight_tree_build(left, sums, size);
    for (; have < *count; have++) {
        const double total = pt_weight_tree_sum(&own, 0, size);
        if (!(total > 0)) break;
        out[have] = pt_weight_tree_find(&own, 0, size, pt_random_unit(random) * total);
        pt_weight_tree_remove(left, sums, size, out[have]);
    }
    *count = have;
    return NULL;
}

pontis_error *pt_pick_weighted_distinct(pt_random *random, const pt_row *row, const pt_weight_tree *tree,
                                        pt_buffer *scratch, size_t *count, uint64_t *out) {
    if (row->size <= *count) {
        *count = take_all_with_weight(row, tree, out);
        return NULL;
    }
    size_t have = 0;
    if (*count <= PT_FEW_PICKS) {
        have = pick_by_rejection(random, row, tree, *count, out);
        if (have < *count && row->size >= LONG_ROW * row->span_count)
            have = pick_from_shared_tree(random, row, tree, have, *count, out);
    }
    return have == *count ? NULL : pick_from_own_tree(random, row, tree, scratch, have, count, out);
}
