/* The usual hop of a GNN, at a cost that grows only with the share of a row that has been removed.
 *
 * A row's candidates are its edges in the build and then all that it has gained, removed or not. They are
 * drawn from as in the build, and each removed one among the picks is replaced by rejection, which leaves
 * every subset of the others equally likely.
 *
 * Rows go in sets, one to a lane, so that most of the work is vector arithmetic. While one set is located,
 * the one before is picked from and the one before that is read, and so the waits for memory overlap. Whether
 * a pick is removed or added is a toss of a coin, so such picks are listed without a branch, and then mended.
 */
#include "graph_engine/queries/changed_neighbors.h"
#include "sampler/pick_lanes.h"

#define SETS 3
#define LANES PT_PICK_LANES
#define HINT_BITS 64

/* Nodes that follow one another in a partition's offsets and in a block of its changes. */
typedef struct {
    uint64_t first, count; /* handles */
    const pt_partition_changes *partition;
    const pt_row_changes *changed;
    size_t stride; /* of `changed` */
    pt_index offsets;
} node_run;

typedef struct {
    size_t first, count;
    const pt_partition_changes *partitions[LANES];
    const pt_row_changes *changed[LANES];
    pt_index offsets[LANES];

    uint64_t begins[LANES], built[LANES]; /* its edges in the build */
    uint64_t candidates[LANES], degrees[LANES], hints[LANES];
    uint64_t neighbors[LANES], bits[LANES]; /* their address in bits, and their width */

    uint64_t picks[PT_MAX_LANE_PICKS][LANES];
    uint64_t places[PT_MAX_LANE_PICKS][LANES]; /* of the picks' neighbours, as addresses in bits */
    size_t careful_count, added_count;
    uint8_t careful[LANES + 1];                /* the lanes whose picks may be unfit */
    uint16_t added[PT_MAX_LANE_PICKS * LANES]; /* the picks of added edges, as `picks` counts them */
} row_set;

typedef struct {
    pt_snapshot at;
    pt_request request; /* a private copy cannot alias the arrays that we write */
    uint64_t fanout;
    node_run run;
    pt_lanes lanes;
} hop;

static node_run run_around(const pt_changes *changes, uint64_t handle) {
    static const uint32_t no_edges[2];
    const pt_location node = pt_changes_locate(changes, PT_NODES, handle);
    const pt_out_edges *edges = &node.partition->built->adjacency;
    const uint64_t sets = changes->rows_per_node, rows = node.partition->block_rows,
                   block = node.index * sets / rows;
    const uint64_t first = pt_ceil_div(block * rows, sets),
                   end = PT_MIN(pt_ceil_div((block + 1) * rows, sets), edges->nodes);
    const bool has_changes = block < node.partition->block_count && node.partition->blocks[block];
    if (node.is_added)
        return (node_run){
            handle,           1, node.partition, pt_changes_row(node.partition, node.index * sets), 0,
            {no_edges, false}};
    return (node_run){edges->first_node + first,
                      end - first,
                      node.partition,
                      pt_changes_row(node.partition, first * sets),
                      has_changes ? sets : 0,
                      {pt_index_address(edges->offsets, first), edges->offsets.wide}};
}

/* The lanes past the request's end repeat its last row. */
PT_INLINE void locate_set(hop *h, size_t first, row_set *set) {
    set->first = first;
    set->count = PT_MIN(LANES, h->request.rows - PT_MIN(first, h->request.rows));
    node_run run = h->run;
    for (size_t lane = 0; set->count && lane < LANES; lane++) {
        const uint64_t handle = h->request.arguments[PT_ARG_KEYS][first + PT_MIN(lane, set->count - 1)];
        if (handle - run.first >= run.count) run = run_around(h->at.changes, handle);
        set->partitions[lane] = run.partition;
        set->changed[lane] = run.changed + (handle - run.first) * run.stride;
        set->offsets[lane] = (pt_index){pt_index_address(run.offsets, handle - run.first), run.offsets.wide};
        pt_prefetch(set->changed[lane]);
        pt_prefetch(&set->changed[lane]->removed_hint);
        pt_prefetch(set->offsets[lane].data);
        pt_prefetch(pt_index_address(set->offsets[lane], 1));
    }
    h->run = run;
}

