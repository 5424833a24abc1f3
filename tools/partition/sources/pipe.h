/* Input that can be read only once, and may keep its reader waiting. */
#pragma once

#include "common/sort/spool.h"

bool pt_path_is_pipe(const char *path);
/* Appends all that comes through the pipe at `path`, or through standard input if that is NULL. A stop signal
 * ends the wait. */
pontis_error *pt_pipe_drain(const char *path, pt_spool *into);
