#include "tools/partition/sources/pipe.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/stop.h"

#define STOP_CHECK_MS 100

bool pt_path_is_pipe(const char *path) {
    struct stat facts;
    return !stat(path, &facts) && S_ISFIFO(facts.st_mode);
}

/* Polling comes first: a stop signal does not interrupt read(), and a named pipe reads as empty until its
 * writer has come. */
static pontis_error *drain(int fd, const char *name, pt_spool *into) {
    char block[PT_SPOOL_BLOCK];
    pontis_error *err = NULL;
    for (ssize_t got = -1; !err && got;) {
        const int ready = poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, STOP_CHECK_MS);
        got = ready > 0 ? read(fd, block, sizeof block) : -1;
        if (got > 0) err = pt_spool_append(into, block, (size_t)got);
        if (got < 0 && ready && errno != EINTR && errno != EAGAIN) err = PT_OS_ERROR(errno, "read %s", name);
        if (!err) err = pt_check_stop();
    }
    return err;
}

pontis_error *pt_pipe_drain(const char *path, pt_spool *into) {
    if (!path && isatty(STDIN_FILENO))
        return PT_ERROR(PT_EINVAL, "standard input is a terminal: pipe the data in, or name its file");
    if (!path) return drain(STDIN_FILENO, "standard input", into);
    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0) return PT_OS_ERROR(errno, "open %s", path);
    pontis_error *err = drain(fd, path, into);
    close(fd);
    return err;
}
