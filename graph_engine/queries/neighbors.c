/* One hop: for each node, some or all of the edges that the request lets it see.
 *
 * The work is a few cache misses a node and little else, so it runs as a pipeline. While row i is being
 * picked, the offsets of a later row are on their way, and so are the picked neighbours of the last few.
 * Until they arrive, the reply's `nodes` hold their positions. The usual draws from whole rows are made for
 * many rows at once, in lanes. The weights of later rows are fetched during that arithmetic.
 *
 * Degrees and draws under cut-offs, and the latest edges, come from timelines. Finding one is a chain of
 * misses, so those go through each step in batches. */
#include "graph_engine/queries/changed_neighbors.h"
#include "graph_engine/queries/masked_lanes.h"
#include "sampler/pick_lanes.h"
#include "sampler/timeline.h"

#define WEIGHTS_AHEAD (2 * PT_PICK_LANES)
#define OFFSETS_AHEAD (3 * PT_PICK_LANES)
#define READ_BEHIND PT_PICK_LANES
#define TIMELINES_AHEAD PT_TIMELINES_AT_ONCE
#define IN_FLIGHT 256 /* a power of two above OFFSETS_AHEAD + READ_BEHIND, and above TIMELINES_AHEAD */
#define PREFETCHED_WEIGHT_BYTES                                                                              \
    ((PT_BACKLOG_LINES - 2) * PT_CACHE_LINE) /* its ends may each reach into one more */
#define PREFETCHED_PICKS 64
#define SHORT_ROW 256 /* its neighbours are on one page, as a rule */

typedef struct {
    const pt_shard *shard;
    const pt_request *request;
    pt_reply *reply;
    pt_choice choice;
    uint64_t items, room; /* in the reply */
    bool is_cut_short;    /* in the middle of a row, which is then left out */
    const pt_out_edges *adjacencies[IN_FLIGHT];
    pt_backlog *backlog; /* of weights, if there are lanes to issue it */
} hop;

static pontis_error *shape_of_neighbors(const pt_manifest *manifest, const pt_request *request,
                                        pt_shape *out) {
    const uint64_t *types = request->arguments[PT_ARG_TYPES];
    if (!request->group_count || request->choice == PT_DRAW_BY_DEGREE)
        return PT_ERROR(PT_EINVAL, "Neighbors needs a group, and cannot draw by degree");
    if (request->choice == PT_TAKE_LATEST && !manifest->schema.timed_edges)
        return PT_ERROR(PT_EINVAL, "the order \"recent\" needs edges with times, and this graph has none");
    for (size_t row = 0; types && row < request->rows; row++)
        if (types[row] >= manifest->schema.type_count[PT_EDGES] && types[row] != PT_ANY_TYPE)
            return PT_ERROR(PT_ENOTFOUND, "unknown edge type number %" PRIu64 " at position %zu", types[row],
                            row);
    out->arrays = PT_BIT(PT_ARRAY_DEGREES) | PT_BIT(PT_ARRAY_NODES) | (request->details & PT_EDGE_DETAILS);
    out->most_items = 0;
    for (size_t g = 0; g < request->group_count; g++)
        if (__builtin_add_overflow(out->most_items, request->groups[g].fanout, &out->most_items))
            out->most_items = PT_ALL;
    if (request->replace && out->most_items > PT_MAX_DRAWS)
        return PT_ERROR(PT_ELIMIT, "with replacement a node's fan-out must be a number, at most %" PRIu64,
                        PT_MAX_DRAWS);
    const uint64_t *targets = request->arguments[PT_ARG_OTHERS];
    return targets ? pt_check_handles(manifest, PT_NODES, targets, request->rows) : NULL;
}

PT_INLINE uint64_t node_of(const hop *h, size_t row) {
    return h->request->arguments[PT_ARG_KEYS][row] - h->adjacencies[row % IN_FLIGHT]->first_node;
}

