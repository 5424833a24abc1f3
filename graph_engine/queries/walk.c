/* Carries walks on for as long as they stay in this shard.
 *
 * One walk is a chain of cache misses, so a group of them moves in step: every walker proposes, then every
 * walker decides, and what each will read next is fetched while the others take their turn. */
#include "sampler/walk.h"

#include <string.h>

#include "graph_engine/queries/query.h"
#include "sampler/pick.h"

#define MAX_LANES 128
#define PLAIN_LANES 64 /* each step is shorter, and more of them only crowd the TLB */
#define READ_ONCE 1
#define PATH_ROOM ((size_t)1 << 16) /* nodes, for all lanes together, unless one walk alone is longer */

_Static_assert(sizeof(pt_walker) == PT_WALKER_WORDS * sizeof(uint64_t), "a walker travels as words");

typedef struct {
    pt_walker walker;
    pt_random stream;
    uint64_t start;
    const pt_out_edges *adjacency; /* of the node that it needs */
    uint64_t position, span;       /* of its proposal, or of what is left to search */
    uint64_t *path_end;
    bool goes_back;
} lane;

typedef struct {
    size_t count;
    lane *lanes[MAX_LANES];
} queue;

typedef struct {
    const pt_shard *shard;
    const pt_request *request;
    pt_buffer *scratch;
    bool whole_rows, weighted, second_order;
    pt_walk_bias biases[2]; /* for plain trials, and later ones */
    queue proposing, deciding, checking;
    lane lanes[MAX_LANES];
} group;

static bool is_sound(const pt_walker *walker, const pt_request *request, uint64_t total) {
    const bool has_previous = walker->previous < total;
    return walker->current < total && (has_previous || walker->previous == PT_NO_NODE) &&
           walker->step < request->walk_length && walker->leg < request->group_count &&
           walker->trial < PT_MAX_TRIALS &&
           (walker->stage == PT_WALK_PROPOSING ||
            (walker->stage == PT_WALK_CHECKING && has_previous && walker->candidate < total));
}

static pontis_error *shape_of_walks(const pt_manifest *manifest, const pt_request *request, pt_shape *out) {
    if (request->walk_length > PT_LONGEST_WALK)
        return PT_ERROR(PT_ELIMIT, "a walk may have at most %d steps", PT_LONGEST_WALK);
    if (!request->group_count || request->group_count > UINT16_MAX || request->choice > PT_DRAW_BY_WEIGHT ||
        request->arguments[PT_ARG_CUTOFFS] ||
        !(request->walk_p >= 1e-9 && request->walk_q >= 1e-9 && request->walk_restart <= 1))
        return PT_ERROR(PT_EINVAL, "Walk needs a group, p, q, a uniform or weighted draw, and no cut-offs");
    if (request->group_count > 1 && (request->walk_p != 1 || request->walk_q != 1))
        return PT_ERROR(PT_EINVAL, "p and q do not go with a metapath of several steps");
    const pt_walker *walkers = (const pt_walker *)request->arguments[PT_ARG_WALKERS];
    for (size_t row = 0; walkers && row < request->rows; row++)
        if (!is_sound(&walkers[row], request, manifest->total[PT_NODES]))
            return PT_ERROR(PT_EINVAL, "the walker at position %zu is in no state to go on", row);
    out->arrays = PT_BIT(PT_ARRAY_WALKERS) | PT_BIT(PT_ARRAY_NODES);
    out->most_items = request->walk_length + 1;
    return pt_check_handles(manifest, PT_NODES, request->arguments[PT_ARG_OTHERS], request->rows);
}

/* Queues a walker for its next stage, unless that is not this shard's. */
PT_INLINE void enqueue(group *g, lane *l) {
    if (l->walker.stage >= PT_WALK_STALLED) return;
    const uint64_t node = pt_walker_needs(&l->walker);
    const pt_partition *part = pt_shard_partition(g->shard, PT_NODES, node);
    if (!pt_partition_is_loaded(part)) return;
    l->adjacency = &part->adjacency;
    __builtin_prefetch(pt_index_address(l->adjacency->offsets, node - l->adjacency->first_node));
    queue *next = l->walker.stage == PT_WALK_CHECKING ? &g->checking : &g->proposing;
    next->lanes[next->count++] = l;
}

PT_INLINE void move(const group *g, lane *l, uint64_t node) {
    pt_walker_move(&l->walker, node, g->request->walk_length);
    if (++l->walker.leg == g->request->group_count) l->walker.leg = 0;
    *l->path_end++ = node;
}

