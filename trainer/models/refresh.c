#include "trainer/models/refresh.h"

static pt_subgraph first_hop(const pontis_blocks *blocks) {
    return (pt_subgraph){.nodes = pontis_blocks_nodes(blocks), .edges = pt_blocks_edges(blocks, 0)};
}

void pt_refresh(pt_history *history, const pt_batch *batch, uint64_t seed, pontis_blocks *blocks) {
    const pt_batch_source *source = batch->source;
    pt_tape *tape = history->lookups->tape;
    pt_subgraph stale = {0};
    history->batch = first_hop(batch->blocks);
    pt_history_choose_stale(history);
    if (history->stale_count) {
        pt_tape_fail(tape, pontis_sample_blocks(source->inputs->graph, history->stale, history->stale_count,
                                                source->sampling[true].fanouts.text, seed, batch->sampling,
                                                blocks));
        if (!tape->error) stale = first_hop(blocks);
    }
    pt_history_merge(history, &stale);
}
