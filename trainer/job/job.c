#include "trainer/job/job.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/stop.h"

#define POLL_SECONDS 0.1
#define POLL_SECONDS_FOR_URL 1.0 /* there each read costs time and money */
#define PAUSE_SECONDS 0.005
#define QUIET_SECONDS 2.0       /* a wait that lasts longer is logged */
#define SECONDS_TO_SEE_FILE 3.0 /* a network file system may be this far behind */
#define SECONDS_TO_RETURN 2.0   /* to a ZooKeeper that has come back empty, after the others have */
#define SECONDS_TO_BE_READ 0.5  /* for the others to read why the chief will begin no run */

static double poll_seconds(const pt_job *job) {
    return pt_is_url(job->path.text) ? POLL_SECONDS_FOR_URL : POLL_SECONDS;
}

static bool is_chief(const pt_job *job) {
    return job->place->role == PT_WORKER && !job->place->task_index;
}

typedef struct {
    pt_job_role role;
    uint64_t index;
    pt_peer *peer;
    bool is_needed;  /* the run cannot go on without it, */
    bool is_covered; /* unless it is a server whose groups' other servers are there */
} run_member;

static run_member member_at(pt_job *job, const pt_run_shape *shape, size_t number) {
    run_member member = {0};
    const pt_job_role role = member.role = pt_member_role(shape, number, &member.index);
    member.peer = pt_peers_at(&job->peers, role, member.index);
    member.is_needed = role == PT_PARAMETER_SERVER || (role == PT_WORKER && (shape->sync || !member.index));
    member.is_covered = role == PT_PARAMETER_SERVER && shape->ps_replicas > 1 &&
                        job->peers.servers[(member.index + 1) % shape->ps_num].present &&
                        job->peers.servers[(member.index + shape->ps_num - 1) % shape->ps_num].present;
    return member;
}

static size_t own_member(const pt_job *job, const pt_run_shape *shape) {
    const pt_job_role role = job->place->role;
    return job->place->task_index + (role == PT_WORKER ? 0 : shape->worker_num) +
           (role == PT_EVALUATOR ? shape->ps_num : 0);
}

static bool is_self_needed(pt_job *job) {
    return member_at(job, &job->run.shape, own_member(job, &job->run.shape)).is_needed;
}

pontis_error *pt_job_open(const pt_job_place *place, const char *zk_addr, const char *zk_path,
                          const pt_security *security, const char *model_dir, const char *address,
                          pt_job **out) {
    pt_job *job = *out = calloc(1, sizeof *job);
    if (!job) return pt_out_of_memory();
    job->place = place;
    job->path = pt_path_join(model_dir, PT_RUN_FILE);
    pontis_error *err = pt_peers_open(&job->peers, place, zk_addr, zk_path, security, address);
    if (!err && place->role != PT_EVALUATOR)
        err = pt_slice_map_open(zk_addr, zk_path, &job->peers.credentials, &job->slice_map);
    if (!err && is_chief(job)) pt_error_free(pt_run_read(job->path.text, &job->seen)); /* it is read again */
    return err ? err : pt_peers_take_place(&job->peers, job->seen.id);
}

static pontis_error *leave(pt_job *job, pt_job_state state, pontis_error *reason) {
    job->state = state;
    return reason;
}

static pontis_error *lost_file(const pt_job *job) {
    return PT_ERROR(PT_EMISMATCH, "%s has been removed or overwritten under this job", job->path.text);
}

static pontis_error *leave_ended_run(pt_job *job) {
    if (job->seen.status == PT_SUCCEEDED)
        return leave(job, PT_JOB_SUCCEEDED, PT_ERROR(PT_ECANCELLED, "the job is over"));
    return leave(job, PT_JOB_FAILED, PT_ERROR(PT_EUNAVAILABLE, "the job failed: %s", job->seen.message));
}

