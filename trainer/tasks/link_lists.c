#include "trainer/tasks/link_lists.h"

#include <float.h>
#include <math.h>

#include "trainer/nn/cpu/top_k.h"
#include "trainer/tasks/link_encoder.h"
#include "trainer/tasks/popularity.h"
#include "trainer/tasks/target_edges.h"

/* Past either of these, the lists are a sample. */
#define MAX_LISTS 16384
#define MAX_WANTED ((size_t)1 << 20) /* held-out edges, unless one list alone has more */

#define MAX_MATCHES ((size_t)1 << 22) /* of a group of lists */

/* One way to fill a group's lists. */
typedef struct {
    pt_top_k top;
    pt_buffer queries, matches, found;
} ranker;

typedef struct {
    const pt_model *model;
    pt_scorecard *card;
    pt_link_encoder encoder;
    /* pt_pair: the lists' held-out edges, each once, list by list. A `position` is its list's lot. */
    pt_buffer wanted;
    size_t last_lot; /* of the lists that may still be in the sample */
    pt_buffer popularity;

    /* The group. */
    const pt_pair *lists; /* each has the time of its earliest edge, and its `position` in `wanted` */
    size_t count, length;
    pt_buffer sources, known, counts, hits;
    ranker rankers[PT_RANKERS];
} listing;

static bool have_one_list(const pt_pair *a, const pt_pair *b) {
    return a->source == b->source && a->edge_type == b->edge_type && a->target_type == b->target_type;
}

static int by_lot_and_target(const void *left, const void *right) {
    const pt_pair *a = left, *b = right;
    const uint64_t keys[][2] = {{a->position, b->position},
                                {a->source, b->source},
                                {a->edge_type, b->edge_type},
                                {a->target_type, b->target_type},
                                {a->target, b->target}};
    for (size_t i = 0; i < PT_COUNT(keys); i++)
        if (keys[i][0] != keys[i][1]) return pt_compare_handles(&keys[i][0], &keys[i][1]);
    return (a->time > b->time) - (a->time < b->time);
}

/* Keeps the lists with the lowest lots. That is a uniform sample, whatever the order of the edges. */
static void trim_wanted(listing *self) {
    pt_pair *edges = self->wanted.data;
    const size_t count = self->wanted.size / sizeof *edges;
    if (count) qsort(edges, count, sizeof *edges, by_lot_and_target);
    size_t kept = 0, lists = 0;
    for (size_t i = 0; i < count; i++) {
        const bool goes_on = kept && have_one_list(&edges[kept - 1], &edges[i]);
        if (!goes_on && (lists++ == MAX_LISTS || kept >= MAX_WANTED)) {
            self->last_lot = edges[kept - 1].position;
            break;
        }
        if (!goes_on || edges[kept - 1].target != edges[i].target) edges[kept++] = edges[i];
    }
    self->wanted.size = kept * sizeof *edges;
}

static pontis_error *read_wanted(listing *self) {
    pt_batch *batch = &self->encoder.batch;
    pt_pair_batch *own = batch->own;
    pontis_error *err = NULL;
    for (size_t added = 0; !err && batch->first < self->model->objective.seeds[batch->split];
         batch->first += batch->count) {
        err = pt_target_edges_read(batch);
        for (size_t i = 0; !err && i < pt_pair_count(own); i++) {
            pt_pair edge = ((const pt_pair *)own->pairs.data)[i];
            edge.position = pt_subkey(pt_subkey(edge.edge_type, edge.target_type), edge.source);
            if (edge.position > self->last_lot || (self->model->settings->weighted && !edge.edge_weight))
                continue;
            err = pt_buffer_append(&self->wanted, &edge, sizeof edge);
            if (++added % MAX_WANTED == 0) trim_wanted(self);
        }
    }
    trim_wanted(self);
    self->card->lists_are_sampled = self->last_lot != SIZE_MAX;
    return err;
}

/* Makes the batch's pairs the lists, in runs of equal types and by time. */
static pontis_error *choose_lists(listing *self) {
    pt_pair_batch *own = self->encoder.batch.own;
    pontis_error *err = read_wanted(self);
    pt_pairs_begin(own);
    if (!err) err = pt_target_edges_exclude(self->model, own, self->encoder.batch.sampling);
    const pt_pair *edges = self->wanted.data;
    const size_t count = self->wanted.size / sizeof *edges;
    for (size_t i = 0; !err && i < count;) {
        pt_pair list = edges[i];
        for (list.position = i; i < count && have_one_list(&list, &edges[i]); i++)
            list.time = PT_MIN(list.time, edges[i].time);
        err = pt_buffer_append(&own->pairs, &list, sizeof list);
    }
    if (!err) pt_pairs_order(own);
    return err;
}

