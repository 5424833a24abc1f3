/* A run's losses, scores and timings by step: as lines of JSON, and as an event file for TensorBoard. */
#pragma once

#include "common/base/error.h"

typedef struct pt_scalars pt_scalars;

typedef struct {
    const char *name; /* such as "train/loss" */
    double value;
} pt_scalar;

/* Writes under MODEL_DIR/logs/WRITER, adding to what is there. `writer` is such as "worker-0". */
pontis_error *pt_scalars_open(const char *model_dir, const char *writer, pt_scalars **out);
/* Readers see them at once, or in a store within half a minute of logging. */
pontis_error *pt_scalars_add(pt_scalars *scalars, uint64_t step, const pt_scalar *values, size_t count);
void pt_scalars_close(pt_scalars *scalars);
/* Removes the logs of an earlier run, and nothing else. */
pontis_error *pt_scalars_remove_all(const char *model_dir);
