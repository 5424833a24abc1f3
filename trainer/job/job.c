#include "trainer/job/job.h"

#include <stdlib.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"
#include "common/program.h"

#define SECONDS_BETWEEN_LOOKS 0.1
#define PAUSE_SECONDS 0.005
#define QUIET_SECONDS 2.0       /* a wait that lasts longer is logged */
#define SECONDS_TO_SEE_FILE 3.0 /* a network file system may be this far behind */
#define CHIEFS_GRACE 10.0       /* after a stop signal, to finish a checkpoint */

static bool is_chief(const pt_job *job) {
    return job->place->role == PT_WORKER && !job->place->task_index;
}

static pt_peer *peer_of_member(pt_job *job, const pt_run_shape *shape, size_t member, pt_peer_name *name) {
    uint64_t index = 0;
    const pt_job_role role = pt_member_role(shape, member, &index);
    *name = pt_peer_named(role, index);
    return pt_peers_at(&job->peers, role, index);
}

static bool is_needed(const pt_run_shape *shape, size_t member) {
    uint64_t index = 0;
    const pt_job_role role = pt_member_role(shape, member, &index);
    return role == PT_PARAMETER_SERVER || (role == PT_WORKER && (shape->sync || !index));
}

pontis_error *pt_job_open(const pt_job_place *place, const char *zk_addr, const char *zk_path,
                          const char *model_dir, const char *address, pt_job **out) {
    pt_job *job = *out = calloc(1, sizeof *job);
    if (!job) return pt_out_of_memory();
    job->place = place;
    job->path = pt_path_join(model_dir, "job.json");
    return job->path ? pt_peers_open(&job->peers, place, zk_addr, zk_path, address) : pt_out_of_memory();
}

static pontis_error *leave(pt_job *job, pt_job_state state, pontis_error *reason) {
    job->state = state;
    return reason;
}

static pontis_error *leave_ended_run(pt_job *job) {
    if (job->seen.status == PT_SUCCEEDED)
        return leave(job, PT_JOB_SUCCEEDED, PT_ERROR(PT_ECANCELLED, "the job is over"));
    return leave(job, PT_JOB_FAILED, PT_ERROR(PT_EUNAVAILABLE, "the job failed: %s", job->seen.message));
}

/* What holds with or without a run: a stop signal, and being replaced. */
static pontis_error *check_self(pt_job *job) {
    if (pt_stop_signal() && !job->stop_seen) job->stop_seen = pt_now();
    if (job->stop_seen && (!is_chief(job) || !job->run.id || pt_now() - job->stop_seen > CHIEFS_GRACE))
        return pt_check_stop();
    pt_peers *peers = &job->peers;
    pt_peers_refresh(peers);
    if (pt_peers_at(peers, peers->role, peers->index)->incarnation <= peers->incarnation) return NULL;
    return leave(job, PT_JOB_REPLACED,
                 PT_ERROR(PT_EMISMATCH, "another process has taken this one's place as %s",
                          pt_peer_named(peers->role, peers->index).text));
}

static pontis_error *check_members(pt_job *job) {
    const pt_run *run = &job->run;
    for (size_t member = 0; member < pt_run_member_count(&run->shape); member++) {
        pt_peer_name name;
        pt_peer *peer = peer_of_member(job, &run->shape, member, &name);
        if (!is_needed(&run->shape, member)) continue;
        if (pt_peer_absence(peer) > job->place->peer_timeout)
            return PT_ERROR(PT_EUNAVAILABLE,
                            "%s has been gone for %g s (--peer_timeout), and the job cannot do without it",
                            name.text, job->place->peer_timeout);
        if (run->shape.sync && is_chief(job) && peer->incarnation != run->members[member])
            return leave(job, PT_JOB_RESTARTS, PT_ERROR(PT_ECANCELLED, "%s was restarted", name.text));
    }
    return NULL;
}

