/* Models that are nothing but tables with a row for each node. Each comes with its own task. */
#pragma once

#include "trainer/tasks/trainer.h"

extern const pt_model pt_deepwalk, pt_node2vec, pt_metapath2vec, pt_line, pt_transe, pt_distmult;
