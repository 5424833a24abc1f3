#include "trainer/options/device_options.h"

#include "common/base/log.h"
#include "trainer/nn/cpu/matmul.h"
#include "trainer/nn/cuda/comparison.h"

#define MEMBER(name) offsetof(pt_device_options, name)

static const pt_option table[] = {
    {"device", PT_OPTION_TEXT, MEMBER(name), "cpu|cuda|cuda:N", .initial = "cpu",
     .help =
         "Where the model is computed. With --collective, cuda gives each rank of a machine its own GPU."},
    {"precision", PT_OPTION_CHOICE, MEMBER(precision), PT_PRECISION_NAMES, .initial = "float32",
     .help = "The number format of the inputs of matrix products. tf32 needs a GPU, and bfloat16 a GPU or a "
             "CPU with AVX-512 BF16. Sums and weights are always float32."},
    {"device_cache", PT_OPTION_BYTES, MEMBER(cache_bytes), "SIZE",
     .help = "The most features to keep on the GPU in training; without it, as many as leave room for the "
             "steps."},
    {0},
};

/* Small, but with a row that is cut into segments, and enough of them to share a product's algorithm. */
static const pt_comparison start_up_check = {.rows = 67,
                                             .sources = 71,
                                             .degree = 5,
                                             .hub = 70,
                                             .cols = 12,
                                             .outputs = 5,
                                             .heads = 2,
                                             .way = PT_INPUT_SHARED};

void pt_device_options_init(pt_device_options *choice) {
    *choice = (pt_device_options){.options = {.title = "The device", .table = table, .values = choice},
                                  .cache_bytes = UINT64_MAX};
}

static pontis_error *refuse_gpu_options(const pt_device_options *choice) {
    if (choice->precision == PT_TF32) return PT_ERROR(PT_EINVAL, "--precision tf32 needs --device cuda");
    if (choice->precision == PT_BFLOAT16 && pt_cpu_instruction_set() < PT_AVX512_BF16)
        return PT_ERROR(
            PT_EINVAL,
            "--precision bfloat16 needs --device cuda, or a CPU with AVX-512 BF16, which this one lacks");
    return pt_options_given(&choice->options, "device_cache")
               ? PT_ERROR(PT_EINVAL, "--device_cache needs --device cuda")
               : NULL;
}

pontis_error *pt_device_options_open(const pt_device_options *choice, const uint64_t *local_rank,
                                     double timeout, pt_device **out) {
    static const char numbered[] = "cuda:";
    const char *name = choice->name;
    pt_device_request request = {.precision = choice->precision, .timeout = timeout};
    *out = NULL;
    if (!strcmp(name, "cpu")) return refuse_gpu_options(choice);
    if (!strcmp(name, "cuda")) {
        request.is_rank = local_rank;
        request.index = local_rank ? *local_rank : 0;
    } else if (strncmp(name, numbered, strlen(numbered)) != 0 ||
               !pt_parse_u64(name + strlen(numbered), strlen(name) - strlen(numbered), &request.index)) {
        return PT_ERROR(PT_EINVAL, "--device is cpu, cuda or cuda:N, not \"%s\"", name);
    }
    pontis_error *err = pt_device_open(&request, out);
    if (!err) err = pt_device_compare(*out, &start_up_check, NULL);
    if (err && err->code == PT_ENOMEM) {
        pt_error_free(err);
        return PT_ERROR(PT_ENOMEM, "%s has almost no memory free: another process may be using it", name);
    }
    if (!err)
        pt_log(PT_LOG_INFO, "device: %s, with %s free; its ops agree with the CPU's", pt_device_name(*out),
               pt_bytes_text(pt_device_free_bytes(*out)).text);
    return err;
}
