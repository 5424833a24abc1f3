/* The usual hop of a GNN, at a cost that does not grow with a row's changes.
 *
 * A row's candidates are its edges in the build and then all that it has gained, removed or not. They are
 * drawn from as in the build, and each removed one among the picks is replaced by rejection, which leaves
 * every subset of the others equally likely.
 *
 * Three sets of rows are under way at once. One is being located, one picked from and one read, a row of each
 * in turn, so that the waits for memory overlap. Whether a pick is an added edge is a toss of a coin, so no
 * branch asks. */
#include "graph_engine/queries/changed_neighbors.h"
#include "sampler/pick_lanes.h"

#define SETS 3
#define MAX_PICKS (PT_PICK_LANES * PT_MAX_LANE_PICKS)

typedef struct {
    const pt_partition_changes *partition;
    const pt_row_changes *changed;
    uint64_t node;         /* its index in the partition */
    uint64_t begin, built; /* its edges in the build */
    uint64_t candidates, degree;
    uint32_t first, count; /* its picks among the set's */
} lane_row;

typedef struct {
    uint32_t item;
    uint16_t lane, place; /* among the set's picks */
} added_pick;

typedef struct {
    size_t first, count, added_count;
    lane_row rows[PT_PICK_LANES];
    uint64_t positions[MAX_PICKS]; /* of the picks; for an added edge, any that can be read */
    added_pick added[MAX_PICKS + 1];
} row_set;

typedef struct {
    pt_snapshot at;
    pt_request request; /* a private copy cannot alias the arrays that we write */
    uint64_t fanout;
    pt_lanes lanes;
    uint64_t picked_bits[PT_PICK_LANES]; /* like a row's `removed_hint` */
} hop;

PT_INLINE const pt_added_edge *added_edge(const hop *h, const lane_row *row, uint64_t pick) {
    return pt_added_edge_at(h->at.changes, row->changed, (uint32_t)(pick - row->built));
}

PT_INLINE void locate_row(const hop *h, row_set *set, size_t lane) {
    const pt_changes *changes = h->at.changes;
    const pt_location node =
        pt_changes_locate(changes, PT_NODES, h->request.arguments[PT_ARG_KEYS][set->first + lane]);
    lane_row *row = &set->rows[lane];
    row->partition = node.partition;
    row->node = node.index;
    row->changed = pt_changes_row(node.partition, node.index * changes->rows_per_node);
    pt_prefetch(row->changed);
    pt_prefetch(&row->changed->removed_hint);
    if (!node.is_added) pt_prefetch_offsets(&node.partition->built->adjacency, node.index);
}

PT_INLINE void fill_lanes(hop *h, row_set *set) {
    uint32_t picks = 0;
    memset(h->lanes.sizes, 0, sizeof h->lanes.sizes);
    for (size_t lane = 0; lane < set->count; lane++) {
        lane_row *row = &set->rows[lane];
        const pt_out_edges *edges = &row->partition->built->adjacency;
        pt_span span = {0};
        row->built = row->node < edges->nodes ? pt_whole_row(edges, row->node, &span).size : 0;
        row->begin = span.begin;
        row->candidates =
            row->built + pt_stamped_count(&row->changed->added, h->at.changes->edge_bytes, h->at.stamp);
        row->degree =
            row->candidates - pt_stamped_count(&row->changed->removed, sizeof(pt_stamped), h->at.stamp);
        row->first = picks;
        picks += row->count = (uint32_t)PT_MIN(h->fanout, row->degree);
        if (row->candidates < PT_MAX_LANE_ROW) h->lanes.sizes[lane] = (uint32_t)row->candidates;
    }
    if (!h->fanout || !set->count) return;
    uint64_t positions[PT_PICK_LANES];
    for (size_t lane = 0; lane < PT_PICK_LANES; lane++)
        positions[lane] = pt_request_position(&h->request, set->first + PT_MIN(lane, set->count - 1));
    for (size_t lane = 0; lane < PT_PICK_LANES; lane++)
        h->lanes.streams[lane] = pt_random_stream(h->request.seed, positions[lane]);
    pt_pick_lanes(&h->lanes, (uint32_t)h->fanout);
    uint64_t bits[PT_PICK_LANES] = {0};
    for (size_t i = 0; i < h->fanout; i++)
        for (size_t lane = 0; lane < PT_PICK_LANES; lane++)
            bits[lane] |= UINT64_C(1) << (uint64_t)(h->lanes.picks[i][lane] % 64);
    memcpy(h->picked_bits, bits, sizeof bits);
}

