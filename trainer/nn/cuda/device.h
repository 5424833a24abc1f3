/* A GPU: its memory, and the queue of work on it. Every wait has a deadline. Work fails late, so a failure is
 * reported by the next wait. Threads: one, unless a call says otherwise. */
#pragma once

#include "common/base/error.h"
#include "trainer/nn/cuda/driver.h"

typedef struct pt_device pt_device;

typedef struct {
    uint64_t index;
    bool is_rank; /* the index is a rank on this machine, and a launcher may have shown it only its own GPU */
    pt_precision precision;
    double timeout; /* of any wait, in seconds */
} pt_device_request;

/* The device is to be closed even after a failure. */
pontis_error *pt_device_open(const pt_device_request *request, pt_device **out);
void pt_device_close(pt_device *device);
/* Reads "cuda:0 (NVIDIA H100)". */
const char *pt_device_name(const pt_device *device);
pt_precision pt_device_precision(const pt_device *device);
/* For queueing work. */
const pt_driver *pt_device_driver(const pt_device *device);

size_t pt_device_free_bytes(pt_device *device);
/* The error for `bytes` that did not fit. `advice` says what they were for, and what would take less. */
pontis_error *pt_device_out_of_memory(pt_device *device, size_t bytes, const char *advice);
/* Zeroed memory that lasts. */
pontis_error *pt_device_allocate(pt_device *device, size_t bytes, const char *advice, void **out);
/* Waits for all work first. Takes NULL. */
void pt_device_release(pt_device *device, void *memory, bool pinned);
/* Both are done with the host's memory when they return. */
void pt_device_write(pt_device *device, void *to, const void *from, size_t bytes);
pontis_error *pt_device_read(pt_device *device, void *to, const void *from, size_t bytes);

/* Queues a kernel with as many lanes for each row as suit `cols`: see kernels/dialect.h. */
#define PT_LAUNCH(device, name, rows, cols, ...)                                                             \
    pt_device_launch(device, PT_KERNEL_##name, (const pt_##name##_args[]){__VA_ARGS__}, rows, cols)
void pt_device_launch(pt_device *device, pt_kernel kernel, const void *args, size_t rows, size_t cols);

/* A place in the queue, after all work so far. It is never 0, which is passed from the start. */
uint64_t pt_device_mark(pt_device *device);
pontis_error *pt_device_await(pt_device *device, uint64_t mark);
/* For all work so far. */
pontis_error *pt_device_finish(pt_device *device);

/* Joins the ranks of a job over NCCL. Rank 0 makes the id, of PT_RANK_ID_WORDS. */
pontis_error *pt_device_make_id(pt_device *device, uint64_t *id);
pontis_error *pt_device_join(pt_device *device, const uint64_t *id, uint64_t rank, uint64_t ranks);
/* Queues a sum over the ranks, in place. */
pontis_error *pt_device_all_reduce(pt_device *device, float *values, size_t count);