/* Whether to stay a while after a stop signal, so that the chief can take a last checkpoint. */
static bool may_linger(pt_job *job) {
    const double waited = pt_now() - job->stop_seen;
    const pt_peer *chief = &job->peers.workers[0];
    if (!job->run.id || job->has_left || job->is_stuck) return false;
    if (!is_chief(job))
        return is_self_needed(job) && chief->present &&
               waited <
                   (chief->is_stopping ? PT_MAX(job->place->peer_timeout, PT_STOP_GRACE) : PT_STOP_GRACE);
    /* Without a worker, the servers still hold the last whole step. */
    bool possible = waited < job->place->peer_timeout;
    for (size_t m = 0; possible && m < pt_run_member_count(&job->run.shape); m++) {
        const run_member member = member_at(job, &job->run.shape, m);
        possible = member.role != PT_PARAMETER_SERVER || member.is_covered || member.peer->present;
    }
    return possible;
}

size_t pt_job_count_stopping(pt_job *job) {
    size_t count = 0;
    for (size_t m = 0; m < pt_run_member_count(&job->run.shape); m++) {
        const run_member member = member_at(job, &job->run.shape, m);
        count += member.is_needed && member.peer->present && member.peer->is_stopping;
    }
    return count;
}

/* What holds with or without a run: a stop signal, being replaced, and a chief's loss of its folder. */
static pontis_error *check_self(pt_job *job) {
    pt_peers *peers = &job->peers;
    pt_peers_refresh(peers);
    pontis_error *stop = pt_check_stop();
    if (stop && !pt_stop_signal()) return leave(job, PT_JOB_REPLACED, stop);
    if (stop && !job->stop_seen) {
        job->stop_seen = pt_now();
        pt_peers_say_stopping(peers);
    }
    if (stop && !may_linger(job)) return stop;
    pt_error_free(stop);
    if (pt_peers_at(peers, peers->role, peers->index)->incarnation <= peers->incarnation) return NULL;
    return leave(job, PT_JOB_REPLACED,
                 PT_ERROR(PT_EMISMATCH, "another process has taken this one's place as %s",
                          pt_peer_named(peers->role, peers->index).text));
}

pontis_error *pt_job_keep_place(pt_job *job) {
    pontis_error *err = check_self(job);
    if (!err) pt_peers_answer_candidates(&job->peers);
    return err;
}

/* Rows whose one holder has gone are as good as lost, if the group's other server can begin again from the
 * checkpoint. With no view the members decide, since ZooKeeper may have come back empty. */
static bool is_group_lost(pt_job *job, const pt_run *run, size_t group, size_t *holder) {
    const pt_run_shape *shape = &run->shape;
    const pt_peer *servers = job->peers.servers;
    const pt_view view = pt_slice_map_view(job->slice_map, run->id, group);
    *holder = pt_server_of_group(group, view.side, shape->ps_num);
    if (shape->ps_replicas > 1 && view.epoch)
        return pt_slice_map_is_lost(job->slice_map, run->id, group) ||
               (!view.backup && !servers[*holder].present &&
                servers[pt_server_of_group(group, !view.side, shape->ps_num)].present &&
                pt_slice_map_absence(job->slice_map, *holder) > SECONDS_TO_RETURN);
    bool is_lost = true;
    for (size_t side = 0; side < shape->ps_replicas; side++) {
        const size_t server = pt_server_of_group(group, side, shape->ps_num);
        is_lost &= servers[server].incarnation > run->members[shape->worker_num + server];
    }
    return is_lost;
}

bool pt_job_has_lost_rows(pt_job *job, const pt_run *run, size_t *server) {
    for (size_t group = 0; group < run->shape.ps_num; group++)
        if (is_group_lost(job, run, group, server)) return true;
    return false;
}

