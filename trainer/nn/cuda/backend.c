/* The memory of steps on a GPU, and the ways in and out.
 *
 * Kernels run in order, so a step's tensors can take the place of the last one's at once. Uploads do not wait
 * their turn, and the host runs ahead. So whatever those two touch belongs to one of two frames, which
 * alternate, and a frame is used again only when the device has finished its step. */
#include "trainer/nn/cuda/backend.h"

#include "sampler/gather.h"
#include "trainer/nn/cuda/ops.h"

#define ALIGNMENT 256
#define BYTES_TO_A_TILE ((size_t)1 << 20) /* of a copy that the pool's threads share */

static const char batch_advice[] = "a batch: lower --batch_size, the fan-outs or --device_cache";

typedef struct {
    pt_step_memory pinned, uploaded;
    pt_staging *staging;
    const char *staged; /* its copy on the device */
    uint64_t end;       /* a mark */
} frame;

typedef struct {
    pt_backend table;
    pt_device *device;
    pt_allocator on_device, pinned;
    pt_step_memory tensors;
    pt_step_memory previous; /* the tape's own memory in the step before */
    frame frames[2], *now;
} cuda_backend;

static cuda_backend *backend_of(const pt_tape *tape) {
    return (cuda_backend *)tape->backend;
}

pt_device *pt_device_of(const pt_tape *tape) {
    return backend_of(tape)->device;
}

void pt_cuda_queue(pt_tape *tape, pt_kernel kernel, const void *args, size_t rows, size_t cols) {
    if (!tape->error) pt_device_launch(pt_device_of(tape), kernel, args, rows, cols);
}

static void *take(pt_tape *tape, pt_step_memory *memory, size_t count, size_t item_size) {
    if (tape->error) return NULL;
    void *taken = pt_step_memory_alloc(memory, count, item_size);
    if (!taken && memory->allocator->pinned)
        pt_tape_fail(tape, PT_ERROR(PT_ENOMEM, "out of pinned memory: %zu rows of %zu bytes for one batch",
                                    count, item_size));
    else if (!taken)
        pt_tape_fail(tape, pt_device_out_of_memory(pt_device_of(tape), count * item_size, batch_advice));
    return taken;
}

void *pt_cuda_alloc(pt_tape *tape, size_t count, size_t item_size) {
    return take(tape, &backend_of(tape)->tensors, count, item_size);
}

static const void *send(pt_tape *tape, const void *pinned, size_t bytes) {
    void *copy = take(tape, &backend_of(tape)->now->uploaded, bytes, 1);
    if (copy && bytes) pt_device_driver(pt_device_of(tape))->upload(copy, pinned, bytes);
    return copy;
}

typedef struct {
    char *pinned;
    const char *rows;
    const void *const *addresses; /* instead; these become float32 */
    pt_float_type float_type;
    size_t row_bytes;
} pinning;

static void pin_tile(const void *context, pt_tile tile) {
    const pinning *job = context;
    char *to = job->pinned + tile.first * job->row_bytes;
    if (job->addresses)
        pt_gather_floats((float *)to, job->addresses + tile.first, tile.end - tile.first, job->float_type,
                         job->row_bytes / sizeof(float), 0);
    else
        memcpy(to, job->rows + tile.first * job->row_bytes, (tile.end - tile.first) * job->row_bytes);
}

static const void *pin_and_send(pt_tape *tape, pinning job, size_t rows) {
    job.pinned = take(tape, &backend_of(tape)->now->pinned, rows, job.row_bytes);
    if (job.row_bytes) pt_tape_tiles(tape, rows, pt_ceil_div(BYTES_TO_A_TILE, job.row_bytes), pin_tile, &job);
    return send(tape, job.pinned, rows * job.row_bytes);
}

const void *pt_cuda_upload(pt_tape *tape, const void *array, size_t count, size_t item_size) {
    const frame *now = backend_of(tape)->now;
    size_t offset = 0;
    if (!array || tape->error) return NULL;
    if (now->staging && pt_staging_find(now->staging, (pt_host_array){array, count * item_size}, &offset))
        return now->staged + offset;
    return pin_and_send(tape, (pinning){.rows = array, .row_bytes = item_size}, count);
}

void pt_tape_send_ahead(pt_tape *tape, pt_staging *staging) {
    frame *now = backend_of(tape)->now;
    const pt_host_array contents = pt_staging_contents(staging);
    pt_staging_hold(staging);
    now->staging = staging;
    now->staged = send(tape, contents.start, contents.bytes);
}

