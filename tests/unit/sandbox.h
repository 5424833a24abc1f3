/* For tests that touch files or standard error. */
#pragma once

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/io/file.h"
#include "tests/unit/check.h"

/* The test runs in an empty folder of its own. */
#define sandboxed_test(test) cmocka_unit_test_setup_teardown(test, enter_sandbox, leave_sandbox)

static inline int enter_sandbox(void **state) {
    char *folder = *state = strdup("/tmp/pontis-unit-XXXXXX");
    return !folder || !mkdtemp(folder) || chdir(folder);
}

static inline int remove_from_sandbox(const char *path, const struct stat *facts, int kind, struct FTW *at) {
    (void)facts, (void)kind, (void)at;
    return remove(path);
}

static inline int leave_sandbox(void **state) {
    const int failed = chdir("/") || nftw(*state, remove_from_sandbox, 8, FTW_DEPTH | FTW_PHYS);
    free(*state);
    return failed;
}

static inline void write_text(const char *path, const char *text) {
    assert_ok(pt_file_write(path, text, strlen(text)));
}

/* Valid until the next call. */
static inline const char *read_text(const char *path) {
    static char text[4096];
    pt_buffer contents = {0};
    assert_ok(pt_file_read(path, sizeof text - 1, &contents));
    snprintf(text, sizeof text, "%s", (const char *)contents.data);
    pt_buffer_free(&contents);
    return text;
}

/* Sends standard error to a file. Pass the result to captured_stderr(). */
static inline int capture_stderr(void) {
    const int saved = dup(STDERR_FILENO), file = open("stderr", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    assert_int_equal(dup2(file, STDERR_FILENO), STDERR_FILENO);
    close(file);
    return saved;
}

static inline const char *captured_stderr(int saved) {
    dup2(saved, STDERR_FILENO);
    close(saved);
    return read_text("stderr");
}
