#include "trainer/export/team.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"
#include "common/pool.h"
#include "common/program.h"
#include "common/text.h"
#include "sampler/random.h"
#include "trainer/job/lease.h"

#define FOLDER_NAME ".exporting"
#define STATUS_NAME "worker-"
#define LEASE_NAME "lease-"
#define SECONDS_BETWEEN_BEATS 1.0
#define SECONDS_BETWEEN_CHECKS 0.25
#define SECONDS_BETWEEN_NOTICES 10.0
#define SECONDS_TO_HEAR_OF_FAILURE 5.0
#define SECONDS_TO_HEAR_OF_STOP 2.0

typedef struct {
    uint64_t process, worker_num, beat;
    uint64_t meetings; /* that it has come to; of the chief, that it has closed */
    bool has_ended;
    char failure[1000];
    pt_team_note note;
    /* The `process` of those that it watches, by their task index. The file ends after the last of them. */
    uint64_t known[PT_MOST_WORKERS];
} status;

typedef struct {
    bool has_joined, has_ended;
    uint64_t beat, meetings;
    double heard_at;
    pt_team_note note;
} peer;

struct pt_team {
    const pt_job_place *place;
    const char *output;
    char *folder, *own_path;
    pt_claim *claim;
    pt_lease *lease; /* of this worker's place, or NULL if it was refused */
    bool is_chief, made_output, has_joined, is_beating, is_leaving;
    size_t first_peer, end_peer;
    peer *peers;
    uint64_t meetings;
    double next_check;
    pt_buffer file;
    pthread_t heart;
    pthread_cond_t leaving;
    pthread_mutex_t
        lock; /* of `own`, its file, `has_joined` and `is_leaving`, for all but the main thread's reads */
    status own;
};

static char *status_path(const pt_team *team, size_t worker) {
    char name[32];
    snprintf(name, sizeof name, STATUS_NAME "%zu", worker);
    return pt_path_join(team->folder, name);
}

char *pt_team_path(const pt_team *team, const char *name, size_t worker) {
    char whole[96];
    snprintf(whole, sizeof whole, "%016" PRIx64 "-%s-%zu",
             team->is_chief ? team->own.process : team->own.known[0], name, worker);
    return pt_path_join(team->folder, whole);
}

static size_t status_bytes(uint64_t known) {
    return offsetof(status, known) + known * sizeof(uint64_t);
}

/* With the lock. Before an attempt begins, the chief of the last may still be clearing its folder away. */
static pontis_error *publish(pt_team *team) {
    if (team->place->worker_num == 1) return NULL;
    team->own.beat++;
    pontis_error *err = team->has_joined ? NULL : pt_folder_make(team->folder);
    return err ? err : pt_file_write(team->own_path, &team->own, status_bytes(team->end_peer));
}

static pontis_error *announce(pt_team *team, void *member, const void *value, size_t bytes) {
    pthread_mutex_lock(&team->lock);
    memcpy(member, value, bytes);
    pontis_error *err = publish(team);
    pthread_mutex_unlock(&team->lock);
    return err;
}

static void *beat(void *context) {
    pt_team *team = context;
    const double interval = PT_MIN(SECONDS_BETWEEN_BEATS, team->place->peer_timeout / 4);
    pthread_mutex_lock(&team->lock);
    while (!team->is_leaving)
        if (!pt_wait_until(&team->leaving, &team->lock, pt_now() + interval))
            pt_error_free(publish(team)); /* if that goes on, the others report the silence */
    pthread_mutex_unlock(&team->lock);
    return NULL;
}

/* NULL if it is absent or unreadable, as it can be for a moment on a network file system. */
static const status *read_status(pt_team *team, size_t worker) {
    char *path = status_path(team, worker);
    pontis_error *err = path ? pt_file_read(path, sizeof(status), &team->file) : pt_out_of_memory();
    if (!err) err = pt_buffer_reserve(&team->file, 1, sizeof(status));
    const bool is_whole = !err && team->file.size >= status_bytes(1);
    pt_error_free(err);
    free(path);
    if (!is_whole) return NULL;
    memset((char *)team->file.data + team->file.size, 0, sizeof(status) - team->file.size);
    return team->file.data;
}

static pontis_error *hear(pt_team *team, size_t worker) {
    const status *theirs = read_status(team, worker);
    peer *other = &team->peers[worker];
    if (!theirs || other->has_ended) return NULL;
    if (theirs->process != team->own.known[worker]) {
        other->has_ended = other->has_joined;
        if (other->has_joined)
            return PT_ERROR(PT_EUNAVAILABLE, "worker %zu was started again, or twice", worker);
        pontis_error *err = announce(team, &team->own.known[worker], &theirs->process, sizeof(uint64_t));
        if (err) return err;
    }
    if (theirs->known[team->place->task_index] != team->own.process) return NULL;
    if (!other->has_joined || theirs->beat != other->beat) other->heard_at = pt_now();
    *other = (peer){true, theirs->has_ended, theirs->beat, theirs->meetings, other->heard_at, theirs->note};
    if (theirs->worker_num != team->place->worker_num)
        return PT_ERROR(PT_EINVAL, "--worker_num is %" PRIu64 " here, and %" PRIu64 " for worker %zu",
                        team->place->worker_num, theirs->worker_num, worker);
    return *theirs->failure ? PT_ERROR(PT_EUNAVAILABLE, "worker %zu failed: %.*s", worker,
                                       (int)sizeof theirs->failure, theirs->failure)
                            : NULL;
}

