/* Edge tables that list non-links beside the links, and tell them apart by a label. */
#pragma once

#include "trainer/tasks/model.h"

/* For a task that learns from edges: refuses to train on those whose label may say that they are no links. */
pontis_error *pt_edge_labels_check(const pt_model *model);
