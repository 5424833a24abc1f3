#include "trainer/export/barrier.h"

#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/pool.h"
#include "common/cli/program.h"
#include "sampler/random.h"
#include "trainer/job/lease.h"

#define FOLDER_NAME ".exporting"
#define STATUS_NAME "worker-"
#define LEASE_NAME "lease-"
#define SECONDS_BETWEEN_BEATS 1.0
#define SECONDS_BETWEEN_CHECKS 0.25
#define SECONDS_BETWEEN_NOTICES 10.0
/* Seconds that the chief waits for the others to read how it ended. */
#define GRACE_AFTER_FAILURE 5.0
#define GRACE_AFTER_STOP 2.0

typedef struct {
    uint64_t process, worker_num, beat;
    uint64_t rounds;    /* the gathers that it has reached; for the chief, those that it has released */
    uint64_t announced; /* by the chief: 1 + its version of the graph */
    bool has_ended;
    char failure[1000];
    pt_export_barrier_note note;
    /* The `process` of those that it watches, by their task index. The file ends after the last of them. */
    uint64_t known[PT_MAX_WORKERS];
} status;

typedef struct {
    bool has_joined, has_ended;
    uint64_t beat, rounds, announced;
    double last_beat_at;
    pt_export_barrier_note note;
} peer;

struct pt_export_barrier {
    const pt_job_place *place;
    const char *output;
    pt_path folder, own_path;
    pt_claim *claim;
    pt_lease *lease; /* of this worker's place, or NULL if it was refused */
    bool is_chief, made_output, has_joined, is_beating, is_leaving;
    size_t first_peer, end_peer;
    peer *peers;
    uint64_t rounds;
    bool needs_version;
    double next_check;
    pt_buffer file;
    pthread_t heartbeat;
    pthread_cond_t leaving;
    pthread_mutex_t
        lock; /* of `own`, its file, `has_joined` and `is_leaving`. The main thread reads freely */
    status own;
};

static pt_path status_path(const pt_export_barrier *barrier, size_t worker) {
    char name[32];
    snprintf(name, sizeof name, STATUS_NAME "%zu", worker);
    return pt_path_join(barrier->folder.text, name);
}

pt_path pt_export_barrier_path(const pt_export_barrier *barrier, const char *name, size_t worker) {
    char whole[96];
    snprintf(whole, sizeof whole, "%016" PRIx64 "-%s-%zu",
             barrier->is_chief ? barrier->own.process : barrier->own.known[0], name, worker);
    return pt_path_join(barrier->folder.text, whole);
}

static size_t status_bytes(uint64_t known) {
    return offsetof(status, known) + known * sizeof(uint64_t);
}

/* Call it with the lock. Until all have joined, the chief of a previous export may still remove the folder.
 */
static pontis_error *publish(pt_export_barrier *barrier) {
    if (barrier->place->worker_num == 1) return NULL;
    barrier->own.beat++;
    pontis_error *err = barrier->has_joined ? NULL : pt_folder_make(barrier->folder.text);
    return err ? err : pt_file_write(barrier->own_path.text, &barrier->own, status_bytes(barrier->end_peer));
}

static pontis_error *publish_member(pt_export_barrier *barrier, void *member, const void *value,
                                    size_t bytes) {
    pthread_mutex_lock(&barrier->lock);
    memcpy(member, value, bytes);
    pontis_error *err = publish(barrier);
    pthread_mutex_unlock(&barrier->lock);
    return err;
}

static void *beat(void *context) {
    pt_export_barrier *barrier = context;
    const double interval = PT_MIN(SECONDS_BETWEEN_BEATS, barrier->place->peer_timeout / 4);
    pthread_mutex_lock(&barrier->lock);
    while (!barrier->is_leaving)
        if (!pt_wait_until(&barrier->leaving, &barrier->lock, pt_now() + interval) && !barrier->is_leaving)
            pt_error_free(publish(barrier)); /* if that goes on, the others report the silence */
    pthread_mutex_unlock(&barrier->lock);
    return NULL;
}

/* NULL if it is absent or unreadable, as it can be for a moment on a network file system. */
static const status *read_status(pt_export_barrier *barrier, size_t worker) {
    pontis_error *err = pt_file_read(status_path(barrier, worker).text, sizeof(status), &barrier->file);
    if (!err) err = pt_buffer_reserve(&barrier->file, 1, sizeof(status));
    const bool is_whole = !err && barrier->file.size >= status_bytes(1);
    pt_error_free(err);
    if (!is_whole) return NULL;
    memset((char *)barrier->file.data + barrier->file.size, 0, sizeof(status) - barrier->file.size);
    return barrier->file.data;
}

