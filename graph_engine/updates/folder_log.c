/* Follows a log in a folder. It takes no lock, so a reader that is frozen holds nobody up. It keeps its files
 * open, so it goes on after their folder is removed, as long as another build shares them.
 *
 * It polls, which works on NFS too, and ever more slowly while nothing comes. That delays no query: one for a
 * new version asks for the log's end, which wakes the reader. */
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "graph_engine/updates/folder_writer.h"
#include "graph_engine/updates/log_backend.h"
#include "graph_engine/updates/log_segment.h"

#define SHORTEST_PAUSE 0.001
#define LONGEST_PAUSE 0.05
#define WATCHED_SECONDS 1.0 /* too short for an update, a compaction and a removal */
#define KEPT_TEXT ((size_t)1 << 20)

typedef struct held_segment {
    pt_log_segment segment;
    struct held_segment *next;
} held_segment;

typedef struct {
    const pt_update_log_settings *settings;
    pt_path parent;
    int parent_fd;
    atomic_bool has_appended;

    pthread_mutex_t lock;
    pthread_cond_t grew;
    held_segment *oldest, *newest; /* only the reader lets go of one */
    double grew_at, watched_at;
    bool is_orphan; /* its graph was removed without ever having a log */

    /* The reader's own. */
    uint64_t version, offset,
        chain; /* the last record read, and what the next frame has; offset 0 at first */
    pt_buffer text;
} folder_log;

static pontis_error *open_log(const pt_update_log_settings *settings, void **out) {
    folder_log *log = *out = malloc(sizeof *log);
    if (!log) return pt_out_of_memory();
    *log = (folder_log){.settings = settings,
                        .parent = pt_log_parent(settings->location),
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .grew = PTHREAD_COND_INITIALIZER,
                        .version = settings->build_version};
    log->parent_fd = pt_is_url(settings->location) ? -1 : open(log->parent.text, O_PATH | O_CLOEXEC);
    return NULL;
}

static void drop_oldest(folder_log *log) {
    held_segment *held = log->oldest;
    log->oldest = held->next;
    pt_log_segment_close(&held->segment);
    free(held);
}

static void close_log(void *state) {
    folder_log *log = state;
    while (log->oldest) drop_oldest(log);
    if (log->parent_fd >= 0) close(log->parent_fd);
    pt_buffer_free(&log->text);
    free(log);
}

static pontis_error *hold(folder_log *log, uint64_t first) {
    const char *folder = log->settings->location;
    const uint64_t lineage = log->settings->lineage;
    held_segment *held = calloc(1, sizeof *held);
    if (!held) return pt_out_of_memory();
    pt_log_segment *segment = &held->segment;
    const pt_path path = pt_log_segment_path(folder, lineage, first, "");
    /* The draft comes first, since it may be renamed between the two tries. */
    pontis_error *err = pt_log_segment_open(pt_log_segment_path(folder, lineage, first, PT_DRAFT_SUFFIX).text,
                                            lineage, first, false, segment);
    if (err && err->code == PT_ENOTFOUND) {
        pt_error_free(err);
        err = pt_log_segment_open(path.text, lineage, first, false, segment);
    }
    segment->path = path;
    if (err && err->code == PT_ENOTFOUND) {
        pt_error_free(err);
        err = pt_log_segment_refuse_missing(folder, lineage, first);
    }
    if (!err && log->newest && segment->start.chain != log->newest->segment.last.chain)
        err = PT_ERROR(PT_EDATA, "%s is of another log than version %" PRIu64, path.text, first - 1);
    if (err) {
        pt_log_segment_close(segment);
        free(held);
        return err;
    }
    *(log->newest ? &log->newest->next : &log->oldest) = held;
    log->newest = held;
    return NULL;
}

static pontis_error *hold_first(folder_log *log) {
    const pt_update_log_settings *settings = log->settings;
    const uint64_t wanted = settings->build_version + 1;
    pt_buffer list = {0};
    pontis_error *err = pt_is_url(settings->location)
                            ? NULL
                            : pt_log_segment_list(settings->location, settings->lineage, &list);
    uint64_t first = 0;
    for (size_t i = 0; i < list.size / sizeof first && ((const uint64_t *)list.data)[i] <= wanted; i++)
        first = ((const uint64_t *)list.data)[i];
    if (!err && first) err = hold(log, first);
    if (!err && !first && (list.size || settings->build_version))
        err = pt_log_segment_refuse_missing(settings->location, settings->lineage, wanted);
    pt_buffer_free(&list);
    return err;
}

static bool is_at(int fd, const char *path) {
    struct stat held, named;
    return !fstat(fd, &held) && !stat(path, &named) && held.st_dev == named.st_dev &&
           held.st_ino == named.st_ino;
}

static uint64_t end_of(const folder_log *log) {
    return log->newest ? log->newest->segment.last.version : 0;
}

