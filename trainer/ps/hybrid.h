/* Variables for --collective with parameter servers. Each rank has the dense weights, which are all-reduced
 * and never pulled, and the servers have the rows. The chief alone also sends them the dense gradient's sum,
 * so that they take the same step and a checkpoint has everything. */
#pragma once

#include "trainer/variables/checkpoint.h"
#include "trainer/variables/collective.h"

/* *variables are the servers', as of `start`. They become a part of the new ones, even after a failure. */
pontis_error *pt_hybrid_variables_new(pt_collective *collective, const char *folder,
                                      const pt_checkpoint *start, const pt_optimizer *optimizer,
                                      bool is_chief, pt_variables **variables);
