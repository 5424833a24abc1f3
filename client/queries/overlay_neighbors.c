/* One hop in an overlay. The graph beneath answers as if nothing had been added, with at most a fan-out of
 * each row. That answer holds every stored edge that the merged one can need, so no row costs its degree.
 *
 * Draws without replacement are a race, in which each edge arrives after an exponential time whose rate is
 * its weight (Efraimidis and Spirakis, 2006). The stored draws are the first stored edges to arrive, and the
 * wait for each has the rate of all those still out. So their sum is all that must be known of the rest. */
#include <math.h>

#include "client/queries/overlay_route.h"
#include "graph_engine/queries/changed_row.h"

#define ROUNDING 1e-13 /* the share of a sum that may be left when all of its terms are taken away */

typedef struct {
    pt_edge edge;
    double key;
} candidate;

typedef struct {
    const pt_overlay *overlay;
    const pt_schema *schema;
    const pt_request *request;
    pt_reply *reply;
    bool is_weighted;
    pt_random random;

    /* For each row: the graph beneath lacks one of its nodes; it has gained an edge; it needs no sums. */
    bool *is_new, *has_gained, *is_unsummed;
    pt_buffer arguments[PT_ARGS], excluded;
    pt_reply stored, sums, described;
    size_t next_row, next_sum, next_described; /* in those three */

    pt_buffer candidates; /* of a row and group: the stored ones, and then the added ones */
    pt_buffer scratch;
} hop;

/* Asking */

static pontis_error *ask_beneath(hop *h, pt_router *router, pt_request request, const bool *is_left_out,
                                 pt_reply *reply) {
    request.excluded = h->excluded.data;
    request.excluded_count = h->excluded.size / sizeof(pt_edge_key);
    pt_request rest = request;
    pontis_error *err = is_left_out ? pt_request_without(&request, is_left_out, h->arguments, &rest) : NULL;
    return err ? err : pt_route(h->overlay->beneath, router, &rest, reply);
}

static unsigned row_sets_of(const hop *h) {
    return pt_request_filter(h->request, h->schema, NULL).row_sets;
}

/* What merging reads of the stored edges. */
static unsigned needed_details(const hop *h) {
    const pt_request *request = h->request;
    const unsigned weights =
        h->is_weighted || request->choice == PT_TAKE_HEAVIEST ? PT_BIT(PT_ARRAY_WEIGHTS) : 0;
    if (request->choice >= PT_TAKE_STORED) return weights | (PT_EDGE_DETAILS & ~PT_BIT(PT_ARRAY_WEIGHTS));
    return weights | (request->group_count > 1 ? PT_BIT(PT_ARRAY_TYPES) : 0);
}

/* A degree will do for one group's uniform draws, and nothing is needed where all edges have come. */
static pontis_error *ask_sums(hop *h, pt_router *router) {
    pt_request request = *h->request;
    const uint64_t *offsets = pt_reply_offsets(&h->stored),
                   *degrees = pt_reply_array(&h->stored, PT_ARRAY_DEGREES);
    bool is_needed = false;
    for (size_t row = 0, at = 0; row < request.rows; at += !h->is_new[row++]) {
        h->is_unsummed[row] = h->is_new[row] || !h->has_gained[row] ||
                              (!h->is_weighted && request.group_count == 1) ||
                              (!request.replace && degrees[at] == offsets[at + 1] - offsets[at]);
        is_needed |= !h->is_unsummed[row];
    }
    request.query = &pt_sum_neighbors_query;
    return is_needed ? ask_beneath(h, router, request, h->is_unsummed, &h->sums) : NULL;
}

/* The split breaks ties in every order, and a hop does not give it. */
static pontis_error *ask_splits(hop *h, pt_router *router) {
    const uint64_t *offsets = pt_reply_offsets(&h->stored),
                   *edges = pt_reply_array(&h->stored, PT_ARRAY_EDGES);
    pontis_error *err = NULL;
    for (size_t row = 0, at = 0; !err && row < h->request->rows; at += !h->is_new[row++])
        if (h->has_gained[row] && !h->is_new[row])
            err = pt_buffer_append(&h->scratch, edges + offsets[at],
                                   (offsets[at + 1] - offsets[at]) * sizeof *edges);
    const pt_request request = {
        .query = &pt_edges_query, .rows = h->scratch.size / sizeof *edges, .arguments = {h->scratch.data}};
    return err || !request.rows ? err : pt_route(h->overlay->beneath, router, &request, &h->described);
}

