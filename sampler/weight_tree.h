/* Sums of weights over any range, and draws by weight from it, in O(log n) for half a byte an item.
 *
 * Level 0 is the weights. Each entry of the next level is the float64 sum, in order, of PT_TREE_ARITY entries
 * below it; the top level is the first with no more than that many. A range is a few entries from each level,
 * and sums only ever add, so a huge weight elsewhere cannot swamp it as it would a running total. */
#pragma once

#include "sampler/index.h"

#define PT_TREE_ARITY 16
#define PT_TREE_LEVELS 16

typedef struct {
    const float *weights;
    pt_index order;                       /* if set, item i weighs weights[order[i]] */
    const double *levels[PT_TREE_LEVELS]; /* from 1 on */
    size_t height;                        /* the top level */
} pt_weight_tree;

PT_INLINE double pt_weight_tree_entry(const pt_weight_tree *tree, size_t level, uint64_t i) {
    if (level) return tree->levels[level][i];
    return tree->weights[tree->order.data ? pt_index_at(tree->order, i) : i];
}

/* The entries above level 0 in a tree of `count` items. They are stored level after level. */
uint64_t pt_weight_tree_sum_count(uint64_t count);
pt_weight_tree pt_weight_tree_view(const float *weights, pt_index order, const double *sums, uint64_t count);
/* Fills `sums` and returns the tree. */
pt_weight_tree pt_weight_tree_build(const float *weights, double *sums, uint64_t count);
pt_weight_tree pt_weight_tree_build_in_order(const float *weights, pt_index order, double *sums,
                                             uint64_t count);
/* Zeroes one weight of a tree that pt_weight_tree_build() made from these arrays. */
void pt_weight_tree_remove(float *weights, double *sums, uint64_t count, uint64_t item);

double pt_weight_tree_sum(const pt_weight_tree *tree, uint64_t begin, uint64_t end);
/* The item of the non-empty range [begin, end) at which the running sum passes `target`. It has a weight
 * above zero if any has. */
uint64_t pt_weight_tree_find(const pt_weight_tree *tree, uint64_t begin, uint64_t end, double target);
