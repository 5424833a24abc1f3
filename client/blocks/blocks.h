/* Multi-hop sampling. Each hop asks afresh for the neighbours of every node so far, and appends the new ones
 * to one list. So a node keeps its local number, and the rows of each hop are a prefix of that list. */
#pragma once

#include "client/queries/conditions.h"
#include "sampler/relabel.h"

/* What to sample, with every name resolved: made once, and used for any number of batches. */
typedef struct {
    pt_request request; /* for the seeds, less the groups */
    size_t first_hop, hop_count;
    pt_hop_plan *hops;
    pt_coefficients coefficients;
    bool layerwise, expand_once, seeds_inclusive, draws_by_node;
    uint64_t max_edges;
} pt_block_plan;

typedef struct {
    pt_reply edges; /* a row for each destination */
    pt_buffer neighbors, coefficients, self_coefficients;
} pt_block;

struct pontis_blocks {
    size_t hop_count, hop_capacity;
    pt_block *hops;
    size_t node_count;
    pt_buffer nodes;
    pt_coefficients coefficients;

    /* With cut-offs each seed has its own copy of a node. */
    bool per_seed;
    pt_buffer node_seeds, cutoffs;

    pt_reply degrees;
    pt_relabel_scratch relabel;
    pt_router router;
};

/* `options` have been accepted. `seed_count` is only compared with their cut-offs. */
pontis_error *pt_block_plan_make(const pontis_graph *graph, const char *fanouts,
                                 const pontis_options *options, size_t seed_count, pt_arena *memory,
                                 pt_block_plan *out);
pontis_error *pt_blocks_sample(pontis_blocks *blocks, const pontis_graph *graph, const pt_block_plan *plan,
                               const uint64_t *seeds, size_t count, uint64_t seed);
/* Leaves `from` empty, with the memory that `to` had. Each keeps its scratch. */
void pt_blocks_move(pontis_blocks *from, pontis_blocks *to);
