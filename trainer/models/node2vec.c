/* node2vec (Grover and Leskovec, 2016): DeepWalk, on walks that remember their last step. */
#include "trainer/tasks/proximity.h"

const pt_model pt_node2vec = {.options = "p q", .defaults = pt_walk_defaults, .task = &pt_walk_task};
