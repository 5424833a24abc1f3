/* A request to stop, by SIGINT, SIGTERM or SIGHUP. Long steps and waits look for it; there is none unless the
 * program catches those signals. */
#pragma once

#include "common/base/error.h"

/* What a pt_program's `catches_stop` does, for one that wants it only from some point on. */
void pt_catch_stop_signals(void);
/* Makes them end the process at once, even as process 1 of a container, which would ignore them. */
void pt_exit_on_stop_signals(void);
/* From now on a signal sets only pt_stop_signal(), so that a server can finish the work that it has taken. */
void pt_defer_stop_signals(void);
/* The signal that asked the program to stop, or 0. A second such signal ends it at once. */
int pt_stop_signal(void);
/* For a thread that learns that the work is in vain. It keeps the first reason, and sets no signal. */
void pt_request_stop(const char *reason);
/* PT_ECANCELLED once there has been such a signal or request. */
pontis_error *pt_check_stop(void) PT_MUST_USE;
/* A signal is how a server normally ends, so this turns its error into a log line. Others pass through. */
pontis_error *pt_stop_as_success(pontis_error *err) PT_MUST_USE;
