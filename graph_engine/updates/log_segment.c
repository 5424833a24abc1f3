#include "graph_engine/updates/log_segment.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/stop.h"

#define MAGIC "PONTIS UPDATES 2"
#define NAME_FORMAT "%016" PRIx64 "-%020" PRIu64 ".log"
#define MARK_TRIES 20 /* a read of the mark is not atomic, and may meet a write */

typedef struct {
    char magic[sizeof MAGIC - 1];
    pt_log_frame mark, start;
} file_head;

static_assert(sizeof(pt_log_frame) == 64 && sizeof(file_head) == PT_EMPTY_SEGMENT_BYTES,
              "these are stored as they are");

pt_path pt_log_segment_path(const char *folder, uint64_t lineage, uint64_t first, const char *suffix) {
    char name[NAME_MAX];
    snprintf(name, sizeof name, NAME_FORMAT "%s", lineage, first, suffix);
    return pt_path_join(folder, name);
}

const char *pt_log_segment_parse_name(const char *name, uint64_t *lineage, uint64_t *first) {
    char *rest = NULL, spelled[NAME_MAX];
    *lineage = strtoull(name, &rest, 16);
    *first = *rest ? strtoull(rest + 1, NULL, 10) : 0;
    const size_t length = (size_t)snprintf(spelled, sizeof spelled, NAME_FORMAT, *lineage, *first);
    return strncmp(name, spelled, length) ? NULL : name + length;
}

typedef struct {
    uint64_t lineage;
    pt_buffer *firsts;
} listing;

static pontis_error *list_name(void *context, const char *name) {
    const listing *list = context;
    uint64_t lineage = 0, first = 0;
    const char *suffix = pt_log_segment_parse_name(name, &lineage, &first);
    return suffix && !*suffix && lineage == list->lineage
               ? pt_buffer_append(list->firsts, &first, sizeof first)
               : NULL;
}

pontis_error *pt_log_segment_list(const char *folder, uint64_t lineage, pt_buffer *firsts) {
    firsts->size = 0;
    return pt_error_ignore(pt_folder_list(folder, list_name, &(listing){lineage, firsts}), PT_ENOTFOUND);
}

uint64_t pt_log_segment_last(const pt_buffer *firsts) {
    return firsts->size ? ((const uint64_t *)firsts->data)[firsts->size / sizeof(uint64_t) - 1] : 0;
}

static uint64_t checksum_of(const pt_log_frame *frame, uint64_t lineage) {
    return XXH3_64bits_withSeed(frame, offsetof(pt_log_frame, checksum), lineage);
}

pontis_error *pt_log_segment_create(const char *path, uint64_t lineage, const pt_log_segment *before) {
    file_head head = {.start = {.version = before ? before->last.version : 0,
                                .offset = offsetof(file_head, start),
                                .chain = before ? pt_log_frame_link(&before->last) : 0,
                                .written_at = pt_wall_micros(),
                                .kind = PT_FRAME_START}};
    memcpy(head.magic, MAGIC, sizeof head.magic);
    head.start.checksum = checksum_of(&head.start, lineage);
    head.mark = head.start;
    pontis_error *err = pt_file_write(path, &head, sizeof head);
    /* Those who could write before still can, as far as this user may see to that. */
    struct stat status;
    if (err || !before || fstat(before->fd, &status)) return err;
    if (chown(path, status.st_uid, status.st_gid)) (void)!chown(path, (uid_t)-1, status.st_gid);
    chmod(path, status.st_mode & 0666);
    return NULL;
}

static pontis_error *damaged(const pt_log_segment *segment, uint64_t version) {
    return PT_ERROR(PT_EDATA, "%s is damaged at version %" PRIu64, segment->path.text, version);
}