PT_INLINE void measure_rows(const hop *h, row_set *set) {
    const pt_snapshot at = h->at;
    for (size_t lane = 0; lane < LANES; lane++) {
        const pt_row_changes *changed = set->changed[lane];
        const pt_packed *neighbors = &set->partitions[lane]->built->adjacency.neighbors;
        const uint64_t begin = pt_index_at(set->offsets[lane], 0),
                       built = pt_index_at(set->offsets[lane], 1) - begin;
        set->begins[lane] = begin;
        set->built[lane] = built;
        set->candidates[lane] = built + pt_stamped_count(&changed->added, at.changes->edge_bytes, at.stamp);
        set->degrees[lane] =
            set->candidates[lane] - pt_stamped_count(&changed->removed, sizeof(pt_stamped), at.stamp);
        set->hints[lane] = changed->removed_hint;
        set->neighbors[lane] = 8 * (uintptr_t)neighbors->data;
        set->bits[lane] = neighbors->bits;
    }
}

PT_INLINE pt_random stream_of(const hop *h, const row_set *set, size_t lane) {
    return pt_random_stream(h->request.seed, pt_request_position(&h->request, set->first + lane));
}

/* The hint of a long row settles little, so its picks will be looked up. */
PT_INLINE void fetch_removed_bits(const hop *h, const row_set *set) {
    uint8_t lanes[LANES + 1] = {0};
    size_t count = 0;
    for (size_t i = 0; i < set->careful_count; i++) {
        const uint8_t lane = lanes[count] = set->careful[i];
        count += (set->candidates[lane] > HINT_BITS) & (set->degrees[lane] < set->candidates[lane]);
    }
    for (const uint8_t *lane = lanes; lane < lanes + count; lane++)
        for (size_t i = 0; i < h->fanout; i++)
            pt_prefetch(set->partitions[*lane]->removed_bits +
                        (set->begins[*lane] + PT_MIN(set->picks[i][*lane], set->built[*lane])) / 64);
}

PT_INLINE void pick_candidates(hop *h, row_set *restrict set) {
    pt_lanes *restrict lanes = &h->lanes;
    const uint64_t fanout = h->fanout;
    uint64_t positions[LANES], needs_care[LANES];
    uint32_t low_hints[LANES], high_hints[LANES], hinted[LANES] = {0}; /* in halves, or they are no vectors */
    for (size_t lane = 0; lane < LANES; lane++)
        positions[lane] = pt_request_position(&h->request, set->first + PT_MIN(lane, set->count - 1));
    for (size_t lane = 0; lane < LANES; lane++) {
        lanes->streams[lane] = pt_random_stream(h->request.seed, positions[lane]);
        lanes->sizes[lane] = set->candidates[lane] < PT_MAX_LANE_ROW ? (uint32_t)set->candidates[lane] : 0;
        low_hints[lane] = (uint32_t)set->hints[lane];
        high_hints[lane] = (uint32_t)(set->hints[lane] >> 32);
    }
    pt_pick_lanes(lanes, (uint32_t)fanout);
    for (size_t i = 0; i < fanout; i++) {
        for (size_t lane = 0; lane < LANES; lane++) set->picks[i][lane] = lanes->picks[i][lane];
        for (size_t lane = 0; lane < LANES; lane++) {
            const uint32_t pick = lanes->picks[i][lane], low = low_hints[lane], high = high_hints[lane];
            hinted[lane] |= (pick & 32 ? high : low) >> pick % 32;
        }
    }
    for (size_t lane = 0; lane < LANES; lane++) {
        const uint64_t may_be_removed = (set->degrees[lane] <= fanout) | (hinted[lane] & 1);
        needs_care[lane] = (may_be_removed & (set->degrees[lane] < set->candidates[lane])) |
                           (set->candidates[lane] >= PT_MAX_LANE_ROW);
    }
    size_t count = 0;
    for (size_t lane = 0; lane < set->count; count += needs_care[lane++]) set->careful[count] = (uint8_t)lane;
    set->careful_count = count;
    fetch_removed_bits(h, set);
}

