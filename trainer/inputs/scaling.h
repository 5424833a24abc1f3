/* The statistics of a layout's dense columns: means and deviations on the train nodes, and on any nodes
 * whether they have gaps and how many numbers are zero. They are measured once, and then belong to the model,
 * so that it reads a later graph as it read the first. */
#pragma once

#include "trainer/inputs/inputs.h"

/* Takes them from a saved model or measures them, and sets what follows from them. */
pontis_error *pt_layout_measure(const pt_input_setup *setup, pt_input_layout *layout);
