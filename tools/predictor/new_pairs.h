/* Predictions for the rows of a table of pairs, in its order. */
#pragma once

#include "tools/predictor/pair_table.h"
#include "trainer/export/predictions.h"
#include "trainer/tasks/context.h"

/* A graph does not record its --time_unit, so this is the one in which its times are dates of our era. */
pontis_error *pt_guess_time_unit(const pt_model *model, pt_time_unit *out);

/* Sets the keys of `output`, opens it, and adds the rows. From then on the model reads its example inputs
 * from the table. */
pontis_error *pt_predict_new_pairs(pt_model *model, pt_context *context, const pt_pair_table *table,
                                   pt_prediction_table *output);