static pontis_error *check_server(pt_job *job, run_member member) {
    const pt_ps_server server = pt_slice_map_server(job->slice_map, member.index);
    const pt_peer_name name = pt_peer_named(member.role, member.index);
    if (server.incarnation == member.peer->incarnation && server.run == PT_TABLES_RUN)
        return PT_ERROR(PT_EINVAL, "%s serves tables of its own: for a job, give it the job's --model_dir",
                        name.text);
    size_t holder = 0;
    if (!is_group_lost(job, &job->run, member.index, &holder)) return NULL;
    pontis_error *loss =
        PT_ERROR(job->waits_for_ranks ? PT_EUNAVAILABLE : PT_ECANCELLED, "ps %zu has lost its rows%s", holder,
                 job->waits_for_ranks ? ": the same command resumes" : "");
    return job->waits_for_ranks ? loss : leave(job, PT_JOB_RESTARTS, loss);
}

static pontis_error *check_members(pt_job *job) {
    const pt_run *run = &job->run;
    pontis_error *err = NULL;
    for (size_t m = 0; !err && m < pt_run_member_count(&run->shape); m++) {
        const run_member member = member_at(job, &run->shape, m);
        if (!member.is_needed) continue;
        const pt_peer_name name = pt_peer_named(member.role, member.index);
        if (member.is_covered) member.peer->absent_since = 0;
        if (pt_peer_absence(member.peer) > job->place->peer_timeout)
            return PT_ERROR(PT_EUNAVAILABLE,
                            "%s has been gone for %g s (--peer_timeout), and the job cannot do without it",
                            name.text, job->place->peer_timeout);
        if (member.role == PT_PARAMETER_SERVER)
            err = is_chief(job) || job->waits_for_ranks ? check_server(job, member) : NULL;
        else if (run->shape.sync && is_chief(job) && member.peer->incarnation != run->members[m])
            err = leave(job, PT_JOB_RESTARTS, PT_ERROR(PT_ECANCELLED, "%s was restarted", name.text));
    }
    return err;
}

pontis_error *pt_job_poll(pt_job *job) {
    pontis_error *err = check_self(job);
    if (err || pt_now() < job->next_read_at) return err;
    job->next_read_at = pt_now() + poll_seconds(job);
    err = pt_run_read(job->path.text, &job->seen);
    if (err) return err;
    if (job->seen.id != job->run.id && is_chief(job)) return leave(job, PT_JOB_REPLACED, lost_file(job));
    if (job->seen.id != job->run.id)
        return leave(job, PT_JOB_RESTARTS, PT_ERROR(PT_ECANCELLED, "it is no longer in %s", job->path.text));
    if (job->seen.status != PT_RUNNING) return leave_ended_run(job);
    pt_peers_answer_candidates(&job->peers);
    return check_members(job);
}

pontis_error *pt_job_pause(pt_job *job) {
    pt_sleep(PAUSE_SECONDS);
    return pt_job_poll(job);
}

pontis_error *pt_job_await_end(pt_job *job) {
    pontis_error *err = NULL;
    for (; !err; err = pt_job_poll(job)) pt_sleep(POLL_SECONDS / 4);
    return err;
}

bool pt_job_restarts(pt_job *job, pontis_error **err) {
    /* A run is left only once, so every retry needs a new one. */
    if (!job || !*err || job->has_left) return false;
    /* A fault may only be a consequence of the run's end, or of this process's replacement. */
    job->next_read_at = 0;
    if (job->run.id && job->state == PT_JOB_GOES_ON && !pt_stop_signal()) pt_error_free(pt_job_poll(job));
    if (job->state != PT_JOB_RESTARTS) return false;
    const bool is_next_epoch = job->run.pause_batch < job->run.end_batch && job->seen.id > job->run.id &&
                               job->seen.pause_batch > job->run.pause_batch;
    pt_log(is_next_epoch ? PT_LOG_DEBUG : PT_LOG_WARNING,
           "leaving the run, for one from the last checkpoint: %s", (*err)->message);
    pt_error_free(*err);
    *err = NULL;
    job->state = PT_JOB_GOES_ON;
    return job->has_left = true;
}

/* Whether the file has a run that the chief is in: one that was killed still reads "running". */
static bool is_live(const pt_job *job) {
    const pt_peer *chief = &job->peers.workers[0];
    return job->seen.id && job->seen.status == PT_RUNNING && chief->present && chief->run == job->seen.id;
}

