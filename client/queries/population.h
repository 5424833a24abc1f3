/* A set of nodes or edges, to count through or to draw from. It is kept as ranges of ranks: a rank is a place
 * in the order of partition, type and split, and for a node of a build it is the handle. Under a condition it
 * is a place among a partition's matches. So its size depends on the partitions and types, and never on the
 * graph's. */
#pragma once

#include "client/core/options.h"
#include "client/queries/route.h"

typedef struct {
    uint64_t first, count; /* within one partition */
    double weight;
    uint64_t count_so_far; /* these two include the range itself */
    double weight_so_far;
} pt_range;

typedef struct {
    pt_entity entity;
    pt_choice choice;
    pt_words condition;
    bool counts_by_partition; /* its ranks are those of pt_rank_key(), and the manifest has no weights for
                                 them */
    size_t range_count;
    pt_range *ranges;
    uint64_t count;
    double weight;
} pt_population;

/* What the types, splits and conditions of the options select. Unless it counts by partition, it is weighed
 * as they say. */
pontis_error *pt_population_select(const pontis_graph *graph, pt_entity entity, const pontis_options *options,
                                   pt_arena *memory, pt_population *out);
/* Has the shards sum the weights of the ranges, unless the draws are uniform. The manifest has only those of
 * a build's whole groups. */
pontis_error *pt_population_weigh(const pontis_graph *graph, pt_router *router, pt_population *population);
/* Sets the totals from the ranges' own counts and weights. */
void pt_population_total(pt_population *population);
/* The rank of the member with this index. */
uint64_t pt_population_rank(const pt_population *population, uint64_t index);
/* PT_ENOTFOUND unless something can be drawn. */
pontis_error *pt_population_require_weight(const pt_population *population);

/* Draws in two steps, so that many can share one request: the first picks a range, or for a uniform draw the
 * very rank, and the second has the shards pick by weight within ranges. Zeroed is empty. */
typedef struct {
    pt_buffer firsts, counts, positions;
} pt_draws;

/* Adds the draws of `count` consecutive positions. */
pontis_error *pt_draws_add(pt_draws *draws, const pt_population *population, uint64_t seed,
                           uint64_t first_position, size_t count);
/* Gives a row for each, and empties `draws`. */
pontis_error *pt_draws_finish(pt_draws *draws, const pontis_graph *graph, pt_router *router,
                              const pt_population *like, uint64_t seed, pt_reply *reply);
void pt_draws_free(pt_draws *draws);

/* A row for each rank: the node, or the whole edge. */
pontis_error *pt_population_describe(const pontis_graph *graph, pt_router *router,
                                     const pt_population *population, const uint64_t *ranks, size_t count,
                                     pt_reply *reply);
/* The same for the ranks of a population without a condition. */
pontis_error *pt_describe_ranks(const pontis_graph *graph, pt_router *router, pt_entity entity,
                                const uint64_t *ranks, size_t count, pt_reply *reply);
