/* Training as of each example's time: when that is called for, and the cut-offs of seed nodes. */
#pragma once

#include "trainer/tasks/model.h"

/* Before the task opens. Unless the user or a saved model has decided, turns --temporal on where the task's
 * examples are split by time, and refuses a model that cannot go with it. */
pontis_error *pt_temporal_choose(pt_model *model);
/* Once batches can be made: refuses to train if the cut-offs hide every edge from every train example. */
pontis_error *pt_temporal_check(const pt_model *model);
/* Gives each of the batch's seeds its own `time` as a cut-off. One without a time is an error in an example,
 * and otherwise sees every edge. */
pontis_error *pt_temporal_cut_off_seeds(pt_batch *batch, bool are_examples);
