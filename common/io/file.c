#include "common/io/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdatomic.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/environment.h"
#include "common/base/stop.h"
#include "common/io/fence.h"
#include "common/io/object_store/object_store.h"

#define FLUSH_BYTES ((uint64_t)8 << 20)
#define MAX_JSON ((size_t)16 << 20)
#define COPY_BYTES ((size_t)32 << 20)

struct pt_input {
    pt_path path;
    int fd;
    pt_url_reader *reader; /* for a URL; `fd` is then that of a copy, if there is one */
    uint64_t size;
    void *mapping;
};

struct pt_output {
    pt_path path, folder, draft_path; /* the last two are empty for a URL */
    int fd;
    bool draft_is_named;
    ino_t folder_inode;
    uint64_t written, flushed; /* the disk has been asked to take the first `flushed` bytes */
};

static pontis_error *require_name(const char *path) {
    return *path ? pt_url_refuse_lookalike(path) : PT_ERROR(PT_EINVAL, "the path is empty");
}

pontis_error *pt_fd_write(int fd, const void *data, size_t bytes, const char *path) {
    for (size_t done = 0; done < bytes;) {
        const ssize_t put = write(fd, (const char *)data + done, bytes - done);
        if (put < 0 && errno != EINTR)
            return pt_is_url(path)
                       ? PT_OS_ERROR(errno, "keep a copy of %s in %s (TMPDIR)", path, pt_temporary_folder())
                       : PT_OS_ERROR(errno, "write %s", path);
        if (put > 0) done += (size_t)put;
    }
    return NULL;
}

pt_path pt_path_of(const char *text) {
    pt_path path;
    *(char *)mempcpy(path.text, text, strnlen(text, PATH_MAX)) = '\0';
    return path;
}

pt_path pt_path_join(const char *folder, const char *name) {
    pt_path path = pt_path_of(folder);
    const size_t length = strlen(path.text);
    snprintf(path.text + length, sizeof path.text - length, "%s%s",
             length && folder[length - 1] != '/' ? "/" : "", name);
    return path;
}

pt_path pt_path_resolve(const char *folder) {
    pt_path path = pt_path_of(folder);
    if (!pt_is_url(folder)) return realpath(folder, path.text) ? path : (pt_path){""};
    for (size_t end = strlen(path.text); end < PATH_MAX && path.text[end - 1] == '/'; end--)
        path.text[end - 1] = '\0';
    return path;
}

pt_path pt_path_parent(const char *folder) {
    pt_path path = pt_path_resolve(folder);
    char *slash = strrchr(path.text, '/');
    if (slash && (slash == path.text || slash[-1] != '/'))
        slash[slash == path.text] = '\0'; /* a top is its own parent */
    return path;
}

const char *pt_temporary_folder(void) {
    const char *named = pt_environment("TMPDIR");
    return named ? named : "/tmp";
}

pontis_error *pt_temporary_file_open(const char *folder, int *fd) {
    *fd = -1;
    if (pt_is_url(folder)) return PT_ERROR(PT_EINVAL, "temporary files need a local folder, not %s", folder);
    *fd = open(folder, O_RDWR | O_TMPFILE | O_CLOEXEC, 0600);
    if (*fd >= 0) return NULL;
    pt_path path = pt_path_join(folder, ".scratch-XXXXXX");
    *fd = mkostemp(path.text, O_CLOEXEC);
    return *fd < 0 ? PT_OS_ERROR(errno, "create a temporary file in %s", folder) : pt_path_remove(path.text);
}

static pontis_error *open_local(pt_input *input, const char *path) {
    struct stat status;
    input->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe would block for ever */
    if (input->fd < 0 || fstat(input->fd, &status)) return PT_OS_ERROR(errno, "open %s", path);
    if (!S_ISREG(status.st_mode))
        return PT_ERROR(PT_EIO, "open %s: %s", path,
                        S_ISDIR(status.st_mode) ? "it is a folder" : "not a file");
    input->size = (uint64_t)status.st_size;
    return NULL;
}

pontis_error *pt_input_open(const char *path, pt_input **out) {
    *out = NULL;
    pontis_error *err = require_name(path);
    if (err) return err;
    pt_input *input = calloc(1, sizeof *input);
    if (!input) return pt_out_of_memory();
    *input = (pt_input){.path = pt_path_of(path), .fd = -1};
    err = pt_is_url(path) ? pt_url_reader_open(path, &input->reader, &input->size) : open_local(input, path);
    if (err)
        pt_input_close(input);
    else
        *out = input;
    return err;
}

