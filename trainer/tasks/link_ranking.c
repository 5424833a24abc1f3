#include "trainer/tasks/link_ranking.h"

#include "common/base/log.h"
#include "common/cli/progress.h"
#include "trainer/nn/cpu/ranking.h"
#include "trainer/tasks/evaluation.h"
#include "trainer/tasks/target_edges.h"

#define MAX_EDGES 16384
#define MAX_ROW_VALUES ((size_t)1 << 23) /* of their sources */
#define MAX_LINKS ((size_t)1 << 23)      /* of a group's sources, unless it has only one */
#define CHUNK 512
#define SCORES_WORTH_A_BAR 1e9
/* What a split may cost to be ranked among all unasked: about a minute on a few cores, or an epoch. */
#define AFFORDABLE_SCORES 2e10
#define AFFORDABLE_ENCODINGS 2e6

typedef struct {
    pt_context *context;
    const pt_model *model;
    pt_scorecard *card;
    pt_batch batch; /* its `read` has what the group's sources are linked to */
    size_t dim;
    pt_progress *progress; /* NULL if it will not take long */

    /* The group. */
    const pt_pair *pairs;
    size_t count;
    pt_rank_counts counts;
    pt_buffer filtered; /* how many candidates each source is, or is linked to */

    /* A chunk of nodes to encode, and once that is done their rows. */
    uint64_t nodes[CHUNK];
    int64_t cutoffs[CHUNK];
    const float *rows;
} ranking;

static pontis_error *encode(ranking *self, size_t count) {
    pt_batch *batch = &self->batch;
    batch->seeds.size = 0;
    batch->key = pt_subkey(batch->key, 0);
    pontis_error *err = pt_buffer_append(&batch->seeds, self->nodes, count * sizeof(uint64_t));
    if (!err && self->model->settings->temporal)
        err = pontis_options_set_cutoffs(batch->sampling, self->cutoffs, count);
    if (!err) err = pt_batch_fetch(batch, NULL);
    if (err) return err;
    pt_forward forward;
    pt_forward_begin(&forward, self->context, batch);
    self->rows = pt_download(forward.net.tape, pt_forward_rows(&forward));
    return pt_tape_end(&self->context->tape);
}

static pontis_error *encode_ends(ranking *self, size_t first, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const pt_pair *pair = &self->pairs[first + i];
        self->nodes[i] = pair->source;
        self->cutoffs[i] = pair->time;
        self->nodes[count + i] = pair->target;
        self->cutoffs[count + i] = self->pairs->time;
    }
    pontis_error *err = encode(self, 2 * count);
    for (size_t i = 0; !err && i < count; i++)
        err = pt_rank_counts_append(&self->counts, self->rows + i * self->dim,
                                    self->rows + (count + i) * self->dim);
    return err;
}

/* Takes a node out of an edge's rank, if it is in the chunk. Parallel edges list it twice, hence `done`. */
static void filter(ranking *self, size_t edge, uint64_t node, bool done[static CHUNK]) {
    const uint64_t *chunk = self->batch.seeds.data;
    const size_t count = pt_batch_seed_count(&self->batch);
    if (node < chunk[0] || node > chunk[count - 1]) return;
    const uint64_t *found = bsearch(&node, chunk, count, sizeof node, pt_compare_handles);
    if (!found || done[found - chunk]) return;
    done[found - chunk] = true;
    pt_rank_counts_filter(&self->counts, edge, self->rows + (size_t)(found - chunk) * self->dim);
    ((uint64_t *)self->filtered.data)[edge]++;
}

static pontis_error *compare_with_chunk(ranking *self) {
    pt_rank_counts_compare(&self->counts, 0, self->count, &self->context->tape, self->rows,
                           pt_batch_seed_count(&self->batch), NULL);
    pontis_error *err = pt_tape_end(&self->context->tape);
    const pontis_result *links = self->batch.read;
    const uint64_t *offsets = pontis_result_offsets(links), *linked = pontis_result_nodes(links);
    for (size_t i = 0; !err && i < self->count; i++) {
        bool done[CHUNK] = {false};
        filter(self, i, self->pairs[i].source, done);
        for (size_t e = offsets[i]; e < offsets[i + 1]; e++) filter(self, i, linked[e], done);
    }
    return err;
}

