/* driver.h on the CUDA runtime and NCCL. Uploads have a stream of their own, and all else shares one. */
#include <nccl.h>

#include "trainer/nn/cuda/module/module.h"

#define WORKSPACE_BYTES ((size_t)32 << 20) /* what cuBLAS asks for on Hopper */

static_assert(sizeof(ncclUniqueId) == PT_RANK_ID_WORDS * sizeof(uint64_t), "an id travels as words");

static struct {
    char failure[512];
    int index;
    struct cudaDeviceProp properties;
    cudaStream_t work, uploads;
    cudaEvent_t uploaded, marks[PT_MARKS];
    void *workspace;
    ncclComm_t ranks;
} gpu;

static const char *failure(void) {
    return *gpu.failure ? gpu.failure : NULL;
}

void pt_module_fail(const char *what, const char *cause) {
    if (!failure()) snprintf(gpu.failure, sizeof gpu.failure, "%s: %s", what, cause);
}

static void check(cudaError_t status) {
    if (status != cudaSuccess) pt_module_fail("CUDA", cudaGetErrorString(status));
}

static void check_nccl(ncclResult_t status) {
    if (status == ncclSuccess || status == ncclInProgress) return;
    const char *detail = ncclGetLastError(gpu.ranks);
    pt_module_fail("NCCL", *detail ? detail : ncclGetErrorString(status));
}

/* Makes a call unless an earlier one has failed. */
#define TRY(call) (failure() ? (void)0 : check(call))
#define TRY_NCCL(call) (failure() ? (void)0 : check_nccl(call))

static int count_devices(void) {
    int version = 0, count = 0;
    TRY(cudaDriverGetVersion(&version));
    if (!version) pt_module_fail("CUDA", "no NVIDIA driver is installed");
    TRY(cudaGetDeviceCount(&count));
    return count;
}

static const char *open_device(int index) {
    gpu.index = index;
    TRY(cudaSetDevice(index));
    TRY(cudaGetDeviceProperties(&gpu.properties, index));
    if (gpu.properties.major < 8) pt_module_fail(gpu.properties.name, "its compute capability is below 8.0");
    TRY(cudaStreamCreateWithFlags(&gpu.work, cudaStreamNonBlocking));
    TRY(cudaStreamCreateWithFlags(&gpu.uploads, cudaStreamNonBlocking));
    TRY(cudaEventCreateWithFlags(&gpu.uploaded, cudaEventDisableTiming));
    for (size_t i = 0; i < PT_MARKS; i++)
        TRY(cudaEventCreateWithFlags(&gpu.marks[i], cudaEventDisableTiming));
    TRY(cudaMalloc(&gpu.workspace, WORKSPACE_BYTES));
    if (!failure()) pt_module_open_products(gpu.workspace, WORKSPACE_BYTES);
    return gpu.properties.name;
}

static void close_device(void) {
    pt_module_close_products();
    cudaFree(gpu.workspace);
    for (size_t i = 0; i < PT_MARKS && gpu.marks[i]; i++) cudaEventDestroy(gpu.marks[i]);
    if (gpu.uploaded) cudaEventDestroy(gpu.uploaded);
    if (gpu.uploads) cudaStreamDestroy(gpu.uploads);
    if (gpu.work) cudaStreamDestroy(gpu.work);
    memset(&gpu, 0, sizeof gpu);
}

static size_t free_bytes(void) {
    size_t unused = 0, total = 0;
    TRY(cudaMemGetInfo(&unused, &total));
    return unused;
}

/* The device is named again because each thread starts on device 0. */
static void *allocate(size_t bytes, bool pinned) {
    void *memory = NULL;
    cudaError_t status = cudaSetDevice(gpu.index);
    if (status == cudaSuccess) status = pinned ? cudaMallocHost(&memory, bytes) : cudaMalloc(&memory, bytes);
    if (status == cudaSuccess) return memory;
    cudaGetLastError(); /* or CUB would report it as its own */
    return NULL;
}

static void release(void *memory, bool pinned) {
    check(pinned ? cudaFreeHost(memory) : cudaFree(memory));
}

static void upload(void *to, const void *from, size_t bytes) {
    TRY(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, gpu.uploads));
    TRY(cudaEventRecord(gpu.uploaded, gpu.uploads));
    TRY(cudaStreamWaitEvent(gpu.work, gpu.uploaded, 0));
}

static void copy(void *to, const void *from, size_t bytes) {
    TRY(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, gpu.work));
}

static void zero(void *memory, size_t bytes) {
    TRY(cudaMemsetAsync(memory, 0, bytes, gpu.work));
}

static void launch(pt_kernel kernel, const void *args, size_t rows, unsigned lanes) {
    TRY(pt_module_launch(kernel, args, rows, lanes, gpu.work));
}

static void multiply(const pt_product_call *call) {
    if (!failure()) pt_module_multiply(call, gpu.work);
}

static size_t sort(const pt_sort_call *call, void *scratch, size_t scratch_bytes) {
    TRY(pt_module_sort(call, scratch, &scratch_bytes, gpu.work));
    return scratch_bytes;
}

static void set_mark(unsigned mark) {
    TRY(cudaEventRecord(gpu.marks[mark], gpu.work));
}

static bool ranks_are_ready(void) {
    ncclResult_t status = ncclSuccess;
    if (gpu.ranks) TRY_NCCL(ncclCommGetAsyncError(gpu.ranks, &status));
    check_nccl(status);
    return status != ncclInProgress;
}

static bool has_passed(unsigned mark) {
    const cudaError_t status = cudaEventQuery(gpu.marks[mark]);
    if (status != cudaErrorNotReady) check(status);
    ranks_are_ready(); /* a broken link shows only there */
    return failure() || status == cudaSuccess;
}

static void make_id(uint64_t *id) {
    ncclUniqueId made = {{0}};
    TRY_NCCL(ncclGetUniqueId(&made));
    memcpy(id, &made, sizeof made);
}

static void join(const uint64_t *id, int rank, int ranks) {
    ncclUniqueId given;
    memcpy(&given, id, sizeof given);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0; /* a blocking call has no deadline */
    TRY_NCCL(ncclCommInitRankConfig(&gpu.ranks, ranks, given, rank, &config));
}

static void all_reduce(float *values, size_t count) {
    TRY_NCCL(ncclAllReduce(values, values, count, ncclFloat, ncclSum, gpu.ranks, gpu.work));
}

static void leave(void) {
    if (gpu.ranks) ncclCommAbort(gpu.ranks);
    gpu.ranks = NULL;
}

__attribute__((visibility("default"))) const pt_driver pontis_cuda_driver = PT_DRIVER_TABLE;