uint64_t pt_input_size(const pt_input *input) {
    return input->size;
}

static pontis_error *truncated(const pt_input *input, uint64_t end) {
    return PT_ERROR(PT_EDATA, "%s is truncated: it ends before byte %" PRIu64, input->path.text, end);
}

pontis_error *pt_input_read(const pt_input *input, uint64_t offset, void *into, size_t bytes) {
    if (input->reader)
        return offset > input->size || bytes > input->size - offset
                   ? truncated(input, offset + bytes)
                   : pt_url_reader_read(input->reader, offset, into, bytes);
    for (size_t done = 0; done < bytes;) {
        const ssize_t got = pread(input->fd, (char *)into + done, bytes - done, (off_t)(offset + done));
        if (got < 0 && errno == EINTR) continue;
        if (got < 0) return PT_OS_ERROR(errno, "read %s", input->path.text);
        if (!got) return truncated(input, offset + bytes);
        done += (size_t)got;
    }
    return NULL;
}

static pontis_error *copy_to_disk(pt_input *input) {
    pt_buffer piece = {0};
    if (input->fd >= 0) close(input->fd);
    pontis_error *err = pt_temporary_file_open(pt_temporary_folder(), &input->fd);
    for (uint64_t done = 0; !err && done < input->size; done += piece.size) {
        err = pt_buffer_resize(&piece, PT_MIN(input->size - done, COPY_BYTES), 1);
        if (!err) err = pt_input_read(input, done, piece.data, piece.size);
        if (!err) err = pt_fd_write(input->fd, piece.data, piece.size, input->path.text);
    }
    pt_buffer_free(&piece);
    return err;
}

pontis_error *pt_input_map(pt_input *input, const void **out) {
    if (!input->mapping) {
        pontis_error *err = input->reader ? copy_to_disk(input) : NULL;
        if (err) return err;
        void *mapping = mmap(NULL, input->size, PROT_READ, MAP_SHARED, input->fd, 0);
        if (mapping == MAP_FAILED) return PT_OS_ERROR(errno, "map %s", input->path.text);
        input->mapping = mapping;
    }
    *out = input->mapping;
    return NULL;
}

void pt_input_close(pt_input *input) {
    if (!input) return;
    if (input->mapping) munmap(input->mapping, input->size);
    if (input->fd >= 0) close(input->fd);
    pt_url_reader_close(input->reader);
    free(input);
}

pontis_error *pt_file_read(const char *path, size_t most_bytes, pt_buffer *out) {
    if (pt_is_url(path)) return pt_url_read_whole(path, most_bytes, out);
    pt_input *input = NULL;
    pontis_error *err = pt_input_open(path, &input);
    if (err) return err;
    if (input->size > most_bytes) err = PT_ERROR(PT_ELIMIT, "%s is larger than %zu bytes", path, most_bytes);
    if (!err) err = pt_buffer_resize(out, input->size + 1, 1);
    if (!err) err = pt_input_read(input, 0, out->data, input->size);
    if (!err) ((char *)out->data)[--out->size] = '\0';
    pt_input_close(input);
    return err;
}

static ino_t inode_of(const char *path) {
    struct stat status;
    return stat(path, &status) ? 0 : status.st_ino;
}

