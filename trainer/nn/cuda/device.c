#include "trainer/nn/cuda/device.h"

#include <dlfcn.h>

#include "common/base/clock.h"
#include "common/base/pool.h"
#include "common/base/text.h"

struct pt_device {
    const pt_driver *driver;
    pt_device_request request;
    char name[128];
    bool is_open;
    bool is_stuck; /* a wait gave up, and any call that waits by itself would never return */
    uint64_t marks;
};

/* It is never unloaded: NVIDIA's libraries keep threads. */
static pontis_error *load_driver(const pt_driver **out) {
    void *module = dlopen(PT_DRIVER_FILE, RTLD_NOW | RTLD_LOCAL);
    const pt_driver *driver = module ? dlsym(module, PT_DRIVER_SYMBOL) : NULL;
    if (!driver)
        return PT_ERROR(PT_EUNSUPPORTED,
                        "the CUDA module does not load (%s): it needs a build with tools/setup.sh --cuda, "
                        "and cuBLAS and NCCL",
                        dlerror());
    if (strcmp(driver->version, PT_DRIVER_VERSION) != 0)
        return PT_ERROR(PT_EMISMATCH, "%s is of version %s, and this program needs %s: build both together",
                        PT_DRIVER_FILE, driver->version, PT_DRIVER_VERSION);
    *out = driver;
    return NULL;
}

static pontis_error *failure_of(const pt_device *device) {
    if (device->is_stuck)
        return PT_ERROR(PT_ETIMEOUT, "gave up after %s (--step_timeout): %s, or another rank, is stuck",
                        pt_seconds_text(device->request.timeout).text, device->name);
    const char *failure = device->driver->failure();
    return failure ? PT_ERROR(PT_EUNAVAILABLE, "%s cannot be used: %s", device->name, failure) : NULL;
}

static pontis_error *start(pt_device *device) {
    const pt_driver *driver = device->driver;
    const uint64_t count = (uint64_t)driver->count_devices();
    const uint64_t index = device->request.is_rank && count == 1 ? 0 : device->request.index;
    if (driver->failure()) return failure_of(device);
    if (index >= count)
        return PT_ERROR(PT_ENOTFOUND,
                        "there is no cuda:%" PRIu64
                        "%s: the number of GPUs that this process sees is %" PRIu64 ", and they count from 0",
                        index, device->request.is_rank ? " for this rank, which needs one of its own" : "",
                        count);
    device->is_open = true;
    const char *name = driver->open((int)index);
    snprintf(device->name, sizeof device->name, "cuda:%" PRIu64 " (%.80s)", index,
             *name ? name : "not opened");
    return failure_of(device);
}

pontis_error *pt_device_open(const pt_device_request *request, pt_device **out) {
    pt_device *device = *out = malloc(sizeof *device);
    if (!device) return pt_out_of_memory();
    *device = (pt_device){.request = *request, .name = "--device cuda"};
    const sigset_t signals = pt_block_signals();
    pontis_error *err = load_driver(&device->driver);
    if (!err) err = start(device);
    pt_restore_signals(&signals);
    return err;
}

void pt_device_close(pt_device *device) {
    if (device && device->is_open) {
        pt_error_free(pt_device_finish(device));
        device->driver->leave();
        if (!device->is_stuck) device->driver->close();
    }
    free(device);
}

const char *pt_device_name(const pt_device *device) {
    return device->name;
}

pt_precision pt_device_precision(const pt_device *device) {
    return device->request.precision;
}

const pt_driver *pt_device_driver(const pt_device *device) {
    return device->driver;
}

size_t pt_device_free_bytes(pt_device *device) {
    return device->driver->free_bytes();
}

pontis_error *pt_device_out_of_memory(pt_device *device, size_t bytes, const char *advice) {
    const size_t unused = pt_device_free_bytes(device);
    pontis_error *err = failure_of(device);
    return err ? err
               : PT_ERROR(PT_ENOMEM, "%s is out of memory: it has %s free, and needs %s more for %s",
                          device->name, pt_bytes_text(unused).text, pt_bytes_text(bytes).text, advice);
}

pontis_error *pt_device_allocate(pt_device *device, size_t bytes, const char *advice, void **out) {
    *out = device->driver->allocate(PT_MAX(bytes, 1), false);
    if (!*out) return pt_device_out_of_memory(device, bytes, advice);
    device->driver->zero(*out, bytes);
    return NULL;
}

void pt_device_release(pt_device *device, void *memory, bool pinned) {
    if (!memory) return;
    pt_error_free(pt_device_finish(device));
    if (!device->is_stuck) device->driver->release(memory, pinned);
}

void pt_device_write(pt_device *device, void *to, const void *from, size_t bytes) {
    if (bytes) device->driver->copy(to, from, bytes);
}

/* The copy would wait too, but with no deadline. */
pontis_error *pt_device_read(pt_device *device, void *to, const void *from, size_t bytes) {
    pontis_error *err = pt_device_finish(device);
    if (!err && bytes) device->driver->copy(to, from, bytes);
    return err ? err : failure_of(device);
}

void pt_device_launch(pt_device *device, pt_kernel kernel, const void *args, size_t rows, size_t cols) {
#define SHARING(name, sharing) sharing,
    static const pt_sharing sharings[] = {PT_KERNELS(SHARING)};
    const pt_sharing sharing = sharings[kernel];
    const size_t wanted = sharing == PT_BY_QUADS ? pt_ceil_div(cols, 4) : cols;
    unsigned lanes = 1;
    while (lanes < wanted && lanes < (sharing == PT_BY_WARP ? PT_WARP : PT_BLOCK)) lanes *= 2;
    if (rows) device->driver->launch(kernel, args, rows, lanes);
}

uint64_t pt_device_mark(pt_device *device) {
    device->driver->set_mark(++device->marks % PT_MARKS);
    return device->marks;
}

/* An old mark's number has been used again, for a later one. Waiting for that is safe. */
pontis_error *pt_device_await(pt_device *device, uint64_t mark) {
    const double started = pt_now();
    while (mark && !device->is_stuck && !device->driver->has_passed(mark % PT_MARKS))
        device->is_stuck = !pt_poll_again(started, device->request.timeout);
    return failure_of(device);
}

pontis_error *pt_device_finish(pt_device *device) {
    return pt_device_await(device, pt_device_mark(device));
}

/* Ends a call of NCCL, which starts threads in all of them. */
static pontis_error *await_ranks(pt_device *device, const sigset_t *signals) {
    pt_restore_signals(signals);
    const double started = pt_now();
    while (!device->is_stuck && !device->driver->ranks_are_ready())
        device->is_stuck = !pt_poll_again(started, device->request.timeout);
    return failure_of(device);
}

pontis_error *pt_device_make_id(pt_device *device, uint64_t *id) {
    const sigset_t signals = pt_block_signals();
    device->driver->make_id(id);
    return await_ranks(device, &signals);
}

pontis_error *pt_device_join(pt_device *device, const uint64_t *id, uint64_t rank, uint64_t ranks) {
    const sigset_t signals = pt_block_signals();
    device->driver->join(id, (int)rank, (int)ranks);
    return await_ranks(device, &signals);
}

pontis_error *pt_device_all_reduce(pt_device *device, float *values, size_t count) {
    const sigset_t signals = pt_block_signals();
    device->driver->all_reduce(values, count);
    return await_ranks(device, &signals);
}
