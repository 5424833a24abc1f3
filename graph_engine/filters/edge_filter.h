/* Which edges of a shard a hop may follow: those that meet a condition, and lead to one of a set of nodes.
 *
 * A neighbour's columns are in its own shard, so a client names the set by a digest for each partition, and
 * brings the members that this shard lacks. They must have that digest, so no client can change another's
 * answer. The build's edges never change, so a filter serves every version that has the same set. */
#pragma once

#include "graph_engine/filters/matches.h"

/* What a request has for each partition. */
typedef struct {
    uint64_t word_count; /* of its subset */
    uint64_t digest[PT_DIGEST_WORDS];
} pt_target_digest;

#define PT_TARGET_DIGEST_WORDS (sizeof(pt_target_digest) / sizeof(uint64_t))

typedef struct {
    pt_words digests; /* none if any node will do */
    pt_words members; /* for some partitions: the number, and then the words of the subset */
} pt_targets;

typedef struct pt_edge_filter pt_edge_filter;

/* One of the two may be absent. If it lacks the members of a partition, *lacking is one more than the first
 * such, and it cannot be used. Close *out even after a failure. */
pontis_error *pt_edge_filter_open(pt_filter_scope scope, pt_words condition, pt_targets targets,
                                  pt_edge_filter **out, uint32_t *lacking);
void pt_edge_filter_close(pt_edge_filter *filter);

/* For the build's edges: one for each partition. */
const pt_edge_mask *pt_edge_filter_masks(const pt_edge_filter *filter);
/* For an edge that an update has added, by the filter that these masks belong to. */
bool pt_masks_admit(const pt_edge_mask *masks, pt_snapshot at, const pt_edge *edge);
