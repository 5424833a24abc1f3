#include "trainer/nn/cpu/matmul.h"

#include <cblas.h>
#include <pthread.h>

#include "common/base/log.h"
#include "trainer/nn/cpu/blas_kernels.h"

static void use_one_thread(void) {
    pt_log(PT_LOG_DEBUG, "matrix products: OpenBLAS's kernels for %s", pt_blas_kernels());
    openblas_set_num_threads(1);
}

void pt_matmul_add(float *c, const float *a, const float *b, size_t rows, size_t cols, size_t inner,
                   pt_transposition form) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, use_one_thread);
    const blasint m = (blasint)rows, n = (blasint)cols, k = (blasint)inner;
    cblas_sgemm(CblasRowMajor, form == PT_AT_B ? CblasTrans : CblasNoTrans,
                form == PT_A_BT ? CblasTrans : CblasNoTrans, m, n, k, 1, a, form == PT_AT_B ? m : k, b,
                form == PT_A_BT ? k : n, 1, c, n);
}
