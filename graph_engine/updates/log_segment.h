/* One file of a folder log: a chain of checksummed frames, which only grows. docs/internals/format.md has the
 * layout.
 *
 * A writer appends a frame, syncs it, and then copies its header to the top of the file, as the mark. So a
 * fault up to the mark is damage, and one after it is a torn frame. The mark itself is not synced: a whole
 * frame after it counts too, unless its writer is still at work and may take it back.
 * Threads: one at a time for each pt_log_segment, but reading frames and texts changes nothing. */
#pragma once

#include "common/io/file.h"

#define PT_DRAFT_SUFFIX ".draft" /* of a segment that is complete, and has yet to get its name */
#define PT_EMPTY_SEGMENT_BYTES 144

/* The last three end a segment. */
typedef enum {
    PT_FRAME_START,
    PT_FRAME_RECORD,
    PT_FRAME_NEXT,   /* the log goes on in the segment that is named after the next version */
    PT_FRAME_MOVED,  /* it goes on in a copy, in the folder that the text names */
    PT_FRAME_CLOSED, /* its graph has been replaced by another import */
} pt_log_frame_kind;

typedef struct {
    uint64_t version;          /* a record's own; in any other frame, that of the last record */
    uint64_t offset, previous; /* in the file, of this frame and the one before */
    uint64_t chain;            /* the checksum of the last record's frame before this one */
    uint64_t text_checksum;
    int64_t written_at; /* microseconds since 1970. It tells a failed append from its retry */
    uint32_t length, kind;
    uint64_t checksum;
} pt_log_frame;

/* Where the next frame goes, and what it has as `chain`. */
static inline uint64_t pt_log_frame_end(const pt_log_frame *frame) {
    return frame->offset + sizeof *frame + frame->length;
}

static inline uint64_t pt_log_frame_link(const pt_log_frame *frame) {
    return frame->kind == PT_FRAME_RECORD ? frame->checksum : frame->chain;
}

typedef struct {
    pt_path path;
    int fd;
    uint64_t lineage;
    pt_log_frame start, last;
    uint64_t size, links; /* of the file, when `last` was found */
    uint64_t torn;        /* the checksum of a frame whose text is known to be torn */
    bool is_cut;          /* the file ends inside the marked record, which comes after `last` */
} pt_log_segment;

pt_path pt_log_segment_path(const char *folder, uint64_t lineage, uint64_t first, const char *suffix);
/* What follows ".log" in the name of a segment or a draft. NULL for any other name. */
const char *pt_log_segment_parse_name(const char *name, uint64_t *lineage, uint64_t *first);
/* The first version of each of a lineage's segments, as rising uint64_t. A folder that is absent has none. */
pontis_error *pt_log_segment_list(const char *folder, uint64_t lineage, pt_buffer *firsts);
/* The last of such a list, or 0. */
uint64_t pt_log_segment_last(const pt_buffer *firsts);

/* Writes an empty segment that follows `before`, or with NULL one that begins a log. */
pontis_error *pt_log_segment_create(const char *path, uint64_t lineage, const pt_log_segment *before);
/* Close it even after a failure. */
pontis_error *pt_log_segment_open(const char *path, uint64_t lineage, uint64_t first, bool writes,
                                  pt_log_segment *out);
void pt_log_segment_close(pt_log_segment *segment);

/* Sets `last` to the last frame that nothing can take back. */
pontis_error *pt_log_segment_refresh(pt_log_segment *segment);
/* For a frame up to `last`. `version` is for the error. */
pontis_error *pt_log_segment_read_frame(const pt_log_segment *segment, uint64_t offset, uint64_t version,
                                        pt_log_frame *out);
/* A NUL follows the text. */
pontis_error *pt_log_segment_read_text(const pt_log_segment *segment, const pt_log_frame *frame,
                                       pt_buffer *out);

/* Keeps other writers out until it is closed, refreshes it, and cuts off a torn frame. */
pontis_error *pt_log_segment_lock(pt_log_segment *segment, double deadline);
/* Under the lock. After PT_ETIMEOUT the frame may count or not; after any other error it does not. */
pontis_error *pt_log_segment_append(pt_log_segment *segment, pt_log_frame_kind kind, pt_string_view text);

/* The errors of a log that ends in PT_FRAME_MOVED, that lacks versions, or that ends before its build. */
pontis_error *pt_log_segment_refuse_moved(const pt_log_segment *segment);
pontis_error *pt_log_segment_refuse_missing(const char *folder, uint64_t lineage, uint64_t first);
pontis_error *pt_log_segment_require(const pt_log_segment *segment, uint64_t build_version);
