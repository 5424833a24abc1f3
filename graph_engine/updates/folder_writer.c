#include "graph_engine/updates/folder_writer.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "graph_engine/updates/log_backend.h"
#include "graph_engine/updates/log_segment.h"

#define CLOSING_SECONDS 2.0 /* that removing a log waits for its writers */

static pontis_error *refuse_writing(int cause, const char *path) {
    if (cause == EROFS)
        return PT_ERROR(PT_EIO, "%s is on a read-only disk: keep the updates elsewhere with --update_log",
                        path);
    if (cause == ENOENT)
        return PT_ERROR(
            PT_ENOTFOUND,
            "writing needs its own permission, which is the right to write to %s, and neither that "
            "folder nor its parent is on this machine",
            path);
    if (cause == EACCES || cause == EPERM)
        return PT_OS_ERROR(cause, "writing needs its own permission, which is the right to write to %s",
                           path);
    return PT_OS_ERROR(cause, "write to %s", path);
}

static pontis_error *require_right(const char *path) {
    return !eaccess(path, W_OK) || errno == ENOENT ? NULL : refuse_writing(errno, path);
}

/* Makes the folder's entries durable, and its own entry too. */
static pontis_error *sync_names(const char *folder) {
    pontis_error *err = NULL;
    for (int level = 0; !err && level < 2; level++) {
        const pt_path path = pt_path_join(folder, level ? ".." : ".");
        const int fd = open(path.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd < 0 ? !level : fsync(fd) && errno != EINVAL && errno != EROFS)
            err = PT_OS_ERROR(errno, "sync %s", path.text);
        if (fd >= 0) close(fd);
    }
    return err;
}

/* Of several writers that begin a log at once, one wins. */
static pontis_error *begin_log(const char *folder, uint64_t lineage) {
    if (mkdir(folder, 0777) && errno != EEXIST) return refuse_writing(errno, folder);
    char suffix[64];
    snprintf(suffix, sizeof suffix, PT_DRAFT_SUFFIX "-%d-%" PRId64, gettid(), pt_wall_micros());
    const pt_path draft = pt_log_segment_path(folder, lineage, 1, suffix),
                  path = pt_log_segment_path(folder, lineage, 1, "");
    pontis_error *err = require_right(folder);
    if (!err) err = pt_log_segment_create(draft.text, lineage, NULL);
    if (!err && renameat2(AT_FDCWD, draft.text, AT_FDCWD, path.text, RENAME_NOREPLACE) &&
        link(draft.text, path.text) && errno != EEXIST) /* NFS has only the second way */
        err = PT_OS_ERROR(errno, "create %s", path.text);
    unlink(draft.text);
    return err;
}

/* Whoever finds PT_FRAME_NEXT does this, since its writer may have died first. */
static pontis_error *name_draft(const char *folder, uint64_t lineage, uint64_t first) {
    const pt_path draft = pt_log_segment_path(folder, lineage, first, PT_DRAFT_SUFFIX),
                  path = pt_log_segment_path(folder, lineage, first, "");
    return rename(draft.text, path.text) && errno != ENOENT ? refuse_writing(errno, folder) : NULL;
}

/* Opens and locks the segment that takes the next record, and lists all. Close it even after a failure. */
static pontis_error *lock_last(const pt_update_log_settings *settings, bool may_begin, double deadline,
                               pt_buffer *firsts, pt_log_segment *out) {
    const char *folder = settings->location;
    const uint64_t lineage = settings->lineage;
    pontis_error *err = NULL;
    for (uint64_t wanted = 1; !err;) {
        if ((err = pt_log_segment_list(folder, lineage, firsts))) return err;
        if (!firsts->size && may_begin && !settings->build_version) {
            err = begin_log(folder, lineage);
            may_begin = false;
            continue;
        }
        if (!firsts->size && access(pt_log_parent(folder).text, F_OK)) return refuse_writing(ENOENT, folder);
        if (pt_log_segment_last(firsts) < wanted)
            return pt_log_segment_refuse_missing(folder, lineage,
                                                 PT_MAX(wanted, settings->build_version + 1));
        may_begin = false;
        const pt_path path = pt_log_segment_path(folder, lineage, pt_log_segment_last(firsts), "");
        err = require_right(path.text);
        if (!err) err = pt_log_segment_open(path.text, lineage, pt_log_segment_last(firsts), true, out);
        if (!err) err = pt_log_segment_lock(out, deadline);
        if (err || out->last.kind != PT_FRAME_NEXT) break;
        wanted = out->last.version + 1;
        err = wanted > pt_log_segment_last(firsts)
                  ? name_draft(folder, lineage, wanted)
                  : PT_ERROR(PT_EDATA, "%s is damaged: it has no record", path.text);
        pt_log_segment_close(out);
    }
    if (err) return err;
    if (out->last.kind == PT_FRAME_MOVED) return pt_log_segment_refuse_moved(out);
    if (out->last.kind == PT_FRAME_CLOSED || !out->links)
        return PT_ERROR(PT_EMISMATCH, "%s has been removed with its graph", out->path.text);
    return pt_log_segment_require(out, settings->build_version);
}

