/* Walks. A shard carries each walk on while it can; here they are handed from shard to shard until all are
 * done. Embedded, the first round finishes them. Chunks of walks run side by side on the graph's threads. */
#include "sampler/walk.h"

#include "client/queries/conditions.h"
#include "client/queries/result.h"

#define EMBEDDED_CHUNK 512 /* its paths stay in the cache */
#define REMOTE_CHUNK 32768 /* a round trip for every step or two, so many at once */
#define STALLED_AT_ONCE 64
#define STALLED_EDGES (1 << 20) /* each brings two whole rows: fewer at once where those are long */

/* One thread's scratch. */
typedef struct {
    pt_router router;
    pt_reply reply, rows;
    pontis_error *err;

    /* The walkers of the round under way, as the arguments of its request. */
    size_t count;
    uint64_t *keys, *starts, *positions;
    pt_walker *walkers;
} walk_lane;

/* Each walk has room for its whole length in `paths`, until the gaps are closed. */
typedef struct {
    const pontis_graph *graph;
    pt_request request;
    size_t chunk, room;
    uint64_t *paths, *lengths;
    walk_lane *lane_states;
} walks;

static pontis_error *extend_path(const walks *all, uint64_t position, const uint64_t *nodes, uint64_t count) {
    const size_t row = position - all->request.first_position;
    if (count > all->room - all->lengths[row]) return PT_ERROR(PT_EDATA, "a server made a walk too long");
    memcpy(all->paths + row * all->room + all->lengths[row], nodes, count * sizeof *nodes);
    all->lengths[row] += count;
    return NULL;
}

/* Asks for up to `fanout` edges of each walker's current node, and then of its previous one. */
static pontis_error *fetch_rows(const walks *all, walk_lane *own, const size_t *stalled, size_t count,
                                uint64_t fanout) {
    uint64_t ends[2 * STALLED_AT_ONCE];
    for (size_t i = 0; i < count; i++) {
        ends[2 * i] = own->walkers[stalled[i]].current;
        ends[2 * i + 1] = own->walkers[stalled[i]].previous;
    }
    pt_request request = all->request;
    const pt_edge_group group = {
        .fanout = fanout, .type_count = request.groups->type_count, .types = request.groups->types};
    request.query = &pt_neighbors_query;
    request.groups = &group;
    request.rows = 2 * count;
    request.arguments[PT_ARG_KEYS] = ends;
    request.arguments[PT_ARG_OTHERS] = NULL;
    request.details = request.choice == PT_DRAW_BY_WEIGHT ? PT_BIT(PT_ARRAY_WEIGHTS) : 0;
    request.choice = PT_TAKE_STORED;
    return pt_route(all->graph, &own->router, &request, &own->rows);
}

static pontis_error *step_exactly(const walks *all, walk_lane *own, const size_t *stalled, size_t count) {
    const pt_request request = all->request;
    pontis_error *err = fetch_rows(all, own, stalled, count, PT_ALL);
    uint64_t *nodes = pt_reply_array(&own->rows, PT_ARRAY_NODES);
    const float *weights = pt_reply_array(&own->rows, PT_ARRAY_WEIGHTS);
    for (size_t i = 0; !err && i < count; i++) {
        pt_walker *walker = &own->walkers[stalled[i]];
        const uint64_t position = own->positions[stalled[i]], *at = pt_reply_offsets(&own->rows) + 2 * i;
        const uint64_t next =
            pt_walk_exact_step(walker, pt_random_stream(request.seed, position),
                               pt_walk_bias_of(request.walk_p, request.walk_q, false), nodes + at[0],
                               weights ? weights + at[0] : NULL, at[1] - at[0], nodes + at[1], at[2] - at[1]);
        if (next == PT_NO_NODE) return PT_ERROR(PT_EDATA, "a server stalled a walk at a dead end");
        pt_walker_move(walker, next, request.walk_length);
        err = extend_path(all, position, &next, 1);
    }
    return err;
}

