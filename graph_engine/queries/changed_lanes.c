/* The usual hop of a GNN, at a cost that does not grow with a row's changes.
 *
 * A row's candidates are its edges in the build and then all that it has gained, removed or not. They are
 * drawn from as in the build, and each removed one among the picks is replaced by rejection, which leaves
 * every subset of the others equally likely. Rows go through three stages, a set of lanes at a time, so that
 * what one stage asks of the memory has arrived by the next. */
#include "graph_engine/queries/changed_neighbors.h"
#include "sampler/pick_lanes.h"

#define STAGES 3

typedef struct {
    const pt_partition_changes *partition;
    const pt_row_changes *changed;
    uint64_t node;         /* its index in the partition */
    uint64_t begin, built; /* its edges in the build */
    uint64_t candidates, degree;
    uint64_t picks[PT_MAX_LANE_PICKS];
} lane_row;

typedef struct {
    size_t first, count;
    lane_row rows[PT_PICK_LANES];
} row_set;

PT_INLINE void locate_rows(pt_snapshot at, const pt_request *request, size_t first, row_set *set) {
    set->first = first;
    set->count = PT_MIN(PT_PICK_LANES, request->rows - PT_MIN(first, request->rows));
    for (size_t lane = 0; lane < set->count; lane++) {
        lane_row *row = &set->rows[lane];
        const pt_location node =
            pt_changes_locate(at.changes, PT_NODES, request->arguments[PT_ARG_KEYS][first + lane]);
        row->partition = node.partition;
        row->node = node.index;
        row->changed = pt_changes_row(node.partition, node.index * at.changes->rows_per_node);
        pt_prefetch(row->changed);
        if (!node.is_added)
            pt_prefetch(pt_index_address(node.partition->built->adjacency.offsets, node.index));
    }
}

PT_INLINE void fetch_picks(pt_snapshot at, const lane_row *row, size_t count) {
    const pt_packed neighbors = row->partition->built->adjacency.neighbors;
    const uint64_t *removed_bits = row->changed->removed.count ? row->partition->removed_bits : NULL;
    for (size_t i = 0; i < count; i++) {
        const uint64_t pick = row->picks[i];
        if (pick >= row->built) {
            pt_prefetch(pt_added_edge_at(at.changes, row->changed, (uint32_t)(pick - row->built)));
            continue;
        }
        pt_packed_prefetch(neighbors, row->begin + pick);
        if (removed_bits) pt_prefetch(removed_bits + (row->begin + pick) / 64);
    }
}

PT_INLINE void pick_candidates(pt_snapshot at, const pt_request *request, row_set *set) {
    const uint64_t fanout = request->groups->fanout;
    pt_lanes lanes;
    for (size_t lane = 0; lane < PT_PICK_LANES; lane++) {
        lanes.sizes[lane] = 0;
        lanes.streams[lane] = (pt_random){0};
        if (lane >= set->count) continue;
        lane_row *row = &set->rows[lane];
        const pt_out_edges *edges = &row->partition->built->adjacency;
        pt_span span = {0};
        row->built = row->node < edges->nodes ? pt_whole_row(edges, row->node, &span).size : 0;
        row->begin = span.begin;
        row->candidates =
            row->built + pt_stamped_count(&row->changed->added, at.changes->edge_bytes, at.stamp);
        row->degree =
            row->candidates - pt_stamped_count(&row->changed->removed, sizeof(pt_stamped), at.stamp);
        if (row->candidates < PT_MAX_LANE_ROW) lanes.sizes[lane] = (uint32_t)row->candidates;
        lanes.streams[lane] =
            pt_random_stream(request->seed, pt_request_position(request, set->first + lane));
    }
    if (fanout) pt_pick_lanes(&lanes, (uint32_t)fanout);
    for (size_t lane = 0; fanout && lane < set->count; lane++) {
        lane_row *row = &set->rows[lane];
        const size_t count = PT_MIN(fanout, row->candidates);
        if (row->candidates < PT_MAX_LANE_ROW && lanes.counts[lane] != PT_NOT_PICKED) {
            for (size_t i = 0; i < count; i++) row->picks[i] = lanes.picks[i][lane];
        } else {
            pt_random random =
                pt_random_stream(request->seed, pt_request_position(request, set->first + lane));
            pt_pick_few(&random, row->candidates, count, row->picks);
        }
        fetch_picks(at, row, count);
    }
}

