/* A log's files are named by their lineage, and a build reads only its own. So the new lineage's files are
 * put right before the manifest is published, and another's are removed after it. */
#include "tools/partition/importers/log_handover.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/log.h"
#include "common/base/stop.h"
#include "graph_engine/updates/folder_writer.h"
#include "graph_engine/updates/log_backend.h"
#include "graph_engine/updates/log_choice.h"
#include "graph_engine/updates/log_segment.h"

static pt_path default_log(const char *graph) {
    return pt_update_log_locate(pt_path_join(graph, PT_UPDATE_FOLDER).text);
}

static pontis_error *open_log(const pt_partition_settings *settings, const char *location,
                              const pt_update_origin *origin, pt_update_log **out) {
    return pt_update_log_open(
        &(pt_update_log_settings){location, settings->updates.kafka_config, origin->lineage, origin->version},
        out);
}

static pontis_error *find_end(const pt_partition_settings *settings, const char *location,
                              const pt_update_origin *origin, uint64_t *end) {
    pt_update_log *log = NULL;
    pontis_error *err = open_log(settings, location, origin, &log);
    if (!err) err = pt_update_log_end(log, PT_LOG_TIMEOUT, end);
    pt_update_log_close(log);
    return err;
}

pontis_error *pt_log_handover_open(const pt_partition_settings *settings, pt_log_handover *out) {
    *out = (pt_log_handover){.settings = settings};
    if (settings->build.dry_run) return NULL;
    out->own = default_log(settings->build.output);
    if (settings->build.overwrite) pt_error_free(pt_manifest_load(settings->build.output, &out->replaced));
    /* Its first file is made at the commit, which is late for this news. */
    const char *log = settings->compact ? NULL : settings->build.update_log;
    if (!log || !pt_is_folder_log(log) || !access(log, F_OK) || !eaccess(pt_log_parent(log).text, W_OK))
        return NULL;
    return PT_OS_ERROR(errno, "--update_log: create %s", log);
}

/* No link crosses from one mount to another. */
static bool are_mounted_apart(const char *a, const char *b) {
    struct statx one = {0}, other = {0};
    if (statx(AT_FDCWD, a, 0, STATX_MNT_ID, &one) || statx(AT_FDCWD, b, 0, STATX_MNT_ID, &other))
        return false;
    return one.stx_mnt_id != other.stx_mnt_id || one.stx_dev_major != other.stx_dev_major ||
           one.stx_dev_minor != other.stx_dev_minor;
}

pontis_error *pt_log_handover_expect(pt_log_handover *self, const char *source) {
    const pt_partition_settings *settings = self->settings;
    const char *output = settings->build.output;
    self->source = pt_update_log_locate(source);
    if (settings->build.update_log || !pt_is_folder_log(source) || !strcmp(self->source.text, self->own.text))
        return NULL;
    const bool has_log = !access(source, F_OK);
    if (!has_log && access(settings->compact, W_OK) && errno == EROFS) return NULL; /* nor will it ever */
    if (pt_is_folder_log(output) && !are_mounted_apart(has_log ? source : settings->compact, output))
        return NULL;
    return PT_ERROR(
        PT_EINVAL,
        "%s is on another file system than %s, so the two builds cannot both hold the update log: "
        "choose an --output beside it, or leave the log where it is with --update_log %s",
        output, settings->compact, self->source.text);
}

static bool has_updates(const pt_log_handover *self) {
    uint64_t end = 0;
    pontis_error *err = find_end(self->settings, self->own.text, &self->replaced->origin, &end);
    const bool is_damaged = err != NULL;
    pt_error_free(err);
    return is_damaged || end || self->replaced->version;
}

/* A log that has its own place may serve other builds too, so it is never dropped. */
static pontis_error *refuse_replay(const pt_log_handover *self, const pt_manifest *manifest) {
    const char *log = manifest->origin.log, *before = self->replaced->origin.log;
    if (!log || !before || strcmp(log, before) != 0 || !strcmp(log, self->own.text)) return NULL;
    uint64_t end = 0;
    pontis_error *err = find_end(self->settings, log, &manifest->origin, &end);
    if (err || !end) return err;
    return PT_ERROR(PT_EINVAL,
                    "%s has updates up to version %" PRIu64
                    " of the graph that is being replaced, which the new one would take as its own: name an "
                    "empty log with --update_log",
                    log, end);
}

/* Of a folder whose manifest is damaged or gone. */
static pontis_error *drop_all(pt_log_handover *self) {
    const bool had_folder = !access(self->own.text, F_OK);
    pontis_error *err = pt_update_log_remove(self->own.text, 0);
    self->drops_updates = !*self->source.text && had_folder && access(self->own.text, F_OK);
    return err;
}

