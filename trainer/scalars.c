#include "trainer/scalars.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/json.h"
#include "trainer/tensorboard.h"

#define LOGS_FOLDER "logs"
#define LINES_NAME "scalars.jsonl"
/* TensorBoard reads a folder's event files in the order of their names, so the time comes between these. */
#define EVENTS_PREFIX "events.out.tfevents."
#define EVENTS_SUFFIX ".pontis"

/* These files are read while they grow, which the file seam does not offer. */
typedef struct {
    char *path;
    int fd;
    pt_buffer pending;
} growing_file;

struct pt_scalars {
    growing_file lines, events;
};

static double wall_seconds(void) {
    return (double)pt_wall_micros() / 1e6;
}

static pontis_error *open_growing(growing_file *file, const char *folder, const char *name) {
    file->path = pt_path_join(folder, name);
    if (!file->path) return pt_out_of_memory();
    file->fd = open(file->path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    return file->fd < 0 ? PT_OS_ERROR(errno, "open %s", file->path) : NULL;
}

static pontis_error *write_pending(growing_file *file) {
    for (size_t done = 0; done < file->pending.size;) {
        const ssize_t wrote = write(file->fd, (char *)file->pending.data + done, file->pending.size - done);
        if (wrote < 0 && errno != EINTR) return PT_OS_ERROR(errno, "write %s", file->path);
        if (wrote > 0) done += (size_t)wrote;
    }
    return NULL;
}

static void close_growing(growing_file *file) {
    if (file->fd >= 0) close(file->fd);
    pt_buffer_free(&file->pending);
    free(file->path);
}

/* A writer that died in the middle of a line must not spoil the next one. */
static pontis_error *drop_torn_line(const growing_file *file) {
    const off_t size = lseek(file->fd, 0, SEEK_END);
    off_t end = size;
    char last = 0;
    while (end > 0 && pread(file->fd, &last, 1, end - 1) == 1 && last != '\n') end--;
    return end < size && ftruncate(file->fd, end) ? PT_OS_ERROR(errno, "repair %s", file->path) : NULL;
}

/* Each writer has an event file of its own: a reader cannot get past a torn record. */
static pontis_error *open_files(pt_scalars *scalars, const char *folder) {
    const double now = wall_seconds();
    const int64_t micros = pt_wall_micros();
    char name[80];
    snprintf(name, sizeof name, EVENTS_PREFIX "%010" PRId64 ".%06" PRId64 EVENTS_SUFFIX, micros / 1000000,
             micros % 1000000);
    pontis_error *err = pt_folder_make(folder);
    if (!err) err = open_growing(&scalars->lines, folder, LINES_NAME);
    if (!err) err = drop_torn_line(&scalars->lines);
    if (!err) err = open_growing(&scalars->events, folder, name);
    if (!err) err = pt_tensorboard_version(now, &scalars->events.pending);
    return err ? err : write_pending(&scalars->events);
}

pontis_error *pt_scalars_open(const char *model_dir, const char *writer, pt_scalars **out) {
    *out = NULL;
    pt_scalars *scalars = malloc(sizeof *scalars);
    if (!scalars) return pt_out_of_memory();
    *scalars = (pt_scalars){.lines.fd = -1, .events.fd = -1};
    pt_buffer folder = {0};
    pontis_error *err = pt_buffer_printf(&folder, "%s/" LOGS_FOLDER "/%s", model_dir, writer);
    if (!err) err = open_files(scalars, folder.data);
    pt_buffer_free(&folder);
    if (err)
        pt_scalars_close(scalars);
    else
        *out = scalars;
    return err;
}

pontis_error *pt_scalars_add(pt_scalars *scalars, uint64_t step, const pt_scalar *values, size_t count) {
    const double now = wall_seconds();
    pt_json_writer json = {0};
    pt_json_begin_object(&json, NULL);
    pt_json_u64(&json, "step", step);
    pt_json_double(&json, "wall_time", now);
    for (size_t i = 0; i < count; i++) pt_json_double(&json, values[i].name, values[i].value);
    pt_json_end_object(&json);
    scalars->lines.pending.size = scalars->events.pending.size = 0;
    pontis_error *err = pt_json_finish(&json, &scalars->lines.pending);
    if (!err) err = pt_tensorboard_scalars(now, step, values, count, &scalars->events.pending);
    if (!err) err = write_pending(&scalars->lines);
    return err ? err : write_pending(&scalars->events);
}

void pt_scalars_close(pt_scalars *scalars) {
    if (!scalars) return;
    close_growing(&scalars->lines);
    close_growing(&scalars->events);
    free(scalars);
}

/* Visits what is in `parent`/`name`, if that is a folder, and then removes it unless something is left. */
static pontis_error *clear_folder(const char *parent, const char *name,
                                  pontis_error *(*visit)(void *folder, const char *name)) {
    char *path = pt_path_join(parent, name);
    if (!path) return pt_out_of_memory();
    pt_path_kind kind = PT_PATH_ABSENT;
    pontis_error *err = pt_path_inspect(path, &kind);
    if (!err && kind == PT_PATH_FOLDER) {
        err = pt_folder_list(path, visit, path);
        rmdir(path);
    }
    free(path);
    return err;
}

static pontis_error *remove_own_file(void *folder, const char *name) {
    if (strcmp(name, LINES_NAME) != 0 && fnmatch(EVENTS_PREFIX "*" EVENTS_SUFFIX, name, 0) != 0) return NULL;
    char *path = pt_path_join(folder, name);
    pontis_error *err = path ? pt_path_remove(path) : pt_out_of_memory();
    free(path);
    return err;
}

static pontis_error *remove_writer(void *logs, const char *writer) {
    const bool is_ours = !strcmp(writer, "evaluator") || !fnmatch("worker-[0-9]*", writer, 0);
    return is_ours ? clear_folder(logs, writer, remove_own_file) : NULL;
}

pontis_error *pt_scalars_remove_all(const char *model_dir) {
    return clear_folder(model_dir, LOGS_FOLDER, remove_writer);
}
