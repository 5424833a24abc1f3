/* The mock's queue. Its ranks all-reduce through MPI, which a process with ranks has started already. */

#include "tests/gpu/mock/mock.h"

#ifdef PT_WITH_MPI
#include <mpi.h>
#endif

typedef struct work {
    struct work *next;
    enum { UPLOAD, COPY, ZERO, LAUNCH, MULTIPLY, SORT } kind;
    void *to;
    const void *from;
    size_t size; /* bytes, or rows */
    pt_kernel kernel;
    unsigned lanes;
    max_align_t args[]; /* or a copy of what is uploaded */
} work;

static struct {
    const char *failure;
    int index;
    work *first, *last;
    uint64_t queued, done, marks[PT_MARKS];
    bool hangs;
    uint64_t launches, uploaded_bytes, all_reduces;
    uint64_t stalls; /* waits that left it with nothing to do */
} gpu;

void mock_abort(const char *why) {
    fprintf(stderr, "mock GPU: %s\n", why);
    abort();
}

static uint64_t setting(const char *name, uint64_t usual) {
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : usual;
}

static void run(const work *item) {
    const char *skipped = getenv("MOCK_SKIP");
    if (item->kind == UPLOAD &&
        (memcmp(item->from, item->args, item->size) != 0 || memcmp(item->to, item->args, item->size) != 0))
        mock_abort("an upload's source or destination was changed before its turn");
    if (item->kind == COPY) memcpy(item->to, item->from, item->size);
    if (item->kind == ZERO) memset(item->to, 0, item->size);
    if (item->kind == MULTIPLY) mock_multiply((const void *)item->args);
    if (item->kind == SORT) mock_sort((const void *)item->args);
    if (item->kind == LAUNCH && !(skipped && !strcmp(skipped, mock_kernels[item->kernel].name)))
        mock_run_kernel(item->kernel, item->args, item->size, item->lanes);
}

static void run_until(uint64_t place) {
    if (gpu.done >= place) return;
    gpu.stalls += place == gpu.queued;
    mock_expose(true);
    for (; gpu.done < place; gpu.done++) {
        work *item = gpu.first;
        gpu.first = item->next;
        if (!gpu.failure) run(item);
        free(item);
    }
    mock_expose(false);
}

static void queue(work head, const void *args, size_t bytes) {
    work *item = malloc(sizeof *item + bytes);
    if (!item) mock_abort("the host is out of memory");
    *item = head;
    if (bytes) memcpy(item->args, args, bytes);
    *(gpu.first ? &gpu.last->next : &gpu.first) = item;
    gpu.last = item;
    gpu.queued++;
}

static const char *failure(void) {
    return gpu.failure;
}

static int count_devices(void) {
    const int count = (int)setting("MOCK_GPUS", 1);
    if (!count) gpu.failure = "CUDA: no CUDA-capable device is detected";
    return count;
}

static const char *open_device(int index) {
    gpu.index = index;
    return "mock";
}

static void close_device(void) {
    run_until(gpu.queued);
    if (mock_used_bytes()) mock_abort("memory was not released");
    if (getenv("MOCK_REPORT"))
        fprintf(stderr,
                "mock GPU: {\"stalls\": %" PRIu64 ", \"uploaded_bytes\": %" PRIu64
                ", \"all_reduces\": %" PRIu64 ", \"launches\": %" PRIu64 "}\n",
                gpu.stalls, gpu.uploaded_bytes, gpu.all_reduces, gpu.launches);
    memset(&gpu, 0, sizeof gpu);
}

static size_t free_bytes(void) {
    return setting("MOCK_BYTES", UINT64_C(4) << 30) - mock_used_bytes();
}

static void *allocate(size_t bytes, bool pinned) {
    return pinned || bytes <= free_bytes() ? mock_allocate(bytes, pinned) : NULL;
}

static void release(void *memory, bool pinned) {
    if (mock_kind_of(memory) != (pinned ? MOCK_PINNED : MOCK_DEVICE))
        mock_abort("memory is released as another kind");
    run_until(gpu.queued);
    mock_release(memory);
}

static void upload(void *to, const void *from, size_t bytes) {
    if (mock_kind_of(from) != MOCK_PINNED || mock_kind_of(to) != MOCK_DEVICE)
        mock_abort("an upload is not from pinned memory to the device");
    mock_expose(true);
    memcpy(to, from, bytes);
    mock_expose(false);
    gpu.uploaded_bytes += bytes;
    queue((work){.kind = UPLOAD, .to = to, .from = from, .size = bytes}, from, bytes);
}

static void copy(void *to, const void *from, size_t bytes) {
    queue((work){.kind = COPY, .to = to, .from = from, .size = bytes}, NULL, 0);
    if (mock_kind_of(to) == MOCK_PAGEABLE || mock_kind_of(from) == MOCK_PAGEABLE) run_until(gpu.queued);
}

static void zero(void *memory, size_t bytes) {
    queue((work){.kind = ZERO, .to = memory, .size = bytes}, NULL, 0);
}

static void launch(pt_kernel kernel, const void *args, size_t rows, unsigned lanes) {
    if (++gpu.launches == setting("MOCK_FAIL_AT", 0)) gpu.failure = "CUDA: unspecified launch failure";
    gpu.hangs |= gpu.launches == setting("MOCK_HANG_AT", 0);
    queue((work){.kind = LAUNCH, .size = rows, .kernel = kernel, .lanes = lanes}, args,
          mock_kernels[kernel].args_bytes);
}

static void multiply(const pt_product_call *call) {
    queue((work){.kind = MULTIPLY}, call, sizeof *call);
}

static size_t sort(const pt_sort_call *call, void *scratch, size_t scratch_bytes) {
    if (scratch) queue((work){.kind = SORT}, call, sizeof *call);
    return scratch ? scratch_bytes : call->count;
}

static void set_mark(unsigned mark) {
    gpu.marks[mark] = gpu.queued;
}

static bool has_passed(unsigned mark) {
    if (!gpu.hangs) run_until(gpu.marks[mark]);
    return !gpu.hangs;
}

static void make_id(uint64_t *id) {
    for (size_t i = 0; i < PT_RANK_ID_WORDS; i++) id[i] = pt_mix(i + 1);
}

/* Like NCCL, it refuses two ranks on one GPU. */
static void join(const uint64_t *id, int rank, int ranks) {
    uint64_t made[PT_RANK_ID_WORDS], taken = UINT64_C(1) << gpu.index;
    make_id(made);
    if (memcmp(id, made, sizeof made) != 0 || rank >= ranks) mock_abort("a rank joins wrongly");
#ifdef PT_WITH_MPI
    MPI_Allreduce(MPI_IN_PLACE, &taken, 1, MPI_UINT64_T, MPI_BOR, MPI_COMM_WORLD);
#endif
    if (__builtin_popcountll(taken) != ranks) gpu.failure = "NCCL: Duplicate GPU detected";
}

/* At once, or a rank that waits in MPI would keep the others from finishing. */
static void all_reduce(float *values, size_t count) {
    run_until(gpu.queued);
    gpu.all_reduces++;
    if (mock_kind_of(values) != MOCK_DEVICE || !count) mock_abort("an all-reduce is empty, or on the host");
#ifdef PT_WITH_MPI
    mock_expose(true);
    MPI_Allreduce(MPI_IN_PLACE, values, (int)count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    mock_expose(false);
#endif
}

static bool ranks_are_ready(void) {
    return true;
}

static void leave(void) {
}

__attribute__((visibility("default"))) const pt_driver pontis_cuda_driver = PT_DRIVER_TABLE;
