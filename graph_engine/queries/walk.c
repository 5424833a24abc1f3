/* Carries walks on for as long as they stay in this shard.
 *
 * One walk is a chain of cache misses, so a batch of them moves in step, each in its slot: every walker
 * proposes, then every walker decides, and what each will read next is fetched while the others take their
 * turn. */
#include "sampler/walk.h"

#include "graph_engine/queries/query.h"
#include "sampler/pick.h"

#define MAX_SLOTS 128
#define PLAIN_SLOTS 64 /* each step is shorter, and more of them only crowd the TLB */
#define READ_ONCE 1
#define PATH_ROOM ((size_t)1 << 16) /* nodes, for all slots together, unless one walk alone is longer */

_Static_assert(sizeof(pt_walker) == PT_WALKER_WORDS * sizeof(uint64_t), "a walker travels as words");

typedef struct {
    pt_walker walker;
    pt_random stream;
    uint64_t start;
    const pt_out_edges *adjacency; /* of the node that it needs */
    uint64_t position, span;       /* of its proposal, or of what is left to search */
    uint64_t *path_end;
    bool goes_back;
} slot;

typedef struct {
    size_t count;
    slot *slots[MAX_SLOTS];
} queue;

typedef struct {
    const pt_shard *shard;
    const pt_request *request;
    pt_buffer *scratch;
    bool whole_rows, weighted, second_order;
    pt_walk_bias biases[2]; /* for plain trials, and later ones */
    queue proposing, deciding, checking;
    slot slots[MAX_SLOTS];
} batch;

static bool is_sound(const pt_walker *walker, const pt_request *request, uint64_t total) {
    const bool has_previous = walker->previous < total;
    return walker->current < total && (has_previous || walker->previous == PT_NO_NODE) &&
           walker->step < request->walk_length && walker->leg < request->group_count &&
           walker->trial < PT_MAX_TRIALS &&
           (walker->stage == PT_WALK_PROPOSING ||
            (walker->stage == PT_WALK_CHECKING && has_previous && walker->candidate < total));
}

