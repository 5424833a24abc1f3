/* The predictions of an edge model for all edges of the types that it has learned. Workers take equal runs of
 * whole batches, so their parts together are the rows that one worker would write. */
#pragma once

#include "trainer/export/barrier.h"
#include "trainer/export/predictions.h"
#include "trainer/tasks/context.h"

pt_text_list pt_edge_prediction_keys(const pt_model *model);
/* Adds this worker's share to a table that has those keys. */
pontis_error *pt_export_edge_predictions(pt_context *context, const pt_job_place *place,
                                         pt_export_barrier *barrier, pt_prediction_table *table);
