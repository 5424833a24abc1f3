#include "common/base/log.h"
#include "common/cli/progress.h"
#include "tests/unit/sandbox.h"

static void the_log_is_silent_until_started(void **state) {
    (void)state;
    const int saved = capture_stderr();
    pt_log(PT_LOG_ERROR, "unheard");
    assert_string_equal(captured_stderr(saved), "");
}

static void lines_are_filtered_and_cannot_drive_a_terminal(void **state) {
    (void)state;
    pt_log_start("test", PT_LOG_WARNING);
    const int saved = capture_stderr();
    pt_log(PT_LOG_INFO, "hidden");
    pt_log(PT_LOG_WARNING, "a %s", "\033[2Jb");
    assert_string_equal(captured_stderr(saved) + strlen("00:00:00 "), "test: warning: a ?[2Jb\n");
}

static void progress_in_a_file_is_plain_lines(void **state) {
    (void)state;
    pt_log_start("test", PT_LOG_INFO);
    const int saved = capture_stderr();
    pt_progress progress;
    pt_progress_start(&progress, "reading", "edges", 200);
    progress.next_report = 0; /* due now */
    pt_progress_add(&progress, 50, "a note");
    pt_progress_finish(&progress);
    const char *log = captured_stderr(saved);
    assert_non_null(strstr(log, "test: reading 25%, "));
    assert_non_null(strstr(log, " left, a note\n"));
    assert_null(strpbrk(log, "\r\033"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        sandboxed_test(the_log_is_silent_until_started),
        sandboxed_test(lines_are_filtered_and_cannot_drive_a_terminal),
        sandboxed_test(progress_in_a_file_is_plain_lines),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
