/* A first, plain folder log: one file of records, each after its length. */
#include "graph_engine/updates/update_log.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/clock.h"

struct pt_update_log {
    pt_path folder, path;
    pthread_mutex_t lock;
    uint64_t build_version, read_version, read_offset, end_version, end_offset;
    pt_buffer text;
};

pt_path pt_update_log_locate(const char *given) {
    return pt_path_of(given);
}

pontis_error *pt_update_log_open(const pt_update_log_settings *settings, pt_update_log **out) {
    pt_update_log *log = *out = calloc(1, sizeof *log);
    if (!log) return pt_out_of_memory();
    log->folder = pt_path_of(settings->location);
    log->path = pt_path_join(settings->location, "log");
    log->build_version = settings->build_version;
    return NULL;
}

void pt_update_log_close(pt_update_log *log) {
    if (log) pt_buffer_free(&log->text);
    free(log);
}

static bool has_record(int fd, uint64_t offset, uint64_t *size) {
    struct stat status;
    return fd >= 0 && !fstat(fd, &status) && pread(fd, size, 8, (off_t)offset) == 8 &&
           offset + 8 + *size <= (uint64_t)status.st_size;
}

pontis_error *pt_update_log_read(pt_update_log *log, double seconds, pt_update_record *out) {
    *out = (pt_update_record){0};
    pontis_error *err = NULL;
    for (const double deadline = pt_now() + seconds; !err && !out->version && pt_now() < deadline;) {
        const int fd = open(log->path.text, O_RDONLY | O_CLOEXEC);
        uint64_t size = 0;
        if (!has_record(fd, log->read_offset, &size))
            pt_sleep(0.005);
        else if (!(err = pt_buffer_resize(&log->text, size, 1)) &&
                 pread(fd, log->text.data, size, (off_t)log->read_offset + 8) == (ssize_t)size) {
            log->read_offset += 8 + size;
            if (++log->read_version > log->build_version)
                *out = (pt_update_record){log->read_version, {log->text.data, size}};
        }
        if (fd >= 0) close(fd);
    }
    return err;
}

pontis_error *pt_update_log_end(pt_update_log *log, double timeout, uint64_t *version) {
    (void)timeout;
    const int fd = open(log->path.text, O_RDONLY | O_CLOEXEC);
    pthread_mutex_lock(&log->lock);
    for (uint64_t size = 0; has_record(fd, log->end_offset, &size); log->end_version++)
        log->end_offset += 8 + size;
    *version = log->end_version;
    pthread_mutex_unlock(&log->lock);
    if (fd >= 0) close(fd);
    return NULL;
}

pontis_error *pt_update_log_append(pt_update_log *log, pt_string_view record, double timeout,
                                   uint64_t *version) {
    mkdir(log->folder.text, 0777);
    const int fd = open(log->path.text, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
    if (fd < 0) return PT_OS_ERROR(errno, "open %s", log->path.text);
    flock(fd, LOCK_EX);
    pontis_error *err = pt_fd_write(fd, &record.length, 8, log->path.text);
    if (!err) err = pt_fd_write(fd, record.text, record.length, log->path.text);
    if (!err && fdatasync(fd)) err = PT_OS_ERROR(errno, "sync %s", log->path.text);
    if (!err) err = pt_update_log_end(log, timeout, version);
    close(fd);
    return err;
}