PT_INLINE void fetch_offsets(hop *h, size_t row) {
    const uint64_t handle = h->request->arguments[PT_ARG_KEYS][row];
    const pt_out_edges *adjacency = &pt_shard_partition(h->shard, PT_NODES, handle)->adjacency;
    h->adjacencies[row % IN_FLIGHT] = adjacency;
    pt_prefetch_offsets(adjacency, handle - adjacency->first_node);
    if (h->choice == PT_DRAW_BY_WEIGHT) pt_prefetch(&adjacency->heaviest[handle - adjacency->first_node]);
}

PT_INLINE void fetch_bytes(const hop *h, const char *first, const char *last) {
    if (h->backlog) {
        pt_backlog_add(h->backlog, first, last);
        return;
    }
    for (const char *at = first; at < last; at += PT_CACHE_LINE) pt_prefetch(at);
    pt_prefetch(last);
}

/* A short row's weights are all fetched. On a long one, replaying its stream tells which will be tried. */
PT_INLINE void fetch_weights(const hop *h, size_t row) {
    const pt_out_edges *adjacency = h->adjacencies[row % IN_FLIGHT];
    pt_span span;
    const uint64_t size = pt_whole_row(adjacency, node_of(h, row), &span).size;
    const pt_packed codes = adjacency->weights.weights.codes;
    if (size * codes.bits / 8 <= PREFETCHED_WEIGHT_BYTES) {
        fetch_bytes(h, pt_packed_address(codes, span.begin),
                    pt_packed_address(codes, span.end) + codes.reach);
        return;
    }
    pt_random random = pt_random_stream(h->request->seed, pt_request_position(h->request, row));
    for (uint64_t i = 0; i < 2 * PT_MIN(h->request->groups[0].fanout, PT_FEW_PICKS) + 4; i++) {
        const char *at = pt_packed_address(codes, span.begin + pt_random_below(&random, size));
        fetch_bytes(h, at, at + codes.reach);
    }
}

/* Chooses up to *count indexes of a row, and says how many. */
PT_INLINE pontis_error *choose(hop *h, const pt_weight_tree *weights, const pt_row *row, pt_random *random,
                               size_t *count, uint64_t *out) {
    pt_buffer *scratch = &h->reply->scratch[1];
    if (h->choice == PT_DRAW_BY_WEIGHT && !h->request->replace)
        return pt_pick_weighted_distinct(random, row, weights, scratch, count, out);
    if (h->choice == PT_DRAW_BY_WEIGHT)
        *count = pt_pick_weighted(random, row, weights, *count, out);
    else if (h->choice == PT_DRAW_UNIFORM && h->request->replace)
        for (size_t i = 0; i < *count; i++) out[i] = pt_random_below(random, row->size);
    else if (h->choice == PT_TAKE_STORED || *count == row->size)
        for (size_t i = 0; i < *count; i++) out[i] = i;
    else if (*count <= PT_FEW_PICKS)
        pt_pick_few(random, row->size, *count, out);
    else
        return pt_pick_many(random, row->size, *count, scratch, out);
    return NULL;
}

/* Says how many edges to pick of `degree`, and makes room for them in the reply. */
PT_INLINE pontis_error *make_room(hop *h, uint64_t degree, uint64_t fanout, size_t *count) {
    const bool repeats = h->request->replace && h->choice < PT_TAKE_STORED && degree;
    *count = repeats ? fanout : PT_MIN(fanout, degree);
    if (h->items + *count <= h->room) return NULL;
    h->room = h->items + *count + h->items / 2;
    return pt_reply_reserve(h->reply, h->room);
}

