/* Link prediction. An example is a pair of nodes, and its score is the dot product of their rows. The
 * unsupervised task and that of triples are scored on held-out edges too, and share these parts of it. */
#pragma once

#include "trainer/tasks/target_edges.h"

/* Fills in the objective for predicting edges of these types: see pt_target_edges_select(). */
pontis_error *pt_link_task_open(pt_model *model, const char *edge_types);
/* Of a pt_pair_batch. */
pt_tensor *pt_link_task_loss(pt_forward *forward, pt_tensor *rows);
/* What --loss says: a softmax over a pair and its negatives, or else a sigmoid for each. */
bool pt_loss_is_softmax(const pt_settings *settings);
