#include "tools/cluster/supervisor.h"

#include <signal.h>
#include <sys/wait.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/stop.h"
#include "common/base/text.h"
#include "common/io/file.h"

#define POLL_SECONDS 0.02
#define SECONDS_BETWEEN_NOTICES 10.0
#define SECONDS_TO_LEAVE 5.0 /* after the chief, the rest of a job ends by itself */
#define SECONDS_TO_STOP 20.0

pontis_error *pt_supervisor_add(pt_supervisor *supervisor, pt_stage stage, const char *name, pt_child **out) {
    pt_child *child = *out = pt_arena_alloc(&supervisor->memory, 1, sizeof *child);
    if (!child) return pt_out_of_memory();
    pt_child **end = &supervisor->children;
    while (*end) end = &(*end)->next;
    *end = child;
    child->stage = stage;
    snprintf(child->process.name, sizeof child->process.name, "%s", name);
    if (stage == PT_STAGE_CHIEF && !supervisor->distributed) return NULL;
    child->process.shown = stage == PT_STAGE_CHIEF;
    char log_name[sizeof child->process.name + 4];
    snprintf(log_name, sizeof log_name, "%s.log", child->process.name);
    child->process.log_path = pt_path_join(supervisor->log_folder, log_name);
    return NULL;
}

pontis_error *pt_supervisor_start(const pt_supervisor *supervisor, pt_child *child) {
    pontis_error *err = pt_process_start(&child->process);
    if (!err)
        pt_log(supervisor->distributed ? PT_LOG_INFO : PT_LOG_DEBUG, "started %s (pid %d)",
               child->process.name, child->process.pid);
    return err;
}

/* Gives the first child that does not serve yet, or NULL. */
static pontis_error *probe_all(pt_supervisor *supervisor, const pt_child **late) {
    *late = NULL;
    pontis_error *err = pt_check_stop();
    for (pt_child *child = supervisor->children; !err && child; child = child->next) {
        if (!child->probe) continue;
        if (pt_process_reap(&child->process)) return pt_process_failure(&child->process);
        if (!child->ready) err = child->probe(child);
        if (!child->ready && !*late) *late = child;
    }
    return err;
}

pontis_error *pt_supervisor_await_ready(pt_supervisor *supervisor, double seconds) {
    const double started = pt_now();
    double next_notice = SECONDS_BETWEEN_NOTICES;
    for (;;) {
        const pt_child *late = NULL;
        pontis_error *err = probe_all(supervisor, &late);
        if (err || !late) return err;
        const double waited = pt_now() - started;
        if (waited > seconds)
            return PT_ERROR(PT_ETIMEOUT, "%s did not serve within %s (--start_timeout)", late->process.name,
                            pt_seconds_text(seconds).text);
        if (waited > next_notice) {
            pt_log(PT_LOG_INFO, "waiting for %s, which logs to %s", late->process.name,
                   late->process.log_path.text);
            next_notice += SECONDS_BETWEEN_NOTICES;
        }
        pt_sleep(POLL_SECONDS);
    }
}

static pontis_error *handle_loss(const pt_supervisor *supervisor, const pt_child *lost) {
    pontis_error *err = pt_process_failure(&lost->process);
    for (const pt_child *other = supervisor->children; other; other = other->next) {
        if (!other->process.pid || other->stage != lost->stage || other->group != lost->group) continue;
        pt_log(PT_LOG_WARNING, "going on with %s, since %s", other->process.name, err->message);
        pt_error_free(err);
        return NULL;
    }
    err->code = PT_EUNAVAILABLE; /* whatever its status, it was called rightly: it did serve */
    return err;
}

static void note_end_in_job(pt_supervisor *supervisor, const pt_child *child) {
    if (child->process.wait_status && !supervisor->first_failed) supervisor->first_failed = child;
    if (child->process.wait_status && child->stage != PT_STAGE_CHIEF)
        pt_log(PT_LOG_WARNING, "%s; its log is %s", pt_process_exit_text(&child->process).text,
               child->process.log_path.text);
}