static pontis_error *poll_peer(pt_export_barrier *barrier, size_t worker) {
    const status *theirs = read_status(barrier, worker);
    peer *other = &barrier->peers[worker];
    if (!theirs || other->has_ended) return NULL;
    if (theirs->process != barrier->own.known[worker]) {
        other->has_ended = other->has_joined;
        if (other->has_joined)
            return PT_ERROR(PT_EUNAVAILABLE, "worker %zu was started again, or twice", worker);
        pontis_error *err =
            publish_member(barrier, &barrier->own.known[worker], &theirs->process, sizeof(uint64_t));
        if (err) return err;
    }
    if (theirs->known[barrier->place->task_index] != barrier->own.process) return NULL;
    if (!other->has_joined || theirs->beat != other->beat) other->last_beat_at = pt_now();
    *other = (peer){.has_joined = true,
                    .has_ended = theirs->has_ended,
                    .beat = theirs->beat,
                    .rounds = theirs->rounds,
                    .announced = theirs->announced,
                    .last_beat_at = other->last_beat_at,
                    .note = theirs->note};
    if (theirs->worker_num != barrier->place->worker_num)
        return PT_ERROR(PT_EINVAL, "--worker_num is %" PRIu64 " here, and %" PRIu64 " for worker %zu",
                        barrier->place->worker_num, theirs->worker_num, worker);
    return *theirs->failure ? PT_ERROR(PT_EUNAVAILABLE, "worker %zu failed: %.*s", worker,
                                       (int)sizeof theirs->failure, theirs->failure)
                            : NULL;
}

static bool is_silent(const pt_export_barrier *barrier, const peer *other) {
    return other->has_joined && !other->has_ended &&
           pt_now() - other->last_beat_at > barrier->place->peer_timeout;
}

static pontis_error *poll_peers(pt_export_barrier *barrier) {
    pontis_error *err = pt_check_stop();
    for (size_t worker = barrier->first_peer; !err && worker < barrier->end_peer; worker++) {
        err = poll_peer(barrier, worker);
        if (!err && is_silent(barrier, &barrier->peers[worker]))
            err = PT_ERROR(PT_ETIMEOUT, "worker %zu has given no sign of life for %s (--peer_timeout)",
                           worker, pt_seconds_text(barrier->place->peer_timeout).text);
    }
    barrier->next_check = pt_now() + SECONDS_BETWEEN_CHECKS;
    return err;
}

pontis_error *pt_export_barrier_check(pt_export_barrier *barrier) {
    return pt_now() < barrier->next_check ? pt_check_stop() : poll_peers(barrier);
}

/* "worker 1, worker 3", or "" if all have come. */
static void list_late_peers(const pt_export_barrier *barrier, char *names, size_t room) {
    size_t used = 0;
    *names = '\0';
    for (size_t worker = barrier->first_peer; worker < barrier->end_peer && used < room; worker++)
        if (!barrier->peers[worker].has_joined || barrier->peers[worker].rounds < barrier->rounds ||
            (barrier->needs_version && !barrier->peers[worker].announced))
            used += (size_t)snprintf(names + used, room - used, "%sworker %zu", used ? ", " : "", worker);
}

static void pause_after(double waited) {
    pt_sleep(PT_MIN(0.002 + waited / 20, SECONDS_BETWEEN_CHECKS));
}

static pontis_error *await_peers(pt_export_barrier *barrier, const char *what, double limit,
                                 const char *option) {
    const double started = pt_now();
    for (size_t notices = 1;;) {
        char late[256];
        pontis_error *err = poll_peers(barrier);
        list_late_peers(barrier, late, sizeof late);
        if (err || !*late) return err;
        const double waited = pt_now() - started;
        if (waited > limit)
            return PT_ERROR(PT_ETIMEOUT, "waited %s (%s) for %s to %s in %s", pt_seconds_text(limit).text,
                            option, late, what, barrier->output);
        if (waited > (double)notices * SECONDS_BETWEEN_NOTICES) {
            pt_log(PT_LOG_INFO, "waiting for %s to %s", late, what);
            notices *= 2;
        }
        pause_after(waited);
    }
}