static pontis_error *read_at(const pt_log_segment *segment, uint64_t offset, void *into, size_t bytes,
                             uint64_t version) {
    for (size_t done = 0; done < bytes;) {
        const ssize_t got = pread(segment->fd, (char *)into + done, bytes - done, (off_t)(offset + done));
        if (got < 0 && errno != EINTR) return PT_OS_ERROR(errno, "read %s", segment->path.text);
        if (!got)
            return PT_ERROR(PT_EDATA, "%s is cut short at version %" PRIu64, segment->path.text, version);
        if (got > 0) done += (size_t)got;
    }
    return NULL;
}

pontis_error *pt_log_segment_read_frame(const pt_log_segment *segment, uint64_t offset, uint64_t version,
                                        pt_log_frame *out) {
    pontis_error *err = read_at(segment, offset, out, sizeof *out, version);
    if (err) return err;
    const bool is_sound = out->checksum == checksum_of(out, segment->lineage) && out->offset == offset &&
                          out->previous < offset;
    return is_sound ? NULL : damaged(segment, version);
}

pontis_error *pt_log_segment_read_text(const pt_log_segment *segment, const pt_log_frame *frame,
                                       pt_buffer *out) {
    pontis_error *err = pt_buffer_resize(out, (size_t)frame->length + 1, 1);
    if (!err) err = read_at(segment, frame->offset + sizeof *frame, out->data, frame->length, frame->version);
    if (err) return err;
    ((char *)out->data)[--out->size] = '\0';
    return XXH3_64bits(out->data, out->size) == frame->text_checksum ? NULL
                                                                     : damaged(segment, frame->version);
}

pontis_error *pt_log_segment_open(const char *path, uint64_t lineage, uint64_t first, bool writes,
                                  pt_log_segment *out) {
    *out = (pt_log_segment){.path = pt_path_of(path), .lineage = lineage};
    out->fd = open(path, (writes ? O_RDWR : O_RDONLY) | O_CLOEXEC | O_NONBLOCK);
    if (out->fd < 0) return PT_OS_ERROR(errno, "open %s", path);
    file_head head;
    pontis_error *err = read_at(out, 0, head.magic, sizeof head.magic, first);
    if (!err && memcmp(head.magic, MAGIC, sizeof head.magic) != 0) err = damaged(out, first);
    if (!err) err = pt_log_segment_read_frame(out, offsetof(file_head, start), first, &out->start);
    if (!err && out->start.version + 1 != first) err = damaged(out, first);
    out->last = out->start;
    return err;
}

/* Byte 0 is the writers' mutex. A lock from a later offset on says that a frame is being written there. */
static bool set_lock(int fd, short type, uint64_t offset, uint64_t length) {
    return !fcntl(fd, F_OFD_SETLK,
                  &(struct flock){.l_type = type, .l_start = (off_t)offset, .l_len = (off_t)length});
}

static bool is_being_written(int fd, uint64_t offset) {
    struct flock probe = {.l_type = F_RDLCK, .l_start = (off_t)offset, .l_len = 1};
    return !fcntl(fd, F_OFD_GETLK, &probe) && probe.l_type != F_UNLCK;
}

void pt_log_segment_close(pt_log_segment *segment) {
    if (segment->fd < 0) return;
    set_lock(segment->fd, F_UNLCK, 0, 0); /* a child that was forked meanwhile would keep the locks */
    close(segment->fd);
    segment->fd = -1;
}

static pontis_error *read_mark(const pt_log_segment *segment, pt_log_frame *out) {
    for (int try = 0; try < MARK_TRIES; try++) {
        pontis_error *err =
            read_at(segment, offsetof(file_head, mark), out, sizeof *out, segment->start.version + 1);
        if (err || out->checksum == checksum_of(out, segment->lineage)) return err;
        pt_sleep(0.001 * try);
    }
    return damaged(segment, segment->start.version + 1);
}

