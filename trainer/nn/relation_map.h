/* The edge types that a model has weights for, which are called its relations. */
#pragma once

#include "common/base/base.h"

typedef struct {
    size_t count;
    const uint32_t *of_type; /* for each type of the graph: its relation, or `count` if it has none */
} pt_relations;
