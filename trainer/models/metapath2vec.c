/* metapath2vec++ (Dong, Chawla and Swami, 2017): DeepWalk, on walks that repeat a sequence of edge types. A
 * node that cannot take the first step gives no walk. */
#include "trainer/tasks/proximity.h"

const pt_model pt_metapath2vec = {.options = "metapath", .defaults = pt_walk_defaults, .task = &pt_walk_task};
