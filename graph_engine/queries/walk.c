/* Carries walks on for as long as they stay in this shard.
 *
 * One walk is a chain of cache misses, so a batch of them moves side by side, each in its slot. A walker
 * waits in the queue of what it does next, and what that reads is fetched while the others take their turn.
 * Whether a proposal is accepted is a toss of a coin, so it chooses the next queue without a branch. */
#include "sampler/walk.h"

#include <math.h>

#include "graph_engine/queries/changed_row.h"
#include "graph_engine/queries/query.h"
#include "sampler/pick.h"

#define MAX_SLOTS 256
#define PLAIN_SLOTS 64 /* each step is shorter, and more of them only crowd the TLB */
#define VECTOR_ITEMS 8
#define LAST_LEVELS 4               /* of a search, which lie within a cache line or two */
#define PATH_ROOM ((size_t)1 << 16) /* nodes, for all slots together, unless one walk alone is longer */

_Static_assert(sizeof(pt_walker) == PT_WALKER_WORDS * sizeof(uint64_t), "a walker travels as words");

/* Where a node's edges are. */
typedef struct {
    const pt_out_edges *adjacency; /* NULL if it is not known, or not this shard's */
    uint64_t begin, size;
} row_place;

typedef struct {
    pt_walker walker;
    pt_random stream;
    row_place current, previous; /* each is looked up once, for all trials and for the next step */
    uint64_t begin, size;        /* of what is left to search in the previous row */
    uint64_t start;
    uint64_t *path_end;
} slot;

typedef struct {
    size_t count;
    slot *slots[MAX_SLOTS + 1]; /* push_if() may write one more */
} queue;

/* What a trial will do, known before its candidate is: which kinds it accepts, or that it needs none. */
enum { IF_LINKED = 1, IF_AWAY = 2, IF_BACK = 4, GOES_BACK = 8, RESTARTS = 16, ENDS = 32 };

