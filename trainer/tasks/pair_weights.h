/* How much each train edge counts in the loss: by its weight with --weighted, and with --recency the less
 * the more edges its source has had since. */
#pragma once

#include "trainer/tasks/pairs.h"

/* Sets the batch's own `weights`, if the pairs differ in them. Their mean is 1, unless all are 0. */
pontis_error *pt_pairs_weigh(pt_batch *batch);
