/* The inside of pontis_blocks, and the steps that fill one. */
#pragma once

#include "client/core/selection.h"
#include "client/queries/route.h"
#include "sampler/relabel.h"

#define PT_BLOCK_OPTIONS                                                                                     \
    "weighted replace order coefficients layerwise expand_once seeds_inclusive " PT_EDGE_FILTER_OPTIONS      \
    " " PT_EDGE_DETAIL_OPTIONS

/* What to sample, with every name resolved: made once, and used for any number of batches. */
typedef struct {
    pt_request request; /* for the seeds, less the groups */
    size_t hop_count;
    pt_hop_plan *hops;
    pt_coefficients coefficients;
    bool layerwise, expand_once, seeds_inclusive, draws_by_node;
} pt_block_plan;

typedef struct {
    pt_reply edges; /* a row for each destination */
    pt_buffer neighbors, coefficients, self_coefficients;
} pt_block;

struct pontis_blocks {
    size_t hop_count, layers_made;
    pt_block *layers;
    size_t node_count;
    pt_buffer nodes;
    pt_coefficients coefficients;

    /* With cut-offs, a node is known by seed * nodes in the graph + handle. */
    bool per_seed;
    pt_buffer keys, node_seeds, cutoffs;

    pt_reply degrees;
    pt_relabel_scratch relabel;
    pt_router router;
};

/* `options` have been accepted. `seed_count` is only compared with their cut-offs. */
pontis_error *pt_block_plan_make(const pt_manifest *manifest, const char *fanouts,
                                 const pontis_options *options, size_t seed_count, pt_arena *memory,
                                 pt_block_plan *out);
pontis_error *pt_blocks_sample(pontis_blocks *blocks, const pontis_graph *graph, const pt_block_plan *plan,
                               const uint64_t *seeds, size_t count, uint64_t seed);
/* Lists the seeds, with no hops yet and room for `hops`. */
pontis_error *pt_blocks_begin(pontis_blocks *blocks, const pontis_graph *graph, const uint64_t *seeds,
                              size_t count, size_t hops);
/* Passes `err` on, and after one the blocks are empty. */
pontis_error *pt_blocks_end(pontis_blocks *blocks, pontis_error *err);
/* Leaves `from` empty, with the memory that `to` had. Each keeps its scratch. */
void pt_blocks_move(pontis_blocks *from, pontis_blocks *to);
/* For blocks that are part of another struct. */
void pt_blocks_release(pontis_blocks *blocks);

/* The plan's request for all nodes so far. As it stands, it asks only for their degrees. */
pt_request pt_blocks_request(const pontis_blocks *blocks, const pt_block_plan *plan);
/* Gives the last hop's targets local numbers, and lists the new ones. */
pontis_error *pt_blocks_number_last_hop(pontis_blocks *blocks, const pontis_graph *graph,
                                        const uint64_t *seed_cutoffs);
/* Fills the coefficients of the hops from `first` on. */
pontis_error *pt_blocks_weigh(pontis_blocks *blocks, const pontis_graph *graph, const pt_block_plan *plan,
                              size_t first);
/* Cuts the last hop, which has all its edges and their coefficients, down to those of `draws` drawn nodes. */
pontis_error *pt_blocks_thin_by_importance(pontis_blocks *blocks, const pontis_graph *graph, uint64_t draws,
                                           uint64_t seed);
