/* Opens a loader of the public API from numbers and a table, rather than an option at a time. */
#pragma once

#include <pontis/pontis.h>

#include "common/error.h"

/* A NULL value is skipped, and a NULL name ends a table. */
typedef struct {
    const char *name, *value;
} pt_named_value;

typedef struct {
    const char *fanouts;
    uint64_t seed;
    uint64_t batch_size, epochs, first_batch, prefetch; /* 0 leaves the loader's default */
    const pt_named_value *sampling; /* the options that pontis_sample_blocks() takes too; may be NULL */
} pt_loader_plan;

pontis_error *pt_named_values_set(pontis_options *options, const pt_named_value *values);

pontis_error *pt_loader_open(pontis_graph *graph, const pt_loader_plan *plan, const pt_named_value *others,
                             pontis_loader **out);
