/* A shuffled pass in which each batch takes its members from one shard, and the shards take turns.
 *
 * It still has every member once. The batches are dealt out evenly, so a shard may have more members than its
 * batches hold. Those go to the shards that have too few, which spread them over all their batches. */
#pragma once

#include "client/core/options.h"

typedef struct {
    uint64_t shards, batch_size;
    uint64_t first_shard; /* that of the pass's first batch */
} pt_shard_turns;

/* Like pontis_pass_read() of the whole batch that starts at `first`. The options select its members. */
pontis_error *pt_shard_pass_read(pontis_graph *graph, pontis_entity entity, pt_shard_turns turns,
                                 uint64_t first, uint64_t seed, const pontis_options *options,
                                 pontis_result *result);
