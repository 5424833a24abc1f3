/* --task link with --pair_head: each edge is ranked among rivals for its target. */
#include "trainer/tasks/link.h"
#include "trainer/tasks/pair_head.h"
#include "trainer/tasks/target_edges.h"
#include "trainer/tasks/target_pool.h"

#define MAX_TRIES 16
#define MAX_CANDIDATES ((size_t)1 << 24)

enum { RIVAL_STREAM = 1 << 20 };      /* of the batch's key, far from those of the hops */
enum { ANCHOR, TARGET, FIRST_RIVAL }; /* the columns of the picks */

/* Training must not learn from later splits who will be a target. */
typedef struct {
    pt_target_pool for_scoring, for_training;
} rivals;

static pontis_error *add_rival(pt_batch *batch, size_t pair, size_t j, uint64_t rival) {
    const pt_pair_batch *own = batch->own;
    uint32_t *picks = (uint32_t *)own->picks.data + pair * (FIRST_RIVAL + own->negatives);
    return pt_pair_head_add(batch, pair, rival, picks + FIRST_RIVAL + j);
}

static bool is_end(const pt_pair *pair, uint64_t node) {
    return node == pair->source || node == pair->target;
}

/* The question is whom the source meets now, so a rival may be a past partner. One that is never a target
 * would be too easy. */
static pontis_error *add_rivals_in_time(pt_batch *batch, size_t first, size_t end) {
    const pt_pair_batch *own = batch->own;
    const pt_pair *pairs = own->pairs.data;
    const rivals *pools = batch->model->objective.state;
    size_t count = 0;
    const pt_pooled_target *targets =
        pt_target_pool_find(batch->training ? &pools->for_training : &pools->for_scoring,
                            pairs[first].edge_type, pairs[first].target_type, &count);
    pontis_error *err = NULL;
    for (size_t i = first; count && i < end; i++) {
        pt_random random = pt_random_stream(pt_subkey(batch->key, RIVAL_STREAM), i);
        for (size_t j = 0, tries = 0; !err && j < own->negatives && tries < MAX_TRIES * own->negatives;
             tries++) {
            const uint64_t rival = targets[pt_random_below(&random, count)].node;
            if (!is_end(&pairs[i], rival)) err = add_rival(batch, i, j++, rival);
        }
    }
    return err;
}

/* As for a dot product: any node of the type, and in scoring none that is linked to the source. */
static pontis_error *add_timeless_rivals(pt_batch *batch, size_t first, size_t end) {
    pt_pair_batch *own = batch->own;
    const pt_pair *pairs = own->pairs.data;
    pontis_error *err = pt_buffer_resize(&own->sources, end - first, sizeof(uint64_t));
    for (size_t i = first; !err && i < end; i++) ((uint64_t *)own->sources.data)[i - first] = pairs[i].source;
    if (!err)
        err = pt_pairs_select(batch, &pairs[first], PT_CANDIDATES | (batch->training ? 0 : PT_KNOWN_EDGES),
                              (pt_named_value){"strict", batch->training ? NULL : "true"});
    if (!err)
        err = pontis_sample_negatives(batch->model->graph, own->sources.data, end - first, own->negatives,
                                      pt_subkey(pt_subkey(batch->key, RIVAL_STREAM), first), own->options,
                                      batch->scratch);
    for (size_t i = first; !err && i < end; i++) {
        const uint64_t *bounds = pontis_result_offsets(batch->scratch) + (i - first),
                       *drawn = pontis_result_nodes(batch->scratch);
        for (size_t at = bounds[0]; !err && at < bounds[1]; at++)
            if (!is_end(&pairs[i], drawn[at])) err = add_rival(batch, i, at - bounds[0], drawn[at]);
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
        err = (settings->temporal ? add_rivals_in_time : add_timeless_rivals)(
            batch, first, end = first + pt_pairs_run_length(own, first));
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
    rivals *pools = model->objective.state;
    if (err || !settings->temporal) return err;
    err = pt_target_pool_fill(&pools->for_training, model, "train");
    return err ? err : pt_target_pool_fill(&pools->for_scoring, model, "train,valid,test");
}

static void close_task(void *state) {
    rivals *pools = state;
    pt_buffer_free(&pools->for_training.targets);
    pt_buffer_free(&pools->for_scoring.targets);
}

static const pt_named_value defaults[] = {
    {"fanouts", "20"}, {"batch_size", "128"}, {"negatives", "2"},    {"eval_negatives", "10"},
    {"hits", "1,3"},   {"loss", "sigmoid"},   {"weight_decay", "0"}, {0}};

const pt_learning_task pt_pair_link_task = {.options =
                                                "target_edge_type target_where loss negatives eval_negatives "
                                                "hits temporal time_window pair_head pair_past seed_shards",
                                            .defaults = defaults,
                                            .has_pair_head = true,
                                            .batch_bytes = sizeof(pt_head_batch),
                                            .state_bytes = sizeof(rivals),
                                            .open = open_task,
                                            .close = close_task,
                                            .release_batch = pt_pair_head_release,
                                            .prepare = prepare,
                                            .head = pt_pair_head_forward,
                                            .declare = pt_pair_head_declare,
                                            .loss = loss};
