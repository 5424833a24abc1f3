/* A model that reads only ids knows nothing of a user without train edges. Such a user gets the cold row of
 * its type. That row stands in for the source of a few train examples, and so learns what is popular. */
#pragma once

#include "trainer/tasks/context.h"

/* In place of pt_inputs_open(): a learned row for each node, and a cold one for each type. */
pontis_error *pt_cold_rows_open(pt_model *model);
/* The input of every node of the batch. In scoring, a row that was never trained is the cold one, or a little
 * of it if its node has edges. */
pt_tensor *pt_cold_rows_read(pt_forward *forward);
/* For a batch of pairs in training, once it has its picks: points a few of the sources at the cold rows, */
pontis_error *pt_cold_rows_pick(pt_batch *batch);
/* which this puts after the seeds' rows. */
pt_tensor *pt_cold_rows_append(pt_forward *forward, pt_tensor *rows);