/* Choosing */

static double weight_of(const hop *h, const candidate *one) {
    return h->is_weighted ? one->edge.weight : 1;
}

static double wait_at_rate(hop *h, double rate) {
    return -log1p(-pt_random_unit(&h->random)) / rate;
}

static int by_key(const void *left, const void *right) {
    const candidate *a = left, *b = right;
    return (a->key > b->key) - (a->key < b->key);
}

/* Sorts them by arrival. `sum` is that of all stored edges, drawn or not. */
static void race(hop *h, candidate *all, size_t stored, size_t count, double sum) {
    double out = sum;
    for (size_t i = 0; i < stored; i++) out -= weight_of(h, &all[i]);
    /* A whole row comes in its stored order, and each edge of it can run for itself. */
    if (out <= sum * ROUNDING) stored = 0;
    /* Draws by weight come in the order that they were made, but uniform ones are only a set. */
    for (size_t left = stored; !h->is_weighted && left > 1; left--) {
        candidate *other = &all[pt_random_below(&h->random, left)], last = all[left - 1];
        all[left - 1] = *other;
        *other = last;
    }
    for (size_t i = stored; i--;) all[i].key = wait_at_rate(h, out += weight_of(h, &all[i]));
    for (size_t i = 1; i < stored; i++) all[i].key += all[i - 1].key;
    for (size_t i = stored; i < count; i++) all[i].key = wait_at_rate(h, weight_of(h, &all[i]));
    qsort(all, count, sizeof *all, by_key);
}

/* Each of the `fanout` stored draws, if there are any, gives way to an added edge with their share of the
 * weight. */
static pontis_error *draw_with_replacement(hop *h, size_t stored, size_t added, double sum, uint64_t fanout,
                                           uint64_t first_item) {
    const candidate *all = h->candidates.data;
    pontis_error *err = pt_buffer_resize(&h->scratch, added + 1, sizeof(double));
    if (err) return err;
    double *sums = h->scratch.data;
    sums[0] = stored == fanout ? sum : 0;
    for (size_t i = 0; i < added; i++) sums[i + 1] = sums[i] + weight_of(h, &all[stored + i]);
    for (uint64_t i = 0; i < fanout; i++) {
        const size_t piece = pt_running_sum_find(sums, added + 1, pt_random_unit(&h->random) * sums[added]);
        pt_put_edge(&all[piece ? stored + piece - 1 : i].edge, h->reply, first_item + i);
    }
    return NULL;
}

/* Appends the chosen candidates to the reply's `items`. */
static pontis_error *choose(hop *h, size_t stored, double sum, uint64_t fanout, uint64_t *items) {
    pt_choice choice = h->request->choice;
    candidate *all = h->candidates.data;
    const size_t count = h->candidates.size / sizeof *all;
    const bool is_mixed = count > stored,
               repeats = is_mixed && h->request->replace && choice < PT_TAKE_STORED;
    const uint64_t first = *items, chosen = repeats ? fanout : PT_MIN(fanout, count);
    pontis_error *err = pt_reply_reserve(h->reply, *items += chosen);
    if (err || !chosen) return err;
    if (repeats) return draw_with_replacement(h, stored, count - stored, sum, fanout, first);
    if (is_mixed && choice >= PT_TAKE_STORED) qsort_r(all, count, sizeof *all, pt_compare_edges, &choice);
    if (is_mixed && choice < PT_TAKE_STORED && chosen < count) race(h, all, stored, count, sum);
    for (size_t i = 0; i < chosen; i++) pt_put_edge(&all[i].edge, h->reply, first + i);
    return NULL;
}

/* Merging */