static bool is_silent(const pt_team *team, const peer *other) {
    return other->has_joined && !other->has_ended && pt_now() - other->heard_at > team->place->peer_timeout;
}

static pontis_error *look_around(pt_team *team) {
    pontis_error *err = pt_check_stop();
    for (size_t worker = team->first_peer; !err && worker < team->end_peer; worker++) {
        err = hear(team, worker);
        if (!err && is_silent(team, &team->peers[worker]))
            err = PT_ERROR(PT_ETIMEOUT, "worker %zu has given no sign of life for %s (--peer_timeout)",
                           worker, pt_seconds_text(team->place->peer_timeout).text);
    }
    team->next_check = pt_now() + SECONDS_BETWEEN_CHECKS;
    return err;
}

pontis_error *pt_team_check(pt_team *team) {
    return pt_now() < team->next_check ? pt_check_stop() : look_around(team);
}

/* "worker 1, worker 3", or "" if all have come. */
static void name_the_late(const pt_team *team, char *names, size_t room) {
    size_t used = 0;
    *names = '\0';
    for (size_t worker = team->first_peer; worker < team->end_peer && used < room; worker++)
        if (!team->peers[worker].has_joined || team->peers[worker].meetings < team->meetings)
            used += (size_t)snprintf(names + used, room - used, "%sworker %zu", used ? ", " : "", worker);
}

static void pause_after(double waited) {
    pt_sleep(PT_MIN(0.002 + waited / 20, SECONDS_BETWEEN_CHECKS));
}

static pontis_error *await_peers(pt_team *team, const char *what, double limit, const char *option) {
    const double started = pt_now();
    for (size_t notices = 1;;) {
        char late[256];
        pontis_error *err = look_around(team);
        name_the_late(team, late, sizeof late);
        if (err || !*late) return err;
        const double waited = pt_now() - started;
        if (waited > limit)
            return PT_ERROR(PT_ETIMEOUT, "waited %s (%s) for %s to %s in %s", pt_seconds_text(limit).text,
                            option, late, what, team->output);
        if (waited > (double)notices * SECONDS_BETWEEN_NOTICES) {
            pt_log(PT_LOG_INFO, "waiting for %s to %s", late, what);
            notices *= 2;
        }
        pause_after(waited);
    }
}

/* Until the attempt has ended, the status files may be those of workers who came first. A lease is its
 * holder's to remove. */
static pontis_error *remove_temporary(void *context, const char *name) {
    const pt_team *team = context;
    if (strstr(name, LEASE_NAME)) return NULL;
    if (!team->is_leaving && (!strncmp(name, STATUS_NAME, strlen(STATUS_NAME)) || *name == '.')) return NULL;
    char *path = pt_path_join(team->folder, name);
    pontis_error *err = path ? pt_path_remove(path) : pt_out_of_memory();
    free(path);
    return err;
}

static void release_lease(pt_team *team) {
    pt_lease_release(team->lease);
    team->lease = NULL;
}

/* Each worker has its own, or one of a second export would overwrite the status of its namesake. */
static pontis_error *take_lease(pt_team *team) {
    char name[64];
    snprintf(name, sizeof name, FOLDER_NAME "/" LEASE_NAME "%" PRIu64, team->place->task_index);
    pontis_error *err = pt_lease_take(team->output, name, team->own.process >> 1, 0, &team->lease);
    if (err) release_lease(team);
    return err;
}

pontis_error *pt_team_check_lease(const pt_team *team) {
    return pt_lease_check(team->lease);
}

bool pt_team_holds_lease(const pt_team *team) {
    if (!team || !team->lease) return false;
    pontis_error *err = pt_lease_check(team->lease);
    const bool holds = !err;
    pt_error_free(err);
    return holds;
}

static pontis_error *prepare_folders(pt_team *team) {
    pt_path_kind before = PT_PATH_ABSENT;
    pontis_error *err = pt_path_inspect(team->output, &before);
    team->made_output = before == PT_PATH_ABSENT;
    if (!err) err = pt_folder_make(team->output);
    if (!err && team->is_chief) err = pt_folder_claim(team->output, false, &team->claim);
    if (!err) err = pt_folder_make(team->folder);
    if (!err) err = take_lease(team);
    return err || !team->is_chief ? err : pt_folder_list(team->folder, remove_temporary, team);
}