pontis_error *pt_job_poll(pt_job *job) {
    pontis_error *err = check_self(job);
    if (err || pt_now() < job->next_look) return err;
    job->next_look = pt_now() + SECONDS_BETWEEN_LOOKS;
    err = pt_run_read(job->path, &job->seen);
    if (err) return err;
    if (job->seen.id < job->run.id) return PT_ERROR(PT_EIO, "%s has been removed or replaced", job->path);
    if (job->seen.id > job->run.id && is_chief(job))
        return leave(job, PT_JOB_REPLACED,
                     PT_ERROR(PT_EMISMATCH, "another chief has begun a run in %s", job->path));
    if (job->seen.id > job->run.id)
        return leave(job, PT_JOB_RESTARTS, PT_ERROR(PT_ECANCELLED, "the chief has begun another run"));
    return job->seen.status == PT_RUNNING ? check_members(job) : leave_ended_run(job);
}

pontis_error *pt_job_pause(pt_job *job) {
    pt_sleep(PAUSE_SECONDS);
    return pt_job_poll(job);
}

pontis_error *pt_job_await_end(pt_job *job) {
    pontis_error *err = NULL;
    for (; !err; err = pt_job_poll(job)) pt_sleep(SECONDS_BETWEEN_LOOKS / 4);
    return err;
}

bool pt_job_restarts(pt_job *job, pontis_error **err) {
    if (!job || !*err || job->state != PT_JOB_RESTARTS) return false;
    pt_log(PT_LOG_WARNING, "going back to the last checkpoint: %s", (*err)->message);
    pt_error_free(*err);
    *err = NULL;
    job->state = PT_JOB_GOES_ON;
    return true;
}

/* NULL if the run in the file is one to join. */
static const char *obstacle(const pt_job *job) {
    const pt_job_place *place = job->place;
    const pt_run *run = &job->seen;
    const pt_run_shape *shape = &run->shape;
    if (!run->id || run->id == job->run.id || run->status != PT_RUNNING) return "the chief has begun no run";
    if (shape->ps_num != place->ps_num) return "the chief's run has another --ps_num";
    if (place->role == PT_EVALUATOR) return shape->evaluator ? NULL : "the chief's run has no --evaluator";
    if (place->role == PT_WORKER && shape->worker_num != place->worker_num)
        return "the chief's run has another --worker_num";
    const size_t member = place->task_index + (place->role == PT_WORKER ? 0 : shape->worker_num);
    return shape->sync && run->members[member] != job->peers.incarnation
               ? "the chief has not rewound its run for this process"
               : NULL;
}

pontis_error *pt_job_join(pt_job *job) {
    const double started = pt_now();
    double unseen_since = 0;
    pt_peer *chief = pt_peers_at(&job->peers, PT_WORKER, 0);
    for (bool logged = false;; pt_sleep(SECONDS_BETWEEN_LOOKS / 4)) {
        pontis_error *err = check_self(job);
        if (!err) err = pt_run_read(job->path, &job->seen);
        if (err) return err;
        const char *reason = obstacle(job);
        if (!reason) break;
        /* It may have ended while this process was starting. */
        if (job->seen.id && job->seen.status != PT_RUNNING && job->seen.written_at > job->peers.incarnation)
            return leave_ended_run(job);
        if (!chief->present || job->peers.chiefs_run <= job->seen.id) unseen_since = pt_now();
        if (!unseen_since) unseen_since = pt_now();
        if (pt_now() - unseen_since > SECONDS_TO_SEE_FILE)
            return PT_ERROR(PT_EIO,
                            "the chief has begun a run, but it is not in %s: every process must see the "
                            "chief's --model_dir",
                            job->path);
        /* A chief that is there without a run is loading its graph, or waiting for others. */
        const bool is_preparing = chief->present && job->peers.chiefs_run != job->seen.id;
        const double limit =
            is_preparing || !job->peers.chiefs_run ? job->place->step_timeout : job->place->peer_timeout;
        if (pt_peer_absence(chief) > job->place->peer_timeout || pt_now() - started > limit)
            return PT_ERROR(PT_ETIMEOUT, "gave up after %.0f s (--peer_timeout): %s%s", pt_now() - started,
                            reason, chief->present ? "" : ", and worker 0 is not there");
        if (!logged && pt_now() - started > QUIET_SECONDS)
            pt_log(PT_LOG_INFO, "waiting: %s in %s", reason, job->path);
        logged |= pt_now() - started > QUIET_SECONDS;
    }
    job->run = job->seen;
    return NULL;
}

