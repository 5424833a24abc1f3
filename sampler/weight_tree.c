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

static double children_sum(const pt_weight_tree *tree, size_t level, uint64_t level_size, uint64_t parent) {
    const uint64_t first = parent * PT_TREE_ARITY;
    return span_sum(tree, (span){level, first, PT_MIN(first + PT_TREE_ARITY, level_size)});
}

uint64_t pt_weight_tree_sum_count(uint64_t count) {
    uint64_t sums = 0;
    for (; count > PT_TREE_ARITY; sums += count) count = pt_ceil_div(count, PT_TREE_ARITY);
    return sums;
}

pt_weight_tree pt_weight_tree_view(const float *weights, pt_index order, const double *sums, uint64_t count) {
    pt_weight_tree tree = {.weights = weights, .order = order};
    for (; count > PT_TREE_ARITY; sums += count) {
        tree.levels[++tree.height] = sums;
        count = pt_ceil_div(count, PT_TREE_ARITY);
    }
    return tree;
}

pt_weight_tree pt_weight_tree_build(const float *weights, double *sums, uint64_t count) {
    return pt_weight_tree_build_in_order(weights, (pt_index){0}, sums, count);
}

pt_weight_tree pt_weight_tree_build_in_order(const float *weights, pt_index order, double *sums,
                                             uint64_t count) {
    const pt_weight_tree tree = pt_weight_tree_view(weights, order, sums, count);
    for (size_t level = 0; level < tree.height; level++) {
        const uint64_t parents = pt_ceil_div(count, PT_TREE_ARITY);
        for (uint64_t parent = 0; parent < parents; parent++)
            *sums++ = children_sum(&tree, level, count, parent);
        count = parents;
    }
    return tree;
}

void pt_weight_tree_remove(float *weights, double *sums, uint64_t count, uint64_t item) {
    const pt_weight_tree tree = pt_weight_tree_view(weights, (pt_index){0}, sums, count);
    weights[item] = 0;
    for (size_t level = 0; level < tree.height; level++) {
        item /= PT_TREE_ARITY;
        sums[item] = children_sum(&tree, level, count, item);
        count = pt_ceil_div(count, PT_TREE_ARITY);
        sums += count;
    }
}

/* Covers [begin, end) with the fewest entries, in order: up the left side and down the right. */
static size_t cover(const pt_weight_tree *tree, uint64_t begin, uint64_t end, span *spans) {
    span right[PT_TREE_LEVELS];
    size_t level = 0;
    for (; level < tree->height; level++) {
        const uint64_t first = pt_ceil_div(begin, PT_TREE_ARITY), last = end / PT_TREE_ARITY;
        if (first >= last) break;
        spans[level] = (span){level, begin, first * PT_TREE_ARITY};
        right[level] = (span){level, last * PT_TREE_ARITY, end};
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
        const span children = {found.level - 1, found.begin * PT_TREE_ARITY, found.end * PT_TREE_ARITY};
        found = (span){children.level, children.begin, children.begin + 1};
        if (!reached) target = INFINITY;
        reached = scan(tree, children, &target, &found);
    }
    return found.begin;
}
