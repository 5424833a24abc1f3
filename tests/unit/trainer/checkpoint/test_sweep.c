#include "tests/unit/sandbox.h"
#include "trainer/checkpoint/index.h"

#define OUTDATED "M/checkpoints/step-1-00000000000000aa-0.rows"
#define SUCCESSORS "M/checkpoints/step-2-00000000000000bb-0.rows"

static bool exists(const char *path) {
    return !access(path, F_OK);
}

static pontis_error *sweep(pontis_error *(*check_fence)(void *context)) {
    pt_checkpoint_index index;
    pt_index_init(&index, "M");
    assert_ok(pt_folder_make(index.folder.text));
    write_text(OUTDATED, "");
    pontis_error *err = pt_index_sweep(&index, check_fence, NULL);
    pt_index_free(&index);
    return err;
}

static pontis_error *replaced_before(void *context) {
    (void)context;
    return PT_ERROR(PT_EMISMATCH, "replaced");
}

static pontis_error *replaced_just_after(void *context) {
    (void)context;
    return pt_file_write(SUCCESSORS, "", 0);
}

static void a_replaced_chief_removes_nothing(void **state) {
    (void)state;
    assert_error(sweep(replaced_before), PT_EMISMATCH, "replaced");
    assert_true(exists(OUTDATED));
}

static void a_chief_frozen_past_the_fence_spares_its_successors_files(void **state) {
    (void)state;
    assert_ok(sweep(replaced_just_after));
    assert_false(exists(OUTDATED));
    assert_true(exists(SUCCESSORS));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        sandboxed_test(a_replaced_chief_removes_nothing),
        sandboxed_test(a_chief_frozen_past_the_fence_spares_its_successors_files),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
