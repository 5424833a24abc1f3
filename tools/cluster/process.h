/* A child process with a log. It cannot outlive its parent, which must have only one thread. */
#pragma once

#include <sys/types.h>

#include "common/base/arena.h"
#include "common/io/file.h"

/* Zeroed is empty. A failure to add is kept for pt_process_start() to report. */
typedef struct {
    pt_buffer words;
    pt_arena texts;
    bool failed;
} pt_arguments;

void pt_arguments_add(pt_arguments *command, const char *format, ...) PT_PRINTF(2, 3);

typedef struct {
    char name[48];
    pt_arguments command;
    const char *folder; /* where it runs; NULL for here */
    pt_path log_path;   /* both its outputs are appended there, or if it is empty are the parent's */
    bool shown;         /* it keeps the parent's standard output, and pt_process_relay() shows its log */

    pid_t pid;          /* 0 unless it runs */
    int wait_status;    /* once it has ended */
    uint64_t log_start; /* where this run's part of the log begins */
    uint64_t relayed;   /* how far the log has been shown */
} pt_process;

/* May be called again after the process has ended. */
pontis_error *pt_process_start(pt_process *process);
/* True once for each run: when the process is found to have ended. */
bool pt_process_reap(pt_process *process);
void pt_process_signal(const pt_process *process, int signal_number);
/* Kills it, if it runs, and waits. */
void pt_process_kill(pt_process *process);
/* The end of this run's log, as a text. */
pontis_error *pt_process_read_log(const pt_process *process, pt_buffer *out);
/* Copies what is new in the log of a process that is `shown` to standard error. */
void pt_process_relay(pt_process *process);

typedef struct {
    char text[160];
} pt_exit_text;

/* Reads "worker-1 ended with status 1". */
pt_exit_text pt_process_exit_text(const pt_process *process);
/* How it ended, and the end of its log. Exit status 2 gives PT_EINVAL, since the wrong call was passed on. */
pontis_error *pt_process_failure(const pt_process *process) __attribute__((returns_nonnull));
void pt_process_free(pt_process *process);
