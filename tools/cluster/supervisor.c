#include "tools/cluster/supervisor.h"

#include <signal.h>
#include <stdio.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"
#include "common/program.h"
#include "common/text.h"

#define POLL_SECONDS 0.02
#define SECONDS_BETWEEN_NOTICES 10.0
#define SECONDS_TO_STOP 20.0

pontis_error *pt_supervisor_add(pt_supervisor *supervisor, pt_stage stage, const char *name,
                                pt_member **out) {
    pt_member *member = *out = pt_arena_alloc(&supervisor->memory, 1, sizeof *member);
    if (!member) return pt_out_of_memory();
    pt_member **end = &supervisor->members;
    while (*end) end = &(*end)->next;
    *end = member;
    member->stage = stage;
    snprintf(member->process.name, sizeof member->process.name, "%s", name);
    if (stage == PT_STAGE_JOB) return NULL;
    char log_name[sizeof member->process.name + 4];
    snprintf(log_name, sizeof log_name, "%s.log", member->process.name);
    member->process.log_path = pt_path_join(supervisor->log_folder, log_name);
    return member->process.log_path ? NULL : pt_out_of_memory();
}

/* Gives the first member that does not serve yet, or NULL. */
static pontis_error *probe_all(pt_supervisor *supervisor, const pt_member **late) {
    *late = NULL;
    pontis_error *err = pt_check_stop();
    for (pt_member *member = supervisor->members; !err && member; member = member->next) {
        if (!member->probe) continue;
        if (pt_process_reap(&member->process)) return pt_process_failure(&member->process);
        if (!member->ready) err = member->probe(member);
        if (!member->ready && !*late) *late = member;
    }
    return err;
}

pontis_error *pt_supervisor_await_ready(pt_supervisor *supervisor, double seconds) {
    const double started = pt_now();
    double next_notice = SECONDS_BETWEEN_NOTICES;
    for (;;) {
        const pt_member *late = NULL;
        pontis_error *err = probe_all(supervisor, &late);
        if (err || !late) return err;
        const double waited = pt_now() - started;
        if (waited > seconds)
            return PT_ERROR(PT_ETIMEOUT, "%s did not serve within %s (--start_timeout)", late->process.name,
                            pt_seconds_text(seconds).text);
        if (waited > next_notice) {
            pt_log(PT_LOG_INFO, "waiting for %s, which logs to %s", late->process.name,
                   late->process.log_path);
            next_notice += SECONDS_BETWEEN_NOTICES;
        }
        pt_sleep(POLL_SECONDS);
    }
}

static pontis_error *handle_loss(const pt_supervisor *supervisor, const pt_member *lost) {
    pontis_error *err = pt_process_failure(&lost->process);
    for (const pt_member *other = supervisor->members; other; other = other->next) {
        if (!other->process.pid || other->stage != lost->stage || other->group != lost->group) continue;
        pt_log(PT_LOG_WARNING, "going on with %s, since %s", other->process.name, err->message);
        pt_error_free(err);
        return NULL;
    }
    err->code = PT_EUNAVAILABLE; /* whatever its status, it was called rightly: it did serve */
    return err;
}

pontis_error *pt_supervisor_watch(pt_supervisor *supervisor) {
    for (;;) {
        bool has_job = false, job_runs = false;
        pontis_error *err = pt_check_stop();
        for (pt_member *member = supervisor->members; !err && member; member = member->next) {
            const bool ended = pt_process_reap(&member->process), in_job = member->stage == PT_STAGE_JOB;
            if (ended && !in_job) err = handle_loss(supervisor, member);
            has_job |= in_job;
            job_runs |= in_job && member->process.pid;
        }
        if (err || (has_job && !job_runs)) return err;
        pt_sleep(POLL_SECONDS);
    }
}

static pontis_error *await_end(pt_member *member, double deadline) {
    pt_process *process = &member->process;
    while (!pt_process_reap(process)) {
        if (pt_now() > deadline) {
            pt_process_kill(process);
            return PT_ERROR(PT_ETIMEOUT, "%s did not stop within %s, and was killed", process->name,
                            pt_seconds_text(SECONDS_TO_STOP).text);
        }
        pt_sleep(POLL_SECONDS / 4);
    }
    const bool failed = member->stage == PT_STAGE_SERVERS && process->wait_status;
    return failed ? pt_process_failure(process) : NULL;
}

static pontis_error *stop_stage(pt_supervisor *supervisor, pt_stage stage) {
    for (const pt_member *member = supervisor->members; member; member = member->next) {
        if (member->stage != stage) continue;
        /* The private registry holds nothing worth an orderly end. */
        pt_process_signal(&member->process, stage == PT_STAGE_REGISTRY ? SIGKILL : SIGTERM);
        pt_process_signal(&member->process, SIGCONT);
    }
    const double deadline = pt_now() + SECONDS_TO_STOP;
    pontis_error *err = NULL;
    for (pt_member *member = supervisor->members; member; member = member->next)
        if (member->stage == stage && member->process.pid)
            err = pt_error_first(err, await_end(member, deadline));
    return err;
}

pontis_error *pt_supervisor_finish(pt_supervisor *supervisor) {
    pontis_error *err = NULL;
    for (int stage = PT_STAGES - 1; stage >= 0; stage--)
        err = pt_error_first(err, stop_stage(supervisor, (pt_stage)stage));
    for (pt_member *member = supervisor->members; member; member = member->next)
        pt_process_free(&member->process);
    pt_arena_free(&supervisor->memory);
    supervisor->members = NULL;
    return err;
}
