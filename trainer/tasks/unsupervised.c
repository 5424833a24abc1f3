/* Embeddings without labels (Hamilton, Ying and Leskovec, 2017). Each node starts a walk, and nodes that are
 * near on it are pairs; an edge is a walk of two nodes. Held-out edges are scored as in link prediction. */

#include "trainer/tasks/link.h"
#include "trainer/tasks/link_ranking.h"

/* Every node of a walk is encoded, so these are far below a shallow model's. */
#define USUAL_WALK_LENGTH 5
#define USUAL_WINDOW 3
#define TEXT_OF(number) #number
#define TEXT(number) TEXT_OF(number)

typedef struct {
    pontis_options *walks;
} unsupervised_state;

static bool takes_walks(const pt_settings *settings) {
    return !strcmp(settings->pairs, "walks");
}

static pontis_error *add_pairs(pt_buffer *pairs, const uint64_t *walk, size_t length, size_t window) {
    pontis_error *err = NULL;
    for (size_t i = 0; i < length; i++)
        for (size_t j = i + 1; !err && j < length && j - i <= window; j++)
            if (walk[i] != walk[j])
                err = pt_buffer_append(pairs, &(pt_pair){.source = walk[i], .target = walk[j]},
                                       sizeof(pt_pair));
    return err;
}

static pontis_error *walk_for_pairs(pt_batch *batch) {
    const pt_settings *settings = batch->model->settings;
    const unsupervised_state *state = batch->model->objective.state;
    pt_pair_batch *own = batch->own;
    pt_pairs_begin(own);
    pontis_error *err = pt_target_edges_exclude(batch->model, own, batch->sampling);
    if (!err) err = pt_model_read_pass(batch, PONTIS_NODES);
    if (!err)
        err = pontis_walk(batch->model->graph, pontis_result_nodes(batch->read), batch->count,
                          takes_walks(settings) ? settings->walk_length - 1 : 1,
                          pt_subkey(batch->pass_seed, batch->number), state->walks, batch->scratch);
    for (size_t i = 0; !err && i < batch->count; i++) {
        const uint64_t *offsets = pontis_result_offsets(batch->scratch) + i;
        err = add_pairs(&own->pairs, pontis_result_nodes(batch->scratch) + offsets[0],
                        offsets[1] - offsets[0], settings->window);
    }
    return err ? err : pt_pairs_sort(batch);
}

/* As in word2vec, training draws its negatives by degree. */
static pontis_error *prepare(pt_batch *batch) {
    pontis_error *err = batch->training ? walk_for_pairs(batch) : pt_target_edges_read(batch);
    return err ? err : pt_pairs_choose_seeds(batch, batch->training);
}

static pontis_error *check_pairs(const pt_settings *settings) {
    if (takes_walks(settings)) return NULL;
    if (strcmp(settings->pairs, "edges") != 0)
        return PT_ERROR(PT_EINVAL, "--pairs is edges or walks, not \"%s\"", settings->pairs);
    if (settings->walk_length != USUAL_WALK_LENGTH || settings->window != USUAL_WINDOW)
        return PT_ERROR(PT_EINVAL, "--walk_length and --window need --pairs walks");
    return NULL;
}

static pontis_error *open_task(pt_model *model) {
    const pt_settings *settings = model->settings;
    pt_objective *objective = &model->objective;
    unsupervised_state *state = objective->state;
    const pt_named_value starts[] = {{"node_types", settings->node_types}, {0}};
    const pt_named_value walks[] = {{"edge_types", settings->edge_types},
                                    {"edge_where", settings->edge_where},
                                    {"weighted", settings->weighted ? "true" : NULL},
                                    {0}};
    pontis_error *err = check_pairs(settings);
    if (!err) err = pt_link_task_open(model, settings->edge_types);
    if (!err) err = pt_model_options(model, walks, &state->walks);
    pt_pair_batch scratch = {0};
    if (!err) err = pt_target_edges_exclude(model, &scratch, state->walks);
    pt_pairs_release(&scratch);
    objective->unit =
        objective->seeds[PONTIS_SPLIT_VALID] || objective->seeds[PONTIS_SPLIT_TEST] ? "seeds" : "nodes";
    if (err || !objective->seeds[PONTIS_SPLIT_TRAIN]) return err;
    return pt_model_select_pass(model, PONTIS_SPLIT_TRAIN, PONTIS_NODES, starts);
}

static const pt_named_value defaults[] = {{"walk_length", TEXT(USUAL_WALK_LENGTH)},
                                          {"window", TEXT(USUAL_WINDOW)},
                                          {"loss", "softmax"},
                                          {"weight_decay", "0"},
                                          {0}};

const pt_learning_task pt_unsupervised_task = {
    .options = "where pairs walk_length window loss negatives eval_negatives hits seed_shards",
    .defaults = defaults,
    .state_bytes = sizeof(unsupervised_state),
    .batch_bytes = sizeof(pt_pair_batch),
    .open = open_task,
    .release_batch = pt_pairs_release,
    .prepare = prepare,
    .loss = pt_link_task_loss,
    .score = pt_link_ranking_score};
