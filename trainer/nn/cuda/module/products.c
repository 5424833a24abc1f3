/* Matrix products through cuBLASLt. It is column-major, so it is asked for the transpose: c' = b' a'.
 *
 * Choosing an algorithm takes longer than most products do, and no two batches have the same number of rows.
 * So one is chosen for each class of row counts, and remembered. The choice depends on the shape alone, which
 * keeps a run reproducible wherever it is resumed. */
#include <cublasLt.h>

#include "trainer/nn/cuda/module/module.h"

#define REMEMBERED 1024
#define MAX_ALIGNMENT 16

/* All that a choice depends on. It has no padding. */
typedef struct {
    uint64_t a_rows, a_cols, a_stride, b_rows, b_cols, b_stride;
    uint16_t form, precision;
    uint32_t alignment;
} shape;

typedef struct {
    cublasLtMatmulDescOpaque_t product;
    cublasLtMatrixLayoutOpaque_t a, b, c;
} description;

static struct {
    cublasLtHandle_t handle;
    void *workspace;
    size_t workspace_bytes;
    struct choice {
        shape of;
        cublasLtMatmulAlgo_t algorithm;
    } choices[REMEMBERED];
} blas;

static bool check(cublasStatus_t status) {
    if (status != CUBLAS_STATUS_SUCCESS) pt_module_fail("cuBLAS", cublasLtGetStatusString(status));
    return status == CUBLAS_STATUS_SUCCESS;
}

void pt_module_open_products(void *workspace, size_t bytes) {
    blas.workspace = workspace;
    blas.workspace_bytes = bytes;
    check(cublasLtCreate(&blas.handle));
}

void pt_module_close_products(void) {
    if (blas.handle) cublasLtDestroy(blas.handle);
    memset(&blas, 0, sizeof blas);
}

static bool describe(const shape *of, description *out) {
    const cudaDataType type = of->precision == PT_BFLOAT16 ? CUDA_R_16BF : CUDA_R_32F;
    const cublasComputeType_t arithmetic =
        of->precision == PT_TF32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
    const uint64_t rows = of->form == PT_AT_B ? of->a_cols : of->a_rows,
                   cols = of->form == PT_A_BT ? of->b_rows : of->b_cols;
    const int32_t transposed = CUBLAS_OP_T;
    const cublasLtMatmulDescAttributes_t which =
        of->form == PT_A_BT ? CUBLASLT_MATMUL_DESC_TRANSA : CUBLASLT_MATMUL_DESC_TRANSB;
    return check(cublasLtMatmulDescInit(&out->product, arithmetic, CUDA_R_32F)) &&
           (of->form == PT_A_B ||
            check(cublasLtMatmulDescSetAttribute(&out->product, which, &transposed, sizeof transposed))) &&
           check(cublasLtMatrixLayoutInit(&out->a, type, of->a_cols, of->a_rows, (int64_t)of->a_stride)) &&
           check(cublasLtMatrixLayoutInit(&out->b, type, of->b_cols, of->b_rows, (int64_t)of->b_stride)) &&
           check(cublasLtMatrixLayoutInit(&out->c, CUDA_R_32F, cols, rows, (int64_t)cols));
}

static bool choose(const shape *of, cublasLtMatmulAlgo_t *out) {
    description made;
    cublasLtMatmulPreferenceOpaque_t wishes;
    /* Partial sums go to the workspace, and are added in order. */
    const uint32_t reduction = CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
    const struct {
        cublasLtMatmulPreferenceAttributes_t name;
        const void *value;
        size_t size;
    } settings[] = {
        {CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &blas.workspace_bytes, sizeof blas.workspace_bytes},
        {CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, &reduction, sizeof reduction},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, &of->alignment, sizeof of->alignment},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, &of->alignment, sizeof of->alignment},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, &of->alignment, sizeof of->alignment},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, &of->alignment, sizeof of->alignment}};
    bool ok = describe(of, &made) && check(cublasLtMatmulPreferenceInit(&wishes));
    for (size_t i = 0; ok && i < PT_COUNT(settings); i++)
        ok = check(cublasLtMatmulPreferenceSetAttribute(&wishes, settings[i].name, settings[i].value,
                                                        settings[i].size));
    cublasLtMatmulHeuristicResult_t best = {0};
    int found = 0;
    ok = ok && check(cublasLtMatmulAlgoGetHeuristic(blas.handle, &made.product, &made.b, &made.a, &made.c,
                                                    &made.c, &wishes, 1, &best, &found));
    *out = best.algo;
    return ok && check(found ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_SUPPORTED);
}

/* The largest count with the same two leading bits. It is odd, so what suits it needs no divisor. */
static uint64_t class_of(uint64_t rows) {
    return rows < 64 ? rows : rows | UINT64_MAX >> (__builtin_clzll(rows) + 2);
}

static shape class_shape(shape of) {
    of.a_rows = class_of(of.a_rows);
    if (of.form == PT_AT_B) of.b_rows = of.a_rows;
    return of;
}

static const cublasLtMatmulAlgo_t *algorithm_for(shape of) {
    const uint64_t parts[] = {of.a_rows, of.a_cols, of.b_rows, of.b_cols, of.form, of.alignment};
    uint64_t hash = 0;
    for (size_t i = 0; i < PT_COUNT(parts); i++) hash = pt_subkey(hash, parts[i]);
    struct choice *choice = &blas.choices[hash % REMEMBERED];
    if (memcmp(&choice->of, &of, sizeof of) != 0 && !choose(&of, &choice->algorithm)) return NULL;
    choice->of = of;
    return &choice->algorithm;
}

void pt_module_multiply(const pt_product_call *call, cudaStream_t stream) {
    const pt_operand *a = &call->a, *b = &call->b;
    const uintptr_t addresses =
        (uintptr_t)a->values | (uintptr_t)b->values | (uintptr_t)call->c | MAX_ALIGNMENT;
    const shape of = {.a_rows = a->rows,
                      .a_cols = a->cols,
                      .a_stride = a->stride,
                      .b_rows = b->rows,
                      .b_cols = b->cols,
                      .b_stride = b->stride,
                      .form = call->form,
                      .precision = a->precision,
                      .alignment = 1U << __builtin_ctzll(addresses)};
    description made;
    const cublasLtMatmulAlgo_t *algorithm = describe(&of, &made) ? algorithm_for(class_shape(of)) : NULL;
    /* Nothing promises that an algorithm suits every count of its class. */
    cublasLtMatmulHeuristicResult_t needs = {0};
    if (algorithm && (cublasLtMatmulAlgoCheck(blas.handle, &made.product, &made.b, &made.a, &made.c, &made.c,
                                              algorithm, &needs) != CUBLAS_STATUS_SUCCESS ||
                      needs.workspaceSize > blas.workspace_bytes))
        algorithm = algorithm_for(of);
    const float one = 1, kept = call->adds;
    if (algorithm)
        check(cublasLtMatmul(blas.handle, &made.product, &one, b->values, &made.b, a->values, &made.a, &kept,
                             call->c, &made.c, call->c, &made.c, algorithm, blas.workspace,
                             blas.workspace_bytes, stream));
}
