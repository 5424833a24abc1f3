/* For LD_PRELOAD: stops the process just before the first change to a file that $FREEZE_AT matches, as in
 * "write *.json", "remove *.bin" or "log". Locks do nothing, as if it ran on a machine of its own. */
#include <fcntl.h>
#include <fnmatch.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <unistd.h>

int freezing_rename(const char *from, const char *to) __asm__("rename");
int freezing_remove(const char *path) __asm__("remove");
ssize_t freezing_write(int fd, const void *data, size_t bytes) __asm__("write");

static void freeze_at(const char *verb, const char *path) {
    static atomic_flag has_frozen = ATOMIC_FLAG_INIT;
    const char *pattern = getenv("FREEZE_AT");
    char change[8192];
    snprintf(change, sizeof change, "%s%s", verb, path);
    if (pattern && !fnmatch(pattern, change, 0) && !atomic_flag_test_and_set(&has_frozen)) raise(SIGSTOP);
}

int freezing_rename(const char *from, const char *to) {
    freeze_at("remove ", from);
    freeze_at("write ", to);
    return renameat(AT_FDCWD, from, AT_FDCWD, to);
}

int freezing_remove(const char *path) {
    freeze_at("remove ", path);
    return unlink(path) ? rmdir(path) : 0;
}

ssize_t freezing_write(int fd, const void *data, size_t bytes) {
    static const char line[] = "{\"step\":";
    if (bytes >= sizeof line && !memcmp(data, line, sizeof line - 1)) freeze_at("log", "");
    return syscall(SYS_write, fd, data, bytes);
}

int flock(int fd, int operation) {
    (void)fd, (void)operation;
    return 0;
}
