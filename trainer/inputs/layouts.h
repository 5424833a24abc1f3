/* What the parts of pt_inputs_open() share. */
#pragma once

#include "trainer/tasks/trainer.h"

/* inputs_choose.c */
const char *pt_input_kind_name(pontis_feature_kind kind);
/* Why a column cannot be an input, if it cannot. */
pontis_error *pt_input_column_check(const pontis_graph *graph, const char *name);

static inline bool pt_type_has_nodes(const pontis_graph *graph, uint32_t type) {
    return pontis_graph_count(graph, PONTIS_NODES, type, PONTIS_SPLIT_ANY) > 0;
}

/* inputs_layouts.c: sets the layouts with their parts, which type has which, and the columns' kinds. */
pontis_error *pt_layouts_open(pt_trainer *trainer);

/* inputs_measure.c: sets a layout's statistics, and what follows from them. */
pontis_error *pt_layout_measure(pt_trainer *trainer, pt_input_layout *layout);
