#include "trainer/tasks/link_ranking.h"

#include "common/base/log.h"
#include "common/cli/progress.h"
#include "trainer/nn/cpu/ranking.h"
#include "trainer/tasks/evaluation.h"
#include "trainer/tasks/link_encoder.h"
#include "trainer/tasks/link_lists.h"
#include "trainer/tasks/target_edges.h"

#define SAMPLE_SIZE 512
#define SCORES_WORTH_A_BAR 1e9
#define AFFORDABLE_SCORES 2e10 /* to rank a split among all unasked: about a minute on a few cores */

typedef struct {
    const pt_model *model;
    pt_scorecard *card;
    pt_link_encoder encoder; /* its batch's `read` has what the group's sources are linked to */
    size_t dim;
    pt_progress *progress; /* NULL if it will not take long */

    /* The group. */
    const pt_pair *pairs;
    size_t count;
    pt_rank_counts counts;
    pt_buffer filtered;     /* how many candidates each source is, or is linked to */
    pt_buffer filtered_for; /* of each node of a chunk: 1 + the last edge that it was taken out for */
} ranking;

static pontis_error *encode_ends(ranking *self, size_t first, size_t count) {
    pt_link_encoder *encoder = &self->encoder;
    for (size_t i = 0; i < count; i++) {
        const pt_pair *pair = &self->pairs[first + i];
        encoder->nodes[i] = pair->source;
        encoder->cutoffs[i] = pair->time;
        encoder->nodes[count + i] = pair->target;
        encoder->cutoffs[count + i] = self->pairs->time;
    }
    pontis_error *err = pt_link_encode(encoder, 2 * count);
    for (size_t i = 0; !err && i < count; i++)
        err = pt_rank_counts_append(&self->counts, encoder->rows + i * self->dim,
                                    encoder->rows + (count + i) * self->dim);
    return err;
}

/* Takes a node out of an edge's rank if it is in the chunk, and only once, though parallel edges repeat it.
 */
static void filter(ranking *self, size_t edge, uint64_t node) {
    const uint64_t *chunk = self->encoder.nodes;
    const size_t count = pt_batch_seed_count(&self->encoder.batch);
    if (node < chunk[0] || node > chunk[count - 1]) return;
    const uint64_t *found = bsearch(&node, chunk, count, sizeof node, pt_compare_handles);
    size_t *filtered_for = self->filtered_for.data;
    if (!found || filtered_for[found - chunk] == 1 + edge) return;
    filtered_for[found - chunk] = 1 + edge;
    pt_rank_counts_filter(&self->counts, edge, self->encoder.rows + (size_t)(found - chunk) * self->dim);
    ((uint64_t *)self->filtered.data)[edge]++;
}

static pontis_error *compare_with_chunk(ranking *self, uint64_t first, size_t count) {
    pt_tape *tape = &self->encoder.context->tape;
    pontis_error *err = pt_link_encode_candidates(&self->encoder, self->pairs, first, count);
    if (!err) err = pt_buffer_resize(&self->filtered_for, count, sizeof(size_t));
    if (err) return err;
    memset(self->filtered_for.data, 0, self->filtered_for.size);
    pt_rank_counts_compare(&self->counts, 0, self->count, tape, self->encoder.rows, count, NULL);
    err = pt_tape_end(tape);
    const pontis_result *links = self->encoder.batch.read;
    const uint64_t *offsets = pontis_result_offsets(links), *linked = pontis_result_nodes(links);
    for (size_t i = 0; !err && i < self->count; i++) {
        filter(self, i, self->pairs[i].source);
        for (size_t e = offsets[i]; e < offsets[i + 1]; e++) filter(self, i, linked[e]);
    }
    return err;
}

