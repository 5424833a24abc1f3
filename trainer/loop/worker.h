/* A training process from start to end: where its run begins (afresh, from a checkpoint or by --warm_start),
 * with which variables, and what the chief leaves in model_dir. Nothing of an earlier run there is
 * replaced before all options have been checked. */
#pragma once

#include "trainer/loop/session.h"

/* With parameter servers, it goes on through every restart of the job. */
pontis_error *pt_worker_run(pt_session *session);
