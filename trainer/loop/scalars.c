#include "trainer/loop/scalars.h"

#include <fnmatch.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/io/file.h"
#include "common/io/growing_file.h"
#include "common/json/json.h"
#include "trainer/loop/tensorboard.h"

#define LOGS_FOLDER "logs"
#define LINES_NAME "scalars.jsonl"
/* TensorBoard reads a folder's event files in the order of their names, so the time comes between these. */
#define EVENTS_PREFIX "events.out.tfevents."
#define EVENTS_SUFFIX ".pontis"

struct pt_scalars {
    pt_growing_file lines, events;
    pt_buffer line, event;
};

static bool is_event_file(const char *name) {
    return !fnmatch(EVENTS_PREFIX "*" EVENTS_SUFFIX, name, 0);
}

static pontis_error *note_event_file(void *latest, const char *name) {
    if (is_event_file(name)) *(pt_path *)latest = pt_path_of(name);
    return NULL;
}

/* Its writer may be only frozen. */
static pontis_error *seal_last_event_file(const char *folder) {
    pt_path latest = {""};
    pontis_error *err = pt_folder_list(folder, note_event_file, &latest);
    return err || !*latest.text ? err : pt_growing_file_seal(pt_path_join(folder, latest.text).text);
}

/* Each writer has an event file of its own: a reader cannot get past a torn record. */
static pontis_error *open_files(pt_scalars *scalars, const char *folder) {
    const int64_t micros = pt_wall_micros();
    char name[80];
    snprintf(name, sizeof name, EVENTS_PREFIX "%010" PRId64 ".%06" PRId64 EVENTS_SUFFIX, micros / 1000000,
             micros % 1000000);
    pontis_error *err = pt_folder_make(folder);
    if (!err) err = seal_last_event_file(folder);
    if (!err) err = pt_growing_file_open(&scalars->lines, folder, LINES_NAME);
    if (!err) err = pt_growing_file_open(&scalars->events, folder, name);
    if (!err) err = pt_tensorboard_version((double)micros / 1e6, &scalars->event);
    return err ? err : pt_growing_file_append(&scalars->events, scalars->event.data, scalars->event.size);
}

pontis_error *pt_scalars_open(const char *model_dir, const char *writer, pt_scalars **out) {
    *out = NULL;
    pt_scalars *scalars = calloc(1, sizeof *scalars);
    if (!scalars) return pt_out_of_memory();

    const pt_path logs = pt_path_join(model_dir, LOGS_FOLDER);
    pontis_error *err = open_files(scalars, pt_path_join(logs.text, writer).text);
    if (err)
        pt_scalars_close(scalars);
    else
        *out = scalars;
    return err;
}

pontis_error *pt_scalars_add(pt_scalars *scalars, uint64_t step, const pt_scalar *values, size_t count) {
    const double now = (double)pt_wall_micros() / 1e6;
    pt_json_writer json = {0};
    pt_json_begin_object(&json, NULL);
    pt_json_u64(&json, "step", step);
    pt_json_double(&json, "wall_time", now);
    for (size_t i = 0; i < count; i++) pt_json_double(&json, values[i].name, values[i].value);
    pt_json_end_object(&json);
    scalars->line.size = scalars->event.size = 0;
    pontis_error *err = pt_json_finish(&json, &scalars->line);
    if (!err) err = pt_tensorboard_scalars(now, step, values, count, &scalars->event);
    if (!err) err = pt_growing_file_append(&scalars->lines, scalars->line.data, scalars->line.size);
    return err ? err : pt_growing_file_append(&scalars->events, scalars->event.data, scalars->event.size);
}

void pt_scalars_close(pt_scalars *scalars) {
    if (!scalars) return;
    pontis_error *err = pt_growing_file_close(&scalars->lines);
    err = pt_error_first(err, pt_growing_file_close(&scalars->events));
    if (err) pt_log(PT_LOG_WARNING, "the last lines of the log are lost: %s", err->message);
    pt_error_free(err);
    pt_buffer_free(&scalars->line);
    pt_buffer_free(&scalars->event);
    free(scalars);
}

/* Visits what is in `parent`/`name`, if that is a folder, and then removes it unless something is left. */
static pontis_error *clear_folder(const char *parent, const char *name, pt_text_visitor *visit) {
    pt_path path = pt_path_join(parent, name);
    pontis_error *err = NULL;
    if (pt_path_inspect(path.text, &err) != PT_PATH_FOLDER) return err;
    err = pt_folder_list(path.text, visit, path.text);
    pt_error_free(pt_path_remove(path.text));
    return err;
}

static pontis_error *remove_own_file(void *folder, const char *name) {
    if (strcmp(name, LINES_NAME) != 0 && !is_event_file(name)) return NULL;
    return pt_path_remove(pt_path_join(folder, name).text);
}

static pontis_error *remove_writer(void *logs, const char *writer) {
    const bool is_ours = !strcmp(writer, "evaluator") || !fnmatch("worker-[0-9]*", writer, 0);
    return is_ours ? clear_folder(logs, writer, remove_own_file) : NULL;
}

pontis_error *pt_scalars_remove_all(const char *model_dir) {
    return clear_folder(model_dir, LOGS_FOLDER, remove_writer);
}