/* Moves *last on by a frame that is after the mark, if there is a whole one whose writer has gone. */
static pontis_error *adopt(pt_log_segment *segment, pt_log_frame *last, bool *is_adopted) {
    const uint64_t offset = pt_log_frame_end(last);
    pt_log_frame frame, again;
    *is_adopted = false;
    if (last->kind > PT_FRAME_RECORD || offset + sizeof frame > segment->size) return NULL;
    pontis_error *err = pt_log_segment_read_frame(segment, offset, 0, &frame);
    if (err || frame.chain != pt_log_frame_link(last) || pt_log_frame_end(&frame) > segment->size ||
        frame.checksum == segment->torn || is_being_written(segment->fd, offset))
        return pt_error_ignore(err, PT_EDATA);
    pt_buffer text = {0};
    err = pt_log_segment_read_text(segment, &frame, &text);
    pt_buffer_free(&text);
    if (err && err->code == PT_EDATA) segment->torn = frame.checksum;
    /* Its writer may have taken it back before leaving, and the next may have written the same text. */
    if (!err) err = pt_log_segment_read_frame(segment, offset, 0, &again);
    if (err || again.checksum != frame.checksum) return pt_error_ignore(err, PT_EDATA);
    if (fdatasync(segment->fd) && errno != EROFS && errno != EINVAL)
        return PT_OS_ERROR(errno, "sync %s", segment->path.text);
    *last = frame;
    *is_adopted = true;
    return NULL;
}

/* Finds the whole records before the damage, since a build can still be made of them. */
static pontis_error *salvage(pt_log_segment *segment, pontis_error *damage) {
    for (bool goes_on = damage->code == PT_EDATA; goes_on;)
        pt_error_free(adopt(segment, &segment->last, &goes_on));
    return damage;
}

pontis_error *pt_log_segment_refresh(pt_log_segment *segment) {
    const pt_log_frame *known = &segment->last;
    pt_log_frame last;
    struct stat status;
    pontis_error *err = read_mark(segment, &last);
    if (fstat(segment->fd, &status))
        return pt_error_first(err, PT_OS_ERROR(errno, "inspect %s", segment->path.text));
    segment->size = (uint64_t)status.st_size;
    segment->links = status.st_nlink;
    if (err) return salvage(segment, err);
    if (known->offset > last.offset && pt_log_frame_end(known) <= segment->size) last = *known;
    segment->is_cut = last.kind == PT_FRAME_RECORD && pt_log_frame_end(&last) > segment->size;
    if (pt_log_frame_end(&last) > segment->size) {
        /* A disk that does not honour a sync can tear even the marked frame. */
        if (last.offset > segment->size || last.kind == PT_FRAME_NEXT)
            return salvage(segment,
                           PT_ERROR(PT_EDATA,
                                    "%s is cut short: it had the versions from %" PRIu64 " to %" PRIu64,
                                    segment->path.text, segment->start.version + 1, last.version));
        err = pt_log_segment_read_frame(segment, last.previous, last.version - 1, &last);
    }
    for (bool goes_on = !err; goes_on;) err = adopt(segment, &last, &goes_on);
    if (!err && (last.version < known->version ||
                 (last.version == known->version && pt_log_frame_link(&last) != pt_log_frame_link(known))))
        err = PT_ERROR(PT_EDATA, "%s has lost version %" PRIu64, segment->path.text, known->version);
    if (!err) segment->last = last;
    return err;
}

static bool write_mark(const pt_log_segment *segment) {
    return pwrite(segment->fd, &segment->last, sizeof segment->last, offsetof(file_head, mark)) ==
           sizeof segment->last;
}

static bool cut_after_last(const pt_log_segment *segment) {
    return !ftruncate(segment->fd, (off_t)pt_log_frame_end(&segment->last)) && !fdatasync(segment->fd);
}