/* Appends the positions of a row's chosen edges to the reply, and starts fetching their neighbours. */
PT_INLINE pontis_error *pick(hop *h, const pt_out_edges *adjacency, const pt_row *row, uint64_t fanout,
                             pt_random *random) {
    size_t count = 0;
    pontis_error *err = make_room(h, row->size, fanout, &count);
    if (err || !count) return err;
    uint64_t *out = (uint64_t *)h->reply->arrays[PT_ARRAY_NODES].data + h->items;
    if (h->choice >= PT_TAKE_HEAVIEST) {
        const bool latest = h->choice == PT_TAKE_LATEST;
        pt_pick_best(row, latest || !pt_has_weights(&adjacency->weights) ? NULL : &adjacency->weights.weights,
                     latest ? adjacency->times : NULL, count, out);
    } else {
        err = choose(h, &adjacency->weights, row, random, &count, out);
        if (err) return err;
        for (size_t i = 0; i < count; i++) {
            out[i] = pt_row_position(row, out[i]);
            if (i < PREFETCHED_PICKS) pt_packed_prefetch(adjacency->neighbors, out[i]);
        }
    }
    h->items += count;
    return NULL;
}

/* The edges of a span to one target rise by time, so its latest are its last. Those that tie with them stay,
 * for the same choice as in a changed row. */
static void keep_latest(const int64_t *times, pt_row *edges, uint64_t fanout) {
    pt_span *spans = (pt_span *)edges->spans;
    edges->size = 0;
    for (pt_span *span = spans; span < spans + edges->span_count; span++) {
        uint64_t first = span->end - PT_MIN(span->end - span->begin, fanout);
        while (first > span->begin && first < span->end && times[first - 1] == times[first]) first--;
        span->begin = first;
        span->before = edges->size;
        edges->size += span->end - span->begin;
    }
}

static pontis_error *pick_filtered(hop *h, size_t row, pt_random *random, uint64_t *degree) {
    const pt_request *request = h->request;
    const uint64_t *const *arguments = request->arguments;
    const pt_out_edges *adjacency = h->adjacencies[row % IN_FLIGHT];
    pontis_error *err = NULL;
    *degree = 0;
    for (size_t g = 0; !err && g < request->group_count; g++) {
        h->is_cut_short = g && pt_budget_check(request->budget);
        if (h->is_cut_short) return NULL;
        pt_row_filter filter = pt_request_filter(request, &h->shard->manifest->schema, &request->groups[g]);
        uint32_t type = 0;
        if (!pt_request_filter_row(request, row, &request->groups[g], &type, &filter)) continue;
        pt_row edges = {0};
        err = pt_row_select(adjacency, node_of(h, row), &filter, &h->reply->scratch[0], &edges);
        *degree += edges.size;
        if (edges.size && filter.target && h->choice == PT_TAKE_LATEST && adjacency->times)
            keep_latest(adjacency->times, &edges, request->groups[g].fanout);
        if (!err) err = pick(h, adjacency, &edges, request->groups[g].fanout, random);
    }
    if (arguments[PT_ARG_OTHERS] && !*degree)
        ((uint8_t *)pt_reply_array(h->reply, PT_ARRAY_STATUS))[row] = PT_ROW_UNKNOWN;
    return err;
}

PT_INLINE void read_picks(const hop *h, size_t row) {
    const pt_out_edges *adjacency = h->adjacencies[row % IN_FLIGHT];
    const pt_packed neighbors = adjacency->neighbors;
    const uint64_t begin = pt_reply_offsets(h->reply)[row], end = pt_reply_offsets(h->reply)[row + 1];
    uint64_t *nodes = h->reply->arrays[PT_ARRAY_NODES].data;
    for (uint64_t i = begin; h->request->details && i < end; i++)
        pt_put_edge_details(adjacency, nodes[i], h->reply, i);
    for (uint64_t i = begin; i < end; i++) nodes[i] = pt_packed_at(neighbors, nodes[i]);
}

static pontis_error *pick_whole(hop *h, size_t row, pt_random *random, uint64_t *degree) {
    const pt_out_edges *adjacency = h->adjacencies[row % IN_FLIGHT];
    pt_span span;
    pt_row edges = pt_whole_row(adjacency, node_of(h, row), &span);
    if (h->choice == PT_DRAW_BY_WEIGHT) edges.heaviest = adjacency->heaviest[node_of(h, row)];
    *degree = edges.size;
    return pick(h, adjacency, &edges, h->request->groups->fanout, random);
}

