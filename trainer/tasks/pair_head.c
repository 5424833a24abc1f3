#include "trainer/tasks/pair_head.h"

#include <math.h>

#include "client/blocks/blocks.h"
#include "client/core/options.h"
#include "client/queries/neighbors.h"
#include "trainer/tasks/events.h"

#define LATEST_MEETINGS 8
#define COMPARED_NEIGHBORS 32
#define COUNT_WIDTH 2
#define TIMED_COUNT_WIDTH (COUNT_WIDTH + PT_AGE_WIDTH)

typedef struct {
    uint64_t count;
    int64_t latest;
} meetings;

static size_t candidate_count(const pt_head_batch *own) {
    return own->candidates.size / sizeof(uint32_t);
}

static uint32_t source_seed(const pt_head_batch *own, size_t c) {
    return ((const uint32_t *)own->candidates.data)[c];
}

/* The seeds are the source of each pair, and then the target of each candidate. */
static uint32_t target_seed(const pt_head_batch *own, size_t c) {
    return (uint32_t)(pt_pair_count(&own->pairs) + c);
}

static const pt_pair *pair_of(const pt_head_batch *own, size_t c) {
    return (const pt_pair *)own->pairs.pairs.data + source_seed(own, c);
}

static pontis_error *add_seed(pt_batch *batch, uint64_t node, int64_t cutoff) {
    pt_head_batch *own = batch->own;
    pontis_error *err = pt_buffer_append(&batch->seeds, &node, sizeof node);
    return err ? err : pt_buffer_append(&own->pairs.cutoffs, &cutoff, sizeof cutoff);
}

pontis_error *pt_pair_head_add(pt_batch *batch, size_t pair, uint64_t target, uint32_t *row) {
    pt_head_batch *own = batch->own;
    *row = (uint32_t)candidate_count(own);
    pontis_error *err = pt_buffer_append(&own->candidates, &(uint32_t){(uint32_t)pair}, sizeof(uint32_t));
    return err ? err : add_seed(batch, target, pair_of(own, *row)->time);
}

pontis_error *pt_pair_head_begin(pt_batch *batch) {
    pt_head_batch *own = batch->own;
    const pt_pair *pairs = own->pairs.pairs.data;
    batch->seeds.size = own->candidates.size = own->pairs.cutoffs.size = 0;
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < pt_pair_count(&own->pairs); i++)
        err = add_seed(batch, pairs[i].source, pairs[i].time);
    for (size_t i = 0; !err && i < pt_pair_count(&own->pairs); i++)
        err = pt_pair_head_add(batch, i, pairs[i].target, &(uint32_t){0});
    return err;
}

void pt_pair_head_hide_past(pt_batch *batch, size_t pair, size_t end, uint64_t stand_in) {
    pt_head_batch *own = batch->own;
    const size_t seed = end ? target_seed(own, pair) : source_seed(own, pair);
    ((uint64_t *)batch->seeds.data)[seed] = stand_in;
    ((int64_t *)own->pairs.cutoffs.data)[seed] = PT_NO_TIME;
}

static bool has_past(const pt_settings *settings) {
    return settings->pair_past && settings->temporal;
}

static bool lists_past(const pt_settings *settings) {
    return has_past(settings) && settings->edge_features && *settings->edge_features;
}

/* Of the edges that the batch may see, those that were imported: an added reverse counts the other way round.
 */
static pontis_error *select_meetings(const pt_batch *batch, pontis_options **out) {
    const pontis_graph *graph = batch->model->graph;
    pt_arena memory = {0};
    pt_text_list followed = {0};
    pt_buffer types = {0};
    pontis_error *err = pt_select_names(batch->sampling->edge_types, &memory, &followed);
    for (uint32_t type = 0; !err && type < pontis_type_count(graph, PONTIS_EDGES); type++) {
        const uint32_t reverse = pontis_type_reverse(graph, type);
        bool is_followed = !followed.count;
        for (size_t i = 0; i < followed.count; i++)
            is_followed |= !strcmp(followed.items[i], pontis_type_name(graph, PONTIS_EDGES, type)) ||
                           (reverse != PONTIS_NO_TYPE &&
                            !strcmp(followed.items[i], pontis_type_name(graph, PONTIS_EDGES, reverse)));
        if (is_followed && !pt_is_added_reverse(graph, type))
            err = pt_type_list_add(&types, pontis_type_name(graph, PONTIS_EDGES, type));
    }
    const pt_named_value visible[] = {{"edge_types", types.data},
                                      {"edge_splits", batch->sampling->edge_splits},
                                      {"edge_where", batch->sampling->edge_where},
                                      {"window", batch->model->settings->time_window},
                                      {0}};
    if (!err) err = pt_options_from(visible, out);
    pt_buffer_free(&types);
    pt_arena_free(&memory);
    return err;
}