static pontis_error *compare_with_candidates(ranking *self, uint64_t total) {
    pontis_graph *graph = self->model->graph;
    const pt_pair_batch *own = self->batch.own;
    pontis_error *err =
        pt_pairs_select(&self->batch, self->pairs, PT_CANDIDATES, (pt_named_value){"shuffle", "false"});
    for (size_t i = 0; i < CHUNK; i++) self->cutoffs[i] = self->pairs->time;
    for (uint64_t first = 0; !err && first < total; first += CHUNK) {
        const size_t count = PT_MIN(CHUNK, total - first);
        err = pontis_pass_read(graph, PONTIS_NODES, first, count, 0, own->options, self->batch.scratch);
        if (err) break;
        memcpy(self->nodes, pontis_result_nodes(self->batch.scratch), count * sizeof(uint64_t));
        qsort(self->nodes, count, sizeof(uint64_t), pt_compare_handles);
        err = encode(self, count);
        if (!err) err = compare_with_chunk(self);
    }
    return err;
}

/* Fetches what the sources are linked to, and shortens the group if that is too much. */
static pontis_error *fetch_links(ranking *self) {
    pontis_graph *graph = self->model->graph;
    pt_pair_batch *own = self->batch.own;
    pontis_result *links = self->batch.read;
    pt_buffer *sources = &own->sources;
    pontis_error *err = pt_buffer_resize(sources, self->count, sizeof(uint64_t));
    for (size_t i = 0; !err && i < self->count; i++) ((uint64_t *)sources->data)[i] = self->pairs[i].source;
    if (!err) err = pt_pairs_select(&self->batch, self->pairs, PT_KNOWN_EDGES, (pt_named_value){0});
    if (!err) err = pontis_degrees(graph, sources->data, self->count, own->options, links);
    for (size_t i = 0, total = 0; !err && i < self->count; i++) {
        total += pontis_result_degrees(links)[i];
        if (i && total > MAX_LINKS) self->count = i;
    }
    if (!err) err = pontis_neighbors(graph, sources->data, self->count, PONTIS_ALL, own->options, links);
    return err;
}

static pontis_error *rank_group(ranking *self) {
    const uint64_t total =
        pontis_graph_count(self->model->graph, PONTIS_NODES, self->pairs->target_type, PONTIS_SPLIT_ANY);
    pontis_error *err = fetch_links(self);
    pt_rank_counts_clear(&self->counts);
    if (!err) err = pt_buffer_resize(&self->filtered, self->count, sizeof(uint64_t));
    if (!err) memset(self->filtered.data, 0, self->filtered.size);
    for (size_t first = 0; !err && first < self->count; first += CHUNK / 2)
        err = encode_ends(self, first, PT_MIN(CHUNK / 2, self->count - first));
    if (!err) err = compare_with_candidates(self, total);
    for (size_t i = 0; !err && i < self->count; i++)
        if (((const uint64_t *)self->filtered.data)[i] < total)
            pt_note_rank(self->card, pt_rank_counts_of(&self->counts, i), total);
    return err;
}

static pontis_error *rank_batch(ranking *self) {
    const pt_pair_batch *own = self->batch.own;
    pontis_error *err = pt_target_edges_read(&self->batch);
    for (size_t first = 0; !err && first < pt_pair_count(own);) {
        const size_t length = pt_pairs_run_length(own, first), end = first + length;
        for (; !err && first < end; first += self->count) {
            self->pairs = (const pt_pair *)own->pairs.data + first;
            self->count = PT_MIN(end - first, pt_pairs_group_size(self->model, length, length));
            err = rank_group(self);
            if (!err && self->progress) pt_progress_add(self->progress, self->count, NULL);
        }
    }
    return err;
}

static uint64_t edges_at_once(const pt_model *model) {
    return PT_MIN(MAX_EDGES, MAX_ROW_VALUES / model->objective.outputs);
}

