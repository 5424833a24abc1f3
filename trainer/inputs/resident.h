/* Dense inputs that stay on a device, joined and scaled as the model reads them. For these nodes a batch
 * fetches nothing, and uploads only a row's number. Which nodes they are changes no result. */
#pragma once

#include "common/base/row_map.h"
#include "trainer/inputs/groups.h"

typedef struct pt_resident_inputs pt_resident_inputs;

typedef struct {
    pt_device *device;
    pt_input_reader *reader;
    pt_tape *tape;
    uint64_t bytes;       /* for the rows */
    uint64_t spare_bytes; /* through which they pass */
    /* Counts in the rows' stamps how often training reads each node, over about `total` reads. */
    pontis_error *(*count_reads)(const void *context, uint64_t total, pt_row_map *reads);
    const void *context;
} pt_resident_plan;

/* Sets inputs->resident, unless nothing fits or there are no dense inputs. If not all nodes fit, it takes
 * those that are read most often. No batch may be under way. */
pontis_error *pt_resident_load(pt_inputs *inputs, const pt_resident_plan *plan);
void pt_resident_free(pt_resident_inputs *resident);

/* A layout's rows, on the device. */
const float *pt_resident_rows(const pt_resident_inputs *resident, size_t layout);
/* Gives each node's row among those of its layout. A node that has none goes after the `listed` ones in
 * `absent`, and gets that place with PT_UPLOADED_SLOT. Returns how many are listed then. Threads: any. */
size_t pt_resident_find(const pt_resident_inputs *resident, const uint64_t *nodes, size_t count,
                        uint32_t *slots, uint64_t *absent, size_t listed);