/* Shortens the group if its sources know too much. */
static pontis_error *fetch_known(listing *self) {
    const pt_batch *batch = &self->encoder.batch;
    pontis_error *err = pt_link_fetch_known(&self->encoder, self->lists, &self->count,
                                            batch->split == PONTIS_SPLIT_TEST ? "train,valid" : "train");
    self->known.size = self->sources.size = 0;
    if (!err)
        err = pt_buffer_append(&self->known, pontis_result_nodes(batch->read),
                               pontis_result_items(batch->read) * sizeof(uint64_t));
    const uint64_t *offsets = pontis_result_offsets(batch->read);
    for (size_t i = 0; !err && i < self->count; i++) {
        if (offsets[i] < offsets[i + 1])
            qsort((uint64_t *)self->known.data + offsets[i], offsets[i + 1] - offsets[i], sizeof(uint64_t),
                  pt_compare_handles);
        err = pt_buffer_append(&self->sources, &self->lists[i].source, sizeof(uint64_t));
    }
    return err;
}

static pontis_error *open_ranker(listing *self, ranker *own, size_t dim) {
    pontis_error *err = pt_buffer_resize(&own->queries, self->count, dim * sizeof(float));
    if (!err) err = pt_buffer_resize(&own->matches, self->count, self->length * sizeof(pt_match));
    if (!err) err = pt_buffer_resize(&own->found, self->count, sizeof(size_t));
    if (err) return err;
    own->top = (pt_top_k){.pool = self->encoder.context->tape.pool,
                          .dim = dim,
                          .k = self->length,
                          .queries = {self->sources.data, own->queries.data, self->count},
                          .hidden_offsets = pontis_result_offsets(self->encoder.batch.read),
                          .hidden = self->known.data,
                          .matches = own->matches.data,
                          .found = memset(own->found.data, 0, own->found.size)};
    return NULL;
}

static pontis_error *encode_sources(listing *self) {
    pt_link_encoder *encoder = &self->encoder;
    ranker *own = &self->rankers[PT_BY_MODEL];
    const size_t dim = self->model->objective.outputs;
    pontis_error *err = open_ranker(self, own, dim);
    for (size_t first = 0; !err && first < self->count; first += encoder->chunk) {
        const size_t count = PT_MIN(encoder->chunk, self->count - first);
        for (size_t i = 0; i < count; i++) {
            encoder->nodes[i] = self->lists[first + i].source;
            encoder->cutoffs[i] = self->lists[first + i].time;
        }
        err = pt_link_encode(encoder, count);
        if (!err)
            memcpy((float *)own->queries.data + first * dim, encoder->rows, count * dim * sizeof(float));
    }
    return err;
}

/* Popularity is a dot product too: of a 1 for each source, and a count for each candidate. */
static pontis_error *open_popularity(listing *self) {
    ranker *own = &self->rankers[PT_BY_POPULARITY];
    pontis_error *err = open_ranker(self, own, 1);
    for (size_t i = 0; !err && i < self->count; i++) ((float *)own->queries.data)[i] = 1;
    return err ? err : pt_buffer_resize(&self->counts, self->encoder.chunk, sizeof(float));
}

static pontis_error *offer(pt_top_k *top, pt_node_rows candidates) {
    double longest = 0;
    for (size_t i = 0; i < candidates.count; i++) {
        const float *row = candidates.values + i * top->dim;
        const double square = pt_dot(row, row, top->dim);
        if (!(square < FLT_MAX))
            return PT_ERROR(PT_EDATA, "a learned row is not finite: lower --learning_rate");
        longest = fmax(longest, square);
    }
    pt_top_k_offer(top, candidates, NULL, sqrt(longest));
    return NULL;
}

static pontis_error *offer_chunk(listing *self, uint64_t first, size_t count) {
    pt_link_encoder *encoder = &self->encoder;
    pontis_error *err = pt_link_encode_candidates(encoder, self->lists, first, count);
    if (!err)
        err = offer(&self->rankers[PT_BY_MODEL].top, (pt_node_rows){encoder->nodes, encoder->rows, count});
    if (err || self->card->first_metric_only) return err;
    float *counts = self->counts.data;
    for (size_t i = 0; i < count; i++) counts[i] = pt_popularity_of(&self->popularity, encoder->nodes[i]);
    return offer(&self->rankers[PT_BY_POPULARITY].top, (pt_node_rows){encoder->nodes, counts, count});
}

static int by_target(const void *node, const void *edge) {
    return pt_compare_handles(node, &((const pt_pair *)edge)->target);
}