pontis_error *pt_log_segment_lock(pt_log_segment *segment, double deadline) {
    const char *path = segment->path.text;
    pontis_error *err = NULL;
    /* No call waits for a lock and has a timeout too. */
    for (const double started = pt_now(); !set_lock(segment->fd, F_WRLCK, 0, 1);) {
        if (errno != EAGAIN && errno != EACCES && errno != EINTR) return PT_OS_ERROR(errno, "lock %s", path);
        const double waited = pt_now() - started;
        if (started + waited > deadline)
            return PT_ERROR(PT_ETIMEOUT, "another writer has kept %s locked for %s", path,
                            pt_seconds_text(waited).text);
        if ((err = pt_check_stop())) return err;
        pt_sleep(waited < 1 ? 0.0002 : 0.005);
    }
    pt_log_frame mark;
    err = pt_log_segment_refresh(segment);
    if (!err) err = read_mark(segment, &mark);
    if (err || (mark.checksum == segment->last.checksum && segment->size == pt_log_frame_end(&mark)))
        return err;
    if (segment->size > pt_log_frame_end(&segment->last))
        pt_log(PT_LOG_WARNING, "%s has a torn record after version %" PRIu64 ", which is cut off", path,
               segment->last.version);
    return write_mark(segment) && cut_after_last(segment) ? NULL : PT_OS_ERROR(errno, "repair %s", path);
}

pontis_error *pt_log_segment_append(pt_log_segment *segment, pt_log_frame_kind kind, pt_string_view text) {
    const char *path = segment->path.text;
    pt_log_frame frame = {.version = segment->last.version + (kind == PT_FRAME_RECORD),
                          .offset = pt_log_frame_end(&segment->last),
                          .previous = segment->last.offset,
                          .chain = pt_log_frame_link(&segment->last),
                          .text_checksum = XXH3_64bits(text.text, text.length),
                          .written_at = pt_wall_micros(),
                          .length = (uint32_t)text.length,
                          .kind = kind};
    frame.checksum = checksum_of(&frame, segment->lineage);
    if (!set_lock(segment->fd, F_WRLCK, frame.offset, 0) ||
        lseek(segment->fd, (off_t)frame.offset, SEEK_SET) < 0)
        return PT_OS_ERROR(errno, "write %s", path);
    pontis_error *err = pt_fd_write(segment->fd, &frame, sizeof frame, path);
    if (!err) err = pt_fd_write(segment->fd, text.text, text.length, path);
    const bool is_whole = !err;
    if (!err && fdatasync(segment->fd)) err = PT_OS_ERROR(errno, "sync %s", path);
    if (!err) {
        segment->last = frame;
        write_mark(segment); /* without it the frame counts all the same */
    } else if (!cut_after_last(segment) && is_whole) {
        pontis_error *cause = err;
        err = PT_ERROR(PT_ETIMEOUT, "the record may be in the log or not: %s", cause->message);
        pt_error_free(cause);
    }
    return err;
}

pontis_error *pt_log_segment_refuse_moved(const pt_log_segment *segment) {
    pt_buffer place = {0};
    pontis_error *err = pt_log_segment_read_text(segment, &segment->last, &place);
    if (!err)
        err =
            PT_ERROR(PT_EMISMATCH,
                     "%s ends at version %" PRIu64 ", where a compaction moved the log to %s: use that build",
                     segment->path.text, segment->last.version, (const char *)place.data);
    pt_buffer_free(&place);
    return err;
}

pontis_error *pt_log_segment_refuse_missing(const char *folder, uint64_t lineage, uint64_t first) {
    return PT_ERROR(PT_EDATA,
                    "the update log has a gap at version %" PRIu64
                    ": %s is missing. If the graph has been compacted or moved since, open it again",
                    first, pt_log_segment_path(folder, lineage, first, "").text);
}

pontis_error *pt_log_segment_require(const pt_log_segment *segment, uint64_t build_version) {
    if (segment->last.version >= build_version) return NULL;
    return PT_ERROR(PT_EDATA,
                    "the update log ends at version %" PRIu64 ", in %s, and the build has version %" PRIu64,
                    segment->last.version, segment->path.text, build_version);
}
