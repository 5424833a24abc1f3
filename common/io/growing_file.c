#include "common/io/growing_file.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/base/clock.h"

#define SECONDS_BETWEEN_UPLOADS 30.0
#define MAX_STORED ((size_t)1 << 30)

static pontis_error *drop_torn_line(const pt_growing_file *file) {
    const off_t size = lseek(file->fd, 0, SEEK_END);
    off_t end = size;
    char last = 0;
    while (end > 0 && pread(file->fd, &last, 1, end - 1) == 1 && last != '\n') end--;
    return end < size && ftruncate(file->fd, end) ? PT_OS_ERROR(errno, "repair %s", file->path.text) : NULL;
}

pontis_error *pt_growing_file_open(pt_growing_file *file, const char *folder, const char *name) {
    *file = (pt_growing_file){.path = pt_path_join(folder, name), .fd = -1};
    if (pt_is_url(folder)) {
        pontis_error *err = pt_file_read(file->path.text, MAX_STORED, &file->contents);
        file->bytes_stored = file->contents.size;
        return pt_error_ignore(err, PT_ENOTFOUND);
    }
    file->fd = open(file->path.text, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    return file->fd < 0 ? PT_OS_ERROR(errno, "open %s", file->path.text) : drop_torn_line(file);
}

static pontis_error *upload(pt_growing_file *file) {
    file->bytes_stored = file->contents.size; /* even if it fails, so that closing does not wait again */
    pontis_error *err = pt_file_write(file->path.text, file->contents.data, file->contents.size);
    file->next_upload = pt_now() + SECONDS_BETWEEN_UPLOADS;
    return err;
}

pontis_error *pt_growing_file_append(pt_growing_file *file, const void *data, size_t bytes) {
    if (file->fd >= 0) return pt_fd_write(file->fd, data, bytes, file->path.text);
    pontis_error *err = pt_buffer_append(&file->contents, data, bytes);
    return err || pt_now() < file->next_upload ? err : upload(file);
}

pontis_error *pt_growing_file_close(pt_growing_file *file) {
    pontis_error *err = file->contents.size > file->bytes_stored ? upload(file) : NULL;
    if (*file->path.text && file->fd >= 0) close(file->fd);
    pt_buffer_free(&file->contents);
    *file = (pt_growing_file){0};
    return err;
}
