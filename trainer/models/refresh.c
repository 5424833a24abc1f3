#include "trainer/models/refresh.h"

#include "trainer/options/fanouts.h"

pontis_error *pt_refresher_open(pt_refresher *refresher, pontis_graph *graph, const char *fanouts,
                                const pt_named_value *sampling) {
    *refresher = (pt_refresher){.graph = graph};
    pt_text_list hops = {0};
    pontis_error *err = pt_fanouts_split(fanouts, "all", false, &refresher->memory, &hops);
    if (err) return err;
    refresher->fanout = hops.items[0];
    err = pt_options_from(sampling, &refresher->options);
    return err ? err : pontis_blocks_new(&refresher->blocks);
}

void pt_refresher_close(pt_refresher *refresher) {
    pt_arena_free(&refresher->memory);
    pontis_options_free(refresher->options);
    pontis_blocks_free(refresher->blocks);
    *refresher = (pt_refresher){0};
}

void pt_refresh(pt_refresher *refresher, pt_history *history, uint64_t seed) {
    pt_tape *tape = history->lookups->tape;
    pt_subgraph stale = {0};
    pt_history_choose_stale(history);
    if (history->stale_count) {
        pt_tape_fail(tape,
                     pontis_sample_blocks(refresher->graph, history->stale, history->stale_count,
                                          refresher->fanout, seed, refresher->options, refresher->blocks));
        if (!tape->error) stale = pt_blocks_hop(refresher->blocks, 0);
    }
    pt_history_merge(history, &stale);
}

pt_subgraph pt_blocks_hop(const pontis_blocks *blocks, size_t hop) {
    return (pt_subgraph){pontis_blocks_nodes(blocks),
                         {.rows = pontis_blocks_rows(blocks, hop),
                          .sources = pontis_blocks_rows(blocks, hop + 1),
                          .offsets = pontis_blocks_offsets(blocks, hop),
                          .neighbors = pontis_blocks_neighbors(blocks, hop),
                          .coefficients = pontis_blocks_coefficients(blocks, hop),
                          .self_coefficients = pontis_blocks_self_coefficients(blocks, hop),
                          .types = pontis_blocks_types(blocks, hop)}};
}