/* Picks for the rows from `first` on, as many as there are lanes. */
PT_INLINE void fill_lanes(const hop *h, pt_choice choice, size_t first, pt_lanes *lanes, uint64_t *begins,
                          uint64_t *degrees) {
    static const float no_weights[2];
    const pt_packed_weights none = pt_plain_weights(no_weights);
    const pt_request *request = h->request;
    uint64_t positions[PT_PICK_LANES];
    for (size_t lane = 0; lane < PT_PICK_LANES; lane++) {
        const size_t row = PT_MIN(first + lane, request->rows - 1);
        const pt_out_edges *adjacency = h->adjacencies[row % IN_FLIGHT];
        pt_span span;
        degrees[row] = pt_whole_row(adjacency, node_of(h, row), &span).size;
        begins[lane] = span.begin;
        positions[lane] = pt_request_position(request, row);
        lanes->sizes[lane] = degrees[row] < PT_MAX_LANE_ROW ? (uint32_t)degrees[row] : 0;
        if (choice == PT_DRAW_BY_WEIGHT)
            pt_lane_set_weights(lanes, lane, degrees[row] ? &adjacency->weights.weights : &none,
                                degrees[row] ? span.begin : 0, adjacency->heaviest[node_of(h, row)]);
    }
    for (size_t lane = 0; lane < PT_PICK_LANES; lane++)
        lanes->streams[lane] = pt_random_stream(request->seed, positions[lane]);
    if (choice == PT_DRAW_BY_WEIGHT)
        pt_pick_lanes_by_weight(lanes, (uint32_t)request->groups->fanout, h->backlog);
    else
        pt_pick_lanes(lanes, (uint32_t)request->groups->fanout);
}

/* pick() for a row whose lane has done the choosing. */
PT_INLINE pontis_error *take_lane(hop *h, size_t row, const pt_lanes *lanes, uint64_t begin) {
    const pt_packed neighbors = h->adjacencies[row % IN_FLIGHT]->neighbors;
    size_t count = lanes->counts[row % PT_PICK_LANES];
    pontis_error *err = make_room(h, count, count, &count);
    if (err || !count) return err;
    uint64_t *out = (uint64_t *)h->reply->arrays[PT_ARRAY_NODES].data + h->items;
    for (size_t i = 0; i < count; i++) {
        out[i] = begin + lanes->picks[i][row % PT_PICK_LANES];
        pt_packed_prefetch(neighbors, out[i]);
    }
    h->items += count;
    return NULL;
}

/* `choice` and `in_lanes` are constants in the hot callers, each of which gets a loop without the other
 * cases. */