static pontis_error *select_row(const group *g, const lane *l, const uint64_t *target, pt_row *out) {
    pt_row_filter filter =
        pt_request_filter(g->request, &g->shard->manifest->schema, &g->request->groups[l->walker.leg]);
    filter.target = target;
    return pt_row_select(l->adjacency, pt_walker_needs(&l->walker) - l->adjacency->first_node, &filter,
                         g->scratch, out);
}

PT_INLINE const pt_walk_bias *bias_of(const group *g, const lane *l) {
    return &g->biases[l->walker.trial >= PT_PLAIN_TRIALS];
}

static pontis_error *weigh_edges(const group *g, const lane *l, const uint64_t *target, double *out) {
    pt_row row = {0};
    pontis_error *err = select_row(g, l, target, &row);
    *out = g->weighted ? pt_row_weight(&row, &l->adjacency->weights) : (double)row.size;
    return err;
}

/* Whether this trial falls on the excess of the edges back, which is accepted outright. */
static pontis_error *draw_excess(const group *g, const lane *l, bool *drawn) {
    double back = 0, all = 0;
    pontis_error *err = weigh_edges(g, l, &l->walker.previous, &back);
    if (!err && back > 0) err = weigh_edges(g, l, NULL, &all);
    const double excess = back * bias_of(g, l)->excess;
    *drawn = pt_walker_unit(l->stream, &l->walker, PT_FOR_EXCESS) * (excess + all) < excess;
    return err;
}

static pontis_error *propose(group *g) {
    const size_t count = g->proposing.count;
    size_t proposed = 0;
    for (size_t i = 0; i < count; i++) {
        lane *l = g->proposing.lanes[i];
        const pt_out_edges *adjacency = l->adjacency;
        const uint64_t node = l->walker.current - adjacency->first_node;
        l->goes_back = false;
        pontis_error *err = bias_of(g, l)->excess > 0 ? draw_excess(g, l, &l->goes_back) : NULL;
        pt_span span;
        pt_row row = pt_whole_row(adjacency, node, &span);
        if (g->weighted) row.heaviest = adjacency->heaviest[node];
        if (!err && !g->whole_rows) err = select_row(g, l, NULL, &row);
        if (err) return err;
        pt_random random = pt_walker_random(l->stream, &l->walker, PT_FOR_PROPOSAL);
        uint64_t index = 0;
        if (g->weighted)
            row.size *= pt_pick_weighted(&random, &row, &adjacency->weights, 1, &index);
        else
            index = pt_random_below(&random, row.size);
        if (!row.size) {
            l->walker.stage = PT_WALK_DONE;
            continue;
        }
        l->position = pt_row_position(&row, index);
        __builtin_prefetch(pt_index_address(adjacency->neighbors, l->position));
        g->deciding.lanes[proposed++] = l;
    }
    g->proposing.count = 0;
    g->deciding.count = proposed;
    return NULL;
}

PT_INLINE void settle(const group *g, lane *l, bool accepted) {
    if (accepted)
        move(g, l, l->walker.candidate);
    else
        pt_walker_reject(&l->walker);
}

PT_INLINE void weigh_candidate(const group *g, lane *l) {
    pt_walker *walker = &l->walker;
    const double restart = g->request->walk_restart;
    if (restart > 0 && !walker->trial && pt_walker_unit(l->stream, walker, PT_FOR_RESTART) < restart) {
        move(g, l, l->start);
        walker->previous = PT_NO_NODE;
        walker->leg = 0;
    } else if (l->goes_back) {
        move(g, l, walker->previous);
    } else if (!g->second_order || walker->previous == PT_NO_NODE) {
        move(g, l, walker->candidate);
    } else {
        const double draw = pt_walker_unit(l->stream, walker, PT_FOR_ACCEPTANCE);
        if (walker->candidate == walker->previous)
            settle(g, l, draw < bias_of(g, l)->back);
        else if ((draw < bias_of(g, l)->linked) == (draw < bias_of(g, l)->away))
            settle(g, l, draw < bias_of(g, l)->away);
        else
            walker->stage = PT_WALK_CHECKING;
    }
}

static void decide(group *g) {
    const size_t count = g->deciding.count;
    for (size_t i = 0; i < count; i++) {
        lane *l = g->deciding.lanes[i];
        l->walker.candidate = pt_index_at(l->adjacency->neighbors, l->position);
        weigh_candidate(g, l);
        enqueue(g, l);
    }
}

/* Binary searches of whole rows of one type, a level at a time for all. Each ends with a span of 1 where the
 * candidate would be, or of 0 in an empty row. */