pontis_error *pt_folder_log_append(const pt_update_log_settings *settings, bool may_begin,
                                   pt_string_view record, double timeout, uint64_t *version) {
    if (pt_is_url(settings->location))
        return PT_ERROR(
            PT_EUNSUPPORTED,
            "%s cannot hold updates: name a local or NFS folder, or a Kafka topic, with --update_log",
            settings->location);
    pt_log_segment segment = {.fd = -1};
    pt_buffer firsts = {0};
    pontis_error *err = lock_last(settings, may_begin, pt_now() + timeout, &firsts, &segment);
    /* Whoever made the segment may have died before its name was durable. */
    if (!err && segment.last.kind == PT_FRAME_START) err = sync_names(settings->location);
    if (!err) err = pt_log_segment_append(&segment, PT_FRAME_RECORD, record);
    if (!err) *version = segment.last.version;
    pt_log_segment_close(&segment);
    pt_buffer_free(&firsts);
    return err;
}

pontis_error *pt_folder_log_begin(const pt_update_log_settings *settings) {
    const char *folder = settings->location;
    if (!pt_is_folder_log(folder) || settings->build_version) return NULL;
    pt_buffer firsts = {0};
    pontis_error *err = pt_log_segment_list(folder, settings->lineage, &firsts);
    if (!err && !firsts.size) err = begin_log(folder, settings->lineage);
    if (!err && !firsts.size) err = sync_names(folder);
    pt_buffer_free(&firsts);
    return err;
}

typedef struct {
    const char *folder;
    uint64_t lineage;
} removal;

static pontis_error *remove_file(void *context, const char *name) {
    const removal *job = context;
    uint64_t lineage = 0, first = 0;
    if (!pt_log_segment_parse_name(name, &lineage, &first) || (job->lineage && lineage != job->lineage))
        return NULL;
    const pt_path path = pt_path_join(job->folder, name);
    pt_log_segment segment;
    pontis_error *err = pt_log_segment_open(path.text, lineage, first, true, &segment);
    if (!err) err = pt_log_segment_lock(&segment, pt_now() + CLOSING_SECONDS);
    if (!err && segment.links == 1 && segment.last.kind <= PT_FRAME_RECORD)
        err = pt_log_segment_append(&segment, PT_FRAME_CLOSED, pt_string_view_of(""));
    pt_error_free(err);             /* a damaged log must go too, and its readers then say that it has gone */
    pt_log_segment_close(&segment); /* NFS would keep an open file under another name */
    return pt_path_remove(path.text);
}

static pontis_error *remove_files(const char *folder, uint64_t lineage) {
    return pt_error_ignore(pt_folder_list(folder, remove_file, &(removal){folder, lineage}), PT_ENOTFOUND);
}

pontis_error *pt_update_log_remove(const char *location, uint64_t lineage) {
    if (!pt_is_folder_log(location) || access(location, F_OK)) return NULL;
    pontis_error *err = remove_files(location, lineage);
    if (!err) err = sync_names(location);
    if (!err) rmdir(location);
    return err;
}

/* How many segments at the start hold nothing after `version`. The last is never among them. */
static size_t count_included(const pt_buffer *firsts, uint64_t version) {
    size_t count = 0;
    while (count + 1 < firsts->size / sizeof(uint64_t) &&
           ((const uint64_t *)firsts->data)[count + 1] <= version + 1)
        count++;
    return count;
}

pontis_error *pt_update_log_trim(const char *location, uint64_t lineage, uint64_t version) {
    if (!pt_is_folder_log(location)) return NULL;
    pt_buffer firsts = {0};
    pontis_error *err = pt_log_segment_list(location, lineage, &firsts);
    for (size_t i = 0, count = count_included(&firsts, version); !err && i < count; i++)
        err = pt_path_remove(
            pt_log_segment_path(location, lineage, ((const uint64_t *)firsts.data)[i], "").text);
    pt_buffer_free(&firsts);
    return err;
}

/* One call of pt_update_log_share(), with the last segment locked. */
typedef struct {
    const char *from, *to;
    uint64_t lineage, version;
    pt_buffer firsts;
    pt_log_segment last;
} sharing;

