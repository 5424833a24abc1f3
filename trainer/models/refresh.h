/* The graph's side of a step with history: the hop from the stale nodes. */
#pragma once

#include "trainer/models/history.h"
#include "trainer/options/query_options.h"

/* Zeroed is closed. */
typedef struct {
    pontis_graph *graph;
    const char *fanout; /* the first of the model's, and the only one that training uses */
    pontis_options *options;
    pontis_blocks *blocks;
    pt_arena memory;
} pt_refresher;

/* `sampling` are options of pontis_sample_blocks(). It is to be closed even after a failure. */
pontis_error *pt_refresher_open(pt_refresher *refresher, pontis_graph *graph, const char *fanouts,
                                const pt_named_value *sampling);
void pt_refresher_close(pt_refresher *refresher);
/* Chooses the history's stale nodes, samples from them, and merges that hop into it. */
void pt_refresh(pt_refresher *refresher, pt_history *history, uint64_t seed);

pt_subgraph pt_blocks_hop(const pontis_blocks *blocks, size_t hop);
