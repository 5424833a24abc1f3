/* Progress of a long step: a bar on a terminal, and elsewhere a log line now and then. */
#pragma once

#include <stdatomic.h>

#include "common/base/base.h"

typedef struct {
    const char *task, *unit;
    uint64_t total;
    bool on_terminal;
    double started;
    _Atomic double next_report;
    _Atomic uint64_t done;
} pt_progress;

/* `unit` is a plural such as "edges"; "bytes" are scaled. `total` is 0 if unknown. Both texts are kept. */
void pt_progress_start(pt_progress *progress, const char *task, const char *unit, uint64_t total);
/* `note`, if any, ends the line. Threads: any number may call this at once. */
void pt_progress_add(pt_progress *progress, uint64_t amount, const char *note);
void pt_progress_finish(pt_progress *progress);
