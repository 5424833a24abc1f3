/* A batch's arrays, copied into pinned memory by the thread that made them. The thread that queues the steps
 * then sends them in one piece, and has nothing to copy itself. Threads: any. */
#pragma once

#include "trainer/nn/cuda/device.h"

typedef struct pt_staging_pool pt_staging_pool;
typedef struct pt_staging pt_staging;

typedef struct {
    const void *start; /* may be NULL */
    size_t bytes;
} pt_host_array;

pontis_error *pt_staging_pool_new(pt_device *device, pt_staging_pool **out);
/* Once all that it gave out have been dropped. Threads: the device's. */
void pt_staging_pool_free(pt_staging_pool *pool);

/* The arrays must not change while the result is in use. */
pontis_error *pt_staging_fill(pt_staging_pool *pool, const pt_host_array *arrays, size_t count,
                              pt_staging **out);
/* It is used again after one more drop than holds. Dropping NULL does nothing. */
void pt_staging_hold(pt_staging *staging);
void pt_staging_drop(pt_staging *staging);

/* All of its pinned memory. */
pt_host_array pt_staging_contents(const pt_staging *staging);
/* Where in that an array's copy starts. False if it has none. */
bool pt_staging_find(const pt_staging *staging, pt_host_array array, size_t *offset);