static pontis_error *check_shape(const pt_job *job) {
    const pt_job_place *place = job->place;
    const pt_run_shape *shape = &job->seen.shape;
    if (shape->ps_num != place->ps_num)
        return PT_ERROR(PT_EINVAL, "--ps_num is %" PRIu64 ", and the chief's is %" PRIu64, place->ps_num,
                        shape->ps_num);
    if (pt_options_given(&place->options, "ps_replicas") && shape->ps_replicas != place->ps_replicas)
        return PT_ERROR(PT_EINVAL, "--ps_replicas is %" PRIu64 ", and the chief's is %" PRIu64,
                        place->ps_replicas, shape->ps_replicas);
    if (place->role == PT_WORKER && shape->worker_num != place->worker_num)
        return PT_ERROR(PT_EINVAL, "--worker_num is %" PRIu64 ", and the chief's is %" PRIu64,
                        place->worker_num, shape->worker_num);
    return place->role == PT_EVALUATOR && !shape->evaluator
               ? PT_ERROR(PT_EINVAL, "the chief was not given --evaluator")
               : NULL;
}

/* A process is let in by being listed, which only a chief that is alive can do. A server with replicas need
 * not wait for that: the slice map says what it is to do. */
static bool is_let_in(const pt_job *job) {
    const pt_run *run = &job->seen;
    return (job->place->role == PT_PARAMETER_SERVER && run->shape.ps_replicas > 1) ||
           run->members[own_member(job, &run->shape)] == job->peers.incarnation;
}

/* Fails if there will be no run to join. ZooKeeper and the file may each be out of date, so what they say
 * against joining counts only once it has lasted a while. `mismatch_since` keeps the time when it began. */
static pontis_error *look_for_run(pt_job *job, bool *found, double *mismatch_since) {
    const pt_peer *chief = &job->peers.workers[0];
    pontis_error *err = check_self(job);
    if (err) return err;
    /* The chief may be about to replace it. */
    pontis_error *unreadable = pt_run_read(job->path.text, &job->seen);
    if (unreadable) job->seen.id = 0;
    pt_error_free(unreadable);
    if (chief->present && *job->peers.chiefs_refusal)
        return PT_ERROR(PT_EUNAVAILABLE, "worker 0 says: %s", job->peers.chiefs_refusal);
    const bool is_foreign = chief->run && chief->run != job->seen.id &&
                            (!job->seen.id || job->seen.members[0] != chief->incarnation);
    if (job->has_left && is_foreign && !chief->present) return lost_file(job);
    /* It may have ended while this process was starting. */
    if (job->seen.id && job->seen.status != PT_RUNNING && job->seen.written_at > job->peers.candidacy &&
        !(job->has_left && is_foreign))
        return leave_ended_run(job);
    if (is_live(job)) err = check_shape(job);
    *found = !err && is_live(job) && job->seen.id != job->run.id && is_let_in(job);
    if (job->has_left && is_foreign)
        err = lost_file(job);
    else if (chief->present && (is_foreign || chief->run > job->seen.id))
        err = PT_ERROR(
            PT_EIO,
            "the chief has begun a run, but it is not in %s: every process must see the chief's --model_dir",
            job->path.text);
    if (!err || !*mismatch_since) *mismatch_since = pt_now();
    /* ZooKeeper lists a killed chief for a while. One that started after us is surely alive. */
    const double patience = job->has_left || chief->incarnation > job->peers.incarnation ||
                                    (err && err->code == PT_EIO && !job->seen.id)
                                ? SECONDS_TO_SEE_FILE
                                : PT_SECONDS_TO_EXPIRE;
    if (pt_now() - *mismatch_since > patience) return err;
    pt_error_free(err);
    return NULL;
}

