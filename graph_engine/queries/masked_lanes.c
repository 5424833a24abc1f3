/* A row takes three cache misses in turn: its offsets, its mask and its picks. So four sets of lanes are
 * under way at once, each a step behind the next. */
#include "graph_engine/queries/masked_lanes.h"

#include "sampler/pick_lanes.h"

#define LANES ((size_t)PT_PICK_LANES)
#define IN_FLIGHT (4 * LANES)
#define LINES_FETCHED 8

typedef struct {
    const pt_out_edges *adjacency;
    const pt_edge_mask *mask;
    uint64_t begin, end;
    uint64_t skipped; /* the bits that are set before it, in its first line */
} row_place;

typedef struct {
    const pt_shard *shard;
    const pt_request *request;
    uint64_t *offsets, *nodes, *degrees;
    row_place places[IN_FLIGHT];
} hop;

PT_INLINE void fetch_offsets(hop *h, size_t row) {
    const uint64_t handle = h->request->arguments[PT_ARG_KEYS][row];
    const pt_out_edges *adjacency = &pt_shard_partition(h->shard, PT_NODES, handle)->adjacency;
    h->places[row % IN_FLIGHT].adjacency = adjacency;
    pt_prefetch_offsets(adjacency, handle - adjacency->first_node);
}

PT_INLINE void fetch_mask(hop *h, size_t row) {
    row_place *place = &h->places[row % IN_FLIGHT];
    pt_span span;
    pt_whole_row(place->adjacency, h->request->arguments[PT_ARG_KEYS][row] - place->adjacency->first_node,
                 &span);
    place->mask = &h->request->masks[place->adjacency->partition];
    place->begin = span.begin;
    place->end = span.end;
    const uint64_t first = span.begin / PT_MASK_EDGES, last = span.end / PT_MASK_EDGES;
    pt_prefetch(&place->mask->lines[first]);
    pt_prefetch(&place->mask->lines[last]);
    for (uint64_t line = first + 1; line < PT_MIN(last, first + LINES_FETCHED); line++)
        pt_prefetch(&place->mask->lines[line]);
}

PT_INLINE uint64_t count_edges(row_place *place) {
    const uint64_t first = place->begin / PT_MASK_EDGES, last = place->end / PT_MASK_EDGES;
    const pt_mask_line *line = pt_mask_line_at(place->mask, first);
    place->skipped = pt_mask_rank(line, place->begin % PT_MASK_EDGES);
    uint64_t count = pt_mask_rank(pt_mask_line_at(place->mask, last), place->end % PT_MASK_EDGES) +
                     (first < last ? pt_mask_count(line, PT_MASK_WORDS) : 0);
    for (uint64_t between = first + 1; between < last; between++)
        count += pt_mask_count(pt_mask_line_at(place->mask, between), PT_MASK_WORDS);
    return count - place->skipped;
}

/* Turns indexes among a row's edges that pass into positions, for a row in one or two lines. */
PT_INLINE void place_near(const row_place *place, uint64_t *picks, size_t count) {
    const uint64_t first = place->begin / PT_MASK_EDGES;
    const pt_mask_line *lines = place->mask->lines + first;
    const uint64_t in_first = pt_mask_count(lines, PT_MASK_WORDS);
    for (size_t i = 0; i < count; i++) {
        const uint64_t rank = place->skipped + picks[i], line = rank >= in_first;
        picks[i] = (first + line) * PT_MASK_EDGES + pt_mask_select(lines + line, rank - (in_first & -line));
        pt_packed_prefetch(place->adjacency->neighbors, picks[i]);
    }
}

PT_INLINE pontis_error *place_far(const row_place *place, uint64_t *picks, size_t count, pt_buffer *scratch) {
    const uint64_t first = place->begin / PT_MASK_EDGES, line_count = place->end / PT_MASK_EDGES - first + 1;
    const pt_mask_line *lines = place->mask->lines + first;
    pontis_error *err = pt_buffer_reserve(scratch, line_count, sizeof(uint64_t));
    if (err) return err;
    uint64_t *before = scratch->data;
    for (uint64_t line = 0, sum = 0; line < line_count; sum += pt_mask_count(&lines[line++], PT_MASK_WORDS))
        before[line] = sum;
    for (size_t i = 0; i < count; i++) {
        const uint64_t rank = place->skipped + picks[i];
        uint64_t line = 0;
        for (uint64_t left = line_count; left > 1; left -= left / 2)
            line += before[line + left / 2] <= rank ? left / 2 : 0;
        picks[i] = (first + line) * PT_MASK_EDGES + pt_mask_select(lines + line, rank - before[line]);
        pt_packed_prefetch(place->adjacency->neighbors, picks[i]);
    }
    return NULL;
}

