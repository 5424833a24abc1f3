/* Scoring a model on a split. It draws the same neighbours and negatives every time, so two scores of one
 * model are equal, and those of two models can be compared. */
#pragma once

#include "trainer/tasks/context.h"

/* Pulls the context's variables, and scores them on at most `max_batches`. With `first_metric_only`, the
 * other metrics may be left out. */
pontis_error *pt_evaluate(pt_context *context, pontis_split split, uint64_t max_batches,
                          bool first_metric_only, pt_scores *out);
/* What that does by default, for a task's `score` that adds to it. Each pass is given `own`. */
pontis_error *pt_evaluate_batches(pt_context *context, pontis_split split, uint64_t max_batches,
                                  pt_scorecard *card, void *own);
