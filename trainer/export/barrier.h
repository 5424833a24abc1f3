/* The workers of one export, who know of one another only through a folder in its output.
 *
 * Each keeps a status file there, which it rewrites as a heartbeat and which holds a random number for the
 * process. The chief, worker 0, watches all the others and they watch it. A file counts only once it repeats
 * the reader's own number, so nothing that an earlier attempt left is ever taken for this one's. */
#pragma once

#include "common/io/file.h"
#include "trainer/export/manifest.h"
#include "trainer/job/role.h"

typedef struct pt_export_barrier pt_export_barrier;

/* Makes the folders, and waits until all have come. Call pt_export_barrier_leave() even after a failure. */
pontis_error *pt_export_barrier_join(const char *output, const pt_job_place *place, pt_export_barrier **out);
/* A path for a temporary file of this attempt. */
pt_path pt_export_barrier_path(const pt_export_barrier *barrier, const char *name, size_t worker);

/* The chief says which version of the graph it reads, and does not wait. Any other worker can wait for that.
 */
pontis_error *pt_export_barrier_announce(pt_export_barrier *barrier, uint64_t version);
pontis_error *pt_export_barrier_await_version(pt_export_barrier *barrier, uint64_t *version);

/* What a worker tells the chief, or the chief all. */
typedef struct {
    pt_graph_id graph;
    uint64_t model, request; /* fingerprints of what all must agree on */
    pt_export_part part;
    bool replaces; /* from the chief: there is an old export to keep until this one is whole */
} pt_export_barrier_note;

/* The chief returns once all have called this as often as it has, and the others once it has then called
 * pt_export_barrier_release(). `what` is the work that they had to do. */
pontis_error *pt_export_barrier_gather(pt_export_barrier *barrier, const pt_export_barrier_note *note,
                                       const char *what);
pontis_error *pt_export_barrier_release(pt_export_barrier *barrier);
/* Any worker's for the chief, between those two; the chief's for the others, after them. */
const pt_export_barrier_note *pt_export_barrier_note_of(const pt_export_barrier *barrier, size_t worker);
/* Fails if another worker has, or on a stop signal. It is cheap enough for every batch. */
pontis_error *pt_export_barrier_check(pt_export_barrier *barrier);

/* Tells the others how this worker ended. The chief removes the temporary files, and an empty output. */
void pt_export_barrier_leave(pt_export_barrier *barrier, const pontis_error *outcome);

/* Fails if another export has taken the folder over, as it may from a worker that was frozen. For just before
 * an export's files are changed. */
pontis_error *pt_export_barrier_check_lease(const pt_export_barrier *barrier);
/* The same for clearing up after a failure, when there may be no barrier. */
bool pt_export_barrier_holds_lease(const pt_export_barrier *barrier);
