/* A model remembers its train examples: a node's label, or with rows for nodes an edge. So it must not be
 * scored where they are held out. While the build has the model's own version, each held-out example is
 * looked up there. For other graphs the model keeps a sample of its examples by id. */
#pragma once

#include "trainer/tasks/model.h"

/* Compares a saved model's examples with the graph's held-out ones, and takes this graph's sample. */
pontis_error *pt_learned_examples_open(pt_model *model);
/* Refuses a model that has learned what is now held out. For before it is trained on or scored. */
pontis_error *pt_learned_examples_check(const pt_model *model);
void pt_learned_examples_describe(const pt_model *model, pt_json_writer *json);
