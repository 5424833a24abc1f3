/* A model remembers its train examples: a node's label, or with rows for nodes an edge. So it keeps a sample
 * of them by id, to notice when another graph, or another version of its own, holds them out. */
#pragma once

#include "trainer/tasks/model.h"

/* Compares a saved model's sample with the graph, and takes this graph's. */
pontis_error *pt_learned_examples_open(pt_model *model);
/* Refuses a model that has learned much of what is now held out. For before it is trained on or scored. */
pontis_error *pt_learned_examples_check(const pt_model *model);
void pt_learned_examples_describe(const pt_model *model, pt_json_writer *json);
