/* Recall@K and NDCG@K. A source that has held-out edges gets a list: the nodes of their target type that
 * score highest, without those that it is linked to in an earlier split. It gets another from popularity. */
#pragma once

#include "trainer/tasks/context.h"

/* Leaves the card as it is if the lists would take long and do not pick the best model. */
pontis_error *pt_link_lists_score(pt_context *context, pontis_split split, pt_scorecard *card);