PT_INLINE const pt_added_edge *added_edge(const hop *h, const row_set *set, size_t lane, uint64_t pick) {
    return pt_added_edge_at(h->at.changes, set->changed[lane], (uint32_t)(pick - set->built[lane]));
}

/* `is_exact` says that the hint is. */
PT_INLINE bool is_present(const hop *h, const row_set *set, size_t lane, uint64_t pick, bool is_exact) {
    const bool is_clear = !(set->hints[lane] >> pick % HINT_BITS & 1);
    if (is_exact || is_clear) return is_clear;
    const pt_partition_changes *partition = set->partitions[lane];
    return pick < set->built[lane]
               ? !pt_is_removed(partition, set->changed[lane], set->begins[lane] + pick, h->at.stamp)
               : !partition->has_lost_added || added_edge(h, set, lane, pick)->removed_at > h->at.stamp;
}

PT_INLINE void replace_removed(const hop *h, row_set *set, size_t lane, bool is_exact) {
    const uint64_t fanout = h->fanout, candidates = set->candidates[lane];
    pt_random random = stream_of(h, set, lane);
    size_t have = 0;
    if (set->degrees[lane] <= fanout) {
        for (uint64_t pick = 0; have < set->degrees[lane]; have += is_present(h, set, lane, pick++, is_exact))
            set->picks[have][lane] = pick;
        return;
    }
    if (!is_exact && candidates >= PT_MAX_LANE_ROW) {
        uint64_t picks[PT_MAX_LANE_PICKS];
        pt_pick_few(&(pt_random){random.counter}, candidates, fanout, picks);
        for (size_t i = 0; i < fanout; i++) set->picks[i][lane] = picks[i];
    }
    uint64_t taken = 0;
    for (size_t i = 0; i < fanout; i++) {
        const uint64_t pick = set->picks[have][lane] = set->picks[i][lane];
        taken |= UINT64_C(1) << pick % HINT_BITS;
        have += is_present(h, set, lane, pick, is_exact);
    }
    for (random = pt_random_skip(random, fanout); have < fanout;) {
        const uint64_t pick = set->picks[have][lane] = pt_random_below(&random, candidates);
        bool is_repeat = is_exact && taken >> pick & 1;
        for (size_t i = 0; !is_exact && i < have; i++) is_repeat |= set->picks[i][lane] == pick;
        taken |= UINT64_C(1) << pick % HINT_BITS;
        have += !is_repeat & is_present(h, set, lane, pick, is_exact);
    }
}

/* The place of a pick that is not the build's is any that can be read. */
PT_INLINE void fetch_picks(const hop *h, row_set *restrict set) {
    for (size_t i = 0; i < set->careful_count; i++) {
        const size_t lane = set->careful[i];
        if (set->candidates[lane] <= HINT_BITS && set->changed[lane]->removed.last <= h->at.stamp)
            replace_removed(h, set, lane, true);
        else
            replace_removed(h, set, lane, false);
    }
    size_t added = 0;
    for (size_t i = 0; i < h->fanout; i++) {
        uint32_t is_added[LANES], lanes = 0;
        for (size_t lane = 0; lane < LANES; lane++) {
            const uint64_t pick = set->picks[i][lane],
                           position = pick < set->built[lane] ? set->begins[lane] + pick : 0;
            set->places[i][lane] = set->neighbors[lane] + position * set->bits[lane];
            is_added[lane] = (pick >= set->built[lane]) & (i < set->degrees[lane]);
        }
        for (uint32_t lane = 0; lane < LANES; lane++) lanes |= is_added[lane] << lane;
        for (size_t lane = 0; lane < set->count; lane++) {
            pt_prefetch((const char *)(set->places[i][lane] / 8));
            pt_prefetch((const char *)(set->places[i][lane] / 8 + 3));
        }
        for (lanes &= UINT32_MAX >> (LANES - set->count); lanes; lanes &= lanes - 1) {
            const size_t lane = (size_t)__builtin_ctz(lanes);
            set->added[added++] = (uint16_t)(i * LANES + lane);
            pt_prefetch(added_edge(h, set, lane, set->picks[i][lane]));
        }
    }
    set->added_count = added;
}

