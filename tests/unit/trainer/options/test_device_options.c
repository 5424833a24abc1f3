#include "tests/unit/check.h"
#include "trainer/nn/cpu/matmul.h"
#include "trainer/options/device_options.h"

static void a_cpu_without_the_instructions_refuses_bfloat16(void **state) {
    (void)state;
    pt_device_options choice;
    pt_device_options_init(&choice);
    assert_ok(pt_options_set_defaults(&choice.options));
    assert_ok(pt_options_set(&choice.options, "precision", "bfloat16"));
    pt_limit_instruction_set(PT_AVX512);
    pt_device *device = NULL;
    pontis_error *err = pt_device_options_open(&choice, NULL, 1, &device);
    assert_true(err && err->code == PT_EINVAL && strstr(err->message, "AVX-512 BF16"));
    pt_error_free(err);
    pt_options_free(&choice.options);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_cpu_without_the_instructions_refuses_bfloat16)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
