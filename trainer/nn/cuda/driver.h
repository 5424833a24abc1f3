/* All that Pontis asks of a GPU. libpontis_cuda.so provides it (module/), and is loaded only for --device
 * cuda, so nothing else needs CUDA to build or run. tests/gpu/mock provides it without a GPU.
 *
 * A process has one device. Work is queued, and runs in order. The first failure is kept, and after it
 * nothing more is queued and every wait is over. Threads: one, but any may allocate pinned memory. */
#pragma once

#include "trainer/nn/cuda/kernels/list.h"

#define PT_DRIVER_FILE "libpontis_cuda.so"
#define PT_DRIVER_SYMBOL "pontis_cuda_driver"
/* Raise the number when this table or a kernel's arguments change. */
#define PT_DRIVER_VERSION PONTIS_VERSION "/1"

#define PT_MARKS 16
#define PT_RANK_ID_WORDS 16

/* Row-major, of floats, or with PT_BFLOAT16 of those. */
typedef struct {
    const void *values;
    size_t rows, cols, stride;
    pt_precision precision;
} pt_operand;

typedef struct {
    pt_operand a, b; /* of one precision, and not empty */
    pt_transposition form;
    float *c; /* dense */
    bool adds;
} pt_product_call;

/* A stable sort by the low `bits` of the keys. */
typedef struct {
    const uint32_t *keys, *values;
    uint32_t *sorted_keys, *sorted_values;
    size_t count;
    int bits;
} pt_sort_call;

typedef struct {
    const char *version;
    const char *(*failure)(void); /* NULL if there has been none */

    int (*count_devices)(void);
    const char *(*open)(int index); /* gives the device's name */
    void (*close)(void);

    size_t (*free_bytes)(void);
    /* On the device, or pinned on the host. NULL when memory runs out, which is no failure. */
    void *(*allocate)(size_t bytes, bool pinned);
    void (*release)(void *memory, bool pinned);

    /* From pinned memory. It may begin before earlier work ends, so nothing queued may use `to`. */
    void (*upload)(void *to, const void *from, size_t bytes);
    /* In any direction. With host memory that is not pinned, it is done with that when it returns. */
    void (*copy)(void *to, const void *from, size_t bytes);
    void (*zero)(void *memory, size_t bytes);
    void (*launch)(pt_kernel kernel, const void *args, size_t rows, unsigned lanes);
    void (*multiply)(const pt_product_call *call);
    /* Without `scratch`, it only says how many bytes of that it needs. */
    size_t (*sort)(const pt_sort_call *call, void *scratch, size_t scratch_bytes);

    /* A mark, numbered below PT_MARKS, is passed once all that was queued before it has run. */
    void (*set_mark)(unsigned mark);
    bool (*has_passed)(unsigned mark);

    /* One rank makes an id, and all join with it. After join and all_reduce, nothing may be queued until the
     * ranks are ready. */
    void (*make_id)(uint64_t *id);
    void (*join)(const uint64_t *id, int rank, int ranks);
    void (*all_reduce)(float *values, size_t count);
    bool (*ranks_are_ready)(void);
    void (*leave)(void); /* at once, abandoning what is under way */
} pt_driver;

/* The table of a file that has a function for each member. */
#define PT_DRIVER_TABLE                                                                                      \
    {                                                                                                        \
        .version = PT_DRIVER_VERSION, .failure = failure, .count_devices = count_devices,                    \
        .open = open_device, .close = close_device, .free_bytes = free_bytes, .allocate = allocate,          \
        .release = release, .upload = upload, .copy = copy, .zero = zero, .launch = launch,                  \
        .multiply = multiply, .sort = sort, .set_mark = set_mark, .has_passed = has_passed,                  \
        .make_id = make_id, .join = join, .all_reduce = all_reduce, .ranks_are_ready = ranks_are_ready,      \
        .leave = leave,                                                                                      \
    }