static pt_tensor *upload(pt_tape *tape, pt_tensor *tensor) {
    const pinning job = {.rows = (const char *)tensor->values,
                         .addresses = tensor->scattered,
                         .float_type = tensor->float_type,
                         .row_bytes = tensor->cols * sizeof(float)};
    return pt_tensor_of(tape, pin_and_send(tape, job, tensor->rows), tensor->rows, tensor->cols);
}

pt_tensor *pt_picked_rows(pt_tape *tape, const float *resident, const uint32_t *slots, size_t rows,
                          const pt_tensor *others) {
    const uint32_t *sent = pt_cuda_upload(tape, slots, rows, sizeof *slots);
    pt_tensor *tensor = pt_tensor_of(tape, resident, rows, others->cols);
    if (tape->error) return tensor;
    tensor->slots = sent;
    tensor->uploaded = others->values;
    return tensor;
}

static float *download(pt_tape *tape, float *values, size_t count, bool wait) {
    pt_device *device = pt_device_of(tape);
    float *copy = take(tape, &backend_of(tape)->now->pinned, count, sizeof *copy);
    if (copy && count) pt_device_driver(device)->copy(copy, values, count * sizeof *copy);
    if (copy && count && wait) pt_tape_fail(tape, pt_device_finish(device));
    return tape->error ? NULL : copy;
}

static void drop_staging(frame *own) {
    pt_staging_drop(own->staging);
    own->staging = NULL;
}

static void begin(pt_tape *tape) {
    cuda_backend *self = backend_of(tape);
    self->now->end = pt_device_mark(self->device);
    self->now = &self->frames[self->now == self->frames];
    pt_tape_fail(tape, pt_device_await(self->device, self->now->end));
    drop_staging(self->now);
    const pt_step_memory last = tape->memory;
    tape->memory = self->previous;
    self->previous = last;
    pt_step_memory *const all[] = {&tape->memory, &self->tensors, &self->now->pinned, &self->now->uploaded};
    for (size_t i = 0; i < PT_COUNT(all); i++) pt_step_memory_reset(all[i]);
}

/* Each frame has the uploads, and picked rows may be gathered once more. Step memory adds a half to all that.
 */
size_t pt_tape_trim(pt_tape *tape) {
    cuda_backend *self = backend_of(tape);
    const size_t bytes = self->tensors.wanted + (PT_COUNT(self->frames) + 1) * self->now->uploaded.wanted;
    pt_error_free(pt_device_finish(self->device));
    for (frame *own = self->frames; own < self->frames + PT_COUNT(self->frames); own++) {
        drop_staging(own);
        pt_step_memory_free(&own->pinned);
        pt_step_memory_free(&own->uploaded);
    }
    pt_step_memory_free(&self->tensors);
    return bytes + bytes / 2;
}

static void release(pt_tape *tape) {
    cuda_backend *self = backend_of(tape);
    pt_tape_trim(tape);
    pt_step_memory_free(&self->previous);
    free(self);
}

static void *allocate_memory(void *device, size_t bytes, bool pinned) {
    return pt_device_driver(device)->allocate(bytes, pinned);
}

static void release_memory(void *device, void *memory, bool pinned) {
    pt_device_release(device, memory, pinned);
}

#define OP(name, ...) .name = pt_cuda_##name,
static const pt_backend table = {.begin = begin,
                                 .release = release,
                                 .allocate = pt_cuda_alloc,
                                 .upload = upload,
                                 .download = download,
                                 .add_gradient = pt_cuda_add_gradient,
                                 .finish_gradient = pt_cuda_finish_gradient,
                                 PT_OPS(OP)};

pontis_error *pt_tape_use_device(pt_tape *tape, pt_device *device) {
    cuda_backend *self = malloc(sizeof *self);
    if (!self) return pt_out_of_memory();
    const frame empty = {.pinned.allocator = &self->pinned, .uploaded.allocator = &self->on_device};
    *self = (cuda_backend){.table = table,
                           .device = device,
                           .on_device = {allocate_memory, release_memory, device, .alignment = ALIGNMENT},
                           .pinned = {allocate_memory, release_memory, device, .pinned = true, ALIGNMENT},
                           .tensors.allocator = &self->on_device,
                           .frames = {empty, empty},
                           .now = self->frames};
    tape->backend = &self->table;
    return NULL;
}