static pontis_error *rank_among_all(pt_context *context, pontis_split split, pt_scorecard *card) {
    const pt_model *model = context->model;
    ranking self = {.context = context, .model = model, .card = card, .dim = model->objective.outputs};
    self.counts = (pt_rank_counts){.likeness = PT_BY_DOT_PRODUCT, .cols = self.dim};
    const uint64_t edges = model->objective.seeds[split];
    const uint64_t nodes = pontis_graph_count(model->graph, PONTIS_NODES, PONTIS_ANY_TYPE, PONTIS_SPLIT_ANY);
    pt_progress progress;
    pt_progress_start(&progress, "ranking", "edges", edges);
    if ((double)edges * (double)nodes > SCORES_WORTH_A_BAR) self.progress = &progress;
    pt_batch *batch = &self.batch;
    pontis_error *err = pt_batch_init(batch, &model->batches, false);
    batch->split = split;
    batch->count = edges_at_once(model);
    batch->key = batch->pass_seed = pt_subkey(model->settings->seed, split);
    for (; !err && batch->first < edges; batch->first += batch->count) err = rank_batch(&self);
    if (self.progress) pt_progress_finish(&progress);
    pt_rank_counts_free(&self.counts);
    pt_buffer_free(&self.filtered);
    pt_batch_free(batch);
    return err;
}

pontis_error *pt_link_ranking_score(pt_context *context, pontis_split split, pt_scorecard *card) {
    pontis_error *err = pt_evaluate_batches(context, split, UINT64_MAX, card, NULL);
    const pt_metric_kind first = card->metrics->items[0].kind;
    const bool needs_ranks = !card->first_metric_only || first == PT_MRR || first == PT_HITS;
    if (err || context->model->settings->eval_negatives || !needs_ranks) return err;
    return rank_among_all(context, split, card);
}

/* The mean size of the types that a sample of the held-out edges lead to, or for triples also come from. */
static pontis_error *count_candidates(const pt_model *model, const pontis_options *held_out, double *out) {
    pontis_graph *graph = model->graph;
    pontis_result *edges = model->read, *nodes = model->scratch;
    pontis_error *err = pontis_pass_read(graph, PONTIS_EDGES, 0, CHUNK, 0, held_out, edges);
    for (size_t end = 0; !err && end < (model->layers ? 1U : 2U); end++) {
        const size_t count = pontis_result_rows(edges);
        err = pontis_describe_nodes(graph, end ? pontis_result_sources(edges) : pontis_result_nodes(edges),
                                    count, nodes);
        for (size_t i = 0; !err && i < count; i++)
            *out += (double)pontis_graph_count(graph, PONTIS_NODES, pontis_result_types(nodes)[i],
                                               PONTIS_SPLIT_ANY) /
                    (double)count;
    }
    return err;
}

pontis_error *pt_link_ranking_choose(pt_model *model, const pontis_options *held_out) {
    pt_settings *settings = model->settings;
    if (pt_options_given(&settings->model_options, "eval_negatives")) return NULL;
    double candidates = 0;
    pontis_error *err = count_candidates(model, held_out, &candidates);
    if (err) return err;
    const uint64_t *counts = model->objective.seeds;
    const uint64_t edges = PT_MAX(counts[PONTIS_SPLIT_VALID], counts[PONTIS_SPLIT_TEST]),
                   at_once = PT_MIN(edges, edges_at_once(model));
    const uint64_t groups =
        model->layers ? pt_ceil_div(edges, pt_pairs_group_size(model, at_once, at_once)) : 0;
    if ((double)edges * candidates <= AFFORDABLE_SCORES &&
        (double)groups * candidates <= PT_MAX(AFFORDABLE_ENCODINGS, 2 * (double)counts[PONTIS_SPLIT_TRAIN]))
        return pt_options_set(&settings->model_options, "eval_negatives", "0");
    pt_log(PT_LOG_INFO,
           "ranks are among %" PRIu64 " sampled nodes, and so higher than among all, which would take long: "
           "--eval_negatives 0 ranks among all",
           settings->eval_negatives);
    return NULL;
}
