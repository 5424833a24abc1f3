/* What differs when a model learns events, which is when it has a pair head or an encoder made for them: it
 * reads all that is known of the latest edges, and under cut-offs held-out edges are history too. */
#pragma once

#include "trainer/tasks/model.h"

static inline bool pt_learns_events(const pt_model *model) {
    return model->task->has_pair_head || model->architecture->reads_events;
}

static inline bool pt_events_have_history(const pt_model *model) {
    return model->task->has_pair_head && model->settings->temporal;
}

/* Notes the defaults of --edge_features and --recent in the settings. */
pontis_error *pt_events_suggest_inputs(pt_model *model);
/* Notes whether each edge type has a reverse, and refuses a graph that differs from a saved model in that. */
pontis_error *pt_events_require_directions(pt_model *model);
/* The splits of the edges that an example of this split may see, before its cut-off. */
const char *pt_events_visible_splits(const pt_model *model, pontis_split split);
/* Lets the batch sample those. */
pontis_error *pt_events_show_history(pt_batch *batch);