static pontis_error *rank_group(ranking *self) {
    const uint64_t total =
        pontis_graph_count(self->model->graph, PONTIS_NODES, self->pairs->target_type, PONTIS_SPLIT_ANY);
    const size_t chunk = self->encoder.chunk;
    pontis_error *err = pt_link_fetch_known(&self->encoder, self->pairs, &self->count, "train,valid,test");
    pt_rank_counts_clear(&self->counts);
    if (!err) err = pt_buffer_resize(&self->filtered, self->count, sizeof(uint64_t));
    if (!err) memset(self->filtered.data, 0, self->filtered.size);
    for (size_t first = 0; !err && first < self->count; first += chunk / 2)
        err = encode_ends(self, first, PT_MIN(chunk / 2, self->count - first));
    for (uint64_t first = 0; !err && first < total; first += chunk)
        err = compare_with_chunk(self, first, PT_MIN(chunk, total - first));
    for (size_t i = 0; !err && i < self->count; i++)
        if (((const uint64_t *)self->filtered.data)[i] < total)
            pt_note_rank(self->card, pt_rank_counts_of(&self->counts, i), total);
    return err;
}

static pontis_error *rank_batch(ranking *self) {
    const pt_pair_batch *own = self->encoder.batch.own;
    pontis_error *err = pt_target_edges_read(&self->encoder.batch);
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

static pontis_error *rank_among_all(pt_context *context, pontis_split split, pt_scorecard *card) {
    const pt_model *model = context->model;
    ranking self = {.model = model, .card = card, .dim = model->objective.outputs};
    self.counts = (pt_rank_counts){.likeness = PT_BY_DOT_PRODUCT, .cols = self.dim};
    const uint64_t edges = model->objective.seeds[split];
    const uint64_t nodes = pontis_graph_count(model->graph, PONTIS_NODES, PONTIS_ANY_TYPE, PONTIS_SPLIT_ANY);
    pt_progress progress;
    pt_progress_start(&progress, "ranking", "edges", edges);
    if ((double)edges * (double)nodes > SCORES_WORTH_A_BAR) self.progress = &progress;
    pt_batch *batch = &self.encoder.batch;
    pontis_error *err = pt_link_encoder_init(&self.encoder, context, split);
    for (; !err && batch->first < edges; batch->first += batch->count) err = rank_batch(&self);
    if (self.progress) pt_progress_finish(&progress);
    pt_rank_counts_free(&self.counts);
    pt_buffer_free(&self.filtered);
    pt_buffer_free(&self.filtered_for);
    pt_link_encoder_free(&self.encoder);
    return err;
}

pontis_error *pt_link_ranking_score(pt_context *context, pontis_split split, pt_scorecard *card) {
    pontis_error *err = pt_evaluate_batches(context, split, UINT64_MAX, card, NULL);
    if (!err && (!card->first_metric_only || pt_metric_is_of_lists(card->metrics->items)))
        err = pt_link_lists_score(context, split, card);
    const pt_metric_kind first = card->metrics->items[0].kind;
    const bool needs_ranks = !card->first_metric_only || first == PT_MRR || first == PT_HITS;
    if (err || context->model->settings->eval_negatives || !needs_ranks) return err;
    return rank_among_all(context, split, card);
}

/* The mean size of the types that a sample of the held-out edges lead to, or for triples also come from. */
static pontis_error *count_candidates(const pt_model *model, const pontis_options *held_out, double *out) {
    pontis_graph *graph = model->graph;
    pontis_result *edges = model->read, *nodes = model->scratch;
    pontis_error *err = pontis_pass_read(graph, PONTIS_EDGES, 0, SAMPLE_SIZE, 0, held_out, edges);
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
                   at_once = PT_MIN(edges, pt_link_sources_at_once(model));
    const uint64_t groups =
        model->layers ? pt_ceil_div(edges, pt_pairs_group_size(model, at_once, at_once)) : 0;
    if ((double)edges * candidates <= AFFORDABLE_SCORES &&
        pt_link_can_afford(model, (double)groups * candidates))
        return pt_options_set(&settings->model_options, "eval_negatives", "0");
    pt_log(PT_LOG_INFO,
           "ranks are among %" PRIu64 " sampled nodes, and so higher than among all, which would take long: "
           "--eval_negatives 0 ranks among all",
           settings->eval_negatives);
    return NULL;
}
