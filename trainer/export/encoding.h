/* What a node's embedding and prediction are, and from which neighbours an export makes them. */
#pragma once

#include "trainer/export/manifest.h"
#include "trainer/tasks/context.h"

/* A row of each for each seed of a batch, in the memory of its tape. */
typedef struct {
    const float *embeddings, *predictions;
} pt_node_results;

/* Fills in h[first + 1] and on from h[first], for as many layers as the batch has hops. Gives the last. */
pt_tensor *pt_apply_layers(pt_forward *forward, size_t first, pt_tensor **h);
/* Once the last layer has been applied. */
pt_node_results pt_node_results_of(pt_forward *forward, pt_tensor **h);

typedef struct {
    size_t inputs[PT_MAX_HOPS + 1]; /* of each layer, and then the outputs */
    size_t embedding, widest;
} pt_layer_widths;

pontis_error *pt_measure_layers(pt_context *context, pt_layer_widths *out);
pt_similarity pt_model_similarity(const pt_model *model);

static inline bool pt_is_at_node_times(const pt_model *model) {
    return model->settings->temporal && model->task == &pt_node_task;
}

/* Whether an export takes all neighbours; otherwise it draws them as scoring does. */
bool pt_export_takes_all(const pt_model *model);
/* Its fan-outs: a text for each hop. */
pontis_error *pt_export_hops(const pt_model *model, pt_arena *memory, pt_text_list *out);