pontis_error *pt_log_handover_commit(void *handover, const pt_manifest *manifest) {
    pt_log_handover *self = handover;
    const pt_update_origin *origin = &manifest->origin;
    const bool compacts = *self->source.text,
               is_related = self->replaced && self->replaced->origin.lineage == origin->lineage;
    self->lineage = origin->lineage;
    pontis_error *err = is_related && !compacts ? refuse_replay(self, manifest) : NULL;
    if (err) return err;
    if (self->replaced)
        self->drops_updates = !(compacts && is_related) && has_updates(self);
    else if (strcmp(self->source.text, self->own.text) != 0)
        err = drop_all(self);
    const char *output = self->settings->build.output;
    if (!err && (!compacts || !origin->log) && (self->replaced || !pt_is_url(output)))
        err = pt_path_remove(pt_path_join(output, PT_LOG_NOTE_FILE).text);
    if (!err && !compacts) err = pt_update_log_remove(self->own.text, origin->lineage);
    if (!err && origin->log)
        err = pt_folder_log_begin(
            &(pt_update_log_settings){origin->log, NULL, origin->lineage, origin->version});
    if (err || !compacts) return err;
    const pt_update_log_settings from = {self->source.text, self->settings->updates.kafka_config,
                                         origin->lineage, origin->version};
    return pt_update_log_share(&from, origin->log ? self->source.text : self->own.text, origin->version,
                               PT_LOG_TIMEOUT, &self->is_moved);
}

void pt_log_handover_close(pt_log_handover *self, const pt_manifest *committed) {
    const bool is_in_place = !strcmp(self->source.text, self->own.text);
    pontis_error *err = NULL;
    if (!committed && self->lineage && !self->replaced && !is_in_place && !self->is_moved)
        err = pt_update_log_remove(self->own.text, self->lineage);
    else if (committed && self->replaced && self->replaced->origin.lineage != self->lineage)
        err = pt_update_log_remove(self->own.text, self->replaced->origin.lineage);
    else if (committed && is_in_place && !committed->origin.log)
        err = pt_update_log_trim(self->own.text, self->lineage, committed->version);
    if (committed && *self->source.text)
        err = pt_error_first(
            err, pt_log_note(pt_log_parent(self->own.text).text, &committed->origin, self->own.text));
    if (err) pt_log(PT_LOG_WARNING, "%s", err->message);
    if (self->is_moved)
        pt_log(PT_LOG_WARNING,
               "this file system has no hard links, so the update log has moved from %s to %s",
               self->source.text, self->own.text);
    pt_error_free(err);
    pt_manifest_free(self->replaced);
    self->replaced = NULL;
}

static pontis_error *read_up_to(pt_update_log *log, uint64_t version, uint64_t end) {
    pontis_error *err = NULL;
    while (!err && version < end) {
        pt_update_record record;
        err = pt_check_stop();
        if (!err) err = pt_update_log_read(log, PT_LOG_TIMEOUT, &record);
        if (!err && !record.version)
            err = PT_ERROR(PT_ETIMEOUT, "the update log gives nothing after version %" PRIu64, version);
        if (!err) version = record.version;
    }
    return pt_log_advise(err, version);
}

/* Of a log whose end is damaged. */
static uint64_t last_readable(pt_update_log *log, uint64_t version) {
    for (pt_update_record record;; version = record.version) {
        pt_error_free(pt_update_log_read(log, 0, &record));
        if (!record.version) return version;
    }
}

/* Readers take such a record for a torn one, but its mark shows that it was on the disk. */
static pontis_error *require_last_record(const char *folder, uint64_t lineage) {
    pt_buffer firsts = {0};
    pt_log_segment segment = {.fd = -1};
    pontis_error *err = pt_is_folder_log(folder) ? pt_log_segment_list(folder, lineage, &firsts) : NULL;
    const uint64_t first = pt_log_segment_last(&firsts);
    if (!err && first)
        err = pt_log_segment_open(pt_log_segment_path(folder, lineage, first, "").text, lineage, first, false,
                                  &segment);
    if (!err && first) err = pt_log_segment_refresh(&segment);
    if (!err && segment.is_cut)
        err =
            PT_ERROR(PT_EDATA,
                     "%s is cut short inside version %" PRIu64 ", which may have been acknowledged: restore "
                     "the file, or write that update again. The next update takes its place",
                     segment.path.text, segment.last.version + 1);
    pt_log_segment_close(&segment);
    pt_buffer_free(&firsts);
    return err;
}

pontis_error *pt_verify_updates(const pt_partition_settings *settings, const pt_manifest *manifest,
                                uint64_t *newest) {
    const pt_update_origin *origin = &manifest->origin;
    pt_log_history history = {.origin = origin};
    pontis_error *err = pt_log_history_load(&history, settings->verify);
    pt_log_history_free(&history);
    *newest = origin->version;
    const pt_path folder = pt_path_resolve(settings->verify);
    pt_path location;
    if (!err) err = pt_log_choose(folder.text, origin, settings->updates.log, &location);
    if (!err) err = pt_log_advise(pt_log_check(folder.text, origin, location.text), origin->version);
    if (err || (!settings->updates.log && !pt_is_folder_log(location.text))) return err;
    pt_update_log *log = NULL;
    err = open_log(settings, location.text, origin, &log);
    if (!err) err = pt_update_log_end(log, PT_LOG_TIMEOUT, newest);
    if (log && err && err->code == PT_EDATA) err = pt_log_advise(err, last_readable(log, origin->version));
    if (!err) err = read_up_to(log, origin->version, *newest);
    pt_update_log_close(log);
    return err ? err : require_last_record(location.text, origin->lineage);
}
