#include "tools/cluster/supervisor.h"

#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/cli/program.h"
#include "common/io/file.h"

#define POLL_SECONDS 0.02
#define SECONDS_BETWEEN_NOTICES 10.0
#define SECONDS_TO_LEAVE 5.0 /* after the chief, the rest of a job ends by itself */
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
    if (stage == PT_STAGE_CHIEF && !supervisor->distributed) return NULL;
    member->process.shown = stage == PT_STAGE_CHIEF;
    char log_name[sizeof member->process.name + 4];
    snprintf(log_name, sizeof log_name, "%s.log", member->process.name);
    member->process.log_path = pt_path_join(supervisor->log_folder, log_name);
    return member->process.log_path ? NULL : pt_out_of_memory();
}

pontis_error *pt_supervisor_start(const pt_supervisor *supervisor, pt_member *member) {
    pontis_error *err = pt_process_start(&member->process);
    if (!err)
        pt_log(supervisor->distributed ? PT_LOG_INFO : PT_LOG_DEBUG, "started %s (pid %d)",
               member->process.name, member->process.pid);
    return err;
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

static void note_end_in_job(pt_supervisor *supervisor, const pt_member *member) {
    if (member->process.wait_status && !supervisor->first_failed) supervisor->first_failed = member;
    if (member->process.wait_status && member->stage != PT_STAGE_CHIEF)
        pt_log(PT_LOG_WARNING, "%s; its log is %s", pt_process_ending(&member->process).text,
               member->process.log_path);
}

/* A process that exits by itself has decided to, and would again. */
static pontis_error *handle_end(pt_supervisor *supervisor, pt_member *member) {
    if (WIFSIGNALED(member->process.wait_status) && member->stage != PT_STAGE_REGISTRY &&
        supervisor->distributed && !member->runs_once) {
        const pt_ending ending = pt_process_ending(&member->process);
        if (member->restarts < supervisor->max_restarts) {
            pt_log(PT_LOG_WARNING, "%s: restart %zu of %zu", ending.text, ++member->restarts,
                   supervisor->max_restarts);
            if (member->before_restart) member->before_restart(member, member->context);
            return pt_supervisor_start(supervisor, member);
        }
        pt_log(PT_LOG_WARNING, "%s has no restart left (--max_restarts %zu)", member->process.name,
               supervisor->max_restarts);
    }
    if (member->stage < PT_STAGE_JOB) return handle_loss(supervisor, member);
    note_end_in_job(supervisor, member);
    return NULL;
}

static void let_job_leave(pt_supervisor *supervisor) {
    const double deadline = pt_now() + SECONDS_TO_LEAVE;
    for (pt_member *member = supervisor->members; member; member = member->next)
        while (member->stage == PT_STAGE_JOB && member->process.pid && pt_now() < deadline &&
               !pt_stop_signal()) {
            if (pt_process_reap(&member->process))
                note_end_in_job(supervisor, member);
            else
                pt_sleep(POLL_SECONDS / 4);
        }
}

pontis_error *pt_supervisor_watch(pt_supervisor *supervisor) {
    for (;;) {
        bool chief_ended = false;
        pontis_error *err = pt_check_stop();
        for (pt_member *member = supervisor->members; !err && member; member = member->next) {
            pt_process_relay(&member->process);
            if (pt_process_reap(&member->process)) err = handle_end(supervisor, member);
            chief_ended |= member->stage == PT_STAGE_CHIEF && !member->process.pid;
        }
        if (!err && chief_ended) let_job_leave(supervisor);
        if (err || chief_ended) return err;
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
    /* A server that was just restarted may still be loading, and then takes the signal as it comes. */
    const bool cut_short =
        member->restarts && WIFSIGNALED(process->wait_status) && WTERMSIG(process->wait_status) == SIGTERM;
    const bool failed = member->stage == PT_STAGE_SERVERS && process->wait_status && !cut_short;
    return failed ? pt_process_failure(process) : NULL;
}

static pontis_error *stop_stage(pt_supervisor *supervisor, pt_stage stage) {
    for (const pt_member *member = supervisor->members; member; member = member->next) {
        if (member->stage != stage) continue;
        if (stage == PT_STAGE_JOB && member->process.pid)
            pt_log(PT_LOG_INFO, "stopping %s, which is still there", member->process.name);
        /* Thaws it. Sent later, this could undo LeakSanitizer's SIGSTOP, and hang the exit. */
        pt_process_signal(&member->process, SIGCONT);
        /* The private registry holds nothing worth an orderly end. */
        pt_process_signal(&member->process, stage == PT_STAGE_REGISTRY ? SIGKILL : SIGTERM);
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
    supervisor->first_failed = supervisor->members = NULL;
    return err;
}