/* Begins the candidates with the stored items of a group, which follow those of the one before. */
static pontis_error *list_stored(hop *h, const pt_edge_group *group, uint64_t *item, uint64_t end) {
    const uint64_t *nodes = pt_reply_array(&h->stored, PT_ARRAY_NODES),
                   *edges = pt_reply_array(&h->stored, PT_ARRAY_EDGES);
    const uint32_t *types = pt_reply_array(&h->stored, PT_ARRAY_TYPES);
    const float *weights = pt_reply_array(&h->stored, PT_ARRAY_WEIGHTS);
    const int64_t *times = pt_reply_array(&h->stored, PT_ARRAY_TIMES);
    const uint8_t *splits = pt_reply_array(&h->described, PT_ARRAY_SPLITS),
                  only_split = (uint8_t)__builtin_ffs((int)row_sets_of(h));
    pontis_error *err = NULL;
    h->candidates.size = 0;
    for (; !err && *item < end && (!types || pt_group_has_type(group, types[*item])); ++*item) {
        const candidate one = {.edge = {.handle = edges ? edges[*item] : 0,
                                        .target = nodes[*item],
                                        .time = times ? times[*item] : PT_NO_TIME,
                                        .weight = weights ? weights[*item] : 1,
                                        .type = types ? (uint16_t)types[*item] : 0,
                                        .split = splits ? splits[h->next_described++] : only_split}};
        err = pt_buffer_append(&h->candidates, &one, sizeof one);
    }
    return err;
}

/* Adds to the candidates the added edges that a row and group see and that can be chosen, and to `degree`
 * all. */
static pontis_error *list_added(hop *h, size_t row, const pt_edge_group *group, uint64_t *degree) {
    const uint64_t node = h->request->arguments[PT_ARG_KEYS][row];
    pt_row_filter filter = pt_request_filter(h->request, h->schema, group);
    uint32_t type = 0;
    if (!pt_request_filter_row(h->request, row, group, &type, &filter)) return NULL;
    pontis_error *err = NULL;
    for (const pt_edge_link *link = NULL;
         !err && (link = pt_overlay_next_edge(h->overlay, node, filter.target, link));) {
        const candidate one = {.edge = h->overlay->edges[link->number].edge};
        if (!(filter.row_sets >> (one.edge.split - PT_TRAIN) & 1) ||
            !pt_is_visible(&filter, node, &one.edge) ||
            !pt_overlay_edge_meets(h->overlay, link->number, h->request->condition))
            continue;
        ++*degree;
        if (weight_of(h, &one) > 0) err = pt_buffer_append(&h->candidates, &one, sizeof one);
    }
    return err;
}

static pontis_error *add_merged_row(hop *h) {
    const pt_request *request = h->request;
    pt_reply *reply = h->reply;
    const size_t row = reply->rows;
    uint64_t items = pt_reply_items(reply), item = 0, end = 0, degree = 0;
    if (!h->is_new[row]) {
        degree = ((const uint64_t *)pt_reply_array(&h->stored, PT_ARRAY_DEGREES))[h->next_row];
        item = pt_reply_offsets(&h->stored)[h->next_row];
        end = pt_reply_offsets(&h->stored)[++h->next_row];
    }
    const double count = h->is_weighted || request->group_count > 1 ? 0 : (double)degree,
                 *sums =
                     h->sums.rows && !h->is_unsummed[row] ? pt_reply_array(&h->sums, PT_ARRAY_VALUES) : NULL;
    /* Independent of the draws beneath. */
    h->random =
        pt_random_stream(pt_subkey(~request->seed, h->overlay->depth), pt_request_position(request, row));
    for (const pt_edge_group *group = request->groups; group < request->groups + request->group_count;
         group++) {
        pontis_error *err = list_stored(h, group, &item, end);
        const size_t stored = h->candidates.size / sizeof(candidate);
        if (!err) err = list_added(h, row, group, &degree);
        if (!err) err = choose(h, stored, sums ? sums[h->next_sum++] : count, group->fanout, &items);
        if (err) return err;
    }
    uint64_t *degrees = pt_reply_array(reply, PT_ARRAY_DEGREES);
    if (degrees) degrees[row] = degree;
    if (request->arguments[PT_ARG_OTHERS] && !degree)
        ((uint8_t *)pt_reply_array(reply, PT_ARRAY_STATUS))[row] = PT_ROW_UNKNOWN;
    pt_reply_offsets(reply)[++reply->rows] = items;
    return NULL;
}