/* The chief's, unless this process was given its own. So a parameter server need not be told. */
static double seconds_to_be_let_in(const pt_job *job) {
    const double chiefs = job->peers.chiefs_step_timeout;
    return chiefs && !pt_options_given(&job->place->options, "step_timeout") ? chiefs
                                                                             : job->place->step_timeout;
}

pontis_error *pt_job_join(pt_job *job) {
    const double started = pt_now();
    double mismatch_since = 0;
    for (bool logged = false, found = false;; pt_sleep(poll_seconds(job) / 4)) {
        pontis_error *err = look_for_run(job, &found, &mismatch_since);
        if (err) return err;
        if (found) break;
        /* A chief that is there may be loading its graph, waiting for others, or validating. */
        const double waited = pt_now() - started;
        if (pt_peer_absence(&job->peers.workers[0]) > job->place->peer_timeout)
            return PT_ERROR(PT_ETIMEOUT,
                            "gave up after %.0f s (--peer_timeout): worker 0 is not there to begin a run",
                            waited);
        if (waited > seconds_to_be_let_in(job))
            return PT_ERROR(
                PT_ETIMEOUT,
                "gave up after %.0f s (--step_timeout): worker 0 has not let this process into a run",
                waited);
        if (!logged && waited > QUIET_SECONDS)
            pt_log(PT_LOG_INFO, "waiting for the chief's run in %s", job->path.text);
        logged |= waited > QUIET_SECONDS;
    }
    job->run = job->seen;
    job->has_left = false;
    return pt_peers_announce(&job->peers, job->run.id, "");
}

static pontis_error *poll_for_client(void *job) {
    return pt_job_poll(job);
}

static void note_ps_event(void *context, pt_ps_event event, double started) {
    pt_job *job = context;
    if (event == PT_PS_FENCED) job->state = PT_JOB_REPLACED;
    job->has_pushed |= event == PT_PS_PUSHED;
    /* A checkpoint may take its time, but no one call delays the chief's stop. */
    job->is_stuck |= event == PT_PS_WAITING && is_chief(job) && job->stop_seen &&
                     pt_now() - PT_MAX(started, job->stop_seen) > PT_STOP_GRACE;
}

pt_ps_run pt_job_ps_run(const pt_job *job) {
    const pt_run *run = &job->run;
    return (pt_ps_run){.id = run->id,
                       .index = job->peers.index,
                       .incarnation = job->peers.incarnation,
                       .ps_num = run->shape.ps_num,
                       .worker_num = run->shape.worker_num,
                       .accumulate_steps = run->shape.accumulate_steps,
                       .batches_per_epoch = run->batches_per_epoch,
                       .end_batch = run->pause_batch,
                       .sync = run->shape.sync};
}

pontis_error *pt_job_open_ps_client(pt_job *job, uint64_t step, pt_ps_client **out) {
    const pt_ps_job view = {.run = pt_job_ps_run(job),
                            .peer_timeout = job->place->peer_timeout,
                            .step_timeout = job->place->step_timeout,
                            .credentials = &job->peers.credentials,
                            .map = job->slice_map,
                            .context = job,
                            .poll = poll_for_client,
                            .notify = note_ps_event};
    return pt_ps_client_open(&view, step, out);
}

pontis_error *pt_job_look(pt_job *job, bool *under_way) {
    pontis_error *err = pt_run_read(job->path.text, &job->seen);
    *under_way = !err && job->seen.id && job->seen.status == PT_RUNNING;
    return pt_error_prefix(err, "remove it, or start afresh with --overwrite");
}