/* A process that exits by itself has decided to, and would again. */
static pontis_error *handle_end(pt_supervisor *supervisor, pt_child *child) {
    if (WIFSIGNALED(child->process.wait_status) && child->stage != PT_STAGE_REGISTRY &&
        supervisor->distributed && !child->runs_once) {
        const pt_exit_text ending = pt_process_exit_text(&child->process);
        if (child->restarts < supervisor->max_restarts) {
            pt_log(PT_LOG_WARNING, "%s: restart %zu of %zu", ending.text, ++child->restarts,
                   supervisor->max_restarts);
            if (child->before_restart) child->before_restart(child, child->context);
            return pt_supervisor_start(supervisor, child);
        }
        pt_log(PT_LOG_WARNING, "%s has no restart left (--max_restarts %zu)", child->process.name,
               supervisor->max_restarts);
    }
    if (child->stage < PT_STAGE_JOB) return handle_loss(supervisor, child);
    note_end_in_job(supervisor, child);
    return NULL;
}

static void let_job_leave(pt_supervisor *supervisor) {
    const double deadline = pt_now() + SECONDS_TO_LEAVE;
    for (pt_child *child = supervisor->children; child; child = child->next)
        while (child->stage == PT_STAGE_JOB && child->process.pid && pt_now() < deadline &&
               !pt_stop_signal()) {
            if (pt_process_reap(&child->process))
                note_end_in_job(supervisor, child);
            else
                pt_sleep(POLL_SECONDS / 4);
        }
}

pontis_error *pt_supervisor_watch(pt_supervisor *supervisor) {
    for (;;) {
        bool chief_ended = false;
        pontis_error *err = pt_check_stop();
        for (pt_child *child = supervisor->children; !err && child; child = child->next) {
            pt_process_relay(&child->process);
            if (pt_process_reap(&child->process)) err = handle_end(supervisor, child);
            chief_ended |= child->stage == PT_STAGE_CHIEF && !child->process.pid;
        }
        if (!err && chief_ended) let_job_leave(supervisor);
        if (err || chief_ended) return err;
        pt_sleep(POLL_SECONDS);
    }
}

static pontis_error *await_end(pt_child *child, double deadline) {
    pt_process *process = &child->process;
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
        child->restarts && WIFSIGNALED(process->wait_status) && WTERMSIG(process->wait_status) == SIGTERM;
    const bool serves = child->stage > PT_STAGE_REGISTRY && child->stage < PT_STAGE_JOB;
    const bool failed = serves && process->wait_status && !cut_short;
    return failed ? pt_process_failure(process) : NULL;
}

static pontis_error *stop_stage(pt_supervisor *supervisor, pt_stage stage) {
    for (const pt_child *child = supervisor->children; child; child = child->next) {
        if (child->stage != stage) continue;
        if (stage == PT_STAGE_JOB && child->process.pid)
            pt_log(PT_LOG_INFO, "stopping %s, which is still there", child->process.name);
        /* Thaws it. Sent later, this could undo LeakSanitizer's SIGSTOP, and hang the exit. */
        pt_process_signal(&child->process, SIGCONT);
        /* The private registry holds nothing worth an orderly end. */
        pt_process_signal(&child->process, stage == PT_STAGE_REGISTRY ? SIGKILL : SIGTERM);
    }
    const double deadline = pt_now() + SECONDS_TO_STOP;
    pontis_error *err = NULL;
    for (pt_child *child = supervisor->children; child; child = child->next)
        if (child->stage == stage && child->process.pid)
            err = pt_error_first(err, await_end(child, deadline));
    return err;
}

pontis_error *pt_supervisor_finish(pt_supervisor *supervisor) {
    pontis_error *err = NULL;
    for (int stage = PT_STAGES - 1; stage >= 0; stage--)
        err = pt_error_first(err, stop_stage(supervisor, (pt_stage)stage));
    for (pt_child *child = supervisor->children; child; child = child->next) pt_process_free(&child->process);
    pt_arena_free(&supervisor->memory);
    return err;
}