PT_INLINE pontis_error *take_picks(hop *h, size_t row, pt_lanes *lanes, pt_buffer *scratch) {
    const row_place *place = &h->places[row % IN_FLIGHT];
    const size_t lane = row % LANES, count = PT_MIN(h->degrees[row], h->request->groups->fanout);
    uint64_t *picks = h->nodes + h->offsets[row];
    h->offsets[row + 1] = h->offsets[row] + count;
    if (h->degrees[row] >= PT_MAX_LANE_ROW)
        pt_pick_few(&lanes->streams[lane], h->degrees[row], count, picks);
    else
        for (size_t i = 0; i < count; i++) picks[i] = lanes->picks[i][lane];
    if (count && place->end / PT_MASK_EDGES > place->begin / PT_MASK_EDGES + 1)
        return place_far(place, picks, count, scratch);
    place_near(place, picks, count);
    return NULL;
}

PT_INLINE void read_picks(const hop *h, size_t row, pt_reply *reply) {
    const pt_out_edges *adjacency = h->places[row % IN_FLIGHT].adjacency;
    const pt_packed neighbors = adjacency->neighbors;
    const uint64_t begin = h->offsets[row], end = h->offsets[row + 1];
    for (uint64_t i = begin; h->request->details && i < end; i++)
        pt_put_edge_details(adjacency, h->nodes[i], reply, i);
    for (uint64_t i = begin; i < end; i++) h->nodes[i] = pt_packed_at(neighbors, h->nodes[i]);
}

PT_VECTORIZED static pontis_error *run(const pt_shard *shard, const pt_request *original, uint64_t enough,
                                       pt_reply *reply) {
    const pt_request request = *original; /* a private copy cannot alias the arrays that we write */
    const uint64_t fanout = request.groups->fanout;
    hop h = {shard, &request, pt_reply_offsets(reply), .degrees = reply->arrays[PT_ARRAY_DEGREES].data};
    for (size_t row = 0; row < PT_MIN(request.rows, 2 * LANES); row++) fetch_offsets(&h, row);
    for (size_t row = 0; row < PT_MIN(request.rows, LANES); row++) fetch_mask(&h, row);
    pt_lanes lanes = {0};
    pontis_error *err = NULL;
    size_t end = 0;
    while (!err && end < request.rows && h.offsets[end] < enough &&
           !(end && pt_budget_check(request.budget))) {
        const size_t first = end;
        end = PT_MIN(first + LANES, request.rows);
        if ((err = pt_reply_reserve(reply, h.offsets[first] + LANES * fanout))) break;
        h.nodes = reply->arrays[PT_ARRAY_NODES].data;
        for (size_t row = first; row < end; row++) {
            if (row + 2 * LANES < request.rows) fetch_offsets(&h, row + 2 * LANES);
            if (row + LANES < request.rows) fetch_mask(&h, row + LANES);
            h.degrees[row] = count_edges(&h.places[row % IN_FLIGHT]);
            lanes.sizes[row % LANES] = h.degrees[row] < PT_MAX_LANE_ROW ? (uint32_t)h.degrees[row] : 0;
            lanes.streams[row % LANES] = pt_random_stream(request.seed, pt_request_position(&request, row));
        }
        pt_pick_lanes(&lanes, (uint32_t)fanout);
        for (size_t row = first; !err && row < end; row++) {
            err = take_picks(&h, row, &lanes, &reply->scratch[0]);
            if (row >= LANES) read_picks(&h, row - LANES, reply);
        }
    }
    for (size_t row = end - PT_MIN(end, LANES); !err && row < end; row++) read_picks(&h, row, reply);
    reply->rows = end;
    return err;
}

pontis_error *pt_masked_lanes(const pt_shard *shard, const pt_request *request, uint64_t enough,
                              pt_reply *reply) {
    return run(shard, request, enough, reply);
}
