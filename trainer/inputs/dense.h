/* A group's dense columns side by side: gaps filled, then standardized, then normalized. A single column that
 * needs none of that is read where it lies, without a copy. */
#pragma once

#include "trainer/inputs/groups.h"

/* The numbers and the indicators, as a tensor or as a sparse matrix. */
pt_tensor *pt_dense_join(const pt_input_group *group, pt_tape *tape);
pt_adjacency pt_dense_join_sparse(const pt_input_group *group, pt_tape *tape);
