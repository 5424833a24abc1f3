/* What became of each record of the log, and the ids of the recent batches, by which a retry is known. */
#pragma once

#include "common/base/text.h"
#include "graph_engine/format/manifest.h"
#include "graph_engine/updates/stamped_list.h"

#define PT_REMEMBERED_VERSIONS                                                                               \
    (UINT64_C(1) << 20) /* a batch that is retried later than this is applied again */

typedef enum { PT_APPLIED, PT_REPEATED, PT_REJECTED, PT_VERDICT_KINDS } pt_verdict_kind;

extern const char *const pt_verdict_names[PT_VERDICT_KINDS];

typedef struct {
    pt_verdict_kind outcome;
    uint64_t first_version; /* at which a repeated batch was applied */
    const char *reason;     /* for a rejection */
} pt_verdict;

typedef struct {
    pt_stamped head;
    uint64_t hash;   /* of the log up to here. Servers that differ in it have read different logs */
    uint64_t record; /* the hash of this record alone */
    pt_verdict verdict;
} pt_log_history_entry;

/* A compacted build has a file of these, in the order of their versions. */
typedef struct {
    uint64_t id[2], record; /* hashes */
    uint64_t version;
} pt_applied_batch;

/* Set `origin`, and leave the rest zero. */
typedef struct {
    const pt_update_origin *origin;
    pt_stamped_list entries, batches;
    pt_slab memory;
} pt_log_history;

/* Takes in the batches that the build includes, before any is added. */
pontis_error *pt_log_history_load(pt_log_history *history, const char *folder);
void pt_log_history_free(pt_log_history *history);

/* The latest that a version sees. Before the first, one with the build's own hash. */
pt_log_history_entry pt_log_history_at(const pt_log_history *history, pt_stamp stamp);
/* The verdict on a batch that comes next after a version, as far as its id decides. */
pt_verdict pt_log_history_judge(const pt_log_history *history, pt_stamp stamp, const char *batch_id,
                                pt_string_view record);
/* `batch_id` may be NULL. The reason is copied. */
pontis_error *pt_log_history_add(pt_log_history *history, pt_stamp stamp, const char *batch_id,
                                 pt_string_view record, pt_verdict verdict);
/* Appends the pt_applied_batch of those that a build of this version must remember. */
pontis_error *pt_log_history_save(const pt_log_history *history, pt_stamp stamp, pt_buffer *out);