PT_INLINE bool is_present(const hop *h, const lane_row *row, uint64_t pick) {
    const bool is_clear = !(row->changed->removed_hint >> pick % 64 & 1);
    if (row->candidates <= 64 && row->changed->removed.last <= h->at.stamp) return is_clear;
    return is_clear ||
           (pick < row->built ? !pt_is_removed(row->partition, row->changed, row->begin + pick, h->at.stamp)
                              : added_edge(h, row, pick)->removed_at > h->at.stamp);
}

/* For a row whose lane has no picks, or may have removed ones. */
PT_INLINE void pick_with_care(const hop *h, const row_set *set, size_t lane, uint64_t *restrict picks) {
    const lane_row row = set->rows[lane];
    pt_random random = h->lanes.streams[lane];
    size_t have = 0;
    if (row.degree <= h->fanout) {
        for (uint64_t pick = 0; have < row.count; have += is_present(h, &row, pick++)) picks[have] = pick;
        return;
    }
    const bool is_picked = row.candidates < PT_MAX_LANE_ROW;
    if (!is_picked) pt_pick_few(&(pt_random){random.counter}, row.candidates, row.count, picks);
    uint64_t taken = 0;
    for (size_t i = 0; i < row.count; i++) {
        const uint64_t pick = picks[have] = is_picked ? h->lanes.picks[i][lane] : picks[i];
        taken |= UINT64_C(1) << pick % 64;
        have += is_present(h, &row, pick);
    }
    for (random = pt_random_skip(random, h->fanout); have < row.count;) {
        const uint64_t pick = picks[have] = pt_random_below(&random, row.candidates);
        const bool is_repeat =
            taken >> pick % 64 & 1 && (row.candidates <= 64 || pt_among(picks, have, pick));
        taken |= UINT64_C(1) << pick % 64;
        have += !is_repeat && is_present(h, &row, pick);
    }
}

/* The picks are `own`, or else the lane's. */
PT_INLINE void fetch_picks(const hop *h, row_set *set, size_t lane, const uint64_t *own) {
    const lane_row row = set->rows[lane];
    const pt_packed neighbors = row.partition->built->adjacency.neighbors;
    size_t added = set->added_count;
    for (uint32_t i = 0; i < row.count; i++) {
        const uint64_t pick = own ? own[i] : h->lanes.picks[i][lane],
                       position = (row.begin + pick) & -(uint64_t)(pick < row.built);
        set->positions[row.first + i] = position;
        pt_packed_prefetch(neighbors, position);
        set->added[added] =
            (added_pick){(uint32_t)(pick - row.built), (uint16_t)lane, (uint16_t)(row.first + i)};
        added += pick >= row.built;
    }
    set->added_count = added;
}

PT_INLINE const pt_added_edge *edge_of(const hop *h, const row_set *set, added_pick pick) {
    return pt_added_edge_at(h->at.changes, set->rows[pick.lane].changed, pick.item);
}

/* The hint of a long row settles little. */
PT_INLINE void fetch_removed_bits(const hop *h, const row_set *set, size_t lane) {
    const lane_row *row = &set->rows[lane];
    for (size_t i = 0; i < row->count; i++)
        pt_prefetch(row->partition->removed_bits +
                    (row->begin + PT_MIN(h->lanes.picks[i][lane], row->built)) / 64);
}