/* At the start the status files stay, since other workers may have written theirs already. A lease is removed
 * by its holder, or here if this export has no worker of that number. */
static pontis_error *remove_temporary(void *context, const char *name) {
    const pt_export_barrier *barrier = context;
    const char *lease = strstr(name, LEASE_NAME);
    if (lease &&
        (barrier->is_leaving || strtoull(lease + strlen(LEASE_NAME), NULL, 10) < barrier->place->worker_num))
        return NULL;
    if (!barrier->is_leaving && (!strncmp(name, STATUS_NAME, strlen(STATUS_NAME)) || *name == '.'))
        return NULL;
    return pt_path_remove(pt_path_join(barrier->folder.text, name).text);
}

static void release_lease(pt_export_barrier *barrier) {
    pt_lease_release(barrier->lease);
    barrier->lease = NULL;
}

/* Each worker has its own, or the same worker of a second export would overwrite its status file. */
static pontis_error *take_lease(pt_export_barrier *barrier) {
    char name[64];
    snprintf(name, sizeof name, FOLDER_NAME "/" LEASE_NAME "%" PRIu64, barrier->place->task_index);
    pontis_error *err =
        pt_lease_take(barrier->output, name, barrier->own.process >> 1, 0, false, &barrier->lease);
    if (err) release_lease(barrier);
    return err;
}

pontis_error *pt_export_barrier_check_lease(const pt_export_barrier *barrier) {
    return pt_lease_check(barrier->lease);
}

bool pt_export_barrier_holds_lease(const pt_export_barrier *barrier) {
    if (!barrier || !barrier->lease) return false;
    pontis_error *err = pt_lease_check(barrier->lease);
    const bool holds = !err;
    pt_error_free(err);
    return holds;
}

static pontis_error *prepare_folders(pt_export_barrier *barrier) {
    pontis_error *err = NULL;
    barrier->made_output = pt_path_inspect(barrier->output, &err) == PT_PATH_ABSENT;
    if (!err) err = pt_folder_make(barrier->output);
    if (!err && barrier->is_chief) err = pt_folder_claim(barrier->output, false, &barrier->claim);
    if (!err) err = pt_folder_make(barrier->folder.text);
    if (!err) err = take_lease(barrier);
    return err || !barrier->is_chief ? err : pt_folder_list(barrier->folder.text, remove_temporary, barrier);
}

pontis_error *pt_export_barrier_join(const char *output, const pt_job_place *place, pt_export_barrier **out) {
    pt_export_barrier *barrier = *out = calloc(1, sizeof *barrier);
    if (!barrier) return pt_out_of_memory();
    barrier->place = place;
    barrier->output = output;
    barrier->first_peer = barrier->is_chief = !place->task_index;
    barrier->end_peer = barrier->is_chief ? place->worker_num : 1;
    barrier->own.process = pt_subkey((uint64_t)pt_wall_micros(), (uint64_t)getpid()) | 1;
    barrier->own.worker_num = place->worker_num;
    pthread_mutex_init(&barrier->lock, NULL);
    pthread_cond_init(&barrier->leaving, NULL);
    barrier->peers = calloc(barrier->end_peer, sizeof *barrier->peers);
    barrier->folder = pt_path_join(output, FOLDER_NAME);
    barrier->own_path = status_path(barrier, place->task_index);
    pontis_error *err = barrier->peers ? prepare_folders(barrier) : pt_out_of_memory();
    if (err || place->worker_num == 1) return err;
    err = publish(barrier);
    if (!err) err = pt_thread_start(&barrier->heartbeat, beat, barrier);
    barrier->is_beating = !err;
    if (!err) err = await_peers(barrier, "join the export", place->peer_timeout, "--peer_timeout");
    return err ? err : publish_member(barrier, &barrier->has_joined, &(bool){true}, sizeof(bool));
}

pontis_error *pt_export_barrier_announce(pt_export_barrier *barrier, uint64_t version) {
    return publish_member(barrier, &barrier->own.announced, &(uint64_t){1 + version}, sizeof version);
}

pontis_error *pt_export_barrier_await_version(pt_export_barrier *barrier, uint64_t *version) {
    const pt_job_place *place = barrier->place;
    barrier->needs_version = true;
    pontis_error *err =
        await_peers(barrier, "load the graph", place->step_timeout + place->peer_timeout, "--step_timeout");
    if (!err) *version = barrier->peers->announced - 1;
    return err;
}

