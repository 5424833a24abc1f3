/* Predicting labels: by softmax where an example has one class, by a sigmoid for each where it may have
 * several, and by least squares where they are values. These are the hooks of a task whose state is a
 * pt_label_stats, and whose `prepare` fetches the batch's labels. */
#pragma once

#include "trainer/tasks/context.h"
#include "trainer/tasks/label_stats.h"

pontis_error *pt_label_task_open(pt_model *model);
pt_tensor *pt_label_loss(pt_forward *forward, pt_tensor *rows);
void pt_label_predict(const pt_model *model, float *row);
/* A `prepare` for examples that are nodes: they become the seeds. */
pontis_error *pt_label_prepare_nodes(pt_batch *batch);
