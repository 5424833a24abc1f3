/* --recency: tastes move on, so a source's latest edges count for more than its old ones. */
#pragma once

#include "trainer/tasks/pairs.h"

/* Sets the batch's own `weights`, one for each of its train pairs. Their mean is 1. */
pontis_error *pt_recency_weigh_pairs(pt_batch *batch);