static void note_lists(listing *self, pt_ranker kind) {
    pt_top_k *top = &self->rankers[kind].top;
    const pt_pair *edges = self->wanted.data, *end = edges + self->wanted.size / sizeof *edges;
    bool *hits = self->hits.data;
    pt_top_k_finish(top);
    for (size_t i = 0; i < self->count; i++) {
        const pt_pair *wanted = edges + self->lists[i].position;
        size_t count = 1;
        while (wanted + count < end && have_one_list(wanted, wanted + count)) count++;
        for (size_t place = 0; place < top->found[i]; place++)
            hits[place] =
                bsearch(&top->matches[i * top->k + place].node, wanted, count, sizeof *wanted, by_target);
        pt_note_list(self->card, kind, hits, top->found[i], count);
    }
}

static uint64_t candidates_of(const listing *self, const pt_pair *list) {
    return pontis_graph_count(self->model->graph, PONTIS_NODES, list->target_type, PONTIS_SPLIT_ANY);
}

static pontis_error *score_group(listing *self) {
    const uint64_t total = candidates_of(self, self->lists);
    const bool has_baseline = !self->card->first_metric_only;
    pontis_error *err = fetch_known(self);
    if (!err) err = encode_sources(self);
    if (!err && has_baseline) err = open_popularity(self);
    for (uint64_t first = 0; !err && first < total; first += self->encoder.chunk)
        err = offer_chunk(self, first, PT_MIN(self->encoder.chunk, total - first));
    if (!err) err = pt_buffer_resize(&self->hits, self->length, sizeof(bool));
    if (!err) note_lists(self, PT_BY_MODEL);
    if (!err && has_baseline) note_lists(self, PT_BY_POPULARITY);
    return err;
}

static size_t list_length(const listing *self, const pt_pair *list) {
    const pt_metrics *metrics = self->card->metrics;
    uint64_t longest = 1;
    for (size_t i = 0; i < metrics->count; i++)
        if (pt_metric_is_of_lists(&metrics->items[i])) longest = PT_MAX(longest, metrics->items[i].k);
    return PT_MIN(longest, candidates_of(self, list));
}

static size_t group_size(const listing *self, const pt_pair *run, size_t run_length) {
    const size_t most = PT_MIN(pt_link_sources_at_once(self->model), MAX_MATCHES / list_length(self, run));
    return pt_pairs_group_size(self->model, run_length, most);
}

static pontis_error *score_run(listing *self, const pt_pair *run, size_t run_length) {
    pontis_error *err = self->card->first_metric_only
                            ? NULL
                            : pt_popularity_count(&self->encoder.batch, run, &self->popularity);
    self->length = list_length(self, run);
    for (size_t first = 0; !err && first < run_length; first += self->count) {
        self->lists = run + first;
        self->count = PT_MIN(run_length - first, group_size(self, run, run_length));
        err = score_group(self);
    }
    return err;
}

static bool is_affordable(const listing *self) {
    const pt_pair_batch *own = self->encoder.batch.own;
    double encodings = 0;
    for (size_t first = 0, length = 0; first < pt_pair_count(own); first += length) {
        const pt_pair *run = (const pt_pair *)own->pairs.data + first;
        length = pt_pairs_run_length(own, first);
        encodings +=
            (double)pt_ceil_div(length, group_size(self, run, length)) * (double)candidates_of(self, run);
    }
    return pt_link_can_afford(self->model, encodings);
}

static void free_listing(listing *self) {
    pt_buffer *buffers[] = {&self->wanted, &self->popularity, &self->sources,
                            &self->known,  &self->counts,     &self->hits};
    for (size_t i = 0; i < PT_COUNT(buffers); i++) pt_buffer_free(buffers[i]);
    for (ranker *own = self->rankers; own < self->rankers + PT_RANKERS; own++) {
        pt_buffer_free(&own->queries);
        pt_buffer_free(&own->matches);
        pt_buffer_free(&own->found);
    }
    pt_link_encoder_free(&self->encoder);
}

pontis_error *pt_link_lists_score(pt_context *context, pontis_split split, pt_scorecard *card) {
    listing self = {.model = context->model, .card = card, .last_lot = SIZE_MAX};
    pontis_error *err = pt_link_encoder_init(&self.encoder, context, split);
    if (!err) err = choose_lists(&self);
    const pt_pair_batch *own = self.encoder.batch.own;
    const bool is_due = !err && (pt_metric_is_of_lists(card->metrics->items) || is_affordable(&self));
    for (size_t first = 0, length = 0; is_due && !err && first < pt_pair_count(own); first += length) {
        length = pt_pairs_run_length(own, first);
        err = score_run(&self, (const pt_pair *)own->pairs.data + first, length);
    }
    free_listing(&self);
    return err;
}
