/* Defaults for recommending: where edges lead from one type of node to another, and seldom join a pair
 * twice, the job is a list of unseen items for each user. For lightgcn it always is. */
#pragma once

#include "trainer/tasks/model.h"

/* Once the passes are selected. It sets only options that neither the user nor a saved model has. */
pontis_error *pt_recommender_suggest(pt_model *model);
