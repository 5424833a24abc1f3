/* --task link with --pair_head. Each edge is ranked among rivals for its target, drawn evenly from the nodes
 * of that type. With --temporal a rival may be a past partner, since the question is whom the source meets
 * now. Otherwise a rival in scoring is linked to the source in no split. */
#include "trainer/tasks/link.h"
#include "trainer/tasks/pair_head.h"
#include "trainer/tasks/target_edges.h"

#define MAX_ROUNDS 64
#define MAX_CANDIDATES ((size_t)1 << 24)

enum { RIVAL_STREAM = 1 << 20 };      /* of the batch's key, far from those of the hops */
enum { ANCHOR, TARGET, FIRST_RIVAL }; /* the columns of the picks */

/* Lists the run's picks that still lack a rival, and draws one for each into the batch's scratch. */
static pontis_error *draw_for_gaps(pt_batch *batch, size_t first, size_t end, size_t round) {
    pt_pair_batch *own = batch->own;
    const pt_pair *pairs = own->pairs.data;
    const size_t width = FIRST_RIVAL + own->negatives;
    const bool is_strict = !batch->training && !batch->model->settings->temporal;
    pontis_error *err = NULL;
    own->sources.size = own->numbers.size = 0;
    for (uint32_t at = (uint32_t)(first * width); !err && at < end * width; at++) {
        if (((const uint32_t *)own->picks.data)[at] != PT_NO_ROW) continue;
        err = pt_buffer_append(&own->numbers, &at, sizeof at);
        if (!err) err = pt_buffer_append(&own->sources, &pairs[at / width].source, sizeof(uint64_t));
    }
    if (!err)
        err = pt_pairs_select(batch, &pairs[first], PT_CANDIDATES | (is_strict ? PT_KNOWN_EDGES : 0),
                              (pt_named_value){"strict", is_strict ? "true" : NULL});
    return err ? err
               : pontis_sample_negatives(
                     batch->model->graph, own->sources.data, own->sources.size / sizeof(uint64_t), 1,
                     pt_subkey(pt_subkey(pt_subkey(batch->key, RIVAL_STREAM), first), round), own->options,
                     batch->scratch);
}

/* Where nodes have no types, a rival that is never a target would be too easy. The reverse type tells, and
 * gives its degrees to the batch's `read`. Training must not learn from later splits who will be a target. */
static pontis_error *count_as_targets(pt_batch *batch, uint32_t reverse) {
    pontis_options *options = NULL;
    pontis_error *err = pt_options_from(
        (pt_named_value[]){{"edge_splits", batch->training ? "train" : "train,valid,test"}, {0}}, &options);
    if (!err) err = pt_options_set_type(options, batch->model->graph, PONTIS_EDGES, reverse);
    if (!err)
        err = pontis_degrees(batch->model->graph, pontis_result_nodes(batch->scratch),
                             pontis_result_items(batch->scratch), options, batch->read);
    pontis_options_free(options);
    return err;
}

/* In the last round any node will do. */
static pontis_error *add_rivals(pt_batch *batch, size_t first, size_t end) {
    pt_pair_batch *own = batch->own;
    const pt_pair *pairs = own->pairs.data;
    const uint32_t reverse = pontis_type_reverse(batch->model->graph, pairs[first].edge_type);
    pontis_error *err = NULL;
    for (size_t round = 0, refused = 1; !err && refused && round < MAX_ROUNDS; round++) {
        const bool wants_targets =
            reverse != PONTIS_NO_TYPE && batch->model->settings->temporal && round + 1 < MAX_ROUNDS;
        err = draw_for_gaps(batch, first, end, round);
        if (!err && wants_targets) err = count_as_targets(batch, reverse);
        refused = 0;
        for (size_t i = 0; !err && i < pontis_result_rows(batch->scratch); i++) {
            if (pontis_result_status(batch->scratch)[i] != PONTIS_ROW_OK) continue;
            const size_t at = ((const uint32_t *)own->numbers.data)[i],
                         pair = at / (FIRST_RIVAL + own->negatives),
                         item = pontis_result_offsets(batch->scratch)[i];
            const uint64_t rival = pontis_result_nodes(batch->scratch)[item];
            if (rival == pairs[pair].source || rival == pairs[pair].target ||
                (wants_targets && !pontis_result_degrees(batch->read)[item]))
                refused++;
            else
                err = pt_pair_head_add(batch, pair, rival, (uint32_t *)own->picks.data + at);
        }
    }
    return err;
}

static pontis_error *prepare(pt_batch *batch) {
    const pt_settings *settings = batch->model->settings;
    pt_pair_batch *own = batch->own;
    own->negatives = batch->training ? settings->negatives : settings->eval_negatives;
    const size_t width = FIRST_RIVAL + own->negatives;
    if (batch->count > MAX_CANDIDATES / width)
        return PT_ERROR(PT_ELIMIT, "%" PRIu64 " pairs with %zu negatives each are too many for a batch",
                        batch->count, own->negatives);
    pontis_error *err = pt_target_edges_read(batch);
    const size_t count = pt_pair_count(own);
    if (!err) err = pt_pair_head_begin(batch);
    if (!err) err = pt_buffer_resize(&own->picks, count * width, sizeof(uint32_t));
    uint32_t *picks = own->picks.data;
    for (size_t at = 0; !err && at < count * width; at++)
        picks[at] = at % width < FIRST_RIVAL ? (uint32_t)(at / width) : PT_NO_ROW;
    for (size_t first = 0, end = 0; !err && first < count; first = end)
        err = add_rivals(batch, first, end = first + pt_pairs_run_length(own, first));
    for (size_t i = 0; !err && i < count; i++)
        picks[i * width + ANCHOR] = (uint32_t)(pt_batch_seed_count(batch) - count);
    return err ? err : pt_pair_head_fetch(batch);
}

/* The anchor of every pick is a row that holds 1, after the scores. So the dot products are the scores. */
static pt_tensor *loss(pt_forward *forward, pt_tensor *scores) {
    static const float one = 1;
    pt_tensor *parts[] = {scores, pt_constant(forward->net.tape, &one, 1, 1)};
    return pt_link_task_loss(forward, pt_concatenate(forward->net.tape, parts, PT_COUNT(parts), PT_DOWN));
}

static pontis_error *open_task(pt_model *model) {
    const pt_settings *settings = model->settings;
    if (settings->node_types)
        return PT_ERROR(PT_EINVAL, "--node_types has no effect with --task link: use --target_edge_type");
    if (!settings->eval_negatives)
        return PT_ERROR(PT_EINVAL, "--pair_head scores one pair at a time, so it cannot rank among all "
                                   "nodes: give --eval_negatives N");
    pontis_error *err = pt_link_task_open(model, settings->target_edge_type);
    model->objective.outputs = 1;
    if (settings->temporal) model->objective.overlaps.size = 0; /* as in edge.c */
    return err;
}

static const pt_named_value defaults[] = {
    {"fanouts", "20"}, {"batch_size", "128"}, {"negatives", "2"},    {"eval_negatives", "10"},
    {"hits", "1,3"},   {"loss", "sigmoid"},   {"weight_decay", "0"}, {0}};

const pt_learning_task pt_pair_link_task = {
    .options = "target_edge_type loss negatives eval_negatives hits temporal pair_head pair_past",
    .defaults = defaults,
    .has_pair_head = true,
    .batch_bytes = sizeof(pt_head_batch),
    .open = open_task,
    .release_batch = pt_pair_head_release,
    .prepare = prepare,
    .loss = loss};
