/* Which nodes or edges have labels, and how those map to a model's outputs. Each type numbers its own
 * classes, and so does each build of a graph. So classes are matched by name, and a saved model keeps its
 * outputs. */
#pragma once

#include "trainer/tasks/model.h"

/* Fills in the objective's classes, outputs and passes. */
pontis_error *pt_labels_open(pt_model *model);

pontis_error *pt_labels_fetch(pt_labels *labels, const pt_model *model, const uint64_t *handles,
                              size_t count);
void pt_labels_free(pt_labels *labels);
/* The model's output for a class in a row's label, or -1 if it has none. */
int32_t pt_label_output(const pt_objective *objective, const pt_labels *labels, size_t row, uint64_t number);
/* A row's labels as the model's outputs: 0 and 1, or values. False if it has none. Counts in *unknown the
 * classes that the model lacks. */
bool pt_label_targets(const pt_objective *objective, const pt_labels *labels, size_t row, float *targets,
                      uint64_t *unknown);
