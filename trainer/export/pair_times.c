#include "trainer/export/pair_times.h"

#include "graph_engine/format/schema.h"
#include "trainer/inputs/live_nodes.h"
#include "trainer/options/query_options.h"

#define NODES_AT_ONCE 65536
#define LEAST_EPOCH 100000000 /* in 1973. A smaller time is a count of something else than seconds */
#define OTHER_UNIT 100        /* two times that differ by such a factor are not counted alike */

pontis_error *pt_find_latest_time(pontis_graph *graph, int64_t *out) {
    pt_live_nodes all = {0};
    const pt_named_value latest[] = {
        {"order", "recent"}, {"with_times", "true"}, {"edge_splits", "train,valid,test"}, {0}};
    pontis_options *options = NULL;
    pontis_result *edges = NULL;
    uint64_t *nodes = malloc(NODES_AT_ONCE * sizeof *nodes);
    pontis_error *err = nodes ? pt_options_from(latest, &options) : pt_out_of_memory();
    if (!err) err = pontis_result_new(&edges);
    if (!err) err = pt_live_nodes_find(graph, &all);
    *out = PT_NO_TIME;
    for (uint64_t first = 0; !err && first < all.count; first += NODES_AT_ONCE) {
        const size_t asked = PT_MIN(NODES_AT_ONCE, all.count - first);
        pt_live_nodes_read(&all, first, asked, nodes);
        err = pontis_neighbors(graph, nodes, asked, 1, options, edges);
        for (size_t e = 0; !err && e < pontis_result_items(edges); e++)
            *out = PT_MAX(*out, pontis_result_times(edges)[e]);
    }
    pt_live_nodes_free(&all);
    pontis_result_free(edges);
    pontis_options_free(options);
    free(nodes);
    return err;
}

bool pt_is_in_unit_of(pt_period period, int64_t time) {
    const int64_t first = period.usual_first, last = period.usual_last;
    return first > last || ((time < LEAST_EPOCH || time / OTHER_UNIT <= last) &&
                            (first < LEAST_EPOCH || time >= PT_MAX(first / OTHER_UNIT, LEAST_EPOCH)));
}