static pontis_error *shape_of_walks(const pt_manifest *manifest, const pt_request *request, pt_shape *out) {
    if (request->walk_length > PT_MAX_WALK)
        return PT_ERROR(PT_ELIMIT, "a walk may have at most %d steps", PT_MAX_WALK);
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
PT_INLINE void enqueue(batch *b, slot *s) {
    if (s->walker.stage >= PT_WALK_STALLED) return;
    const uint64_t node = pt_walker_needs(&s->walker);
    const pt_partition *part = pt_shard_partition(b->shard, PT_NODES, node);
    if (!pt_partition_is_loaded(part)) return;
    s->adjacency = &part->adjacency;
    __builtin_prefetch(pt_index_address(s->adjacency->offsets, node - s->adjacency->first_node));
    queue *next = s->walker.stage == PT_WALK_CHECKING ? &b->checking : &b->proposing;
    next->slots[next->count++] = s;
}

PT_INLINE void move(const batch *b, slot *s, uint64_t node) {
    pt_walker_move(&s->walker, node, b->request->walk_length);
    if (++s->walker.leg == b->request->group_count) s->walker.leg = 0;
    *s->path_end++ = node;
}

static pontis_error *select_row(const batch *b, const slot *s, const uint64_t *target, pt_row *out) {
    pt_row_filter filter =
        pt_request_filter(b->request, &b->shard->manifest->schema, &b->request->groups[s->walker.leg]);
    filter.target = target;
    return pt_row_select(s->adjacency, pt_walker_needs(&s->walker) - s->adjacency->first_node, &filter,
                         b->scratch, out);
}

PT_INLINE const pt_walk_bias *bias_of(const batch *b, const slot *s) {
    return &b->biases[s->walker.trial >= PT_PLAIN_TRIALS];
}

static pontis_error *weigh_edges(const batch *b, const slot *s, const uint64_t *target, double *out) {
    pt_row row = {0};
    pontis_error *err = select_row(b, s, target, &row);
    *out = b->weighted ? pt_row_weight(&row, &s->adjacency->weights) : (double)row.size;
    return err;
}

/* Whether this trial falls on the excess of the edges back, which is accepted outright. */
static pontis_error *draw_excess(const batch *b, const slot *s, bool *drawn) {
    double back = 0, all = 0;
    pontis_error *err = weigh_edges(b, s, &s->walker.previous, &back);
    if (!err && back > 0) err = weigh_edges(b, s, NULL, &all);
    const double excess = back * bias_of(b, s)->excess;
    *drawn = pt_walker_unit(s->stream, &s->walker, PT_FOR_EXCESS) * (excess + all) < excess;
    return err;
}

static pontis_error *propose(batch *b) {
    const size_t count = b->proposing.count;
    size_t proposed = 0;
    for (size_t i = 0; i < count; i++) {
        slot *s = b->proposing.slots[i];
        const pt_out_edges *adjacency = s->adjacency;
        const uint64_t node = s->walker.current - adjacency->first_node;
        s->goes_back = false;
        pontis_error *err = bias_of(b, s)->excess > 0 ? draw_excess(b, s, &s->goes_back) : NULL;
        pt_span span;
        pt_row row = pt_whole_row(adjacency, node, &span);
        if (b->weighted) row.heaviest = adjacency->heaviest[node];
        if (!err && !b->whole_rows) err = select_row(b, s, NULL, &row);
        if (err) return err;
        pt_random random = pt_walker_random(s->stream, &s->walker, PT_FOR_PROPOSAL);
        uint64_t index = 0;
        if (b->weighted)
            row.size *= pt_pick_weighted(&random, &row, &adjacency->weights, 1, &index);
        else
            index = pt_random_below(&random, row.size);
        if (!row.size) {
            s->walker.stage = PT_WALK_DONE;
            continue;
        }
        s->position = pt_row_position(&row, index);
        __builtin_prefetch(pt_index_address(adjacency->neighbors, s->position));
        b->deciding.slots[proposed++] = s;
    }
    b->proposing.count = 0;
    b->deciding.count = proposed;
    return NULL;
}

PT_INLINE void accept_or_reject(const batch *b, slot *s, bool accepted) {
    if (accepted)
        move(b, s, s->walker.candidate);
    else
        pt_walker_reject(&s->walker);
}

PT_INLINE void weigh_candidate(const batch *b, slot *s) {
    pt_walker *walker = &s->walker;
    const double restart = b->request->walk_restart;
    if (restart > 0 && !walker->trial && pt_walker_unit(s->stream, walker, PT_FOR_RESTART) < restart) {
        move(b, s, s->start);
        walker->previous = PT_NO_NODE;
        walker->leg = 0;
    } else if (s->goes_back) {
        move(b, s, walker->previous);
    } else if (!b->second_order || walker->previous == PT_NO_NODE) {
        move(b, s, walker->candidate);
    } else {
        const double draw = pt_walker_unit(s->stream, walker, PT_FOR_ACCEPTANCE);
        if (walker->candidate == walker->previous)
            accept_or_reject(b, s, draw < bias_of(b, s)->back);
        else if ((draw < bias_of(b, s)->linked) == (draw < bias_of(b, s)->away))
            accept_or_reject(b, s, draw < bias_of(b, s)->away);
        else
            walker->stage = PT_WALK_CHECKING;
    }
}

static void decide(batch *b) {
    const size_t count = b->deciding.count;
    for (size_t i = 0; i < count; i++) {
        slot *s = b->deciding.slots[i];
        s->walker.candidate = pt_index_at(s->adjacency->neighbors, s->position);
        weigh_candidate(b, s);
        enqueue(b, s);
    }
}

/* Binary searches of whole rows of one type, a level at a time for all. Each ends with a span of 1 where the
 * candidate would be, or of 0 in an empty row. */
static void search_rows(const queue *checking) {
    queue searching = {0};
    for (size_t i = 0; i < checking->count; i++) {
        slot *s = checking->slots[i];
        pt_span span;
        s->span = pt_whole_row(s->adjacency, s->walker.previous - s->adjacency->first_node, &span).size;
        s->position = span.begin;
        __builtin_prefetch(pt_index_address(s->adjacency->neighbors, s->position + s->span / 2));
        searching.slots[searching.count] = s;
        searching.count += s->span > 1;
    }
    while (searching.count) {
        size_t left = 0;
        for (size_t i = 0; i < searching.count; i++) {
            slot *s = searching.slots[i];
            const uint64_t half = s->span / 2;
            s->position += half & -(uint64_t)(pt_index_at(s->adjacency->neighbors, s->position + half) <=
                                              s->walker.candidate);
            s->span -= half;
            __builtin_prefetch(pt_index_address(s->adjacency->neighbors, s->position + s->span / 2));
            searching.slots[left] = s;
            left += s->span > 1;
        }
        searching.count = left;
    }
}

static pontis_error *check(batch *b) {
    const bool sorted = b->whole_rows && b->shard->manifest->schema.type_count[PT_EDGES] == 1;
    const size_t count = b->checking.count;
    if (sorted) search_rows(&b->checking);
    b->checking.count = 0;
    for (size_t i = 0; i < count; i++) {
        slot *s = b->checking.slots[i];
        pt_row edges = {0};
        pontis_error *err = sorted ? NULL : select_row(b, s, &s->walker.candidate, &edges);
        if (err) return err;
        const bool linked =
            sorted ? s->span && pt_index_at(s->adjacency->neighbors, s->position) == s->walker.candidate
                   : edges.size > 0;
        accept_or_reject(b, s,
                         pt_walker_unit(s->stream, &s->walker, PT_FOR_ACCEPTANCE) <
                             (linked ? bias_of(b, s)->linked : bias_of(b, s)->away));
        enqueue(b, s);
    }
    return NULL;
}

/* Every round advances every walker, by at most a step, and the client carries on those that are left
 * unfinished. */
static pontis_error *run_batch(batch *b) {
    pontis_error *err = NULL;
    for (uint64_t round = 0; !err && (b->proposing.count || b->checking.count); round++) {
        if (round && (round == b->request->most_steps || pt_budget_check(b->request->budget))) break;
        err = propose(b);
        if (!err) decide(b);
        if (!err) err = check(b);
    }
    b->proposing.count = b->checking.count = 0; /* the next walks take over their slots */
    return err;
}

/* What a plain uniform walk needs of its slot. */
typedef struct {
    const void *wanted; /* its row's offsets, then its neighbour */
    const pt_out_edges *adjacency;
    pt_random random;
    uint64_t *path_end, *path_limit;
    slot *slot;
} plain_walk;

/* Brings the slot up to date, and gives the walk's place to the last one. */
static plain_walk *retire(plain_walk *w, const plain_walk *last, uint32_t length, bool dead_end) {
    pt_walker *walker = &w->slot->walker;
    const uint32_t steps = (uint32_t)(w->path_end - w->slot->path_end);
    if (steps > 1) {
        walker->current = w->path_end[-2];
        walker->step += steps - 1;
    }
    if (steps) pt_walker_move(walker, w->path_end[-1], length);
    w->slot->path_end = w->path_end;
    if (dead_end) walker->stage = PT_WALK_DONE;
    *w = *last;
    return w;
}

/* Each returns false when the walk leaves the batch. */
PT_INLINE bool pick_edge(plain_walk *w, uint64_t per_step) {
    const pt_index row = {w->wanted, w->adjacency->offsets.wide};
    const uint64_t begin = pt_index_at(row, 0), degree = pt_index_at(row, 1) - begin;
    pt_random random = w->random;
    w->random.counter += per_step;
    w->wanted = pt_index_address(w->adjacency->neighbors, begin + pt_random_below(&random, degree));
    __builtin_prefetch(w->wanted, 0, READ_ONCE);
    return __builtin_expect(degree > 0, 1);
}

PT_INLINE bool follow_edge(plain_walk *w, const pt_handle_map *map, const pt_partition *partitions) {
    const uint64_t node = pt_index_at((pt_index){w->wanted, w->adjacency->neighbors.wide}, 0);
    const pt_partition *part = &partitions[pt_partition_of(map, node)];
    *w->path_end++ = node;
    if (__builtin_expect(w->path_end == w->path_limit || !pt_partition_is_loaded(part), 0)) return false;
    w->adjacency = &part->adjacency;
    w->wanted = pt_index_address(part->adjacency.offsets, node - part->adjacency.first_node);
    __builtin_prefetch(w->wanted, 0, READ_ONCE);
    return true;
}

/* The same steps as run_batch() takes, for plain uniform walks. A prefetch holds its place in the CPU's
 * window until its page is found, so the fewer instructions lie between two, the more of them overlap. */
static void run_plain_batch(batch *b) {
    const pt_handle_map map = b->shard->manifest->maps[PT_NODES];
    const pt_partition *partitions = b->shard->partitions;
    const uint32_t length = b->request->walk_length;
    const uint64_t per_step =
        pt_walker_random((pt_random){0}, &(pt_walker){.step = 1}, PT_FOR_PROPOSAL).counter;
    plain_walk walks[MAX_SLOTS], *end = walks;
    for (size_t i = 0; i < b->proposing.count; i++) {
        slot *s = b->proposing.slots[i];
        *end++ = (plain_walk){
            .wanted = pt_index_address(s->adjacency->offsets, s->walker.current - s->adjacency->first_node),
            .adjacency = s->adjacency,
            .random = pt_walker_random(s->stream, &s->walker, PT_FOR_PROPOSAL),
            .path_end = s->path_end,
            .path_limit = s->path_end + (length - s->walker.step),
            .slot = s};
    }
    b->proposing.count = 0;
    while (end > walks) {
        for (plain_walk *w = walks; w < end;)
            w = pick_edge(w, per_step) ? w + 1 : retire(w, --end, length, true);
        for (plain_walk *w = walks; w < end;)
            w = follow_edge(w, &map, partitions) ? w + 1 : retire(w, --end, length, false);
    }
}

static void start_slot(batch *b, size_t row, uint64_t *path, slot *s) {
    const pt_request *request = b->request;
    const pt_walker *walkers = (const pt_walker *)request->arguments[PT_ARG_WALKERS];
    *s = (slot){.stream = pt_random_stream(request->seed, pt_request_position(request, row)),
                .start = request->arguments[PT_ARG_OTHERS][row],
                .path_end = path};
    if (walkers) {
        s->walker = walkers[row];
    } else {
        s->walker = (pt_walker){.current = s->start,
                                .previous = PT_NO_NODE,
                                .stage = request->walk_length ? PT_WALK_PROPOSING : PT_WALK_DONE};
        *s->path_end++ = s->start;
    }
    enqueue(b, s);
}

/* Each walks into room for its whole length, at the end of the reply. Then the gaps are closed. */
static pontis_error *add_walks(batch *b, size_t count, bool plain, pt_reply *reply) {
    const size_t room = b->request->walk_length + 1;
    uint64_t *nodes = pt_reply_array(reply, PT_ARRAY_NODES), *paths = nodes + pt_reply_items(reply);
    uint64_t *offsets = pt_reply_offsets(reply);
    pt_walker *walkers = pt_reply_array(reply, PT_ARRAY_WALKERS);
    slot *slots = b->slots;
    for (size_t i = 0; i < count; i++) start_slot(b, reply->rows + i, paths + i * room, &slots[i]);
    if (plain) run_plain_batch(b);
    pontis_error *err = run_batch(b);
    for (size_t i = 0; !err && i < count; i++, reply->rows++) {
        const uint64_t *path = paths + i * room, length = (uint64_t)(slots[i].path_end - path);
        if (nodes + offsets[reply->rows] != path)
            memmove(nodes + offsets[reply->rows], path, length * sizeof *path);
        offsets[reply->rows + 1] = offsets[reply->rows] + length;
        walkers[reply->rows] = slots[i].walker;
    }
    return err;
}

static pontis_error *walk(const pt_shard *shard, const pt_request *request, uint64_t enough,
                          pt_reply *reply) {
    const pt_schema *schema = &shard->manifest->schema;
    const pt_row_filter filter = pt_request_filter(request, schema, request->groups);
    batch b = {.shard = shard,
               .request = request,
               .scratch = &reply->scratch[0],
               .whole_rows = request->group_count == 1 && pt_filter_is_plain(&filter),
               .weighted = request->choice == PT_DRAW_BY_WEIGHT && schema->weighted[PT_EDGES],
               .second_order = request->walk_p != 1 || request->walk_q != 1,
               .biases = {pt_walk_bias_of(request->walk_p, request->walk_q, false),
                          pt_walk_bias_of(request->walk_p, request->walk_q, true)}};
    const bool plain = b.whole_rows && !b.weighted && !b.second_order && !(request->walk_restart > 0);
    const size_t room = request->walk_length + 1,
                 slot_count = PT_MIN(pt_ceil_div(PATH_ROOM, room), plain ? PLAIN_SLOTS : MAX_SLOTS);
    pontis_error *err = NULL;
    while (!err && reply->rows < request->rows && pt_reply_items(reply) < enough) {
        if (reply->rows && pt_budget_check(request->budget)) break;
        const size_t count = PT_MIN(slot_count, request->rows - reply->rows);
        err = pt_reply_reserve(reply, pt_reply_items(reply) + count * room);
        if (!err) err = add_walks(&b, count, plain, reply);
    }
    return err;
}

const pt_query pt_walk_query = {.method = "Walk",
                                .keys = PT_KEYS_ARE_NODES,
                                .needs = PT_BIT(PT_ARG_OTHERS),
                                .seeded = true,
                                .shape = shape_of_walks,
                                .run = walk};
