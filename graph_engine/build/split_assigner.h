/* Deals nodes, edges or pairs of nodes into train, valid and test by the rule of --split_nodes or
 * --split_edges.
 *
 * Each has a place in a line: its time, or else its lot, a seeded hash of its ids. Add them all, settle where
 * the line is cut, and then ask for the split of each. Equal places stay together. */
#pragma once

#include "common/sort/sorter.h"
#include "graph_engine/build/options.h"

typedef struct {
    const pt_split_rule *rule;
    uint64_t last_before[PT_SPLIT_CUTS];    /* the last place before each cut. Place 0, which is no time, is
                                               always train */
    _Atomic bool filled[PT_SPLIT_CUTS + 1]; /* whether a time lies in each stretch; only if not by_fraction */
    pt_sorter *line;                        /* only if by_fraction */
} pt_split_assigner;

/* Unsigned numbers in the order of the times. It is its own inverse. */
PT_INLINE uint64_t pt_time_order(int64_t time) {
    return (uint64_t)time ^ UINT64_C(1) << 63;
}

/* `sorting` gives the memory and the lanes. */
pontis_error *pt_split_assigner_start(pt_split_assigner *assigner, const pt_split_rule *rule,
                                      pt_sorter_settings sorting);
pontis_error *pt_split_assigner_add(pt_split_assigner *assigner, size_t lane, int64_t time,
                                    uint64_t random_key);
/* `count` were added. */
pontis_error *pt_split_assigner_settle(pt_split_assigner *assigner, pt_pool *pool, uint64_t count);
/* Whether the rule gives two times, and all that were added lie on one side of both. */
bool pt_split_assigner_misses(const pt_split_assigner *assigner);
pt_split pt_split_assigner_split(const pt_split_assigner *assigner, int64_t time, uint64_t random_key);
void pt_split_assigner_free(pt_split_assigner *assigner);
