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
    const char *items; /* of its row */
    uint32_t item;
    uint32_t place; /* among the set's picks */
} added_pick;

typedef struct {
    size_t first, count, added_count;
    lane_row rows[PT_PICK_LANES];
    uint64_t picks[MAX_PICKS];
    added_pick added[MAX_PICKS + 1];
} row_set;

typedef struct {
    pt_snapshot at;
    pt_request request; /* a private copy cannot alias the arrays that we write */
    uint64_t fanout;
    pt_lanes lanes;
} hop;

PT_INLINE pt_random stream_of(const hop *h, const row_set *set, size_t lane) {
    return pt_random_stream(h->request.seed, pt_request_position(&h->request, set->first + lane));
}

PT_INLINE const pt_added_edge *added_edge(const hop *h, const lane_row *row, uint64_t pick) {
    return pt_added_edge_at(h->at.changes, row->changed, (uint32_t)(pick - row->built));
}

/* That of an added edge is any that can be read. */
PT_INLINE uint64_t position_of(const lane_row *row, uint64_t pick) {
    return (row->begin + pick) & -(uint64_t)(pick < row->built);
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
        h->lanes.streams[lane] = stream_of(h, set, lane);
        const uint64_t *bits = row->partition->removed_bits;
        if (bits) pt_prefetch(bits + (row->begin / 64 & -(uint64_t)(row->degree < row->candidates)));
    }
    if (h->fanout && set->count) pt_pick_lanes(&h->lanes, (uint32_t)h->fanout);
}

PT_INLINE bool is_present(const hop *h, const lane_row *row, uint64_t pick) {
    return pick < row->built
               ? !pt_is_removed(row->partition, row->changed, row->begin + pick, h->at.stamp)
               : !row->changed->added.is_marked || added_edge(h, row, pick)->removed_at > h->at.stamp;
}

static void replace_removed(const hop *h, row_set *set, size_t lane) {
    const lane_row *row = &set->rows[lane];
    uint64_t *picks = set->picks + row->first;
    size_t have = 0;
    for (uint64_t i = 0; row->degree <= h->fanout ? have < row->count : i < row->count; i++) {
        picks[have] = row->degree <= h->fanout ? i : picks[i];
        have += is_present(h, row, picks[have]);
    }
    for (pt_random random = pt_random_skip(stream_of(h, set, lane), h->fanout); have < row->count;) {
        picks[have] = pt_random_below(&random, row->candidates);
        have += !pt_among(picks, have, picks[have]) && is_present(h, row, picks[have]);
    }
}

/* Whether some of the picks may have been removed. */
PT_INLINE bool may_have_removed(const hop *h, const lane_row *row, const uint64_t *picks) {
    const uint64_t *bits = row->partition->removed_bits, loses = row->degree < row->candidates;
    const bool lost_added = row->changed->added.is_marked;
    uint64_t any = row->degree <= h->fanout;
    for (size_t i = 0; bits && i < row->count; i++) {
        const uint64_t position = position_of(row, picks[i]) & -loses;
        any |= bits[position / 64] >> position % 64 | ((picks[i] >= row->built) & lost_added);
    }
    return any & loses;
}

PT_INLINE void pick_row(const hop *h, row_set *set, size_t lane) {
    const lane_row row = set->rows[lane];
    uint64_t *picks = set->picks + row.first;
    if (row.candidates < PT_MAX_LANE_ROW && h->lanes.counts[lane] != PT_NOT_PICKED) {
        for (size_t i = 0; i < row.count; i++) picks[i] = h->lanes.picks[i][lane];
    } else {
        pt_random random = stream_of(h, set, lane);
        pt_pick_few(&random, row.candidates, row.count, picks);
    }
    if (may_have_removed(h, &row, picks)) replace_removed(h, set, lane);
    const pt_packed neighbors = row.partition->built->adjacency.neighbors;
    const char *items = row.changed->added.items;
    size_t added = set->added_count;
    for (uint32_t i = 0; i < row.count; i++) {
        pt_packed_prefetch(neighbors, position_of(&row, picks[i]));
        set->added[added] = (added_pick){items, (uint32_t)(picks[i] - row.built), row.first + i};
        added += picks[i] >= row.built;
    }
    set->added_count = added;
}

PT_INLINE const pt_added_edge *edge_of(const hop *h, const added_pick *pick) {
    return (const pt_added_edge *)(pick->items + pick->item * h->at.changes->edge_bytes);
}

/* Reads each pick as an edge of the build. */
PT_INLINE void read_row(const row_set *set, size_t lane, uint64_t *restrict nodes) {
    const lane_row row = set->rows[lane];
    const pt_packed neighbors = row.partition->built->adjacency.neighbors;
    for (size_t i = row.first; i < row.first + row.count; i++)
        nodes[i] = pt_packed_at(neighbors, position_of(&row, set->picks[i]));
}

static void put_details(const hop *h, const row_set *set, uint64_t items, pt_reply *reply) {
    const pt_changes *changes = h->at.changes;
    for (const lane_row *row = set->rows; row < set->rows + set->count; row++)
        for (size_t i = row->first; i < row->first + row->count; i++) {
            const uint64_t pick = set->picks[i];
            const pt_edge edge =
                pick < row->built
                    ? pt_built_edge(changes, row->partition->built, row->begin + pick)
                    : pt_gained_edge(changes, row->partition, added_edge(h, row, pick), PT_TRAIN);
            pt_put_edge(&edge, reply, items + i);
        }
}

/* Mends the picks of added edges, and ends the rows. */
PT_INLINE void finish_set(const hop *h, const row_set *set, uint64_t *nodes, pt_reply *reply) {
    const uint64_t items = pt_reply_items(reply);
    uint64_t *degrees = pt_reply_array(reply, PT_ARRAY_DEGREES), *offsets = pt_reply_offsets(reply);
    for (size_t i = 0; i < set->added_count; i++)
        nodes[set->added[i].place] = edge_of(h, &set->added[i])->head.key;
    for (size_t lane = 0; lane < set->count; lane++) {
        degrees[set->first + lane] = set->rows[lane].degree;
        offsets[set->first + lane + 1] = items + set->rows[lane].first + set->rows[lane].count;
    }
    if (h->request.details) put_details(h, set, items, reply);
    reply->rows += set->count;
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
        pontis_error *err = pt_reply_reserve(reply, pt_reply_items(reply) + read->count * h.fanout);
        if (err) return err;
        uint64_t *nodes = (uint64_t *)pt_reply_array(reply, PT_ARRAY_NODES) + pt_reply_items(reply);
        for (size_t lane = 0; lane < PT_PICK_LANES; lane++) {
            if (lane < located->count) locate_row(&h, located, lane);
            if (lane < picked->count && h.fanout) pick_row(&h, picked, lane);
            if (lane < read->count) read_row(read, lane, nodes);
        }
        finish_set(&h, read, nodes, reply);
        for (size_t i = 0; i < picked->added_count; i++) pt_prefetch(edge_of(&h, &picked->added[i]));
        fill_lanes(&h, located);
    }
    return NULL;
}

pontis_error *pt_changed_lanes(const pt_shard *shard, const pt_request *request, uint64_t enough,
                               pt_reply *reply) {
    return run_sets(shard->snapshot, request, enough, reply);
}
