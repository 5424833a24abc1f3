/* LINE (Tang et al., 2015): each sentence is one drawn edge. An epoch draws as many as there are. */
#include <math.h>

#include "trainer/options/query_options.h"
#include "trainer/tasks/proximity.h"

static pontis_error *prepare(pt_batch *batch) {
    const pt_proximity *state = batch->model->objective.state;
    pt_proximity_batch *own = batch->own;
    pontis_error *err = pt_proximity_batch_begin(own);
    if (!err)
        err = pontis_sample_edges(batch->model->graph, batch->count,
                                  pt_subkey(batch->key, PT_SENTENCE_STREAM), state->sentences, own->drawn);
    if (err) return err;
    uint64_t *ends = pt_tape_alloc(&own->memory, 2 * batch->count, sizeof *ends),
             *offsets = pt_tape_alloc(&own->memory, batch->count + 1, sizeof *offsets);
    if (!offsets) return pt_tape_end(&own->memory);
    const uint64_t *sources = pontis_result_sources(own->drawn), *targets = pontis_result_nodes(own->drawn);
    offsets[0] = 0;
    for (size_t i = 0; i < batch->count; i++) {
        ends[2 * i] = sources[i];
        ends[2 * i + 1] = targets[i];
        offsets[i + 1] = 2 * i + 2;
    }
    return pt_proximity_batch_end(batch, ends, offsets, batch->count);
}

/* The orders are learned apart, so their lengths cannot be compared. */
static void normalize_parts(const pt_model *model, float *row) {
    const size_t width = ((const pt_proximity *)model->objective.state)->part_width;
    for (float *part = row; part < row + model->objective.outputs; part += width) {
        float squares = 0;
        for (size_t i = 0; i < width; i++) squares += part[i] * part[i];
        const float scale = squares > 0 ? 1 / sqrtf(squares) : 0;
        for (size_t i = 0; i < width; i++) part[i] *= scale;
    }
}

static pontis_error *open_task(pt_model *model) {
    static const char *const names[] = {
        [PT_FIRST_ORDER] = "1", [PT_SECOND_ORDER] = "2", [PT_BOTH_ORDERS] = "both"};
    const pt_settings *settings = model->settings;
    pt_objective *objective = &model->objective;
    pt_proximity *state = objective->state;
    for (pt_orders orders = PT_FIRST_ORDER; orders <= PT_BOTH_ORDERS; orders++)
        if (!strcmp(settings->order, names[orders])) state->orders = orders;
    if (!state->orders) return PT_ERROR(PT_EINVAL, "--order is 1, 2 or both, not \"%s\"", settings->order);
    if (settings->node_types)
        return PT_ERROR(PT_EINVAL, "--node_types has no effect on line: choose with --edge_types");
    objective->unit = "edges";
    objective->if_empty = "no edge of these types is in the train split";
    const pt_named_value edges[] = {{"edge_types", settings->edge_types}, {"edge_splits", "train"}, {0}};
    pontis_error *err = pt_options_from(edges, &state->sentences);
    if (!err)
        err = pontis_pass_length(model->graph, PONTIS_EDGES, state->sentences,
                                 &objective->seeds[PONTIS_SPLIT_TRAIN]);
    if (!err && settings->weighted) err = pontis_options_set(state->sentences, "weighted", "true");
    return err ? err : pt_proximity_open(model);
}

const pt_learning_task pt_line_task = {.options = "order negatives",
                                       .defaults = pt_proximity_defaults,
                                       .state_bytes = sizeof(pt_proximity),
                                       .batch_bytes = sizeof(pt_proximity_batch),
                                       .open = open_task,
                                       .close = pt_proximity_close,
                                       .release_batch = pt_proximity_batch_release,
                                       .prepare = prepare,
                                       .learn = pt_proximity_learn,
                                       .embed = normalize_parts};