/* The rows are sorted into lists first, since a branch between them could not be foreseen. */
PT_INLINE void fetch_set(const hop *h, row_set *set) {
    uint8_t plain[PT_PICK_LANES + 1], careful[PT_PICK_LANES + 1], long_ones[PT_PICK_LANES + 1];
    size_t plain_count = 0, careful_count = 0, long_count = 0;
    for (size_t lane = 0; h->fanout && lane < set->count; lane++) {
        const lane_row *row = &set->rows[lane];
        const bool may_be_removed =
            (row->degree <= h->fanout) | ((h->picked_bits[lane] & row->changed->removed_hint) != 0);
        const bool needs_care =
            (may_be_removed & (row->degree < row->candidates)) | (row->candidates >= PT_MAX_LANE_ROW);
        plain[plain_count] = careful[careful_count] = long_ones[long_count] = (uint8_t)lane;
        long_count += may_be_removed & (row->degree < row->candidates) & (row->candidates > 64);
        plain_count += !needs_care;
        careful_count += needs_care;
    }
    for (size_t i = 0; i < long_count; i++) fetch_removed_bits(h, set, long_ones[i]);
    for (size_t i = 0; i < plain_count; i++) fetch_picks(h, set, plain[i], NULL);
    for (size_t i = 0; i < careful_count; i++) {
        uint64_t picks[PT_MAX_LANE_PICKS];
        pick_with_care(h, set, careful[i], picks);
        fetch_picks(h, set, careful[i], picks);
    }
    for (size_t i = 0; i < set->added_count; i++) pt_prefetch(edge_of(h, set, set->added[i]));
}

static void put_details(const hop *h, const row_set *set, uint64_t items, pt_reply *reply) {
    for (const lane_row *row = set->rows; row < set->rows + set->count; row++)
        for (size_t i = row->first; row->built && i < row->first + row->count; i++)
            pt_put_edge_details(&row->partition->built->adjacency, set->positions[i], reply, items + i);
    for (const added_pick *pick = set->added; pick < set->added + set->added_count; pick++) {
        const pt_edge edge =
            pt_gained_edge(h->at.changes, set->rows[pick->lane].partition, edge_of(h, set, *pick), PT_TRAIN);
        pt_put_edge(&edge, reply, items + pick->place);
    }
}

/* Each pick is read as an edge of the build, and then those of added edges are mended. */
PT_INLINE pontis_error *read_set(const hop *h, const row_set *set, pt_reply *reply) {
    const uint64_t items = pt_reply_items(reply);
    pontis_error *err = pt_reply_reserve(reply, items + set->count * h->fanout);
    if (err) return err;
    uint64_t *nodes = (uint64_t *)pt_reply_array(reply, PT_ARRAY_NODES) + items;
    uint64_t *degrees = pt_reply_array(reply, PT_ARRAY_DEGREES), *offsets = pt_reply_offsets(reply);
    for (size_t lane = 0; lane < set->count; lane++) {
        const lane_row *row = &set->rows[lane];
        const pt_packed neighbors = row->partition->built->adjacency.neighbors;
        const size_t end = row->first + row->count;
        for (size_t i = row->first; i < end; i++) nodes[i] = pt_packed_at(neighbors, set->positions[i]);
        degrees[set->first + lane] = row->degree;
        offsets[set->first + lane + 1] = items + end;
    }
    for (size_t i = 0; i < set->added_count; i++)
        nodes[set->added[i].place] = edge_of(h, set, set->added[i])->head.key;
    if (h->request.details) put_details(h, set, items, reply);
    reply->rows += set->count;
    return NULL;
}

PT_VECTORIZED static pontis_error *run_sets(pt_snapshot at, const pt_request *request, uint64_t enough,
                                            pt_reply *reply) {
    hop h = {.at = at, .request = *request, .fanout = request->groups->fanout};
    row_set sets[SETS];
    for (size_t s = 0; s < SETS; s++) sets[s].first = sets[s].count = sets[s].added_count = 0;
    for (size_t turn = 0; reply->rows < h.request.rows && pt_reply_items(reply) < enough; turn++) {
        if (reply->rows && h.request.budget && pt_budget_check(h.request.budget)) break;
        row_set *located = &sets[(turn + 2) % SETS], *picked = &sets[(turn + 1) % SETS],
                *read = &sets[turn % SETS];
        located->first = turn * PT_PICK_LANES;
        located->count = PT_MIN(PT_PICK_LANES, h.request.rows - PT_MIN(located->first, h.request.rows));
        located->added_count = 0;
        for (size_t lane = 0; lane < located->count; lane++) locate_row(&h, located, lane);
        fetch_set(&h, picked);
        fill_lanes(&h, located);
        pontis_error *err = read_set(&h, read, reply);
        if (err) return err;
    }
    return NULL;
}

pontis_error *pt_changed_lanes(const pt_shard *shard, const pt_request *request, uint64_t enough,
                               pt_reply *reply) {
    return run_sets(shard->snapshot, request, enough, reply);
}