static pontis_error *open_draft(pt_output *output, const char *path) {
    static atomic_uint drafts;
    char name[80];
    pt_path scratch = output->path;
    output->folder = pt_path_of(dirname(scratch.text));
    snprintf(name, sizeof name, ".draft-%d-%" PRId64 "-%u", getpid(), pt_wall_micros(), drafts++);
    output->draft_path = pt_path_join(output->folder.text, name);
    output->folder_inode = inode_of(output->folder.text);
    /* A file without a name leaves nothing behind even after SIGKILL, but not every file system has them. */
    if (!access("/proc/self/fd", X_OK))
        output->fd = open(output->folder.text, O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
    if (output->fd >= 0) return NULL;
    output->fd = open(output->draft_path.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    output->draft_is_named = output->fd >= 0;
    return output->fd < 0 ? PT_OS_ERROR(errno, "create %s", path) : NULL;
}

static pontis_error *upload(const pt_output *output) {
    const pt_path staging = pt_fence_staging_of(output->path.text);
    if (!output->written) return pt_url_write(output->path.text, staging.text, "", 0);
    void *contents = mmap(NULL, output->written, PROT_READ, MAP_SHARED, output->fd, 0);
    if (contents == MAP_FAILED) return PT_OS_ERROR(errno, "map the copy of %s", output->path.text);
    pontis_error *err = pt_url_write(output->path.text, staging.text, contents, output->written);
    munmap(contents, output->written);
    return err;
}

pontis_error *pt_output_create(const char *path, pt_output **out) {
    *out = NULL;
    pontis_error *err = require_name(path);
    if (err) return err;
    pt_output *output = calloc(1, sizeof *output);
    if (!output) return pt_out_of_memory();
    *output = (pt_output){.path = pt_path_of(path), .fd = -1};
    err = pt_is_url(path) ? pt_temporary_file_open(pt_temporary_folder(), &output->fd)
                          : open_draft(output, path);
    if (err)
        pt_output_close(output);
    else
        *out = output;
    return err;
}

pontis_error *pt_output_write(pt_output *output, const void *data, size_t bytes) {
    pontis_error *err = pt_fd_write(output->fd, data, bytes, output->path.text);
    if (err) return err;
    output->written += bytes;
    if (!*output->folder.text || output->written - output->flushed < FLUSH_BYTES) return NULL;
    /* Only a head start, so that publishing has little to wait for: that is where failures show. */
    const uint64_t end = output->written / FLUSH_BYTES * FLUSH_BYTES;
    sync_file_range(output->fd, (off_t)output->flushed, (off_t)(end - output->flushed),
                    SYNC_FILE_RANGE_WRITE);
    output->flushed = end;
    return NULL;
}

static pontis_error *rename_draft(const char *draft, const char *path) {
    const pt_path staging = pt_fence_staging_of(path);
    if (*staging.text) return pt_staging_publish(staging.text, draft, path);
    return rename(draft, path) ? PT_OS_ERROR(errno, "create %s", path) : NULL;
}

pontis_error *pt_output_publish(pt_output *output) {
    if (!*output->folder.text) return upload(output);
    char unnamed[40];
    snprintf(unnamed, sizeof unnamed, "/proc/self/fd/%d", output->fd);
    if (fsync(output->fd)) return PT_OS_ERROR(errno, "write %s", output->path.text);
    /* A draft without a name could land in another run's folder of the same name. */
    if (!output->draft_is_named && inode_of(output->folder.text) != output->folder_inode)
        return PT_ERROR(PT_ENOTFOUND, "create %s: its folder has been removed or replaced",
                        output->path.text);
    if (!output->draft_is_named &&
        linkat(AT_FDCWD, unnamed, AT_FDCWD, output->draft_path.text, AT_SYMLINK_FOLLOW))
        return PT_OS_ERROR(errno, "create %s", output->path.text);
    output->draft_is_named = true;
    pontis_error *err = rename_draft(output->draft_path.text, output->path.text);
    if (err) return err;
    output->draft_is_named = false;
    /* The file is published by now, so a folder that cannot be synced is no reason to fail. */
    const int folder = open(output->folder.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0) {
        fsync(folder);
        close(folder);
    }
    return NULL;
}

void pt_output_close(pt_output *output) {
    if (!output) return;
    if (output->fd >= 0) close(output->fd);
    if (output->draft_is_named) unlink(output->draft_path.text);
    free(output);
}

pontis_error *pt_file_write(const char *path, const void *data, size_t bytes) {
    if (pt_is_url(path)) return pt_url_write(path, pt_fence_staging_of(path).text, data, bytes);
    pt_output *output = NULL;
    pontis_error *err = pt_output_create(path, &output);
    if (!err) err = pt_output_write(output, data, bytes);
    if (!err) err = pt_output_publish(output);
    pt_output_close(output);
    return err;
}

pontis_error *pt_json_file_write(pt_json_writer *json, const char *path) {
    pt_buffer text = {0};
    pontis_error *err = pt_json_finish(json, &text);
    if (!err) err = pt_file_write(path, text.data, text.size);
    pt_buffer_free(&text);
    return err;
}

pontis_error *pt_json_file_read(const char *path, yajl_val *out) {
    pt_buffer text = {0};
    *out = NULL;
    pontis_error *err = pt_file_read(path, MAX_JSON, &text);
    if (!err) err = pt_error_prefix(pt_json_parse(text.data, text.size, out), "%s", path);
    pt_buffer_free(&text);
    return pt_error_ignore(err, PT_ENOTFOUND);
}

pontis_error *pt_file_copy(const char *from, const char *to) {
    pt_input *input = NULL;
    pt_output *output = NULL;
    pt_buffer piece = {0};
    if (!pt_is_url(from) && !pt_is_url(to) && !*pt_fence_staging_of(to).text && !link(from, to)) return NULL;
    pontis_error *err = pt_input_open(from, &input);
    if (!err) err = pt_output_create(to, &output);
    for (uint64_t done = 0; !err && done < input->size; done += piece.size) {
        err = pt_check_stop();
        if (!err) err = pt_buffer_resize(&piece, PT_MIN(input->size - done, COPY_BYTES), 1);
        if (!err) err = pt_input_read(input, done, piece.data, piece.size);
        if (!err) err = pt_output_write(output, piece.data, piece.size);
    }
    if (!err) err = pt_output_publish(output);
    pt_buffer_free(&piece);
    pt_input_close(input);
    pt_output_close(output);
    return err;
}

pt_path_kind pt_path_inspect(const char *path, pontis_error **err) {
    pt_stored_file stored = {0};
    if (!*err) *err = pt_is_url(path) ? pt_url_inspect(path, &stored) : require_name(path);
    if (*err || pt_is_url(path)) return *err ? PT_PATH_ABSENT : stored.kind;
    struct stat status;
    if (!stat(path, &status)) return S_ISDIR(status.st_mode) ? PT_PATH_FOLDER : PT_PATH_FILE;
    if (errno != ENOENT) *err = PT_OS_ERROR(errno, "inspect %s", path);
    return PT_PATH_ABSENT;
}

pontis_error *pt_path_remove(const char *path) {
    const pt_path staging = pt_fence_staging_of(path);
    if (pt_is_url(path)) return pt_url_remove(path, staging.text);
    if (*staging.text) return pt_staging_remove(staging.text, path);
    return remove(path) && errno != ENOENT ? PT_OS_ERROR(errno, "remove %s", path) : NULL;
}

pontis_error *pt_folder_make(const char *path) {
    /* Or the fence's own folder would be back, if that was removed. */
    const pt_path staging = pt_fence_staging_of(path);
    pontis_error *err = *staging.text ? pt_staging_check(staging.text, path) : NULL;
    if (err || pt_is_url(path)) return err ? err : pt_url_make_folder(path);
    err = require_name(path);
    pt_path prefix = pt_path_of(path);
    for (size_t end = 1, length = strlen(prefix.text); !err && end <= length; end++) {
        if (path[end] && path[end] != '/') continue;
        prefix.text[end] = '\0';
        if (mkdir(prefix.text, 0777) && errno != EEXIST)
            err = PT_OS_ERROR(errno, "make the folder %s", prefix.text);
        prefix.text[end] = path[end];
    }
    if (pt_path_inspect(path, &err) == PT_PATH_FOLDER || err) return err;
    return PT_ERROR(PT_EIO, "%s exists and is not a folder", path);
}

struct pt_claim {
    int fd;
};

pontis_error *pt_folder_claim(const char *path, bool shared, pt_claim **out) {
    *out = malloc(sizeof **out);
    if (!*out) return pt_out_of_memory();
    const int fd = (*out)->fd = pt_is_url(path) ? -1 : open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || !flock(fd, (shared ? LOCK_SH : LOCK_EX) | LOCK_NB) || errno != EWOULDBLOCK) return NULL;
    pt_claim_release(*out);
    *out = NULL;
    return PT_ERROR(PT_EIO, "another run is writing to %s: wait for it, or choose another folder", path);
}

void pt_claim_release(pt_claim *claim) {
    if (claim && claim->fd >= 0) close(claim->fd);
    free(claim);
}

static int by_name(const struct dirent **a, const struct dirent **b) {
    return strcmp((*a)->d_name, (*b)->d_name);
}

pontis_error *pt_folder_list(const char *path, pt_text_visitor *visit, void *context) {
    if (pt_is_url(path)) return pt_url_list(path, visit, context);
    pontis_error *err = require_name(path);
    if (err) return err;
    struct dirent **entries = NULL;
    const int count = scandir(path, &entries, NULL, by_name);
    if (count < 0) return PT_OS_ERROR(errno, "list %s", path);
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (!err && strcmp(name, ".") != 0 && strcmp(name, "..") != 0) err = visit(context, name);
        free(entries[i]);
    }
    free(entries);
    return err;
}