static pontis_error *link_or_copy(const sharing *job, uint64_t first, const char *suffix, bool may_copy) {
    const pt_path source = pt_log_segment_path(job->from, job->lineage, first, suffix),
                  target = pt_log_segment_path(job->to, job->lineage, first, "");
    if (may_copy) return pt_file_copy(source.text, target.text);
    if (!link(source.text, target.text)) return NULL;
    const bool has_no_links = errno == EXDEV || errno == EPERM || errno == EOPNOTSUPP || errno == ENOSYS;
    return has_no_links ? PT_ERROR(PT_EUNSUPPORTED, "no link") : PT_OS_ERROR(errno, "create %s", target.text);
}

/* Gives `to` the segments that the new build needs. `next` names the draft of a new segment, or is 0. */
static pontis_error *hand_over(sharing *job, uint64_t next, bool *is_moved) {
    const uint64_t *firsts = job->firsts.data;
    size_t count = job->firsts.size / sizeof *firsts;
    pontis_error *err = next ? link_or_copy(job, next, PT_DRAFT_SUFFIX, false)
                             : link_or_copy(job, firsts[count - 1], "", false);
    *is_moved = err && err->code == PT_EUNSUPPORTED;
    err = pt_error_ignore(err, PT_EUNSUPPORTED);
    if (!*is_moved && (!next || next == job->version + 1)) count--;
    for (size_t i = count_included(&job->firsts, job->version); !err && i < count; i++)
        err = link_or_copy(job, firsts[i], "", true);
    return err ? err : sync_names(job->to);
}

static pontis_error *share_locked(sharing *job, bool is_same, bool *is_moved) {
    pontis_error *err = pt_log_segment_require(&job->last, job->version);
    if (!err && *(const uint64_t *)job->firsts.data > job->version + 1)
        err = pt_log_segment_refuse_missing(job->from, job->lineage, job->version + 1);
    if (!err && !is_same) err = pt_folder_make(job->to);
    if (err) return err;
    /* An older build that was in `to` may share this very segment, whose lock is taken. */
    if (!is_same)
        err = pt_path_remove(
            pt_log_segment_path(job->to, job->lineage, pt_log_segment_last(&job->firsts), "").text);
    if (!err && !is_same) err = remove_files(job->to, job->lineage);
    if (!err) err = pt_log_segment_refresh(&job->last);
    const bool rolls = !err && job->last.links == 1 && job->last.last.kind == PT_FRAME_RECORD;
    const uint64_t next = rolls ? job->last.last.version + 1 : 0;
    const pt_path draft = pt_log_segment_path(job->from, job->lineage, next, PT_DRAFT_SUFFIX);
    if (rolls) err = pt_log_segment_create(draft.text, job->lineage, &job->last);
    if (!err) err = sync_names(job->from);
    if (!err && !is_same) err = hand_over(job, next, is_moved);
    if (rolls && (err || *is_moved)) unlink(draft.text);
    if (err) return err;
    if (*is_moved) return pt_log_segment_append(&job->last, PT_FRAME_MOVED, pt_string_view_of(job->to));
    if (rolls) err = pt_log_segment_append(&job->last, PT_FRAME_NEXT, pt_string_view_of(""));
    return err || !rolls ? err : name_draft(job->from, job->lineage, next);
}

static bool is_same_folder(const char *a, const char *b) {
    struct stat one, other;
    return !strcmp(a, b) ||
           (!stat(a, &one) && !stat(b, &other) && one.st_dev == other.st_dev && one.st_ino == other.st_ino);
}

pontis_error *pt_update_log_share(const pt_update_log_settings *from, const char *to, uint64_t version,
                                  double timeout, bool *is_moved) {
    *is_moved = false;
    if (!pt_is_folder_log(from->location)) return NULL;
    const pt_path source = pt_update_log_locate(from->location), target = pt_update_log_locate(to);
    sharing job = {source.text, target.text, from->lineage, version, .last.fd = -1};
    const bool is_same = is_same_folder(job.from, job.to);
    pontis_error *err = pt_log_segment_list(job.from, job.lineage, &job.firsts);
    /* Two builds that may both be written to need a file to share even before there is a record. */
    const bool is_needless = !job.firsts.size && !version &&
                             (is_same || (access(pt_log_parent(job.from).text, W_OK) && errno == EROFS));
    if (!err && !is_needless && !pt_is_folder_log(to))
        err = PT_ERROR(PT_EUNSUPPORTED, "%s cannot take over the updates in %s: name a log with --update_log",
                       to, job.from);
    if (!err && !is_needless) {
        const pt_update_log_settings settings = {job.from, NULL, job.lineage, version};
        err = lock_last(&settings, true, pt_now() + timeout, &job.firsts, &job.last);
        if (!err) err = share_locked(&job, is_same, is_moved);
    }
    pt_log_segment_close(&job.last);
    pt_buffer_free(&job.firsts);
    return err;
}
