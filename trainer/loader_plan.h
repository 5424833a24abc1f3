/* Opens a loader of the public API from numbers and a table, rather than an option at a time. */
#pragma once

#include <pontis/pontis.h>

#include "common/error.h"

typedef struct {
    const char *fanouts;
    uint64_t seed;
    uint64_t batch_size, epochs, first_batch, prefetch; /* 0 leaves the loader's default */
} pt_loader_plan;

/* A NULL value is skipped, and a NULL name ends a table. */
typedef struct {
    const char *name, *value;
} pt_named_value;

pontis_error *pt_loader_open(pontis_graph *graph, const pt_loader_plan *plan, const pt_named_value *others,
                             pontis_loader **out);