PT_INLINE bool is_present(pt_snapshot at, const lane_row *row, uint64_t pick) {
    return pick < row->built
               ? !pt_is_removed(row->partition, row->changed, row->begin + pick, at.stamp)
               : pt_added_edge_at(at.changes, row->changed, (uint32_t)(pick - row->built))->removed_at >
                     at.stamp;
}

PT_INLINE void replace_removed(pt_snapshot at, const pt_request *request, size_t number, lane_row *row) {
    const uint64_t fanout = request->groups->fanout;
    size_t have = 0;
    if (row->degree <= fanout) {
        for (uint64_t pick = 0; have < row->degree; pick++)
            if (is_present(at, row, pick)) row->picks[have++] = pick;
        return;
    }
    for (size_t i = 0; i < fanout; i++) {
        row->picks[have] = row->picks[i];
        have += is_present(at, row, row->picks[i]);
    }
    if (have == fanout) return;
    pt_random random =
        pt_random_skip(pt_random_stream(request->seed, pt_request_position(request, number)), fanout);
    while (have < fanout) {
        row->picks[have] = pt_random_below(&random, row->candidates);
        have += !pt_among(row->picks, have, row->picks[have]) && is_present(at, row, row->picks[have]);
    }
}

static void put_details(pt_snapshot at, const lane_row *row, size_t count, pt_reply *reply, uint64_t first) {
    for (size_t i = 0; i < count; i++) {
        const uint64_t pick = row->picks[i];
        const pt_edge edge =
            pick < row->built
                ? pt_built_edge(at.changes, row->partition->built, row->begin + pick)
                : pt_gained_edge(at.changes, row->partition,
                                 pt_added_edge_at(at.changes, row->changed, (uint32_t)(pick - row->built)),
                                 PT_TRAIN);
        pt_put_edge(&edge, reply, first + i);
    }
}

PT_INLINE pontis_error *read_picks(pt_snapshot at, const pt_request *request, row_set *set, pt_reply *reply) {
    uint64_t items = pt_reply_items(reply);
    pontis_error *err = pt_reply_reserve(reply, items + set->count * request->groups->fanout);
    if (err) return err;
    uint64_t *nodes = pt_reply_array(reply, PT_ARRAY_NODES),
             *degrees = pt_reply_array(reply, PT_ARRAY_DEGREES);
    for (lane_row *row = set->rows; row < set->rows + set->count; row++) {
        if (row->degree < row->candidates && request->groups->fanout)
            replace_removed(at, request, reply->rows, row);
        const size_t count = PT_MIN(request->groups->fanout, row->degree);
        const pt_packed neighbors = row->partition->built->adjacency.neighbors;
        for (size_t i = 0; i < count; i++) {
            const uint64_t pick = row->picks[i];
            nodes[items + i] =
                pick < row->built
                    ? pt_packed_at(neighbors, row->begin + pick)
                    : pt_added_edge_at(at.changes, row->changed, (uint32_t)(pick - row->built))->head.key;
        }
        if (request->details) put_details(at, row, count, reply, items);
        degrees[reply->rows] = row->degree;
        pt_reply_offsets(reply)[++reply->rows] = items += count;
    }
    return NULL;
}

PT_VECTORIZED static pontis_error *run_stages(pt_snapshot at, const pt_request *original, uint64_t enough,
                                              pt_reply *reply) {
    const pt_request request = *original; /* a private copy cannot alias the arrays that we write */
    row_set sets[STAGES];
    locate_rows(at, &request, 0, &sets[0]);
    locate_rows(at, &request, PT_PICK_LANES, &sets[1]);
    pick_candidates(at, &request, &sets[0]);
    pontis_error *err = NULL;
    for (size_t turn = 0; !err && reply->rows < request.rows && pt_reply_items(reply) < enough; turn++) {
        if (turn && request.budget && pt_budget_check(request.budget)) break;
        locate_rows(at, &request, (turn + 2) * PT_PICK_LANES, &sets[(turn + 2) % STAGES]);
        pick_candidates(at, &request, &sets[(turn + 1) % STAGES]);
        err = read_picks(at, &request, &sets[turn % STAGES], reply);
    }
    return err;
}

pontis_error *pt_changed_lanes(const pt_shard *shard, const pt_request *request, uint64_t enough,
                               pt_reply *reply) {
    return run_stages(shard->snapshot, request, enough, reply);
}