/* A node2vec walker stalls when rejection sampling has failed too often. Its step is then drawn exactly, from
 * the whole rows of its current and previous nodes. Their degrees bound how many are fetched at once. */
static pontis_error *step_stalled(const walks *all, walk_lane *own, const size_t *stalled, size_t count) {
    uint64_t edges[STALLED_AT_ONCE];
    pontis_error *err = fetch_rows(all, own, stalled, count, 0);
    const uint64_t *degrees = pt_reply_array(&own->rows, PT_ARRAY_DEGREES);
    for (size_t i = 0; !err && i < count; i++) edges[i] = degrees[2 * i] + degrees[2 * i + 1];
    for (size_t first = 0, end = 0; !err && first < count; first = end) {
        uint64_t sum = edges[end++];
        while (end < count && sum + edges[end] <= STALLED_EDGES) sum += edges[end++];
        err = step_exactly(all, own, stalled + first, end - first);
    }
    return err;
}

static uint64_t progress_of(const pt_walker *walker) {
    return (uint64_t)walker->step << 16 | (uint64_t)walker->trial << 8 | walker->stage;
}

/* Takes in a round's reply, and leaves in the round those walkers that are not done. */
static pontis_error *end_round(const walks *all, walk_lane *own) {
    const pt_walker *after = pt_reply_array(&own->reply, PT_ARRAY_WALKERS);
    const uint64_t *nodes = pt_reply_array(&own->reply, PT_ARRAY_NODES),
                   *offsets = pt_reply_offsets(&own->reply);
    size_t stalled[STALLED_AT_ONCE], stalled_count = 0, left = 0;
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < own->count; i++) {
        if (progress_of(&after[i]) <= progress_of(&own->walkers[i]))
            return PT_ERROR(PT_EDATA, "a server did not advance a walk");
        own->walkers[i] = after[i];
        err = extend_path(all, own->positions[i], nodes + offsets[i], offsets[i + 1] - offsets[i]);
        if (after[i].stage == PT_WALK_STALLED) stalled[stalled_count++] = i;
        if (err || !stalled_count || (stalled_count < STALLED_AT_ONCE && i + 1 < own->count)) continue;
        err = step_stalled(all, own, stalled, stalled_count);
        stalled_count = 0;
    }
    for (size_t i = 0; i < own->count; i++) {
        if (own->walkers[i].stage == PT_WALK_DONE) continue;
        own->keys[left] = pt_walker_needs(&own->walkers[i]);
        own->starts[left] = own->starts[i];
        own->positions[left] = own->positions[i];
        own->walkers[left++] = own->walkers[i];
    }
    own->count = left;
    return err;
}

static pontis_error *walk_chunk(const walks *all, walk_lane *own, size_t first) {
    pt_request request =
        pt_request_slice(&all->request, first, PT_MIN(all->chunk, all->request.rows - first));
    own->count = request.rows;
    pt_bulk_populate(all->paths + first * all->room, request.rows * all->room * sizeof *all->paths);
    for (size_t i = 0; i < own->count; i++) {
        own->starts[i] = request.arguments[PT_ARG_KEYS][i];
        own->positions[i] = request.first_position + i;
        own->walkers[i] = (pt_walker){0};
        all->lengths[first + i] = 0;
    }
    pontis_error *err = NULL;
    while (!err && own->count) {
        err = pt_route(all->graph, &own->router, &request, &own->reply);
        if (!err) err = end_round(all, own);
        request.rows = own->count;
        request.arguments[PT_ARG_KEYS] = own->keys;
        request.arguments[PT_ARG_OTHERS] = own->starts;
        request.arguments[PT_ARG_POSITIONS] = own->positions;
        request.arguments[PT_ARG_WALKERS] = (const uint64_t *)own->walkers;
    }
    return err;
}

static void run_chunk(void *context, size_t index, size_t lane) {
    const walks *all = context;
    walk_lane *own = &all->lane_states[lane];
    if (!own->err) own->err = walk_chunk(all, own, index * all->chunk);
}

