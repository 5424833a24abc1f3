/* Rows for nodes memorise the edges that they learn. So such a model records a sample of those, by which a
 * warm start can tell that it would be scored on them. */
#pragma once

#include "trainer/tasks/model.h"

/* While the model opens, after its inputs. It takes the sample, and checks that of a saved model. */
pontis_error *pt_learned_edges_open(pt_model *model);
/* As a member of the model's description. */
void pt_learned_edges_describe(const pt_model *model, pt_json_writer *json);
