#include "trainer/loop/warm_start.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/log.h"
#include "common/io/file.h"

static pontis_error *require_another_folder(const pt_run_options *run_options) {
    char *from = pt_path_resolve(run_options->warm_start), *to = pt_path_resolve(run_options->model_dir);
    const bool same = from && to && !strcmp(from, to);
    free(from);
    free(to);
    return same ? PT_ERROR(PT_EINVAL, "--warm_start begins a new run: give it another --model_dir") : NULL;
}

static void log_ids(const pt_saved_model *origin) {
    if (!origin->kept_ids && !origin->new_ids) return;
    pt_log(origin->kept_ids ? PT_LOG_INFO : PT_LOG_WARNING,
           "warm start: %s ids keep their rows, %s are new and start fresh, and %s are gone",
           pt_count_text(origin->kept_ids).text, pt_count_text(origin->new_ids).text,
           pt_count_text(origin->lost_ids).text);
}

pontis_error *pt_session_open_warm(pt_session *session, bool pin_build, pt_saved_model *origin) {
    const char *folder = session->run_options.warm_start;
    pontis_error *err = require_another_folder(&session->run_options);
    if (err) return err;
    if (session->index.model) {
        pt_log(PT_LOG_INFO, "%s has a run of its own, so %s is not read", session->dir.folder, folder);
        return pt_session_open(session, pin_build);
    }
    err = pt_error_prefix(pt_saved_model_open(origin, folder), "--warm_start");
    if (!err) err = pt_model_inherit_settings(origin->description, origin->path, &session->settings);
    session->saved = origin->description;
    if (!err) err = pt_session_open(session, pin_build);
    session->saved = NULL;
    if (!err) err = pt_saved_model_adopt(origin, &session->model);
    if (!err) log_ids(origin);
    return err;
}