pontis_error *pt_export_barrier_gather(pt_export_barrier *barrier, const pt_export_barrier_note *note,
                                       const char *what) {
    const pt_job_place *place = barrier->place;
    pthread_mutex_lock(&barrier->lock);
    barrier->own.note = *note;
    pthread_mutex_unlock(&barrier->lock);
    barrier->rounds++;
    if (barrier->is_chief) return await_peers(barrier, what, place->step_timeout, "--step_timeout");
    pontis_error *err =
        publish_member(barrier, &barrier->own.rounds, &barrier->rounds, sizeof barrier->rounds);
    /* The chief knows who is late, so it gets the time to say so. */
    return err ? err
               : await_peers(barrier, what, place->step_timeout + place->peer_timeout, "--step_timeout");
}

pontis_error *pt_export_barrier_release(pt_export_barrier *barrier) {
    return barrier->is_chief
               ? publish_member(barrier, &barrier->own.rounds, &barrier->rounds, sizeof barrier->rounds)
               : NULL;
}

const pt_export_barrier_note *pt_export_barrier_note_of(const pt_export_barrier *barrier, size_t worker) {
    return worker == barrier->place->task_index ? &barrier->own.note : &barrier->peers[worker].note;
}

/* The chief's status must stay until the others have read it. */
static void await_exits(pt_export_barrier *barrier, double limit) {
    const double started = pt_now();
    for (size_t worker = barrier->first_peer; worker < barrier->end_peer; worker++)
        for (const peer *other = &barrier->peers[worker]; pt_now() - started < limit;
             pause_after(pt_now() - started)) {
            pt_error_free(poll_peer(barrier, worker));
            if (!other->has_joined || other->has_ended || is_silent(barrier, other)) break;
        }
}

/* A worker may fail before another has come, and that one should learn the cause too. */
static void await_late_joins(pt_export_barrier *barrier) {
    const double started = pt_now();
    for (size_t worker = barrier->first_peer; worker < barrier->end_peer; worker++)
        while (!barrier->peers[worker].has_joined && !pt_stop_signal() &&
               pt_now() - started < barrier->place->peer_timeout) {
            pt_error_free(poll_peer(barrier, worker));
            pause_after(pt_now() - started);
        }
}

static void publish_outcome(pt_export_barrier *barrier, const pontis_error *outcome) {
    pthread_mutex_lock(&barrier->lock);
    barrier->is_leaving = barrier->own.has_ended = true;
    snprintf(barrier->own.failure, sizeof barrier->own.failure, "%s", outcome ? outcome->message : "");
    if (barrier->is_beating) pt_error_free(publish(barrier));
    pthread_cond_signal(&barrier->leaving);
    pthread_mutex_unlock(&barrier->lock);
    if (barrier->is_beating) pthread_join(barrier->heartbeat, NULL);
}

void pt_export_barrier_leave(pt_export_barrier *barrier, const pontis_error *outcome) {
    if (!barrier) return;
    const bool clears_up = barrier->is_chief && pt_export_barrier_holds_lease(barrier);
    if (!barrier->is_chief) release_lease(barrier); /* before the chief removes the folder */
    publish_outcome(barrier, outcome);
    if (clears_up) {
        if (outcome && outcome->code == PT_EUNAVAILABLE) await_late_joins(barrier);
        await_exits(barrier, pt_stop_signal() ? GRACE_AFTER_STOP
                             : outcome        ? GRACE_AFTER_FAILURE
                                              : barrier->place->peer_timeout);
        pt_error_free(pt_folder_list(barrier->folder.text, remove_temporary, barrier));
    }
    release_lease(barrier);
    const bool is_unseen = barrier->is_beating && !barrier->is_chief && !barrier->peers->has_joined;
    if (is_unseen) pt_error_free(pt_path_remove(barrier->own_path.text));
    /* Neither goes unless it is empty. */
    if (clears_up || is_unseen) pt_error_free(pt_path_remove(barrier->folder.text));
    if (clears_up && barrier->made_output) pt_error_free(pt_path_remove(barrier->output));
    pt_claim_release(barrier->claim);
    pthread_cond_destroy(&barrier->leaving);
    pthread_mutex_destroy(&barrier->lock);
    pt_buffer_free(&barrier->file);
    free(barrier->peers);
    free(barrier);
}
