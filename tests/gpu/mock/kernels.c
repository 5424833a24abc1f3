/* The real kernels on the host, and plain stand-ins for cuBLAS and CUB. */
#include <ucontext.h>

#include "tests/gpu/mock/mock.h"

#define STACK_BYTES 32768

#define BODY(name, sharing)                                                                                  \
    static void name##_body(const void *args, pt_lane at) {                                                  \
        pt_##name##_kernel(args, at);                                                                        \
    }
PT_KERNELS(BODY)

#define ENTRY(name, sharing) {#name, name##_body, sizeof(pt_##name##_args), sharing},
const struct mock_kernel mock_kernels[] = {PT_KERNELS(ENTRY)};

/* Lanes that exchange values are coroutines. Each round runs every one up to its next exchange. */
static struct {
    const struct mock_kernel *kernel; /* NULL unless a row's lanes are running */
    const void *args;
    pt_lane at;
    ucontext_t scheduler, lanes[PT_WARP];
    float offered[PT_WARP], passed[PT_WARP];
    unsigned waiting;
    _Alignas(16) char stacks[PT_WARP][STACK_BYTES];
} warp;

float pt_lane_exchange(pt_lane at, float value, unsigned distance) {
    if (!warp.kernel) mock_abort("a kernel exchanges values, but is not listed as PT_BY_WARP");
    warp.offered[at.lane] = value;
    warp.waiting++;
    swapcontext(&warp.lanes[at.lane], &warp.scheduler);
    return warp.passed[at.lane ^ distance];
}

static void run_lane(void) {
    warp.kernel->body(warp.args, warp.at);
}

static void run_warp(const struct mock_kernel *kernel, const void *args, size_t row, unsigned lanes) {
    warp.kernel = kernel;
    warp.args = args;
    warp.at = (pt_lane){.row = row, .lanes = lanes};
    for (warp.at.lane = 0; warp.at.lane < warp.at.lanes; warp.at.lane++) {
        getcontext(&warp.lanes[warp.at.lane]);
        ucontext_t *context = &warp.lanes[warp.at.lane];
        context->uc_stack = (stack_t){.ss_sp = warp.stacks[warp.at.lane], .ss_size = STACK_BYTES};
        context->uc_link = &warp.scheduler;
        makecontext(context, run_lane, 0);
    }
    do {
        warp.waiting = 0;
        for (warp.at.lane = warp.at.lanes; warp.at.lane--;)
            swapcontext(&warp.scheduler, &warp.lanes[warp.at.lane]);
        if (warp.waiting && warp.waiting != warp.at.lanes) mock_abort("only some lanes of a row exchange");
        memcpy(warp.passed, warp.offered, sizeof warp.passed);
    } while (warp.waiting);
    warp.kernel = NULL;
}

void mock_run_kernel(pt_kernel kernel, const void *args, size_t rows, unsigned lanes) {
    const struct mock_kernel *own = &mock_kernels[kernel];
    for (size_t row = rows; row--;)
        if (own->sharing == PT_BY_WARP)
            run_warp(own, args, row, lanes);
        else
            for (unsigned lane = lanes; lane--;) own->body(args, (pt_lane){row, lane, lanes});
}

/* As float32, with no more bits than the precision reads, and transposed if asked. */
static float *widen(const pt_operand *x, bool transposed) {
    if (mock_kind_of(x->values) != MOCK_DEVICE || !x->rows || !x->cols)
        mock_abort("an operand is empty, or on the host");
    float *wide = malloc(x->rows * x->cols * sizeof *wide);
    if (!wide) mock_abort("the host is out of memory");
    for (size_t i = 0; i < x->rows; i++)
        for (size_t j = 0, from = i * x->stride; j < x->cols; j++, from++) {
            uint32_t bits = x->precision == PT_BFLOAT16 ? (uint32_t)((const uint16_t *)x->values)[from] << 16
                                                        : ((const uint32_t *)x->values)[from];
            if (x->precision == PT_TF32) bits &= ~UINT32_C(0x1fff);
            memcpy(&wide[transposed ? j * x->rows + i : i * x->cols + j], &bits, sizeof bits);
        }
    return wide;
}

void mock_multiply(const pt_product_call *call) {
    const bool turns_a = call->form == PT_AT_B, turns_b = call->form == PT_A_BT;
    const size_t rows = turns_a ? call->a.cols : call->a.rows, inner = turns_a ? call->a.rows : call->a.cols;
    const size_t cols = turns_b ? call->b.rows : call->b.cols;
    if (inner != (turns_b ? call->b.cols : call->b.rows) || call->a.precision != call->b.precision)
        mock_abort("the operands of a product do not fit");
    float *a = widen(&call->a, turns_a), *b = widen(&call->b, turns_b);
    if (!call->adds) memset(call->c, 0, rows * cols * sizeof(float));
    for (size_t i = 0; i < rows; i++)
        for (size_t k = 0; k < inner; k++)
            for (size_t j = 0; a[i * inner + k] != 0 && j < cols; j++)
                call->c[i * cols + j] += a[i * inner + k] * b[k * cols + j];
    free(a);
    free(b);
}

static int by_number(const void *left, const void *right) {
    const uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

void mock_sort(const pt_sort_call *call) {
    uint64_t *order = malloc(call->count * sizeof *order);
    if (!order) mock_abort("the host is out of memory");
    for (size_t i = 0; i < call->count; i++)
        order[i] = (call->keys[i] & ((UINT64_C(1) << call->bits) - 1)) << 32 | i;
    qsort(order, call->count, sizeof *order, by_number);
    for (size_t i = 0; i < call->count; i++) {
        call->sorted_keys[i] = call->keys[(uint32_t)order[i]];
        call->sorted_values[i] = call->values[(uint32_t)order[i]];
    }
    free(order);
}
