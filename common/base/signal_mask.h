/* Signals belong to the program's own threads. A new thread inherits the mask of the one that starts it, so
 * any call that may start a thread, here or in a library, goes between these two. */
#pragma once

#include <signal.h>

/* Returns the mask to restore. */
static inline sigset_t pt_block_signals(void) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    return before;
}

static inline void pt_restore_signals(const sigset_t *mask) {
    pthread_sigmask(SIG_SETMASK, mask, NULL);
}
