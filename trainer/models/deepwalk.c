/* DeepWalk (Perozzi, Al-Rfou and Skiena, 2014), with negative sampling in place of its hierarchical softmax.
 */
#include "trainer/tasks/proximity.h"

const pt_model pt_deepwalk = {.defaults = pt_walk_defaults, .task = &pt_walk_task};