/* Under the lock. Finds the end of the log. */
static pontis_error *look(folder_log *log) {
    const uint64_t before = end_of(log);
    pontis_error *err = log->newest || log->is_orphan ? NULL : hold_first(log);
    while (!err && log->newest) {
        pt_log_segment *segment = &log->newest->segment;
        /* NFS shows what another machine wrote only when a file is opened. */
        const int fd = open(segment->path.text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        if (fd >= 0) close(fd);
        if (segment->last.kind != PT_FRAME_NEXT && (err = pt_log_segment_refresh(segment))) break;
        if (segment->last.kind != PT_FRAME_NEXT) {
            err = pt_log_segment_require(segment, log->settings->build_version);
            break;
        }
        err = segment->last.version > segment->start.version
                  ? hold(log, segment->last.version + 1)
                  : PT_ERROR(PT_EDATA, "%s is damaged: it has no record", segment->path.text);
    }
    if (end_of(log) > before) {
        log->grew_at = pt_now();
        pthread_cond_broadcast(&log->grew);
    }
    return err;
}

static bool has_lost_parent(const folder_log *log) {
    if (pt_is_url(log->settings->location)) return false;
    return log->parent_fd < 0 ? access(log->parent.text, F_OK) != 0
                              : !is_at(log->parent_fd, log->parent.text);
}

/* A graph that nobody updated may be removed under its servers. That is harmless only if they saw it happen.
 */
static void watch(folder_log *log) {
    if (log->newest || log->is_orphan) return;
    if (!has_lost_parent(log))
        log->watched_at = pt_now();
    else
        log->is_orphan = log->watched_at && pt_now() - log->watched_at < WATCHED_SECONDS;
}

/* Refuses an end that may not be the real one, since the log could go on where this process cannot see it. */
static pontis_error *require_sight(folder_log *log) {
    const char *folder = log->settings->location;
    if (!log->newest) {
        if (log->watched_at) watch(log);
        const bool has_log = log->is_orphan && !faccessat(log->parent_fd, strrchr(folder, '/') + 1, F_OK, 0);
        if (log->is_orphan ? !has_log : !has_lost_parent(log)) return NULL;
        return PT_ERROR(PT_EDATA, "the update log %s cannot be followed: %s %s", folder, log->parent.text,
                        log->parent_fd < 0 ? "is not there"
                                           : "has been removed or moved, so open the graph again");
    }
    const pt_log_segment *segment = &log->newest->segment;
    if (segment->last.kind == PT_FRAME_MOVED) return pt_log_segment_refuse_moved(segment);
    if (segment->links || segment->last.kind == PT_FRAME_CLOSED) return NULL;
    return PT_ERROR(PT_EDATA, "%s has been removed after version %" PRIu64 ": open the graph again",
                    segment->path.text, segment->last.version);
}

static pontis_error *find_end(void *state, double timeout, uint64_t *version) {
    (void)timeout;
    folder_log *log = state;
    pthread_mutex_lock(&log->lock);
    pontis_error *err = look(log);
    if (!err) err = require_sight(log);
    if (!err) *version = end_of(log);
    pthread_mutex_unlock(&log->lock);
    return err;
}

/* Finds the first record after the build from the back, and so reads none that the build includes. */
static pontis_error *seek(folder_log *log, const pt_log_segment *segment, pt_log_frame frame) {
    pontis_error *err = NULL;
    while (!err && (frame.kind != PT_FRAME_RECORD || frame.version != log->version + 1))
        err = pt_log_segment_read_frame(segment, frame.previous,
                                        frame.version - (frame.kind == PT_FRAME_RECORD), &frame);
    if (err) return err;
    log->offset = frame.offset;
    log->chain = frame.chain;
    return NULL;
}

static pontis_error *read_next(folder_log *log, const pt_log_segment *segment, pt_log_frame last,
                               pt_update_record *out) {
    pontis_error *err = NULL;
    if (segment->start.version == log->version) {
        log->offset = pt_log_frame_end(&segment->start);
        log->chain = segment->start.chain;
    } else if (!log->offset) {
        err = seek(log, segment, last);
    }
    pt_log_frame frame;
    if (!err) err = pt_log_segment_read_frame(segment, log->offset, log->version + 1, &frame);
    if (!err &&
        (frame.kind != PT_FRAME_RECORD || frame.version != log->version + 1 || frame.chain != log->chain))
        err =
            PT_ERROR(PT_EDATA, "%s has been rewritten at version %" PRIu64, segment->path.text, log->version);
    if (!err) err = pt_log_segment_read_text(segment, &frame, &log->text);
    if (err) return err;
    log->offset = pt_log_frame_end(&frame);
    log->chain = frame.checksum;
    *out = (pt_update_record){++log->version, {log->text.data, log->text.size}};
    return NULL;
}

static pontis_error *read_record(void *state, double seconds, pt_update_record *out) {
    folder_log *log = state;
    if (log->text.capacity > KEPT_TEXT) pt_buffer_free(&log->text);
    pontis_error *err = NULL;
    pthread_mutex_lock(&log->lock);
    for (const double deadline = pt_now() + seconds; end_of(log) <= log->version;) {
        if ((err = look(log)) || end_of(log) > log->version) break;
        watch(log);
        const double now = pt_now(),
                     pause = PT_MIN(PT_MAX((now - log->grew_at) / 16, SHORTEST_PAUSE), LONGEST_PAUSE);
        if (now >= deadline) break;
        pt_wait_until(&log->grew, &log->lock, PT_MIN(now + pause, deadline));
        if (pt_now() >= deadline) break;
    }
    while (log->oldest != log->newest && log->oldest->segment.last.version <= log->version) drop_oldest(log);
    const pt_log_segment *segment = !err && end_of(log) > log->version ? &log->oldest->segment : NULL;
    const pt_log_frame last = segment ? segment->last : (pt_log_frame){0};
    pthread_mutex_unlock(&log->lock);
    return segment ? read_next(log, segment, last, out) : err;
}

static pontis_error *append(void *state, pt_string_view record, double timeout, uint64_t *version) {
    folder_log *log = state;
    pthread_mutex_lock(&log->lock);
    const bool is_new = !log->newest && !log->has_appended;
    pthread_mutex_unlock(&log->lock);
    pontis_error *err = pt_folder_log_append(log->settings, is_new, record, timeout, version);
    if (!err) log->has_appended = true;
    return err;
}

const pt_log_backend pt_folder_log = {open_log, close_log, read_record, find_end, append};
