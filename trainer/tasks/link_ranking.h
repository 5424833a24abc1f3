/* Ranks held-out edges among every node of their target's type. A group of edges keeps its sources' rows, and
 * the candidates are encoded and scored a chunk at a time, so the memory does not grow with the graph. */
#pragma once

#include "trainer/tasks/context.h"

/* Unless --eval_negatives is given, sets it to 0, for ranks among all nodes, if that is affordable. */
pontis_error *pt_link_ranking_choose(pt_model *model, const pontis_options *held_out);
/* Scores a split's batches and its lists, and then with --eval_negatives 0 ranks its edges. */
pontis_error *pt_link_ranking_score(pt_context *context, pontis_split split, pt_scorecard *card);
