#include "trainer/nn/cpu/matmul.h"

#include <cblas.h>
#include <pthread.h>

#include "common/base/log.h"

#ifdef __x86_64__
/* OpenBLAS chooses its kernels by the CPU's model number, and takes old ones for a CPU that is newer than it
 * is: 0.3.21 leaves AVX-512 unused on Zen 5. So they are chosen again, by what the CPU can do, unless
 * OPENBLAS_CORETYPE names some. These two are weak, because only a build for several CPUs has them. */
void gotoblas_dynamic_quit(void) __attribute__((weak));
void gotoblas_dynamic_init(void) __attribute__((weak));

static bool is_among(const char *name, const char *const *names) {
    while (*names && strcasecmp(name, *names) != 0) names++;
    return *names;
}

/* NULL if there are none. An unknown name is taken for a newer set. */
static const char *wider_kernels(const char *current) {
    static const char *const before_avx2[] = {"Prescott",    "Core2",     "Nehalem",
                                              "Sandybridge", "Barcelona", NULL};
    static const char *const with_avx2[] = {"Haswell", "Zen", NULL};
    __builtin_cpu_init();
    const bool has_avx512 = __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
                            __builtin_cpu_supports("avx512dq");
    if (has_avx512 && (is_among(current, before_avx2) || is_among(current, with_avx2))) return "SkylakeX";
    const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    return has_avx2 && is_among(current, before_avx2) ? "Haswell" : NULL;
}

/* Before main(), when no thread of ours reads the environment or multiplies. */
__attribute__((constructor)) static void choose_kernels(void) {
    if (!gotoblas_dynamic_quit || !gotoblas_dynamic_init || getenv("OPENBLAS_CORETYPE")) return;
    const char *wider = wider_kernels(openblas_get_corename());
    if (!wider || setenv("OPENBLAS_CORETYPE", wider, 0)) return;
    gotoblas_dynamic_quit();
    gotoblas_dynamic_init();
    unsetenv("OPENBLAS_CORETYPE");
}
#endif

static void use_one_thread(void) {
    pt_log(PT_LOG_DEBUG, "matrix products: OpenBLAS's kernels for %s", openblas_get_corename());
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
