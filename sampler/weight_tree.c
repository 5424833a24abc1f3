#include "sampler/weight_tree.h"

#include <math.h>

typedef struct {
    size_t level;
    uint64_t begin, end;
} span;

static double span_sum(const pt_weight_tree *tree, span entries) {
    double sum = 0;
    for (uint64_t i = entries.begin; i < entries.end; i++)
        sum += pt_weight_tree_entry(tree, entries.level, i);
    return sum;
}

static uint64_t parents_of(const pt_weight_tree *tree, uint64_t count) {
    return (count + (1U << tree->arity_bits) - 1) >> tree->arity_bits;
}

static double children_sum(const pt_weight_tree *tree, size_t level, uint64_t level_size, uint64_t parent) {
    const uint64_t end = (parent + 1) << tree->arity_bits;
    return span_sum(tree, (span){level, parent << tree->arity_bits, PT_MIN(end, level_size)});
}

uint64_t pt_weight_tree_sum_count_of(pt_packed_weights weights, uint64_t count) {
    const unsigned arity = pt_tree_arity(weights);
    uint64_t sums = 0;
    for (; count > arity; sums += count) count = pt_ceil_div(count, arity);
    return sums;
}

uint64_t pt_weight_tree_sum_count(uint64_t count) {
    return pt_weight_tree_sum_count_of(pt_plain_weights(NULL), count);
}

pt_weight_tree pt_weight_tree_view(pt_packed_weights weights, pt_packed order, const double *sums,
                                   uint64_t count) {
    const unsigned arity = pt_tree_arity(weights);
    pt_weight_tree tree = {.weights = weights, .order = order, .arity_bits = (unsigned)__builtin_ctz(arity)};
    for (; count > arity; sums += count) {
        tree.levels[++tree.height] = sums;
        count = parents_of(&tree, count);
    }
    return tree;
}

pt_weight_tree pt_weight_tree_build(const float *weights, double *sums, uint64_t count) {
    return pt_weight_tree_build_in_order(pt_plain_weights(weights), (pt_packed){0}, sums, count);
}

pt_weight_tree pt_weight_tree_build_in_order(pt_packed_weights weights, pt_packed order, double *sums,
                                             uint64_t count) {
    const pt_weight_tree tree = pt_weight_tree_view(weights, order, sums, count);
    for (size_t level = 0; level < tree.height; level++) {
        const uint64_t parents = parents_of(&tree, count);
        for (uint64_t parent = 0; parent < parents; parent++)
            *sums++ = children_sum(&tree, level, count, parent);
        count = parents;
    }
    return tree;
}

void pt_weight_tree_remove(float *weights, double *sums, uint64_t count, uint64_t item) {
    const pt_weight_tree tree = pt_weight_tree_view(pt_plain_weights(weights), (pt_packed){0}, sums, count);
    weights[item] = 0;
    for (size_t level = 0; level < tree.height; level++) {
        item >>= tree.arity_bits;
        sums[item] = children_sum(&tree, level, count, item);
        count = parents_of(&tree, count);
        sums += count;
    }
}

/* Covers [begin, end) with the fewest entries, in order: up the left side and down the right. */
static size_t cover(const pt_weight_tree *tree, uint64_t begin, uint64_t end, span *spans) {
    span right[PT_TREE_LEVELS];
    size_t level = 0;
    for (; level < tree->height; level++) {
        const uint64_t first = parents_of(tree, begin), last = end >> tree->arity_bits;
        if (first >= last) break;
        spans[level] = (span){level, begin, first << tree->arity_bits};
        right[level] = (span){level, last << tree->arity_bits, end};
        begin = first;
        end = last;
    }
    size_t count = level;
    spans[count++] = (span){level, begin, end};
    while (level--) spans[count++] = right[level];
    return count;
}

double pt_weight_tree_sum(const pt_weight_tree *tree, uint64_t begin, uint64_t end) {
    span spans[2 * PT_TREE_LEVELS];
    const size_t count = cover(tree, begin, end, spans);
    double sum = 0;
    for (size_t s = 0; s < count; s++) sum += span_sum(tree, spans[s]);
    return sum;
}

/* Spends *target on the entries, and stops at the one that it does not cover. *found trails on the last entry
 * with any weight, which is the answer when rounding leaves a little over. */
static bool scan(const pt_weight_tree *tree, span entries, double *target, span *found) {
    for (uint64_t i = entries.begin; i < entries.end; i++) {
        const double weight = pt_weight_tree_entry(tree, entries.level, i);
        if (!(weight > 0)) continue;
        *found = (span){entries.level, i, i + 1};
        if (*target < weight) return true;
        *target -= weight;
    }
    return false;
}

uint64_t pt_weight_tree_find(const pt_weight_tree *tree, uint64_t begin, uint64_t end, double target) {
    span spans[2 * PT_TREE_LEVELS], found = {0, begin, begin + 1};
    const size_t count = cover(tree, begin, end, spans);
    bool reached = false;
    for (size_t s = 0; s < count && !reached; s++) reached = scan(tree, spans[s], &target, &found);
    while (found.level) {
        const span children = {found.level - 1, found.begin << tree->arity_bits,
                               found.end << tree->arity_bits};
        found = (span){children.level, children.begin, children.begin + 1};
        if (!reached) target = INFINITY;
        reached = scan(tree, children, &target, &found);
    }
    return found.begin;
}
