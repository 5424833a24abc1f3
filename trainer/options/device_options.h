/* The options that say where a model is computed. They are each process's own, and are not saved with it. */
#pragma once

#include "common/cli/options.h"
#include "trainer/nn/cuda/device.h"

typedef struct {
    pt_options options;
    const char *name;
    pt_precision precision;
    uint64_t cache_bytes;
} pt_device_options;

/* Only sets up the table: its defaults and texts are left to pt_program_main(). */
void pt_device_options_init(pt_device_options *choice);
/* *out is NULL for the CPU. A GPU is compared with the CPU first, and is to be closed even after a failure.
 * `local_rank` chooses one unless the options do, and is NULL outside a collective job. */
pontis_error *pt_device_options_open(const pt_device_options *choice, const uint64_t *local_rank,
                                     double timeout, pt_device **out);