pontis_error *pt_job_gather(pt_job *job, const pt_run_shape *shape) {
    const double started = pt_now();
    pontis_error *err = pt_slice_map_await(job->slice_map, job->place->peer_timeout);
    for (size_t m = 0; !err && m < pt_run_member_count(shape); m++) {
        const run_member member = member_at(job, shape, m);
        const pt_peer_name name = pt_peer_named(member.role, member.index);
        const pt_peer *peer = member.peer;
        if (member.role == PT_EVALUATOR && !job->place->evaluator) continue; /* it is only admitted */
        if (job->has_gathered && (!member.is_needed || member.is_covered)) continue;
        for (bool logged = false; !err && !peer->present && pt_now() - started < job->place->peer_timeout;
             pt_sleep(PAUSE_SECONDS)) {
            if (!logged && pt_now() - started > QUIET_SECONDS)
                pt_log(PT_LOG_INFO, "waiting up to %g s for %s", job->place->peer_timeout, name.text);
            logged |= pt_now() - started > QUIET_SECONDS;
            err = check_self(job);
        }
        if (err || peer->present) continue;
        if (member.is_needed && !member_at(job, shape, m).is_covered)
            return PT_ERROR(PT_ETIMEOUT, "%s has not started within %g s (--peer_timeout)", name.text,
                            job->place->peer_timeout);
        pt_log(PT_LOG_WARNING, "starting without %s, which may join later", name.text);
    }
    job->has_gathered = !err;
    return err;
}

pontis_error *pt_job_publish(pt_job *job, const pt_run *run) {
    job->next_read_at = 0;
    /* A run that has just been ended must not be brought back. */
    pontis_error *err = run == &job->run ? pt_job_poll(job) : check_self(job);
    if (!err) job->run = *run;
    if (!err) err = pt_run_write(job->path.text, run);
    if (!err) job->has_left = false;
    return err || job->peers.workers[0].run == run->id ? err : pt_peers_announce(&job->peers, run->id, "");
}

/* A process that is told to stop only leaves: it may be started again. */
static bool ends_the_job(pt_job *job, const pontis_error *outcome) {
    if (job->state != PT_JOB_GOES_ON || !job->run.id) return false;
    if (!outcome) return is_chief(job);
    const bool is_stopped = pt_stop_signal() || (job->place->is_collective && outcome->code == PT_ECANCELLED);
    return !is_stopped && (job->has_pushed || is_self_needed(job));
}

typedef struct {
    const pt_job *job;
    const pontis_error *outcome;
} ending;

static bool end_run(void *context, pt_run *run) {
    const pt_job *job = ((ending *)context)->job;
    const pontis_error *outcome = ((ending *)context)->outcome;
    if (run->id != job->run.id || run->status != PT_RUNNING) return false;
    /* ZooKeeper may not yet have told a process that was frozen of its replacement. */
    if (run->members[own_member(job, &run->shape)] > job->peers.incarnation) return false;
    run->status = outcome ? PT_FAILED : PT_SUCCEEDED;
    if (outcome)
        snprintf(run->message, sizeof run->message, "%s says: %s",
                 pt_peer_named(job->peers.role, job->peers.index).text, outcome->message);
    return true;
}

static pontis_error *write_end(pt_job *job, const pontis_error *outcome) {
    ending end = {job, outcome};
    if (!is_chief(job))
        return pt_run_amend(job->path.text, job->peers.incarnation, &job->seen, end_run, &end);
    pontis_error *err = pt_run_read(job->path.text, &job->seen);
    return err || !end_run(&end, &job->seen) ? err : pt_run_write(job->path.text, &job->seen);
}

pontis_error *pt_job_close(pt_job *job, pontis_error *outcome) {
    if (!job) return outcome;
    if (outcome && is_chief(job) && !job->run.id && job->peers.incarnation && job->state == PT_JOB_GOES_ON) {
        pt_error_free(pt_peers_announce(&job->peers, 0, outcome->message));
        pt_sleep(SECONDS_TO_BE_READ);
    }
    if (ends_the_job(job, outcome)) outcome = pt_error_first(outcome, write_end(job, outcome));
    if (job->state == PT_JOB_REPLACED && !is_chief(job)) pt_run_fence_out(job->path.text);
    if (job->state == PT_JOB_SUCCEEDED) {
        pt_error_free(outcome);
        outcome = NULL;
    }
    pt_slice_map_close(job->slice_map);
    pt_peers_close(&job->peers);
    free(job);
    return outcome;
}