typedef struct {
    const pt_shard *shard;
    const pt_request *request;
    pt_buffer *scratch;
    bool whole_rows, weighted, second_order;
    pt_walk_bias biases[2]; /* for plain trials, and later ones */
    /* For each that proposes: */
    pt_random trials[MAX_SLOTS];
    uint64_t positions[MAX_SLOTS];
    uint64_t verdicts[MAX_SLOTS];
    /* Stands for the row of any node that updates have touched. It is empty, so each trial there is made in
     * full, and its neighbours are the `candidates` that those trials give. */
    pt_out_edges changed;
    uint64_t candidates[MAX_SLOTS];
    pt_changed_row selected;
    queue arriving, proposing, checking, searching, closing, accepted, rejected;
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

PT_INLINE size_t push_if(queue *to, size_t count, slot *s, bool wanted) {
    to->slots[count] = s;
    return count + wanted;
}

/* False if the node is not this shard's. */
PT_INLINE bool find_node(const batch *b, row_place *row, uint64_t node) {
    const pt_snapshot at = b->shard->snapshot;
    const pt_partition *part =
        &b->shard->partitions[pt_manifest_partition(b->shard->manifest, PT_NODES, node)];
    row->adjacency = !pt_partition_is_loaded(part)                         ? NULL
                     : at.changes && pt_snapshot_has_changed_row(at, node) ? &b->changed
                                                                           : &part->adjacency;
    return row->adjacency;
}

PT_INLINE void read_offsets(const batch *b, row_place *row, uint64_t node) {
    pt_span span = {0};
    row->size = row->adjacency == &b->changed
                    ? 0
                    : pt_whole_row(row->adjacency, node - row->adjacency->first_node, &span).size;
    row->begin = span.begin;
}

/* Queues a walker that proposes next, unless it has ended or left this shard. */
PT_INLINE void enqueue(batch *b, slot *s) {
    if (s->walker.stage != PT_WALK_PROPOSING || !find_node(b, &s->current, s->walker.current)) return;
    if (s->current.adjacency != &b->changed)
        pt_prefetch_offsets(s->current.adjacency, s->walker.current - s->current.adjacency->first_node);
    b->arriving.slots[b->arriving.count++] = s;
}

PT_INLINE void move(const batch *b, slot *s, uint64_t node) {
    pt_walker_move(&s->walker, node, b->request->walk_length);
    if (++s->walker.leg == b->request->group_count) s->walker.leg = 0;
    s->previous = s->current;
    *s->path_end++ = node;
}

/* Of a changed row, *out has only the size, and `selected` the rest. */
static pontis_error *select_row(batch *b, const slot *s, const uint64_t *target, pt_row *out) {
    pt_row_filter filter =
        pt_request_filter(b->request, &b->shard->manifest->schema, &b->request->groups[s->walker.leg]);
    filter.target = target;
    const pt_out_edges *adjacency =
        (s->walker.stage == PT_WALK_CHECKING ? s->previous : s->current).adjacency;
    const uint64_t node = pt_walker_needs(&s->walker);
    if (adjacency != &b->changed)
        return pt_row_select(adjacency, node - adjacency->first_node, &filter, b->scratch, out);
    pontis_error *err =
        pt_changed_row_select(b->shard->snapshot, node, &filter, PT_DRAW_UNIFORM, &b->selected);
    *out = (pt_row){.size = b->selected.size};
    return err;
}

PT_INLINE const pt_walk_bias *bias_of(const batch *b, const slot *s) {
    return &b->biases[s->walker.trial >= PT_PLAIN_TRIALS];
}

static pontis_error *weigh_edges(batch *b, const slot *s, const uint64_t *target, double *out) {
    pt_row row = {0};
    pontis_error *err = select_row(b, s, target, &row);
    if (!err && b->weighted && s->current.adjacency == &b->changed)
        return pt_changed_row_weight(&b->selected, out);
    *out = b->weighted && !err ? pt_row_weight(&row, &s->current.adjacency->weights) : (double)row.size;
    return err;
}

/* Whether this trial falls on the excess of the edges back, which is accepted outright. */
static pontis_error *draw_excess(batch *b, const slot *s, bool *drawn) {
    double back = 0, all = 0;
    pontis_error *err = weigh_edges(b, s, &s->walker.previous, &back);
    if (!err && back > 0) err = weigh_edges(b, s, NULL, &all);
    const double excess = back * bias_of(b, s)->excess;
    *drawn = pt_walker_unit(s->stream, &s->walker, PT_FOR_EXCESS) * (excess + all) < excess;
    return err;
}

PT_INLINE void arrive(batch *b) {
    slot **out = b->proposing.slots + b->proposing.count;
    const size_t count = b->arriving.count;
    for (size_t i = 0; i < count; i++) {
        out[i] = b->arriving.slots[i];
        read_offsets(b, &out[i]->current, out[i]->walker.current);
    }
    b->proposing.count += count;
    b->arriving.count = 0;
}

/* pt_unit(bits) < chance exactly if bits >> 11 is below this, which compares faster. */
PT_INLINE int64_t threshold_of(double chance) {
    return (int64_t)ceil(chance * 0x1p53);
}

PT_INLINE void judge(const pt_walk_bias *bias, const pt_random *trials, size_t count,
                     uint64_t *restrict verdicts) {
    const int64_t linked = threshold_of(bias->linked), away = threshold_of(bias->away),
                  back = threshold_of(bias->back);
    for (size_t i = 0; i < count; i++) {
        pt_random random = pt_random_skip(trials[i], PT_FOR_ACCEPTANCE);
        const int64_t draw = (int64_t)(pt_random_bits(&random) >> 11);
        verdicts[i] =
            (draw < linked ? IF_LINKED : 0) | (draw < away ? IF_AWAY : 0) | (draw < back ? IF_BACK : 0);
    }
}

/* Leaves *position alone at a dead end. */
static pontis_error *draw_built(batch *b, const slot *s, pt_random random, uint64_t *position) {
    const pt_out_edges *adjacency = s->current.adjacency;
    const pt_span span = {.begin = s->current.begin, .end = s->current.begin + s->current.size};
    pt_row row = {.spans = &span, .span_count = s->current.size > 0, .size = s->current.size};
    if (b->weighted) row.heaviest = adjacency->heaviest[s->walker.current - adjacency->first_node];
    pontis_error *err = b->whole_rows ? NULL : select_row(b, s, NULL, &row);
    if (err) return err;
    uint64_t index = 0;
    if (b->weighted)
        row.size *= pt_pick_weighted(&random, &row, &adjacency->weights, 1, &index);
    else
        index = pt_random_below(&random, row.size);
    if (row.size) *position = pt_row_position(&row, index);
    return NULL;
}

static pontis_error *draw_changed(batch *b, const slot *s, pt_random random, uint64_t *position) {
    const size_t own = (size_t)(s - b->slots);
    bool is_drawn = b->whole_rows && !b->weighted &&
                    pt_changed_row_try(b->shard->snapshot, s->walker.current, &random, &b->candidates[own]);
    pontis_error *err = is_drawn ? NULL : select_row(b, s, NULL, &(pt_row){0});
    if (!err && !is_drawn) {
        err = pt_changed_row_choose(&b->selected, b->weighted ? PT_DRAW_BY_WEIGHT : PT_DRAW_UNIFORM, true, 1,
                                    &random);
        is_drawn = b->selected.chosen.size > 0;
        if (!err && is_drawn) b->candidates[own] = ((const pt_edge *)b->selected.chosen.data)->target;
    }
    if (is_drawn) *position = own;
    return err;
}

/* All that a trial may do besides a plain draw from a whole row. */
static pontis_error *propose_in_full(batch *b, const slot *s, pt_random random, uint64_t *position,
                                     uint64_t *verdict) {
    const double restart = b->request->walk_restart;
    bool goes_back = false;
    pontis_error *err = bias_of(b, s)->excess > 0 ? draw_excess(b, s, &goes_back) : NULL;
    if (bias_of(b, s)->excess > 0) judge(bias_of(b, s), &random, 1, verdict);
    uint64_t drawn = UINT64_MAX;
    if (!err) err = (s->current.adjacency == &b->changed ? draw_changed : draw_built)(b, s, random, &drawn);
    if (err) return err;
    if (drawn == UINT64_MAX)
        *verdict = ENDS;
    else if (restart > 0 && !s->walker.trial &&
             pt_walker_unit(s->stream, &s->walker, PT_FOR_RESTART) < restart)
        *verdict = RESTARTS;
    else if (goes_back)
        *verdict = GOES_BACK;
    *position = drawn == UINT64_MAX ? 0 : drawn;
    return NULL;
}

/* In passes, so that the random numbers are vector arithmetic and the prefetches follow each other closely.
 */
PT_INLINE pontis_error *propose(batch *b) {
    const size_t count = b->proposing.count;
    pt_random *trials = b->trials;
    uint64_t draws[MAX_SLOTS];
    for (size_t i = 0; i < count; i++)
        trials[i] =
            pt_walker_random(b->proposing.slots[i]->stream, &b->proposing.slots[i]->walker, PT_FOR_PROPOSAL);
    const size_t padded = pt_round_up(count, VECTOR_ITEMS);
    judge(b->biases, trials, padded, b->verdicts);
    for (size_t i = 0; i < padded; i++) draws[i] = pt_random_bits(&(pt_random){trials[i].counter});
    unsigned plain_trials = b->biases[1].excess > 0 ? PT_PLAIN_TRIALS : PT_MAX_TRIALS;
    if (!b->whole_rows || b->weighted || b->request->walk_restart > 0) plain_trials = 0;
    for (size_t i = 0; i < count; i++) {
        const slot *s = b->proposing.slots[i];
        b->positions[i] = s->current.begin + pt_scale(draws[i], s->current.size);
        if (__builtin_expect(s->walker.trial >= plain_trials || !s->current.size, 0)) {
            pontis_error *err = propose_in_full(b, s, trials[i], &b->positions[i], &b->verdicts[i]);
            if (err) return err;
        }
        pt_packed_prefetch(s->current.adjacency->neighbors, b->positions[i]);
    }
    return NULL;
}

static void leave_the_edges(batch *b, slot *s, unsigned verdict) {
    if (verdict == ENDS)
        s->walker.stage = PT_WALK_DONE;
    else
        move(b, s, verdict == RESTARTS ? s->start : s->walker.previous);
    if (verdict == RESTARTS) {
        s->walker.previous = PT_NO_NODE;
        s->walker.leg = 0;
    }
    enqueue(b, s);
}

/* Those that are rejected stay in the queue. */
PT_INLINE void decide(batch *b) {
    const size_t count = b->proposing.count;
    size_t accepted = b->accepted.count, checking = b->checking.count, proposing = 0;
    for (size_t i = 0; i < count; i++) {
        slot *s = b->proposing.slots[i];
        pt_walker *walker = &s->walker;
        const unsigned verdict = (unsigned)b->verdicts[i];
        if (__builtin_expect(verdict >= GOES_BACK, 0)) {
            leave_the_edges(b, s, verdict);
            continue;
        }
        walker->candidate = pt_packed_at(s->current.adjacency->neighbors, b->positions[i]);
        if (__builtin_expect(walker->candidate == walker->previous || walker->previous == PT_NO_NODE, 0)) {
            if (verdict & IF_BACK || walker->previous == PT_NO_NODE)
                b->accepted.slots[accepted++] = s;
            else
                b->rejected.slots[b->rejected.count++] = s;
            continue;
        }
        const unsigned onward = verdict & (IF_LINKED | IF_AWAY), trial = walker->trial + !onward;
        accepted = push_if(&b->accepted, accepted, s, onward == (IF_LINKED | IF_AWAY));
        checking = push_if(&b->checking, checking, s, onward - 1 < IF_AWAY);
        walker->trial = (uint8_t)trial;
        if (__builtin_expect(trial == PT_MAX_TRIALS, 0))
            walker->stage = PT_WALK_STALLED;
        else
            proposing = push_if(&b->proposing, proposing, s, !onward);
    }
    b->accepted.count = accepted;
    b->checking.count = checking;
    b->proposing.count = proposing;
}

/* A walker checks only if its draw lies between the two biases, so the greater of them accepts. */
PT_INLINE void settle(batch *b, slot *s, bool linked) {
    const bool accepted = linked == (b->biases->linked > b->biases->away);
    b->accepted.count = push_if(&b->accepted, b->accepted.count, s, accepted);
    b->rejected.count = push_if(&b->rejected, b->rejected.count, s, !accepted);
}

/* Fetches the middle of what is left to search, or all of it when that is little. */
PT_INLINE void go_on_searching(batch *b, slot *s, size_t *searching, size_t *closing) {
    const pt_packed neighbors = s->previous.adjacency->neighbors;
    const bool is_long = s->size > 1U << LAST_LEVELS;
    const uint64_t half = s->size / 2, middle = s->begin + half, spread = half & ((uint64_t)is_long - 1);
    pt_prefetch(pt_packed_address(neighbors, middle - spread));
    pt_prefetch(pt_packed_address(neighbors, middle + spread) + neighbors.reach);
    *searching = push_if(&b->searching, *searching, s, is_long);
    *closing = push_if(&b->closing, *closing, s, !is_long);
}

PT_INLINE uint64_t linked_at(const slot *s, uint64_t position) {
    return pt_packed_at(s->previous.adjacency->neighbors, position);
}

PT_INLINE void halve(slot *s) {
    const uint64_t half = s->size / 2;
    s->begin += half & -(uint64_t)(linked_at(s, s->begin + half) <= s->walker.candidate);
    s->size -= half;
}

/* Whether the previous node links to the candidate. A whole row of one type is searched a level at a time. */
PT_INLINE pontis_error *check(batch *b) {
    const size_t closed = b->closing.count;
    for (int level = 0; level < LAST_LEVELS;
         level++) /* outermost, so that no read waits for the one before */
        for (size_t i = 0; i < closed; i++) halve(b->closing.slots[i]);
    for (size_t i = 0; i < closed; i++) {
        slot *s = b->closing.slots[i];
        settle(b, s, linked_at(s, s->begin) == s->walker.candidate);
    }
    size_t searching = 0, closing = 0;
    for (size_t i = 0, count = b->searching.count; i < count; i++) {
        slot *s = b->searching.slots[i];
        halve(s);
        go_on_searching(b, s, &searching, &closing);
    }
    const bool sorted = b->whole_rows && b->shard->manifest->schema.type_count[PT_EDGES] == 1;
    for (size_t i = 0, count = b->checking.count; i < count; i++) {
        slot *s = b->checking.slots[i];
        s->walker.stage = PT_WALK_CHECKING;
        if (!s->previous.adjacency) {
            if (!find_node(b, &s->previous, s->walker.previous)) continue;
            read_offsets(b, &s->previous, s->walker.previous);
        }
        s->begin = s->previous.begin;
        s->size = s->previous.size;
        if (sorted && s->size) {
            go_on_searching(b, s, &searching, &closing);
            continue;
        }
        pt_row edges = {0};
        pontis_error *err = select_row(b, s, &s->walker.candidate, &edges);
        if (err) return err;
        settle(b, s, edges.size > 0);
    }
    b->checking.count = 0;
    b->searching.count = searching;
    b->closing.count = closing;
    return NULL;
}

PT_INLINE void end_trials(batch *b) {
    for (size_t i = 0, count = b->accepted.count; i < count; i++) {
        move(b, b->accepted.slots[i], b->accepted.slots[i]->walker.candidate);
        enqueue(b, b->accepted.slots[i]);
    }
    for (size_t i = 0, count = b->rejected.count; i < count; i++) {
        slot *s = b->rejected.slots[i];
        pt_walker_reject(&s->walker);
        if (s->current.adjacency && s->walker.stage == PT_WALK_PROPOSING)
            b->proposing.slots[b->proposing.count++] = s;
        else
            enqueue(b, s);
    }
    b->accepted.count = b->rejected.count = 0;
}

/* A round advances a walker by at most a step, and the client carries on those that are left unfinished. A
 * search cannot travel, so it is never cut short. */
PT_VECTORIZED static pontis_error *run_batch(batch *b) {
    pontis_error *err = NULL;
    bool is_cut_short = false;
    for (uint64_t round = 1; !err; round++) {
        if (!is_cut_short) {
            arrive(b);
            err = propose(b);
        }
        if (!err) err = check(b);
        if (!err && !is_cut_short) decide(b);
        end_trials(b);
        is_cut_short = is_cut_short || round == b->request->most_steps ||
                       (b->request->budget && pt_budget_check(b->request->budget));
        if (!b->checking.count && !b->searching.count && !b->closing.count &&
            (is_cut_short || (!b->arriving.count && !b->proposing.count)))
            break;
    }
    b->arriving.count = b->proposing.count = 0; /* the next walks take over their slots */
    return err;
}

/* What a plain uniform walk needs of its slot. */
typedef struct {
    const void *offsets; /* of its row */
    uint64_t position;   /* of its edge */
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
    const pt_index row = {w->offsets, w->adjacency->offsets.wide};
    const uint64_t begin = pt_index_at(row, 0), degree = pt_index_at(row, 1) - begin;
    pt_random random = w->random;
    w->random.counter += per_step;
    w->position = begin + pt_random_below(&random, degree);
    pt_packed_prefetch(w->adjacency->neighbors, w->position);
    return __builtin_expect(degree > 0, 1);
}

PT_INLINE bool follow_edge(plain_walk *w, const pt_handle_map *map, const pt_partition *partitions) {
    const uint64_t node = pt_packed_at(w->adjacency->neighbors, w->position);
    const pt_partition *part = &partitions[pt_partition_of(map, node)];
    *w->path_end++ = node;
    if (__builtin_expect(w->path_end == w->path_limit || !pt_partition_is_loaded(part), 0)) return false;
    w->adjacency = &part->adjacency;
    w->offsets = pt_index_address(part->adjacency.offsets, node - part->adjacency.first_node);
    pt_prefetch_offsets(&part->adjacency, node - part->adjacency.first_node);
    return true;
}

/* The same steps as run_batch() takes, for plain uniform walks. A prefetch holds its place in the CPU's
 * window until its page is found, so the fewer instructions lie between two, the more of them overlap. */
PT_VECTORIZED static void run_plain_batch(batch *b) {
    const pt_handle_map map = b->shard->manifest->maps[PT_NODES];
    const pt_partition *partitions = b->shard->partitions;
    const uint32_t length = b->request->walk_length;
    const uint64_t per_step =
        pt_walker_random((pt_random){0}, &(pt_walker){.step = 1}, PT_FOR_PROPOSAL).counter;
    plain_walk walks[MAX_SLOTS], *end = walks;
    for (size_t i = 0; i < b->arriving.count; i++) {
        slot *s = b->arriving.slots[i];
        const pt_out_edges *adjacency = s->current.adjacency;
        *end++ = (plain_walk){
            .offsets = pt_index_address(adjacency->offsets, s->walker.current - adjacency->first_node),
            .adjacency = adjacency,
            .random = pt_walker_random(s->stream, &s->walker, PT_FOR_PROPOSAL),
            .path_end = s->path_end,
            .path_limit = s->path_end + (length - s->walker.step),
            .slot = s};
    }
    b->arriving.count = 0;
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
    b->checking.count = push_if(&b->checking, b->checking.count, s, s->walker.stage == PT_WALK_CHECKING);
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
    b.changed.neighbors = pt_packed_view(b.candidates, 64);
    const bool plain = b.whole_rows && !b.weighted && !b.second_order && !(request->walk_restart > 0) &&
                       !shard->snapshot.changes;
    const size_t room = request->walk_length + 1,
                 slot_count = PT_MIN(pt_ceil_div(PATH_ROOM, room), plain ? PLAIN_SLOTS : MAX_SLOTS);
    pontis_error *err = NULL;
    while (!err && reply->rows < request->rows && pt_reply_items(reply) < enough) {
        if (reply->rows && pt_budget_check(request->budget)) break;
        const size_t count = PT_MIN(slot_count, request->rows - reply->rows);
        err = pt_reply_reserve(reply, pt_reply_items(reply) + count * room);
        if (!err) err = add_walks(&b, count, plain, reply);
    }
    pt_changed_row_free(&b.selected);
    return err;
}

const pt_query pt_walk_query = {.method = "Walk",
                                .keys = PT_KEYS_ARE_NODES,
                                .needs = PT_BIT(PT_ARG_OTHERS),
                                .seeded = true,
                                .follows_edges = true,
                                .shape = shape_of_walks,
                                .run = walk};
