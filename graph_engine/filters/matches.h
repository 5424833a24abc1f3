/* The nodes or edges of a shard that meet a condition in one version.
 *
 * A member is a rank of the build, or the index of one that the partition has gained. So matches have one
 * order with and without an index, and on any shard. Those of a later version are the build's, with the
 * changed ones tested again. */
#pragma once

#include "graph_engine/filters/filter_cache.h"

#define PT_DIGEST_WORDS 2

typedef struct pt_matches pt_matches;

/* What they are found in. */
typedef struct {
    pt_filter_cache *cache;
    const pt_manifest *manifest; /* the build's */
    const pt_partition *partitions;
    pt_snapshot at; /* the caller holds its lock */
} pt_filter_scope;

/* Nothing is computed until a partition is asked for. Close *out even after a failure. */
pontis_error *pt_matches_open(pt_filter_scope scope, pt_words condition, pt_matches **out);
void pt_matches_close(pt_matches *matches);

/* What each of these gives lasts until it is closed. */
pontis_error *pt_matches_members(pt_matches *matches, uint32_t partition, const pt_subset **out);
/* Of the members, by their own weights, or for nodes by degree. */
pontis_error *pt_matches_weights(pt_matches *matches, uint32_t partition, bool by_degree,
                                 const pt_weight_tree **out);
pontis_error *pt_matches_digest(pt_matches *matches, uint32_t partition, const uint64_t **out);

/* The start of the SHA-256 of a subset's words. Nobody can make other words that have it. */
void pt_digest_words(const void *words, size_t count, uint64_t out[PT_DIGEST_WORDS]);
