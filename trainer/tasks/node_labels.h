/* Which nodes have labels, and how those map to a model's outputs. Each node type numbers its own classes,
 * and so does each build of a graph. So classes are matched by name, and a saved model keeps its outputs. */
#pragma once

#include "trainer/tasks/model.h"

/* Fills in the objective's classes, outputs and seeds, and appends the seeds' types to `type_list`: "a,b". */
pontis_error *pt_node_labels_open(pt_model *model, pt_buffer *type_list);

/* Some nodes' labels, which are the node task's part of a batch. Zeroed is empty. */
typedef struct {
    pontis_result *values;
    pontis_result *types; /* if there are several, since each numbers its own classes */
} pt_node_labels;

pontis_error *pt_node_labels_fetch(pt_node_labels *labels, const pt_model *model, const uint64_t *nodes,
                                   size_t count);
void pt_node_labels_free(void *own);
/* The model's output for a class in a row's label, or -1 if it has none. */
int32_t pt_node_output(const pt_objective *objective, const pt_node_labels *labels, size_t row,
                       uint64_t number);
/* A row's labels as the model's outputs: 0 and 1, or values. False if it has none. Counts in *unknown the
 * classes that the model lacks. */
bool pt_node_targets(const pt_objective *objective, const pt_node_labels *labels, size_t row, float *targets,
                     uint64_t *unknown);