PT_INLINE pontis_error *run_pipeline(const pt_shard *shard, const pt_request *original, uint64_t enough,
                                     pt_reply *reply, pt_choice choice, bool plain, bool in_lanes) {
    const pt_request request = *original; /* a private copy cannot alias the arrays that we write */
    hop h = {.shard = shard, .request = &request, .reply = reply, .choice = choice};
    uint64_t *offsets = pt_reply_offsets(reply), *degrees = pt_reply_array(reply, PT_ARRAY_DEGREES);
    for (size_t row = 0; row < PT_MIN(request.rows, OFFSETS_AHEAD); row++) fetch_offsets(&h, row);
    for (size_t row = 0; choice == PT_DRAW_BY_WEIGHT && row < PT_MIN(request.rows, WEIGHTS_AHEAD); row++)
        fetch_weights(&h, row);
    pt_backlog backlog;
    pt_backlog_clear(&backlog);
    if (in_lanes) h.backlog = &backlog;
    pt_lanes lanes;
    uint64_t begins[PT_PICK_LANES];
    size_t row = 0;
    for (; row < request.rows && h.items < enough; row++) {
        /* Only a plain uniform draw costs no more on a long row. */
        if (!(plain && choice == PT_DRAW_UNIFORM) && request.budget && row && pt_budget_check(request.budget))
            break;
        if (row + OFFSETS_AHEAD < request.rows) fetch_offsets(&h, row + OFFSETS_AHEAD);
        if (choice == PT_DRAW_BY_WEIGHT && row + WEIGHTS_AHEAD < request.rows)
            fetch_weights(&h, row + WEIGHTS_AHEAD);
        const size_t lane = row % PT_PICK_LANES;
        if (in_lanes && !lane) fill_lanes(&h, choice, row, &lanes, begins, degrees);
        pontis_error *err = NULL;
        if (in_lanes && lanes.counts[lane] != PT_NOT_PICKED && degrees[row] < PT_MAX_LANE_ROW) {
            err = take_lane(&h, row, &lanes, begins[lane]);
        } else {
            pt_random random = pt_random_stream(request.seed, pt_request_position(&request, row));
            err = (plain ? pick_whole : pick_filtered)(&h, row, &random, &degrees[row]);
        }
        if (err) return err;
        if (!plain && h.is_cut_short) break;
        offsets[row + 1] = h.items;
        if (row >= READ_BEHIND) read_picks(&h, row - READ_BEHIND);
    }
    for (size_t late = row - PT_MIN(row, READ_BEHIND); late < row; late++) read_picks(&h, late);
    reply->rows = row;
    return NULL;
}

/* A row and one of the request's groups. */
typedef struct {
    size_t row, group;
} row_group;

PT_INLINE row_group next_group(const pt_request *request, row_group at) {
    return at.group + 1 < request->group_count ? (row_group){at.row, at.group + 1}
                                               : (row_group){at.row + 1, 0};
}

/* Finds the timelines from `at` on, and says how many. */
PT_INLINE pontis_error *find_timelines(hop *h, row_group at, pt_timeline *timelines, size_t *count) {
    const pt_request *request = h->request;
    const pt_schema *schema = &h->shard->manifest->schema;
    const pt_row_filter first_filter = pt_request_filter(request, schema, request->groups);
    pt_buffer *runs = &h->reply->scratch[2], *hidden = &h->reply->scratch[3];
    runs->size = hidden->size = 0;
    pontis_error *err = pt_buffer_reserve(runs, 1, sizeof(pt_span));
    if (!err) err = pt_buffer_reserve(hidden, 1, sizeof(pt_span));
    size_t found = 0;
    for (; !err && found < PT_TIMELINES_AT_ONCE && at.row < request->rows; at = next_group(request, at)) {
        const pt_edge_group *group = &request->groups[at.group];
        if (!at.group && at.row + TIMELINES_AHEAD < request->rows) fetch_offsets(h, at.row + TIMELINES_AHEAD);
        pt_row_filter filter = at.group ? pt_request_filter(request, schema, group) : first_filter;
        uint32_t type = 0;
        if (!pt_request_filter_row(request, at.row, group, &type, &filter)) filter.row_sets = 0;
        err = pt_timeline_begin(h->adjacencies[at.row % IN_FLIGHT], node_of(h, at.row), &filter, runs, hidden,
                                &timelines[found++]);
    }
    if (!err) pt_timelines_cut(timelines, found, runs->data, hidden->data);
    for (size_t t = 0; !err && request->groups->fanout && t < found; t++)
        if (timelines[t].slots.size && (h->choice == PT_TAKE_LATEST || timelines[t].slots.size <= SHORT_ROW))
            pt_packed_prefetch(timelines[t].adjacency->by_time.neighbors, timelines[t].slots.spans->end - 1);
    *count = found;
    return err;
}