static void search_rows(const queue *checking) {
    queue searching = {0};
    for (size_t i = 0; i < checking->count; i++) {
        lane *l = checking->lanes[i];
        pt_span span;
        l->span = pt_whole_row(l->adjacency, l->walker.previous - l->adjacency->first_node, &span).size;
        l->position = span.begin;
        __builtin_prefetch(pt_index_address(l->adjacency->neighbors, l->position + l->span / 2));
        searching.lanes[searching.count] = l;
        searching.count += l->span > 1;
    }
    while (searching.count) {
        size_t left = 0;
        for (size_t i = 0; i < searching.count; i++) {
            lane *l = searching.lanes[i];
            const uint64_t half = l->span / 2;
            l->position += half & -(uint64_t)(pt_index_at(l->adjacency->neighbors, l->position + half) <=
                                              l->walker.candidate);
            l->span -= half;
            __builtin_prefetch(pt_index_address(l->adjacency->neighbors, l->position + l->span / 2));
            searching.lanes[left] = l;
            left += l->span > 1;
        }
        searching.count = left;
    }
}

static pontis_error *check(group *g) {
    const bool sorted = g->whole_rows && g->shard->manifest->schema.type_count[PT_EDGES] == 1;
    const size_t count = g->checking.count;
    if (sorted) search_rows(&g->checking);
    g->checking.count = 0;
    for (size_t i = 0; i < count; i++) {
        lane *l = g->checking.lanes[i];
        pt_row edges = {0};
        pontis_error *err = sorted ? NULL : select_row(g, l, &l->walker.candidate, &edges);
        if (err) return err;
        const bool linked =
            sorted ? l->span && pt_index_at(l->adjacency->neighbors, l->position) == l->walker.candidate
                   : edges.size > 0;
        settle(g, l,
               pt_walker_unit(l->stream, &l->walker, PT_FOR_ACCEPTANCE) <
                   (linked ? bias_of(g, l)->linked : bias_of(g, l)->away));
        enqueue(g, l);
    }
    return NULL;
}

/* Every round advances every walker, by at most a step, and the client carries on those that are left
 * unfinished. */
static pontis_error *run_group(group *g) {
    pontis_error *err = NULL;
    for (uint64_t round = 0; !err && (g->proposing.count || g->checking.count); round++) {
        if (round && (round == g->request->most_steps || pt_budget_check(g->request->budget))) break;
        err = propose(g);
        if (!err) decide(g);
        if (!err) err = check(g);
    }
    g->proposing.count = g->checking.count = 0; /* the next walks take over their lanes */
    return err;
}

/* What a plain uniform walk needs of its lane. */
typedef struct {
    const void *wanted; /* its row's offsets, then its neighbour */
    const pt_out_edges *adjacency;
    pt_random random;
    uint64_t *path_end, *path_limit;
    lane *lane;
} runner;

/* Brings the lane up to date, and gives the runner's place to the last one. */
static runner *retire(runner *r, const runner *last, uint32_t length, bool dead_end) {
    pt_walker *walker = &r->lane->walker;
    const uint32_t steps = (uint32_t)(r->path_end - r->lane->path_end);
    if (steps > 1) {
        walker->current = r->path_end[-2];
        walker->step += steps - 1;
    }
    if (steps) pt_walker_move(walker, r->path_end[-1], length);
    r->lane->path_end = r->path_end;
    if (dead_end) walker->stage = PT_WALK_DONE;
    *r = *last;
    return r;
}

/* Each returns false when the runner leaves the group. */
PT_INLINE bool pick_edge(runner *r, uint64_t per_step) {
    const pt_index row = {r->wanted, r->adjacency->offsets.wide};
    const uint64_t begin = pt_index_at(row, 0), degree = pt_index_at(row, 1) - begin;
    pt_random random = r->random;
    r->random.counter += per_step;
    r->wanted = pt_index_address(r->adjacency->neighbors, begin + pt_random_below(&random, degree));
    __builtin_prefetch(r->wanted, 0, READ_ONCE);
    return __builtin_expect(degree > 0, 1);
}

PT_INLINE bool follow_edge(runner *r, const pt_handle_map *map, const pt_partition *partitions) {
    const uint64_t node = pt_index_at((pt_index){r->wanted, r->adjacency->neighbors.wide}, 0);
    const pt_partition *part = &partitions[pt_partition_of(map, node)];
    *r->path_end++ = node;
    if (__builtin_expect(r->path_end == r->path_limit || !pt_partition_is_loaded(part), 0)) return false;
    r->adjacency = &part->adjacency;
    r->wanted = pt_index_address(part->adjacency.offsets, node - part->adjacency.first_node);
    __builtin_prefetch(r->wanted, 0, READ_ONCE);
    return true;
}

/* The same steps as run_group() takes, for plain uniform walks. A prefetch holds its place in the CPU's
 * window until its page is found, so the fewer instructions lie between two, the more of them overlap. */