static void put_details(const hop *h, const row_set *set, pt_reply *reply) {
    const uint64_t *offsets = pt_reply_offsets(reply) + set->first;
    for (size_t lane = 0; lane < set->count; lane++)
        for (size_t i = 0; i < offsets[lane + 1] - offsets[lane]; i++) {
            const uint64_t pick = set->picks[i][lane];
            if (pick < set->built[lane]) {
                pt_put_edge_details(&set->partitions[lane]->built->adjacency, set->begins[lane] + pick, reply,
                                    offsets[lane] + i);
                continue;
            }
            const pt_edge edge = pt_gained_edge(h->at.changes, set->partitions[lane],
                                                added_edge(h, set, lane, pick), PT_TRAIN);
            pt_put_edge(&edge, reply, offsets[lane] + i);
        }
}

PT_INLINE pontis_error *read_picks(const hop *h, const row_set *set, pt_reply *reply) {
    uint64_t items = pt_reply_items(reply);
    pontis_error *err = pt_reply_reserve(reply, items + set->count * h->fanout);
    if (err) return err;
    uint64_t *nodes = pt_reply_array(reply, PT_ARRAY_NODES), *offsets = pt_reply_offsets(reply) + set->first;
    for (size_t lane = 0; lane < set->count; lane++) {
        const pt_packed neighbors = set->partitions[lane]->built->adjacency.neighbors;
        const size_t count = PT_MIN(h->fanout, set->degrees[lane]);
        for (size_t i = 0; i < count; i++) {
            const uint64_t place = set->places[i][lane];
            nodes[items + i] = pt_packed_read(neighbors, (const char *)(place / 8), place % 8);
        }
        offsets[lane + 1] = items += count;
    }
    for (const uint16_t *pick = set->added; pick < set->added + set->added_count; pick++) {
        const size_t i = *pick / LANES, lane = *pick % LANES;
        nodes[offsets[lane] + i] = added_edge(h, set, lane, set->picks[i][lane])->head.key;
    }
    memcpy((uint64_t *)pt_reply_array(reply, PT_ARRAY_DEGREES) + set->first, set->degrees,
           set->count * sizeof(uint64_t));
    if (h->request.details) put_details(h, set, reply);
    reply->rows += set->count;
    return NULL;
}

PT_VECTORIZED static pontis_error *run_sets(pt_snapshot at, const pt_request *request, uint64_t enough,
                                            pt_reply *reply) {
    hop h = {.at = at, .request = *request, .fanout = request->groups->fanout};
    row_set sets[SETS];
    for (size_t s = 0; s < SETS; s++) sets[s].count = sets[s].added_count = 0;
    pontis_error *err = NULL;
    for (size_t turn = 0; !err && reply->rows < h.request.rows && pt_reply_items(reply) < enough; turn++) {
        if (reply->rows && h.request.budget && pt_budget_check(h.request.budget)) break;
        row_set *located = &sets[(turn + 2) % SETS], *picked = &sets[(turn + 1) % SETS],
                *read = &sets[turn % SETS];
        locate_set(&h, turn * LANES, located);
        if (picked->count && h.fanout) fetch_picks(&h, picked);
        if (located->count) measure_rows(&h, located);
        if (located->count && h.fanout) pick_candidates(&h, located);
        if (read->count) err = read_picks(&h, read, reply);
    }
    return err;
}

pontis_error *pt_changed_lanes(const pt_shard *shard, const pt_request *request, uint64_t enough,
                               pt_reply *reply) {
    return run_sets(shard->snapshot, request, enough, reply);
}