/* Appends the slots of a timeline's chosen edges to the reply, and starts fetching their neighbours. */
PT_INLINE pontis_error *pick_slots(hop *h, const pt_timeline *timeline, uint64_t fanout, pt_random *random) {
    size_t count = 0;
    pontis_error *err = make_room(h, pt_timeline_degree(timeline), fanout, &count);
    if (err || !count) return err;
    uint64_t *out = (uint64_t *)h->reply->arrays[PT_ARRAY_NODES].data + h->items;
    pt_buffer *scratch = h->reply->scratch;
    const bool replace = h->request->replace;
    if (h->choice == PT_TAKE_LATEST && timeline->slots.span_count == 1 && !timeline->hidden.size) {
        const uint64_t last = timeline->slots.spans->end - 1;
        for (size_t i = 0; i < count; i++) out[i] = last - i;
        pt_packed_prefetch(timeline->adjacency->by_time.neighbors, last + 1 - count);
    } else if (h->choice == PT_TAKE_LATEST) {
        err = pt_timeline_latest(timeline, &count, scratch, out);
    } else if (timeline->hidden.size && h->choice == PT_DRAW_UNIFORM &&
               pt_timeline_can_draw(timeline, count, replace)) {
        err = pt_timeline_draw(random, timeline, &count, replace, scratch, out);
    } else {
        pt_row slots = timeline->slots;
        if (timeline->hidden.size) err = pt_timeline_visible(timeline, scratch, &slots);
        count = replace ? count * (slots.size > 0)
                        : PT_MIN(count, slots.size); /* a forged order may show fewer */
        if (!err) err = choose(h, &timeline->adjacency->by_time.weights, &slots, random, &count, out);
        for (size_t i = 0; !err && i < count; i++) {
            out[i] = pt_row_position(&slots, out[i]);
            if (i < PREFETCHED_PICKS) pt_packed_prefetch(timeline->adjacency->by_time.neighbors, out[i]);
        }
    }
    h->items += count;
    return err;
}

/* Turns the slots in items [begin, end) of the reply into neighbours, with their details. */
PT_INLINE void read_slots(const hop *h, const pt_out_edges *adjacency, uint64_t begin, uint64_t end) {
    const pt_timed_edges *order = &adjacency->by_time;
    const pt_packed neighbors = order->neighbors;
    uint64_t *nodes = h->reply->arrays[PT_ARRAY_NODES].data;
    if (h->request->details) {
        uint64_t *edges = pt_reply_array(h->reply, PT_ARRAY_EDGES);
        uint32_t *types = pt_reply_array(h->reply, PT_ARRAY_TYPES);
        float *weights = pt_reply_array(h->reply, PT_ARRAY_WEIGHTS);
        int64_t *times = pt_reply_array(h->reply, PT_ARRAY_TIMES);
        for (uint64_t i = begin; i < end; i++) {
            if (edges) edges[i] = adjacency->first_edge + pt_packed_at(order->positions, nodes[i]);
            if (types) types[i] = adjacency->types ? adjacency->types[nodes[i]] : 0; /* the run's */
            if (weights)
                weights[i] = pt_has_weights(&order->weights) ? pt_tree_weight(&order->weights, nodes[i]) : 1;
            if (times) times[i] = order->times[nodes[i]];
        }
    }
    for (uint64_t i = begin; i < end; i++) nodes[i] = pt_packed_at(neighbors, nodes[i]);
}

