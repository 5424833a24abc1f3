/* Random walks as sentences. An epoch is --walks_per_node shuffled passes over the start nodes. */

#include "common/base/log.h"
#include "trainer/options/query_options.h"
#include "trainer/tasks/proximity.h"

static pontis_error *choose_starts(pt_batch *batch, uint64_t *starts) {
    const pt_model *model = batch->model;
    const pt_proximity *state = model->objective.state;
    pontis_result *read = ((pt_proximity_batch *)batch->own)->scratch;
    const uint64_t per_pass = model->objective.seeds[PONTIS_SPLIT_TRAIN] / model->settings->walks_per_node;
    for (size_t done = 0; done < batch->count; done += pontis_result_items(read)) {
        const uint64_t at = batch->first + done;
        pontis_error *err = pontis_pass_read(model->graph, PONTIS_NODES, at % per_pass, batch->count - done,
                                             pt_subkey(batch->pass_seed, at / per_pass), state->starts, read);
        if (err) return err;
        memcpy(starts + done, pontis_result_nodes(read), pontis_result_items(read) * sizeof *starts);
    }
    return NULL;
}

/* The sign of a forgotten --undirected, or of a metapath whose steps do not join. */
static void warn_if_all_end_early(const pt_settings *settings, const uint64_t *offsets, size_t count) {
    uint64_t longest = 0;
    for (size_t i = 0; i < count; i++) longest = PT_MAX(longest, offsets[i + 1] - offsets[i]);
    if (longest > 1 && longest < settings->walk_length)
        pt_log(PT_LOG_WARNING,
               "every walk of the first batch met a dead end, the longest after %" PRIu64 " of %" PRIu64
               " nodes: %s",
               longest, settings->walk_length,
               settings->metapath
                   ? "a --metapath should end on the node type that it starts from"
                   : "walks follow out-edges, so consider graph_partition --undirected or --reverse");
}

static pontis_error *prepare(pt_batch *batch) {
    const pt_model *model = batch->model;
    const pt_proximity *state = model->objective.state;
    pt_proximity_batch *own = batch->own;
    pontis_error *err = pt_proximity_batch_begin(own);
    if (err) return err;
    uint64_t *starts = pt_tape_alloc(&own->memory, batch->count, sizeof *starts);
    err = starts ? choose_starts(batch, starts) : pt_tape_end(&own->memory);
    if (!err)
        err = pontis_walk(model->graph, starts, batch->count, model->settings->walk_length - 1,
                          pt_subkey(batch->key, PT_SENTENCE_STREAM), state->sentences, own->drawn);
    if (err) return err;
    const uint64_t *offsets = pontis_result_offsets(own->drawn);
    if (!batch->number) warn_if_all_end_early(model->settings, offsets, batch->count);
    return pt_proximity_batch_end(batch, pontis_result_nodes(own->drawn), offsets, batch->count);
}

/* With a trial of no walks, or a mistake would show only once files have been written. */
static pontis_error *plan_walks(pt_model *model, pt_proximity *state) {
    const pt_settings *settings = model->settings;
    const pt_short_text p = pt_double_text(settings->p), q = pt_double_text(settings->q);
    const pt_named_value wanted[] = {{"edge_types", settings->edge_types},
                                     {"metapath", settings->metapath},
                                     {"weighted", settings->weighted ? "true" : NULL},
                                     {"p", p.text},
                                     {"q", q.text},
                                     {0}};
    pontis_result *trial = NULL;
    pontis_error *err = pt_options_from(wanted, &state->sentences);
    if (!err) err = pontis_result_new(&trial);
    if (!err) err = pontis_walk(model->graph, NULL, 0, settings->walk_length - 1, 0, state->sentences, trial);
    pontis_result_free(trial);
    return err;
}

static pontis_error *open_task(pt_model *model) {
    const pt_settings *settings = model->settings;
    pt_objective *objective = &model->objective;
    pt_proximity *state = objective->state;
    if (model->architecture == &pt_metapath2vec && !settings->metapath)
        return PT_ERROR(PT_EINVAL, "metapath2vec needs a --metapath, such as buys,rev_buys");
    state->orders = PT_SECOND_ORDER;
    state->window = settings->window;
    objective->unit = "walks";
    objective->if_empty = "there is no node to start a walk from";
    uint64_t starts = 0;
    pontis_error *err = plan_walks(model, state);
    if (!err)
        err = pt_options_from((pt_named_value[]){{"node_types", settings->node_types}, {0}}, &state->starts);
    if (!err) err = pontis_pass_length(model->graph, PONTIS_NODES, state->starts, &starts);
    objective->seeds[PONTIS_SPLIT_TRAIN] = starts * settings->walks_per_node;
    return err ? err : pt_proximity_open(model);
}

const pt_learning_task pt_walk_task = {.options = "walk_length walks_per_node window negatives",
                                       .defaults = pt_proximity_defaults,
                                       .state_bytes = sizeof(pt_proximity),
                                       .batch_bytes = sizeof(pt_proximity_batch),
                                       .open = open_task,
                                       .close = pt_proximity_close,
                                       .release_batch = pt_proximity_batch_release,
                                       .prepare = prepare,
                                       .learn = pt_proximity_learn};
