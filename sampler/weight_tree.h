/* Sums of weights over any range, and draws by weight from it, in O(log n) for at most half a byte an item.
 *
 * Level 0 is the weights. Each entry of the next level is the float64 sum, in order, of 16 or 32 entries
 * below it; the top level is the first with no more than that many. A range is a few entries from each level,
 * and sums only ever add, so a huge weight elsewhere cannot swamp it as it would a running total. */
#pragma once

#include "sampler/packed.h"

#define PT_TREE_ARITY 16
#define PT_PACKED_TREE_ARITY 32 /* over packed weights, which the sums might otherwise outweigh */
#define PT_TREE_LEVELS 16

typedef struct {
    pt_packed_weights weights;
    pt_packed order;                      /* if set, item i has the weight at order[i] */
    const double *levels[PT_TREE_LEVELS]; /* from 1 on */
    size_t height;                        /* the top level */
    unsigned arity_bits;
} pt_weight_tree;

PT_INLINE bool pt_has_weights(const pt_weight_tree *tree) {
    return tree->weights.codes.data != NULL;
}

PT_INLINE float pt_tree_weight(const pt_weight_tree *tree, uint64_t i) {
    return pt_weight_at(&tree->weights, tree->order.data ? pt_packed_at(tree->order, i) : i);
}

PT_INLINE double pt_weight_tree_entry(const pt_weight_tree *tree, size_t level, uint64_t i) {
    return level ? tree->levels[level][i] : pt_tree_weight(tree, i);
}

static inline unsigned pt_tree_arity(pt_packed_weights weights) {
    return weights.codes.bits < 32 ? PT_PACKED_TREE_ARITY : PT_TREE_ARITY;
}

/* The entries above level 0 in a tree of `count` plain floats, or of `count` such weights. They are stored
 * level after level. */
uint64_t pt_weight_tree_sum_count(uint64_t count);
uint64_t pt_weight_tree_sum_count_of(pt_packed_weights weights, uint64_t count);
pt_weight_tree pt_weight_tree_view(pt_packed_weights weights, pt_packed order, const double *sums,
                                   uint64_t count);
/* Fills `sums` and returns the tree. */
pt_weight_tree pt_weight_tree_build(const float *weights, double *sums, uint64_t count);
pt_weight_tree pt_weight_tree_build_in_order(pt_packed_weights weights, pt_packed order, double *sums,
                                             uint64_t count);
/* Zeroes one weight of a tree that pt_weight_tree_build() made from these arrays. */
void pt_weight_tree_remove(float *weights, double *sums, uint64_t count, uint64_t item);

double pt_weight_tree_sum(const pt_weight_tree *tree, uint64_t begin, uint64_t end);
/* The item of the non-empty range [begin, end) at which the running sum passes `target`. It has a weight
 * above zero if any has. */
uint64_t pt_weight_tree_find(const pt_weight_tree *tree, uint64_t begin, uint64_t end, double target);

/* The first of `count` running sums that passes `target`. It is above the one before, if any is. */
PT_INLINE size_t pt_running_sum_find(const double *sums, size_t count, double target) {
    const double total = sums[count - 1];
    size_t first = 0;
    for (; count > 1; count -= count / 2) {
        const double so_far = sums[first + count / 2 - 1];
        first += so_far <= target && so_far < total ? count / 2 : 0;
    }
    return first;
}