PT_INLINE pontis_error *run_timelines(const pt_shard *shard, const pt_request *original, uint64_t enough,
                                      pt_reply *reply, pt_choice choice) {
    const pt_request request = *original;
    hop h = {.shard = shard, .request = &request, .reply = reply, .choice = choice};
    uint64_t *offsets = pt_reply_offsets(reply), *degrees = pt_reply_array(reply, PT_ARRAY_DEGREES);
    for (size_t row = 0; row < PT_MIN(request.rows, TIMELINES_AHEAD); row++) fetch_offsets(&h, row);
    pt_random random = {0};
    row_group at = {0};
    while (at.row < request.rows && !h.is_cut_short) {
        pt_timeline timelines[PT_TIMELINES_AT_ONCE];
        uint64_t bounds[PT_TIMELINES_AT_ONCE + 1]; /* of their items */
        bounds[0] = h.items;
        size_t count = 0, done = 0;
        pontis_error *err = find_timelines(&h, at, timelines, &count);
        for (; !err && done < count; at = next_group(&request, at)) {
            h.is_cut_short = (!at.group && h.items >= enough) ||
                             (request.budget && (at.row || at.group) && pt_budget_check(request.budget));
            if (h.is_cut_short) break;
            if (!at.group) random = pt_random_stream(request.seed, pt_request_position(&request, at.row));
            if (timelines[done].has_start &&
                (err = pt_timeline_keep_since(&timelines[done], &reply->scratch[4])))
                break;
            degrees[at.row] = (at.group ? degrees[at.row] : 0) + pt_timeline_degree(&timelines[done]);
            err = pick_slots(&h, &timelines[done], request.groups[at.group].fanout, &random);
            offsets[at.row + 1] = bounds[++done] = h.items;
        }
        if (err) return err;
        for (size_t t = 0; t < done; t++) read_slots(&h, timelines[t].adjacency, bounds[t], bounds[t + 1]);
    }
    reply->rows = at.row;
    return NULL;
}

PT_VECTORIZED static pontis_error *neighbors(const pt_shard *shard, const pt_request *request,
                                             uint64_t enough, pt_reply *reply) {
    const pt_schema *schema = &shard->manifest->schema;
    pt_row_filter filter = pt_request_filter(request, schema, request->groups);
    filter.masks = NULL;
    const bool whole_rows = request->group_count == 1 && pt_filter_is_plain(&filter) &&
                            !request->arguments[PT_ARG_CUTOFFS] && !request->arguments[PT_ARG_OTHERS] &&
                            !request->arguments[PT_ARG_TYPES],
               plain = whole_rows && !request->masks;
    pt_choice choice = request->choice;
    if (choice == PT_DRAW_BY_WEIGHT && !schema->weighted[PT_EDGES]) choice = PT_DRAW_UNIFORM;
    const uint64_t fanout = request->groups->fanout;
    const bool fits_lanes = whole_rows && !request->replace && fanout <= PT_MAX_LANE_PICKS,
               is_uniform = choice == PT_DRAW_UNIFORM || !fanout;
    if (shard->snapshot.changes)
        return plain && fits_lanes && is_uniform
                   ? pt_changed_lanes(shard, request, enough, reply)
                   : pt_changed_neighbors(shard, request, choice, enough, reply);
    if (request->masks && fits_lanes && is_uniform) return pt_masked_lanes(shard, request, enough, reply);
    const bool draws_by_time =
        (request->arguments[PT_ARG_CUTOFFS] || request->has_start) && choice < PT_TAKE_STORED;
    if (!request->arguments[PT_ARG_OTHERS] && !request->masks && (draws_by_time || choice == PT_TAKE_LATEST))
        return choice == PT_TAKE_LATEST ? run_timelines(shard, request, enough, reply, PT_TAKE_LATEST)
                                        : run_timelines(shard, request, enough, reply, choice);
    const bool in_lanes = plain && fits_lanes && fanout && request->rows >= PT_PICK_LANES / 4;
    if (in_lanes && choice == PT_DRAW_UNIFORM)
        return run_pipeline(shard, request, enough, reply, PT_DRAW_UNIFORM, true, true);
    if (in_lanes && choice == PT_DRAW_BY_WEIGHT)
        return run_pipeline(shard, request, enough, reply, PT_DRAW_BY_WEIGHT, true, true);
    return run_pipeline(shard, request, enough, reply, choice, plain, false);
}

const pt_query pt_neighbors_query = {.method = "Neighbors",
                                     .keys = PT_KEYS_ARE_NODES,
                                     .seeded = true,
                                     .follows_edges = true,
                                     .shape = shape_of_neighbors,
                                     .run = neighbors};