static pontis_error *merge_neighbors(hop *h, pt_router *router, bool merges_stored) {
    pt_request asked = *h->request;
    bool takes_edges = false;
    for (size_t g = 0; merges_stored && g < asked.group_count; g++) takes_edges |= asked.groups[g].fanout > 0;
    if (takes_edges) asked.details |= needed_details(h);
    asked.without_degrees = false;
    pontis_error *err = ask_beneath(h, router, asked, h->is_new, &h->stored);
    if (!err && takes_edges && asked.choice < PT_TAKE_STORED) err = ask_sums(h, router);
    if (!err && takes_edges && asked.choice >= PT_TAKE_STORED && __builtin_popcount(row_sets_of(h)) > 1)
        err = ask_splits(h, router);
    while (!err && h->reply->rows < asked.rows) {
        size_t end = h->reply->rows;
        while (end < asked.rows && !h->is_new[end] && !h->has_gained[end]) end++;
        const size_t first = h->next_row, count = end - h->reply->rows;
        h->next_row += count;
        err = count ? pt_reply_copy_rows(h->reply, &h->stored, first, count) : add_merged_row(h);
    }
    return err;
}

/* For an overlay on this one. */
static pontis_error *merge_sums(hop *h, pt_router *router) {
    const pt_request *request = h->request;
    pontis_error *err = ask_beneath(h, router, *request, h->is_new, &h->sums);
    const double *stored = h->sums.arrays[PT_ARRAY_VALUES].data;
    double *sum = pt_reply_array(h->reply, PT_ARRAY_VALUES);
    for (size_t row = 0; !err && row < request->rows; row++)
        for (size_t g = 0; !err && g < request->group_count; g++, sum++) {
            *sum = h->is_new[row] ? 0 : *stored++;
            h->candidates.size = 0;
            err = list_added(h, row, &request->groups[g], &(uint64_t){0});
            for (size_t i = 0; i < h->candidates.size / sizeof(candidate); i++)
                *sum += weight_of(h, (const candidate *)h->candidates.data + i);
        }
    return err;
}

static pontis_error *answer(hop *h, pt_router *router, pt_shape shape) {
    const pt_request *request = h->request;
    const uint64_t first = h->overlay->first[PT_NODES], *targets = request->arguments[PT_ARG_OTHERS];
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < request->excluded_count; i++)
        if (PT_MAX(request->excluded[i].source, request->excluded[i].target) < first)
            err = pt_buffer_append(&h->excluded, &request->excluded[i], sizeof(pt_edge_key));
    if (err) return err;
    bool has_new = false, merges_stored = false;
    for (size_t row = 0; row < request->rows; row++) {
        const uint64_t node = request->arguments[PT_ARG_KEYS][row], *target = targets ? targets + row : NULL;
        h->is_new[row] = node >= first || (target && *target >= first);
        h->has_gained[row] = pt_overlay_next_edge(h->overlay, node, target, NULL) != NULL;
        has_new |= h->is_new[row];
        merges_stored |= h->has_gained[row] && !h->is_new[row];
    }
    if (!has_new && !merges_stored) return ask_beneath(h, router, *request, NULL, h->reply);
    err = (shape.row_items ? pt_reply_begin_fixed : pt_reply_begin)(h->reply, shape, request->rows);
    if (err) return err;
    return request->query == &pt_sum_neighbors_query ? merge_sums(h, router)
                                                     : merge_neighbors(h, router, merges_stored);
}

pontis_error *pt_overlay_neighbors(const pt_overlay *overlay, pt_router *router, const pt_request *request,
                                   pt_shape shape, pt_reply *reply) {
    const pt_schema *schema = &overlay->manifest->schema;
    bool *flags = calloc(request->rows + 1, 3 * sizeof *flags);
    if (!flags) return pt_out_of_memory();
    hop h = {.overlay = overlay,
             .schema = schema,
             .request = request,
             .reply = reply,
             .is_weighted = pt_draws_by_weight(request, schema),
             .is_new = flags,
             .has_gained = flags + request->rows,
             .is_unsummed = flags + 2 * request->rows};
    pontis_error *err = answer(&h, router, shape);
    for (pt_argument a = 0; a < PT_ARGS; a++) pt_buffer_free(&h.arguments[a]);
    pt_buffer_free(&h.excluded);
    pt_reply_free(&h.stored);
    pt_reply_free(&h.sums);
    pt_reply_free(&h.described);
    pt_buffer_free(&h.candidates);
    pt_buffer_free(&h.scratch);
    free(flags);
    return err;
}
