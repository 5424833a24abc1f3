/* The distinct nodes that the examples' edges lead to. A large graph gives those of a sample of its edges. */
#pragma once

#include "trainer/tasks/model.h"

typedef struct {
    uint32_t edge_type, node_type;
    uint64_t node;
} pt_pooled_target;

/* Zeroed is empty. */
typedef struct {
    pt_buffer targets; /* in order */
} pt_target_pool;

/* While the model opens, once it has its passes. `splits` are as for "edge_splits". */
pontis_error *pt_target_pool_fill(pt_target_pool *pool, const pt_model *model, const char *splits);
const pt_pooled_target *pt_target_pool_find(const pt_target_pool *pool, uint32_t edge_type,
                                            uint32_t node_type, size_t *count);