/* The latest edges between the ends of each candidate, from before both their cut-offs and `latest`. */
static pontis_error *find_meetings(pt_batch *batch, pt_way way, int64_t latest, uint64_t limit) {
    pt_head_batch *own = batch->own;
    pt_pair_batch *scratch = &own->pairs;
    const size_t count = candidate_count(own);
    const uint64_t *seeds = batch->seeds.data;
    pontis_error *err = pt_buffer_resize(&scratch->sources, count, sizeof(uint64_t));
    if (!err) err = pt_buffer_resize(&scratch->others, count, sizeof(int64_t));
    for (size_t c = 0; !err && c < count; c++) {
        const int64_t cutoff =
            PT_MIN(pt_batch_cutoff(batch, source_seed(own, c)), pt_batch_cutoff(batch, target_seed(own, c)));
        ((uint64_t *)scratch->sources.data)[c] = seeds[source_seed(own, c)];
        ((int64_t *)scratch->others.data)[c] = PT_MIN(cutoff, latest);
    }
    if (!err) err = pontis_options_set_cutoffs(scratch->options, scratch->others.data, count);
    const uint64_t *ends[] = {scratch->sources.data, seeds + target_seed(own, 0)};
    return err ? err
               : pt_find_latest_edges(batch->model->graph, ends[way], ends[!way], NULL, count, limit,
                                      scratch->options, batch->scratch);
}

/* An edge without a time is no meeting: it may be the pair's own reverse. Such edges come last. */
static pontis_error *list_meetings(pt_batch *batch, pt_pair_past *past, bool *saw_all) {
    pt_head_batch *own = batch->own;
    const pontis_result *found = batch->scratch;
    const uint64_t *bounds = pontis_result_offsets(found);
    uint64_t *offsets = past->offsets.data;
    pontis_error *err = NULL;
    own->found.size = offsets[0] = 0;
    for (size_t c = 0; !err && c < candidate_count(own); c++) {
        size_t e = bounds[c];
        for (; !err && e < bounds[c + 1] && pontis_result_times(found)[e] != PT_NO_TIME; e++) {
            const pt_listed_edge edge = {pontis_result_edges(found)[e], pontis_result_types(found)[e],
                                         pontis_result_weights(found)[e], pontis_result_times(found)[e],
                                         pair_of(own, c)->time};
            err = pt_buffer_append(&own->found, &edge, sizeof edge);
        }
        const uint64_t timed = e - bounds[c];
        offsets[c + 1] = offsets[c] + timed;
        ((meetings *)past->meetings.data)[c] =
            (meetings){timed < LATEST_MEETINGS ? timed : pontis_result_degrees(found)[c],
                       timed ? pontis_result_times(found)[bounds[c]] : PT_NO_TIME};
        *saw_all &= timed < LATEST_MEETINGS;
    }
    return err;
}

static pontis_error *discount_untimed(pt_batch *batch, pt_way way) {
    pt_head_batch *own = batch->own;
    const size_t count = candidate_count(own);
    meetings *met = own->past[way].meetings.data;
    pontis_error *err = find_meetings(batch, way, PT_NO_TIME + 1, 0);
    for (size_t c = 0; !err && c < count; c++)
        if (met[c].count >= LATEST_MEETINGS) met[c].count -= pontis_result_degrees(batch->scratch)[c];
    return err;
}

static pontis_error *fetch_past(pt_batch *batch, pt_way way) {
    pt_head_batch *own = batch->own;
    pt_pair_past *past = &own->past[way];
    const size_t count = candidate_count(own);
    bool saw_all = true;
    pontis_error *err = find_meetings(batch, way, INT64_MAX, LATEST_MEETINGS);
    if (!err) err = pt_buffer_resize(&past->meetings, count, sizeof(meetings));
    if (!err) err = pt_buffer_resize(&past->offsets, count + 1, sizeof(uint64_t));
    if (!err) err = list_meetings(batch, past, &saw_all);
    if (!err && !saw_all) err = discount_untimed(batch, way);
    if (err || !lists_past(batch->model->settings)) return err;
    const size_t listed = own->found.size / sizeof(pt_listed_edge);
    err = pt_edge_list_resize(&past->edges, &batch->model->edge_inputs, listed);
    for (size_t e = 0; !err && e < listed; e++)
        pt_edge_list_set(&past->edges, e, ((const pt_listed_edge *)own->found.data)[e]);
    return err ? err : pt_edge_list_fetch(&past->edges);
}