pontis_error *pt_job_look(pt_job *job, bool *under_way) {
    pontis_error *err = pt_run_read(job->path, &job->seen);
    *under_way = !err && job->seen.id && job->seen.status == PT_RUNNING;
    return err;
}

pontis_error *pt_job_gather(pt_job *job, const pt_run_shape *shape) {
    const double started = pt_now();
    pontis_error *err = NULL;
    for (size_t member = 0; !err && member < pt_run_member_count(shape); member++) {
        pt_peer_name name;
        const pt_peer *peer = peer_of_member(job, shape, member, &name);
        for (bool logged = false; !err && !peer->present && pt_now() - started < job->place->peer_timeout;
             pt_sleep(PAUSE_SECONDS)) {
            if (!logged && pt_now() - started > QUIET_SECONDS)
                pt_log(PT_LOG_INFO, "waiting up to %g s for %s", job->place->peer_timeout, name.text);
            logged |= pt_now() - started > QUIET_SECONDS;
            err = check_self(job);
        }
        if (err || peer->present) continue;
        if (is_needed(shape, member))
            return PT_ERROR(PT_ETIMEOUT, "%s has not started within %g s (--peer_timeout)", name.text,
                            job->place->peer_timeout);
        pt_log(PT_LOG_WARNING, "starting without %s, which may join later", name.text);
    }
    return err;
}

pontis_error *pt_job_publish(pt_job *job, const pt_run *run) {
    job->run = *run;
    pontis_error *err = check_self(job);
    if (!err) err = pt_run_write(job->path, run);
    return err || job->peers.chiefs_run == run->id ? err : pt_peers_announce_run(&job->peers, run->id);
}

/* A process that is told to stop only leaves: it may be started again. */
static bool ends_the_job(const pt_job *job, const pontis_error *outcome) {
    if (job->state != PT_JOB_GOES_ON || !job->run.id) return false;
    return outcome ? !pt_stop_signal() && job->place->role != PT_EVALUATOR : is_chief(job);
}

static pontis_error *write_end(pt_job *job, const pontis_error *outcome) {
    pontis_error *err = pt_run_read(job->path, &job->seen);
    if (err || job->seen.id != job->run.id || job->seen.status != PT_RUNNING) return err;
    job->seen.status = outcome ? PT_FAILED : PT_SUCCEEDED;
    if (outcome)
        snprintf(job->seen.message, sizeof job->seen.message, "%s says: %s",
                 pt_peer_named(job->peers.role, job->peers.index).text, outcome->message);
    return pt_run_write(job->path, &job->seen);
}

pontis_error *pt_job_close(pt_job *job, pontis_error *outcome) {
    if (!job) return outcome;
    /* A fault may be no more than the echo of the job's end, or of this process's replacement. */
    job->next_look = 0;
    if (outcome && job->run.id && job->state == PT_JOB_GOES_ON && !pt_stop_signal())
        pt_error_free(pt_job_poll(job));
    if (ends_the_job(job, outcome)) outcome = pt_error_first(outcome, write_end(job, outcome));
    if (job->state == PT_JOB_SUCCEEDED) {
        pt_error_free(outcome);
        outcome = NULL;
    }
    pt_peers_close(&job->peers);
    free(job->path);
    free(job);
    return outcome;
}
