/* A run's --where, --edge_where, --target_where and --time_window. A condition that is false wherever a
 * column is missing can leave far less than its writer meant, so the log says how much each one leaves. */
#pragma once

#include "trainer/tasks/model.h"

/* Refuses a mistake in any of them, by its option's name, and an --edge_where that leaves nothing to follow.
 */
pontis_error *pt_conditions_check(pt_model *model);
/* Adds the condition to the objective's pass over a split. A new model needs some train example to meet it.
 */
pontis_error *pt_conditions_narrow_examples(pt_model *model, pontis_split split, pontis_entity entity,
                                            const char *condition);
