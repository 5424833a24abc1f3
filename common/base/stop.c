#include "common/base/stop.h"

#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "common/base/log.h"

static atomic_int stop_signal;
static atomic_flag has_request = ATOMIC_FLAG_INIT;
static atomic_bool has_reason, is_deferred;
static char stop_reason[1000];

static void note_stop(int signal_number) {
    stop_signal = signal_number;
}

static void end_process(int signal_number) {
    raise(signal_number);
    _exit(128 + signal_number);
}

static void handle_stop_signals(void (*handler)(int)) {
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    const struct sigaction action = {.sa_handler = handler,
                                     .sa_flags = (int)(SA_RESETHAND | SA_NODEFER | SA_RESTART)};
    for (size_t i = 0; i < PT_COUNT(signals); i++) {
        struct sigaction before;
        sigaction(signals[i], &action, &before);
        if (signals[i] == SIGHUP && before.sa_handler == SIG_IGN)
            sigaction(SIGHUP, &before, NULL); /* nohup */
    }
}

void pt_catch_stop_signals(void) {
    handle_stop_signals(note_stop);
}

void pt_exit_on_stop_signals(void) {
    handle_stop_signals(end_process);
}

void pt_defer_stop_signals(void) {
    is_deferred = true;
}

void pt_request_stop(const char *reason) {
    if (atomic_flag_test_and_set(&has_request)) return;
    snprintf(stop_reason, sizeof stop_reason, "%s", reason);
    has_reason = true;
}

int pt_stop_signal(void) {
    return stop_signal;
}

pontis_error *pt_check_stop(void) {
    if (has_reason) return PT_ERROR(PT_ECANCELLED, "%s", stop_reason);
    return stop_signal && !is_deferred
               ? PT_ERROR(PT_ECANCELLED, "interrupted by SIG%s", sigabbrev_np(stop_signal))
               : NULL;
}

pontis_error *pt_stop_as_success(pontis_error *err) {
    if (!err || err->code != PT_ECANCELLED || !stop_signal) return err;
    pt_log(PT_LOG_INFO, "stopped by SIG%s", sigabbrev_np(stop_signal));
    pt_error_free(err);
    return NULL;
}