static pontis_error *make_lane(walk_lane *own, size_t capacity, pt_arena *memory) {
    own->keys = pt_arena_alloc(memory, capacity, sizeof *own->keys);
    own->starts = pt_arena_alloc(memory, capacity, sizeof *own->starts);
    own->positions = pt_arena_alloc(memory, capacity, sizeof *own->positions);
    own->walkers = pt_arena_alloc(memory, capacity, sizeof *own->walkers);
    return own->keys && own->starts && own->positions && own->walkers ? NULL : pt_out_of_memory();
}

static pontis_error *run_chunks(walks *all, pt_arena *memory) {
    const size_t lanes = pt_pool_threads(all->graph->pool);
    all->lane_states = pt_arena_alloc(memory, lanes, sizeof *all->lane_states);
    if (!all->lane_states) return pt_out_of_memory();
    const size_t chunks = pt_ceil_div(all->request.rows, all->chunk);
    pontis_error *err = NULL;
    for (size_t lane = 0; !err && lane < PT_MIN(lanes, chunks); lane++)
        err = make_lane(&all->lane_states[lane], all->chunk, memory);
    if (!err) pt_parallel_for(all->graph->pool, chunks, run_chunk, all);
    for (walk_lane *own = all->lane_states; own < all->lane_states + lanes; own++) {
        err = pt_error_first(err, own->err);
        pt_router_free(&own->router);
        pt_reply_free(&own->reply);
        pt_reply_free(&own->rows);
    }
    return err;
}

static pontis_error *walk_all(const pontis_graph *graph, const pt_request *request, pontis_result *result) {
    pt_reply *reply = &result->reply;
    walks all = {.graph = graph, .request = *request, .room = request->walk_length + 1};
    all.chunk = PT_MIN(graph->local ? EMBEDDED_CHUNK : REMOTE_CHUNK, PT_MAX(request->rows, 1));
    pontis_error *err = pt_request_check(graph->manifest, request, &(pt_shape){0});
    if (!err)
        err = pt_reply_begin_fixed(reply, (pt_shape){.arrays = PT_BIT(PT_ARRAY_NODES), .row_items = all.room},
                                   request->rows);
    if (err) return err;
    uint64_t *offsets = pt_reply_offsets(reply);
    all.paths = pt_reply_array(reply, PT_ARRAY_NODES);
    all.lengths = offsets + 1;
    pt_bulk_use_small_pages(all.paths, request->rows * all.room * sizeof *all.paths);
    err = run_chunks(&all, &result->memory);
    for (size_t row = 0; !err && row < request->rows; row++) {
        if (offsets[row] != row * all.room)
            memmove(all.paths + offsets[row], all.paths + row * all.room,
                    all.lengths[row] * sizeof *all.paths);
        offsets[row + 1] += offsets[row];
    }
    return err;
}

pontis_error *pontis_walk(pontis_graph *graph, const uint64_t *starts, size_t count, size_t length,
                          uint64_t seed, const pontis_options *options, pontis_result *result) {
    pt_request request = {0};
    pontis_error *err = pt_result_begin(
        result, graph, &options, "walk",
        "weighted metapath p q restart first_position edge_types edge_splits excluded " PT_CONDITION_OPTIONS);
    if (!err) err = pt_select_hop(graph, options, starts, count, PT_ALL, &result->memory, &request);
    if (!err && options->metapath)
        err = pt_select_metapath(&graph->manifest->schema, options, &result->memory, &request);
    if (err) return pt_result_end(result, err);
    request.query = &pt_walk_query;
    request.arguments[PT_ARG_OTHERS] = starts;
    request.seed = pt_subkey(seed, PT_MAX_HOPS); /* a stream that no hop of blocks uses */
    request.walk_length = (uint32_t)PT_MIN(length, UINT32_MAX);
    request.walk_p = options->p;
    request.walk_q = options->q;
    request.walk_restart = options->restart;
    return pt_result_end(result, walk_all(graph, &request, result));
}