pontis_error *pt_team_join(const char *output, const pt_job_place *place, pt_team **out) {
    pt_team *team = *out = calloc(1, sizeof *team);
    if (!team) return pt_out_of_memory();
    team->place = place;
    team->output = output;
    team->first_peer = team->is_chief = !place->task_index;
    team->end_peer = team->is_chief ? place->worker_num : 1;
    team->own.process = pt_subkey((uint64_t)pt_wall_micros(), (uint64_t)getpid()) | 1;
    team->own.worker_num = place->worker_num;
    pthread_mutex_init(&team->lock, NULL);
    pthread_cond_init(&team->leaving, NULL);
    team->peers = calloc(team->end_peer, sizeof *team->peers);
    team->folder = pt_path_join(output, FOLDER_NAME);
    team->own_path = team->folder ? status_path(team, place->task_index) : NULL;
    pontis_error *err = team->peers && team->own_path ? prepare_folders(team) : pt_out_of_memory();
    if (err || place->worker_num == 1) return err;
    err = publish(team);
    if (!err) err = pt_thread_start(&team->heart, beat, team);
    team->is_beating = !err;
    if (!err) err = await_peers(team, "join the export", place->peer_timeout, "--peer_timeout");
    return err ? err : announce(team, &team->has_joined, &(bool){true}, sizeof(bool));
}

pontis_error *pt_team_gather(pt_team *team, const pt_team_note *note, const char *what) {
    const pt_job_place *place = team->place;
    pthread_mutex_lock(&team->lock);
    team->own.note = *note;
    pthread_mutex_unlock(&team->lock);
    team->meetings++;
    if (team->is_chief) return await_peers(team, what, place->step_timeout, "--step_timeout");
    pontis_error *err = announce(team, &team->own.meetings, &team->meetings, sizeof team->meetings);
    /* The chief knows who is late, so it gets the time to say so. */
    return err ? err : await_peers(team, what, place->step_timeout + place->peer_timeout, "--step_timeout");
}

pontis_error *pt_team_release(pt_team *team) {
    return team->is_chief ? announce(team, &team->own.meetings, &team->meetings, sizeof team->meetings)
                          : NULL;
}

const pt_team_note *pt_team_note_of(const pt_team *team, size_t worker) {
    return worker == team->place->task_index ? &team->own.note : &team->peers[worker].note;
}

/* The chief's status must stay until the others have read it. */
static void see_the_others_out(pt_team *team, double limit) {
    const double started = pt_now();
    for (size_t worker = team->first_peer; worker < team->end_peer; worker++)
        for (const peer *other = &team->peers[worker]; pt_now() - started < limit;
             pause_after(pt_now() - started)) {
            pt_error_free(hear(team, worker));
            if (!other->has_joined || other->has_ended || is_silent(team, other)) break;
        }
}

/* A worker may fail before another has come, and that one should learn the cause too. */
static void await_latecomers(pt_team *team) {
    const double started = pt_now();
    for (size_t worker = team->first_peer; worker < team->end_peer; worker++)
        while (!team->peers[worker].has_joined && !pt_stop_signal() &&
               pt_now() - started < team->place->peer_timeout) {
            pt_error_free(hear(team, worker));
            pause_after(pt_now() - started);
        }
}

static void say_farewell(pt_team *team, const pontis_error *outcome) {
    pthread_mutex_lock(&team->lock);
    team->is_leaving = team->own.has_ended = true;
    snprintf(team->own.failure, sizeof team->own.failure, "%s", outcome ? outcome->message : "");
    if (team->is_beating) pt_error_free(publish(team));
    pthread_cond_signal(&team->leaving);
    pthread_mutex_unlock(&team->lock);
    if (team->is_beating) pthread_join(team->heart, NULL);
}

void pt_team_leave(pt_team *team, const pontis_error *outcome) {
    if (!team) return;
    const bool clears_up = team->is_chief && pt_team_holds_lease(team);
    if (!team->is_chief) release_lease(team); /* before the chief removes the folder */
    say_farewell(team, outcome);
    if (clears_up) {
        if (outcome && outcome->code == PT_EUNAVAILABLE) await_latecomers(team);
        see_the_others_out(team, pt_stop_signal() ? SECONDS_TO_HEAR_OF_STOP
                                 : outcome        ? SECONDS_TO_HEAR_OF_FAILURE
                                                  : team->place->peer_timeout);
        pt_error_free(pt_folder_list(team->folder, remove_temporary, team));
    }
    release_lease(team);
    const bool is_unheard = team->is_beating && !team->is_chief && !team->peers->has_joined;
    if (is_unheard) pt_error_free(pt_path_remove(team->own_path));
    /* Neither goes unless it is empty. */
    if (clears_up || is_unheard) pt_error_free(pt_path_remove(team->folder));
    if (clears_up && team->made_output) pt_error_free(pt_path_remove(team->output));
    pt_claim_release(team->claim);
    pthread_cond_destroy(&team->leaving);
    pthread_mutex_destroy(&team->lock);
    pt_buffer_free(&team->file);
    free(team->own_path);
    free(team->folder);
    free(team->peers);
    free(team);
}