static void run_plain_group(group *g) {
    const pt_handle_map map = g->shard->manifest->maps[PT_NODES];
    const pt_partition *partitions = g->shard->partitions;
    const uint32_t length = g->request->walk_length;
    const uint64_t per_step =
        pt_walker_random((pt_random){0}, &(pt_walker){.step = 1}, PT_FOR_PROPOSAL).counter;
    runner runners[MAX_LANES], *end = runners;
    for (size_t i = 0; i < g->proposing.count; i++) {
        lane *l = g->proposing.lanes[i];
        *end++ =
            (runner){pt_index_address(l->adjacency->offsets, l->walker.current - l->adjacency->first_node),
                     l->adjacency,
                     pt_walker_random(l->stream, &l->walker, PT_FOR_PROPOSAL),
                     l->path_end,
                     l->path_end + (length - l->walker.step),
                     l};
    }
    g->proposing.count = 0;
    while (end > runners) {
        for (runner *r = runners; r < end;)
            r = pick_edge(r, per_step) ? r + 1 : retire(r, --end, length, true);
        for (runner *r = runners; r < end;)
            r = follow_edge(r, &map, partitions) ? r + 1 : retire(r, --end, length, false);
    }
}

static void start_lane(group *g, size_t row, uint64_t *path, lane *l) {
    const pt_request *request = g->request;
    const pt_walker *walkers = (const pt_walker *)request->arguments[PT_ARG_WALKERS];
    *l = (lane){.stream = pt_random_stream(request->seed, pt_request_position(request, row)),
                .start = request->arguments[PT_ARG_OTHERS][row],
                .path_end = path};
    if (walkers) {
        l->walker = walkers[row];
    } else {
        l->walker = (pt_walker){.current = l->start,
                                .previous = PT_NO_NODE,
                                .stage = request->walk_length ? PT_WALK_PROPOSING : PT_WALK_DONE};
        *l->path_end++ = l->start;
    }
    enqueue(g, l);
}

/* Each walks into room for its whole length, at the end of the reply. Then the gaps are closed. */
static pontis_error *add_walks(group *g, size_t count, bool plain, pt_reply *reply) {
    const size_t room = g->request->walk_length + 1;
    uint64_t *nodes = pt_reply_array(reply, PT_ARRAY_NODES), *paths = nodes + pt_reply_items(reply);
    uint64_t *offsets = pt_reply_offsets(reply);
    pt_walker *walkers = pt_reply_array(reply, PT_ARRAY_WALKERS);
    lane *lanes = g->lanes;
    for (size_t i = 0; i < count; i++) start_lane(g, reply->rows + i, paths + i * room, &lanes[i]);
    if (plain) run_plain_group(g);
    pontis_error *err = run_group(g);
    for (size_t i = 0; !err && i < count; i++, reply->rows++) {
        const uint64_t *path = paths + i * room, length = (uint64_t)(lanes[i].path_end - path);
        if (nodes + offsets[reply->rows] != path)
            memmove(nodes + offsets[reply->rows], path, length * sizeof *path);
        offsets[reply->rows + 1] = offsets[reply->rows] + length;
        walkers[reply->rows] = lanes[i].walker;
    }
    return err;
}

static pontis_error *walk(const pt_shard *shard, const pt_request *request, uint64_t enough,
                          pt_reply *reply) {
    const pt_schema *schema = &shard->manifest->schema;
    const pt_row_filter filter = pt_request_filter(request, schema, request->groups);
    group g = {.shard = shard,
               .request = request,
               .scratch = &reply->scratch[0],
               .whole_rows = request->group_count == 1 && pt_filter_is_plain(&filter),
               .weighted = request->choice == PT_DRAW_BY_WEIGHT && schema->weighted[PT_EDGES],
               .second_order = request->walk_p != 1 || request->walk_q != 1,
               .biases = {pt_walk_bias_of(request->walk_p, request->walk_q, false),
                          pt_walk_bias_of(request->walk_p, request->walk_q, true)}};
    const bool plain = g.whole_rows && !g.weighted && !g.second_order && !(request->walk_restart > 0);
    const size_t room = request->walk_length + 1,
                 lane_count = PT_MIN(pt_ceil_div(PATH_ROOM, room), plain ? PLAIN_LANES : MAX_LANES);
    pontis_error *err = NULL;
    while (!err && reply->rows < request->rows && pt_reply_items(reply) < enough) {
        if (reply->rows && pt_budget_check(request->budget)) break;
        const size_t count = PT_MIN(lane_count, request->rows - reply->rows);
        err = pt_reply_reserve(reply, pt_reply_items(reply) + count * room);
        if (!err) err = add_walks(&g, count, plain, reply);
    }
    return err;
}

const pt_query pt_walk_query = {"Walk", PT_KEYS_ARE_NODES, PT_BIT(PT_ARG_OTHERS), true, shape_of_walks, walk};
