/* What differs when a model learns events, which is when it has a pair head or an encoder made for them: it
 * reads all that is known of the latest edges, and under cut-offs held-out edges are history too. */
#pragma once

#include "trainer/tasks/model.h"

static inline bool pt_learns_events(const pt_model *model) {
    return model->task->has_pair_head || model->architecture->reads_events;
}

/* Notes the defaults of --edge_features and --recent in the settings. */
pontis_error *pt_events_suggest_inputs(pt_model *model);
/* Notes whether each edge type has a reverse, and refuses a graph that differs from a saved model in that. */
pontis_error *pt_events_require_directions(pt_model *model);
/* Lets a batch with cut-offs sample the edges of its own split and of earlier ones. */
pontis_error *pt_events_show_history(pt_batch *batch);