pontis_error *pt_pair_head_fetch(pt_batch *batch) {
    const pt_model *model = batch->model;
    pt_head_batch *own = batch->own;
    /* So that a pair's prediction does not depend on its batch. */
    batch->sampling->draws_by_node = !batch->training;
    if (!batch->training) batch->key = model->settings->seed;
    pontis_error *err = pt_events_show_history(batch);
    if (!err && model->settings->temporal)
        err =
            pontis_options_set_cutoffs(batch->sampling, own->pairs.cutoffs.data, pt_batch_seed_count(batch));
    pontis_options_free(own->pairs.options);
    own->pairs.options = NULL;
    if (!err && has_past(model->settings)) err = select_meetings(batch, &own->pairs.options);
    for (pt_way way = 0; !err && has_past(model->settings) && way < PT_WAYS; way++)
        err = fetch_past(batch, way);
    if (!err) err = pt_edge_list_resize(&own->shown, &model->example_inputs, candidate_count(own));
    for (size_t c = 0; !err && c < candidate_count(own); c++) {
        const pt_pair *pair = pair_of(own, c);
        pt_edge_list_set(
            &own->shown, c,
            (pt_listed_edge){.handle = pair->edge, .type = pair->edge_type, .weight = pair->edge_weight});
    }
    return err ? err : pt_edge_list_fetch(&own->shown);
}

void pt_pair_head_release(void *own) {
    pt_head_batch *head = own;
    pt_pairs_release(&head->pairs);
    pt_buffer_free(&head->candidates);
    pt_buffer_free(&head->found);
    pt_edge_list_free(&head->shown);
    for (pt_pair_past *past = head->past; past < head->past + PT_WAYS; past++) {
        pt_buffer_free(&past->meetings);
        pt_buffer_free(&past->offsets);
        pt_edge_list_free(&past->edges);
    }
}

/* Common neighbours, and each end's edges; with a past also the pair's either way round, and all with ages.
 */
static size_t fact_count(const pt_settings *settings) {
    return !settings->pair_past
               ? 0
               : COUNT_WIDTH + (has_past(settings) ? 4 * TIMED_COUNT_WIDTH : 2 * COUNT_WIDTH);
}

/* The second number tells 0, 1 and 2 apart, which the logarithm of a large range hardly does. */
static float *put_count(float *out, uint64_t count) {
    out[0] = log1pf((float)count) / 2;
    out[1] = 1 / (1 + (float)count);
    return out + COUNT_WIDTH;
}

static float *put_meetings(float *out, const pt_model *model, meetings met, int64_t cutoff) {
    out = put_count(out, met.count);
    if (!model->settings->temporal) return out;
    pt_encode_age(&model->clock, met.latest, cutoff, out);
    return out + PT_AGE_WIDTH;
}

/* With anyone. The time is that of the latest edge that was sampled. */
static meetings meetings_of_seed(const pontis_blocks *blocks, size_t seed) {
    const uint64_t *offsets = pontis_blocks_offsets(blocks, 0),
                   *degrees = pt_reply_array(&blocks->hops->edges, PT_ARRAY_DEGREES);
    const int64_t *times = pontis_blocks_times(blocks, 0);
    meetings met = {degrees[seed], PT_NO_TIME};
    for (size_t e = offsets[seed]; times && e < offsets[seed + 1]; e++)
        met.latest = PT_MAX(met.latest, times[e]);
    return met;
}

/* How many of the first seed's sampled edges lead to a neighbour of the second. */
static uint64_t count_common(const pt_batch *batch, size_t one, size_t other) {
    const uint64_t *offsets = pontis_blocks_offsets(batch->blocks, 0);
    const uint32_t *neighbors = pontis_blocks_neighbors(batch->blocks, 0);
    const size_t count = PT_MIN(offsets[other + 1] - offsets[other], COMPARED_NEIGHBORS);
    uint64_t theirs[COMPARED_NEIGHBORS], common = 0;
    for (size_t j = 0; j < count; j++) theirs[j] = batch->nodes[neighbors[offsets[other] + j]];
    for (size_t e = offsets[one]; e < PT_MIN(offsets[one + 1], offsets[one] + COMPARED_NEIGHBORS); e++) {
        bool is_common = false;
        for (size_t j = 0; j < count; j++) is_common |= theirs[j] == batch->nodes[neighbors[e]];
        common += is_common;
    }
    return common;
}

static pt_tensor *read_facts(const pt_batch *batch, pt_tape *tape) {
    const pt_model *model = batch->model;
    const pt_head_batch *own = batch->own;
    const size_t count = candidate_count(own), width = fact_count(model->settings);
    float *facts = pt_tape_alloc(tape, count, width * sizeof *facts), *out = facts;
    for (size_t c = 0; facts && c < count; c++) {
        const int64_t time = pair_of(own, c)->time;
        out = put_count(out, count_common(batch, source_seed(own, c), target_seed(own, c)));
        out = put_meetings(out, model, meetings_of_seed(batch->blocks, source_seed(own, c)), time);
        out = put_meetings(out, model, meetings_of_seed(batch->blocks, target_seed(own, c)), time);
        for (pt_way way = 0; has_past(model->settings) && way < PT_WAYS; way++)
            out = put_meetings(out, model, ((const meetings *)own->past[way].meetings.data)[c], time);
    }
    return pt_constant(tape, facts, count, width);
}

/* Each earlier edge counts half as much as the one after it. */
static pt_tensor *read_past(pt_forward *forward, const pt_pair_past *past) {
    pt_tape *tape = forward->net.tape;
    const size_t count = candidate_count(forward->batch->own);
    const uint64_t *offsets = past->offsets.data;
    uint32_t *edges = pt_tape_alloc(tape, offsets[count], sizeof *edges);
    float *shares = pt_tape_alloc(tape, offsets[count], sizeof *shares);
    for (size_t c = 0; shares && c < count; c++)
        for (size_t e = offsets[c]; e < offsets[c + 1]; e++) {
            edges[e] = (uint32_t)e;
            shares[e] = e == offsets[c] ? 0.5F : shares[e - 1] / 2;
        }
    const pt_adjacency sums = {.rows = count,
                               .sources = offsets[count],
                               .offsets = offsets,
                               .neighbors = edges,
                               .coefficients = shares};
    return pt_aggregate(tape,
                        pt_edge_list_read(&past->edges, &forward->context->edge_reader, forward->net.weights,
                                          &forward->lookups, forward->net.dropout_key),
                        &sums);
}

/* `shown` is added to the first hidden layer, being a projection already. */
static pt_tensor *perceive(pt_net *net, pt_tensor *inputs, pt_tensor *shown) {
    const size_t layer = net->layers;
    const pt_term terms[] = {
        {inputs, pt_net_matrix(net, layer, "pair", inputs->cols, net->dim, PT_INIT_GLOROT)}, {shown, NULL}};
    pt_tensor *h = pt_linear(net->tape, inputs->rows, terms, PT_COUNT(terms), NULL, PT_RELU);
    h = pt_dense(net, layer, 0, pt_net_dropout(net, h), NULL, net->dim, PT_RELU);
    return pt_dense(net, layer, 1, h, NULL, net->head_outputs, PT_IDENTITY);
}

void pt_pair_head_declare(pt_net *net) {
    const size_t width =
        (3 + (lists_past(net->settings) ? PT_WAYS : 0U)) * net->dim + fact_count(net->settings);
    perceive(net, pt_constant(net->tape, NULL, 0, width), pt_constant(net->tape, NULL, 0, net->dim));
}

pt_tensor *pt_pair_head_forward(pt_forward *forward, pt_tensor *rows) {
    const pt_head_batch *own = forward->batch->own;
    pt_net *net = &forward->net;
    pt_tape *tape = net->tape;
    const size_t count = candidate_count(own);
    uint32_t *targets = pt_tape_alloc(tape, count, sizeof *targets);
    for (size_t c = 0; targets && c < count; c++) targets[c] = target_seed(own, c);
    const pt_adjacency to_sources = pt_row_picker(tape, own->candidates.data, count, rows->rows),
                       to_targets = pt_row_picker(tape, targets, count, rows->rows);
    pt_tensor *parts[4 + PT_WAYS] = {pt_aggregate(tape, rows, &to_sources),
                                     pt_aggregate(tape, rows, &to_targets)};
    size_t used = 2;
    parts[used++] = pt_entrywise_product(tape, parts[0], parts[1]);
    for (pt_way way = 0; lists_past(net->settings) && way < PT_WAYS; way++)
        parts[used++] = read_past(forward, &own->past[way]);
    if (net->settings->pair_past) parts[used++] = read_facts(forward->batch, tape);
    return perceive(net, pt_concatenate(tape, parts, used, PT_ACROSS),
                    pt_edge_list_read(&own->shown, &forward->context->example_reader, net->weights,
                                      &forward->lookups, net->dropout_key));
}
